package compare

import (
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/table"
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
		tasks[i] = split(row)
		if fields := gjson.ParseBytes(tasks[i].Input).Map(); len(fields) == 1 && fields["input"].Type == gjson.JSON {
			tasks[i].Input = json.RawMessage(fields["input"].Raw)
		}
	}
	return tasks, nil
}

// split keeps the expected answer out of what a model will see.
func split(row gjson.Result) (task Task) {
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
		record, id := split(row), strconv.Itoa(i+1)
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

// Grade scores an output from 0 to 1. Expected records score their share, matched by id. Anything else is right or wrong.
func Grade(expected, output []byte) float64 {
	want, got := gjson.ParseBytes(expected), gjson.ParseBytes(output)
	records := want.Get("records").Array()
	if len(records) == 0 || !records[0].Get("id").Exists() {
		if matches(want, got) {
			return 1
		}
		return 0
	}
	byID, right := map[string]gjson.Result{}, 0
	for _, record := range got.Get("records").ForEach {
		byID[record.Get("id").String()] = record
	}
	for _, record := range records {
		answer, found := byID[record.Get("id").String()]
		if inner := record.Get("expected"); inner.Exists() {
			record = inner
		}
		if found && matches(record, answer) {
			right++
		}
	}
	return float64(right) / float64(len(records))
}

// matches ignores the fields that want does not name, and case and outer spaces. A table's cells are text, so "7" matches 7.
// A plain value matches an object's `label` or `answer`, or its only field.
func matches(want, got gjson.Result) bool {
	switch {
	case want.IsObject():
		fields := got.Map()
		for key, value := range got.ForEach {
			if lower := strings.ToLower(key.Str); !fields[lower].Exists() {
				fields[lower] = value // as split spells a column's name
			}
		}
		for key, value := range want.ForEach {
			if !matches(value, fields[key.Str]) {
				return false
			}
		}
		return got.IsObject()
	case want.IsArray():
		wanted, given := want.Array(), got.Array()
		for i := range min(len(wanted), len(given)) {
			if !matches(wanted[i], given[i]) {
				return false
			}
		}
		return got.IsArray() && len(wanted) == len(given)
	case got.IsObject():
		fields := got.Map()
		for name, value := range fields {
			if (len(fields) == 1 || name == "label" || name == "answer") && matches(want, value) {
				return true
			}
		}
		return false
	}
	return got.Exists() && strings.EqualFold(strings.TrimSpace(want.String()), strings.TrimSpace(got.String()))
}
