package workflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/suggest"
)

// The fields that a report adds to each record. An input field of the same name is kept under inputPrefix.
const (
	idField     = "id"
	reviewField = "review"
	inputPrefix = "input_"
)

// FanOut runs an agent over records, a shard at a time.
type FanOut struct {
	Over *expr.Expr
	// ID and ShardBy name fields of a record; either may be empty.
	ID, ShardBy string
	// Fields are those that the model sees; nil for all.
	Fields             []string
	Batch, Concurrency int
	Agent              *Agent

	schema           json.RawMessage
	answerFields     []string // in the order of the output schema
	reviewed         []string // fields of the input that review_when reads
	takesOtherFields bool
}

// Schema describes a shard's answer, {"records":[{id, ...}]}.
func (f *FanOut) Schema() json.RawMessage { return f.schema }

func (f *FanOut) adds(field string) bool {
	return field == idField || field == reviewField || slices.Contains(f.answerFields, field)
}

// Columns lists the fields that its records must have.
func (f *FanOut) Columns() []string {
	return slices.DeleteFunc(slices.Concat([]string{f.ID, f.ShardBy}, f.Fields, f.reviewed), func(name string) bool { return name == "" })
}

// shardSchema puts the id first, so that a model names a record before it judges it.
func shardSchema(output gjson.Result, numbered bool) json.RawMessage {
	properties, required := `"id":{"type":"string"}`, `"id"`
	if numbered {
		properties = `"id":{"type":"integer"}`
	}
	var outer, inner strings.Builder
	for key, value := range output.ForEach {
		switch key.Str {
		case "properties":
			properties += strings.TrimSuffix(","+value.Raw[1:len(value.Raw)-1], ",")
		case "required":
			required += strings.TrimSuffix(","+value.Raw[1:len(value.Raw)-1], ",")
		case "$defs", "definitions", "$schema": // references start at the root
			outer.WriteString("," + key.Raw + ":" + value.Raw)
		case "type", "$id":
		default:
			inner.WriteString("," + key.Raw + ":" + value.Raw)
		}
	}
	return fmt.Appendf(nil, `{"type":"object","required":["records"],"properties":{"records":{"type":"array","items":`+
		`{"type":"object","required":[%s],"properties":{%s}%s}}},"additionalProperties":false%s}`, required, properties, inner.String(), outer.String())
}

// Mismatch says which ids keep answers from covering their records exactly once.
type Mismatch struct{ Missing, Unknown, Repeated []string }

func (m *Mismatch) Error() string {
	var parts []string
	note := func(what string, ids []string) {
		if len(ids) > 0 {
			parts = append(parts, what+" "+suggest.List(ids))
		}
	}
	note("no answer for id", m.Missing)
	note("no record has the id", m.Unknown)
	note("more than one answer for id", m.Repeated)
	return strings.Join(parts, "; ")
}

func (m *Mismatch) orNil() error {
	if len(m.Missing)+len(m.Unknown)+len(m.Repeated) == 0 {
		return nil
	}
	m.Unknown, m.Repeated = sortedSet(m.Unknown), sortedSet(m.Repeated)
	return m
}

// Check verifies a shard's final message against the records that it was given, and returns it in a normal form:
// the same answers give the same bytes. Wrong ids are a *Mismatch.
func (f *FanOut) Check(shardInput []byte, text string) ([]byte, error) {
	message := unfenced(text)
	if err := schema.WellFormed(message); err != nil {
		return nil, err
	}
	list := gjson.ParseBytes(message)
	if !list.IsArray() {
		list = expr.Member(list, "records")
	}
	if !list.IsArray() {
		return nil, errors.New(`the answer must be {"records": [...]}, with one object for each record`)
	}
	ids := gjson.GetBytes(shardInput, "records.#.id").Array()
	answers, err := matchAnswers(ids, list)
	if err != nil {
		return nil, err
	}
	var faults schema.Error
	out := []byte(`{"records":[`)
	for i, id := range ids {
		answer := f.normalAnswer(answers[i])
		if invalid, ok := errors.AsType[*schema.Error](f.Agent.Output.Check(answer)); ok {
			for _, fault := range invalid.Faults {
				faults.Faults = append(faults.Faults, schema.Fault{Message: fmt.Sprintf("record %.64s: %s", id.Raw, fault)})
			}
		}
		out = append(appendMembers(append(append(rawjson.Separate(out), `{"id":`...), id.Raw...), string(answer)), '}')
	}
	if len(faults.Faults) > 0 {
		return nil, &faults
	}
	return append(out, "]}"...), nil
}

// matchAnswers puts the answers in the order of ids.
func matchAnswers(ids []gjson.Result, list gjson.Result) ([]gjson.Result, error) {
	position := make(map[string]int, len(ids))
	for i, id := range ids {
		position[idText(id)] = i
	}
	var mismatch Mismatch
	answers := make([]gjson.Result, len(ids))
	for _, answer := range list.ForEach {
		id := idText(expr.Member(answer, idField))
		switch i, known := position[id]; {
		case !known:
			mismatch.Unknown = append(mismatch.Unknown, id)
		case answers[i].Exists():
			mismatch.Repeated = append(mismatch.Repeated, id)
		default:
			answers[i] = answer
		}
	}
	for i, id := range ids {
		if !answers[i].Exists() {
			mismatch.Missing = append(mismatch.Missing, idText(id))
		}
	}
	return answers, mismatch.orNil()
}

// normalAnswer keeps the schema's fields, in its order. Others are dropped, unless the schema speaks of them:
// a model that echoes a record must not add to the report or overwrite its input.
func (f *FanOut) normalAnswer(answer gjson.Result) []byte {
	rank := func(key string) int { return slices.Index(f.answerFields, key) }
	var members [][2]gjson.Result
	for key, value := range answer.ForEach {
		if rank(key.Str) >= 0 || f.takesOtherFields && !f.adds(key.Str) {
			members = append(members, [2]gjson.Result{key, value})
		}
	}
	slices.SortFunc(members, func(a, b [2]gjson.Result) int {
		return cmp.Or(cmp.Compare(uint(rank(a[0].Str)), uint(rank(b[0].Str))), cmp.Compare(a[0].Str, b[0].Str)) //nolint:gosec // -1 sorts last
	})
	out := []byte{'{'}
	for _, member := range members {
		value, _ := expr.Normal([]byte(member[1].Raw)) // its depth has been checked
		out = append(rawjson.AppendKey(out, member[0].Str), value...)
	}
	return append(out, '}')
}

// idText is an id as text, so that 7, 7.0 and "7" are one id and "007" another. It is "" for what cannot be an id.
func idText(id gjson.Result) string {
	if id.Type != gjson.Number {
		return id.Str
	}
	if _, err := strconv.Atoi(id.Raw); err == nil {
		return id.Raw
	}
	digits, _ := expr.Normal([]byte(id.Raw))
	return string(digits)
}

// appendMembers adds the members of a compact object to one that is being written.
func appendMembers(out []byte, object string) []byte {
	if len(object) <= len("{}") {
		return out
	}
	return append(rawjson.Separate(out), object[1:len(object)-1]...)
}
