package compare

import (
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/runs/workflow"
)

// Task is one input, with the answer that it should get if that is known.
type Task struct{ Input, Expected json.RawMessage }

// ReadTasks takes JSON, JSON Lines or a table, with a task in each row: {"input", "expected"}, or the input's own fields
// beside `expected` or `expected.FIELD`. If over fans out and the rows are plain records, they are one task together.
func ReadTasks(name string, text []byte, w *workflow.Workflow, over *workflow.FanOut) ([]Task, error) {
	schema := w.Input.JSON()
	var columns []string
	if over != nil {
		columns = over.Columns()
	} else if schema != nil {
		schema = fmt.Appendf(nil, `{"properties":{"records":{"items":%s}}}`, schema)
	}
	read, err := table.Read(name, text, schema, columns)
	if err != nil {
		return nil, err
	}
	whole := gjson.ParseBytes(read)
	rows := whole.Array()
	if records := whole.Get("records"); records.IsArray() && (path.Ext(name) != ".json" || len(whole.Map()) == 1) {
		rows = records.Array()
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s has no tasks. Write one on each line, such as {\"input\": {...}, \"expected\": {...}}", name)
	}
	if over != nil && !rows[0].Get("input").IsObject() && !rows[0].Get("records").Exists() {
		return []Task{recordsTask(rows, over.ID)}, nil
	}
	tasks := make([]Task, len(rows))
	for i, row := range rows {
		tasks[i] = splitExpected(row)
		// Beside `input`, an id or a note describes the task, unless the workflow's own input has a field of that name.
		fields := gjson.ParseBytes(tasks[i].Input).Map()
		if fields["input"].Type == gjson.JSON && (len(fields) == 1 || !gjson.GetBytes(w.Input.JSON(), "properties.input").Exists()) {
			tasks[i].Input = json.RawMessage(fields["input"].Raw)
		}
	}
	return tasks, nil
}

// splitExpected keeps the expected answer out of what a model will see.
func splitExpected(row gjson.Result) (task Task) {
	if !row.IsObject() {
		return Task{Input: json.RawMessage(row.Raw)}
	}
	var input, expected []string
	for key, value := range row.ForEach {
		field, isField := strings.CutPrefix(strings.ToLower(key.Str), "expected.")
		switch blank := value.Type == gjson.Null || value.Raw == `""`; {
		case field != "expected" && !isField:
			input = append(input, key.Raw+":"+value.Raw)
		case blank:
		case isField:
			expected = append(expected, string(gjson.AppendJSONString(nil, field))+":"+value.Raw)
		default:
			task.Expected = json.RawMessage(value.Raw)
		}
	}
	if task.Input = joined("{", input, "}"); expected != nil {
		task.Expected = joined("{", expected, "}")
	}
	return task
}

func joined(opening string, parts []string, closing string) json.RawMessage {
	return json.RawMessage(opening + strings.Join(parts, ",") + closing)
}

func recordsTask(rows []gjson.Result, idColumn string) Task {
	var inputs, answers []string
	for i, row := range rows {
		record, id := splitExpected(row), strconv.Itoa(i+1)
		if given := row.Get(gjson.Escape(idColumn)); idColumn != "" && given.Exists() {
			id = given.Raw
		}
		if inputs = append(inputs, string(record.Input)); record.Expected != nil {
			answers = append(answers, fmt.Sprintf(`{"id":%s,"expected":%s}`, id, record.Expected))
		}
	}
	task := Task{Input: joined(`{"records":[`, inputs, "]}")}
	if answers != nil {
		task.Expected = joined(`{"records":[`, answers, "]}")
	}
	return task
}
