package kernel

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/workflow"
)

// FieldWrite is one change to a field of the task record.
type FieldWrite struct {
	Field string `json:"field"`
	Value Ref    `json:"value"`
}

// field gives a field of the task record as a run sees it: with its ancestors' writes and its own, though they are not joined yet.
func (d *decider) field(r *Run, name string) []byte {
	declared := d.workflow.Record[name]
	switch {
	case declared == nil:
		return nil
	case r.parent == nil && d.task.Record[name] == "":
		return declared.Initial
	case r.parent == nil:
		return d.payloads.Get(d.task.Record[name])
	}
	value := d.field(r.parent, name)
	for _, w := range r.FieldWrites {
		if w.Field != name {
			continue
		}
		if reduced, err := declared.Reduce(value, d.payloads.Get(w.Value)); err == nil {
			value = reduced
		}
	}
	return value
}

// taskRecordJSON gives the named fields, or all of them.
func (d *decider) taskRecordJSON(r *Run, names []string) []byte {
	fields := map[string]json.RawMessage{}
	if names == nil && d.workflow != nil {
		names = taskRecordView{d, r}.Keys()
	}
	for _, name := range names {
		fields[name] = d.field(r, name)
	}
	return stored.MustPayload(fields)
}

func (d *decider) writeFields(r *Run, agent *workflow.Agent, answer []byte) bool {
	if len(agent.Writes) == 0 {
		return true
	}
	fields := gjson.ParseBytes(answer)
	record, written, events := maps.Clone(d.task.Record), r.FieldWrites, d.Events
	for _, name := range agent.Writes {
		if value := expr.Member(fields, name); value.Exists() {
			w := FieldWrite{Field: name, Value: d.payloads.Put([]byte(value.Raw))}
			if !d.writeField(r, w) {
				// A resume asks for the whole answer again, so none of this one may count.
				d.task.Record, r.FieldWrites, d.Events = record, written, events
				return false
			}
			d.emit(r, Event{Type: RecordWritten, Agent: agent.Name, Label: name, Input: w.Value})
		}
	}
	return true
}

func (d *decider) writeField(r *Run, w FieldWrite) bool {
	value, err := d.workflow.Record[w.Field].Reduce(d.field(r, w.Field), d.payloads.Get(w.Value))
	switch {
	case err != nil:
		d.fail(r, ReasonContract, err.Error(), "What was written to record.%s does not suit its reducer.", w.Field)
	case r.parent == nil:
		put(&d.task.Record, w.Field, d.payloads.Put(value))
	default:
		r.FieldWrites = append(r.FieldWrites, w)
	}
	return err == nil
}

// joinFieldWrites applies a finished child's writes. Ops are joined in their order, not as they finish, so the result is the same every time.
func (d *decider) joinFieldWrites(r *Run, op *Op) {
	for _, w := range op.FieldWrites {
		d.writeField(r, w)
	}
	op.FieldWrites = nil
}

// replaceFields applies a person's edit of the task record.
func (d *decider) replaceFields(v *Verdict) error {
	if v.Value == "" {
		return nil
	}
	fields := load[map[string]json.RawMessage](d, v.Value)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if d.workflow == nil || d.workflow.Record[name] == nil {
			return problem.New(problem.Invalid, "invalid_value", "The task record has no field %q.", name)
		}
		put(&d.task.Record, name, d.payloads.Put(fields[name]))
		put(&d.task.Root.TaskRecordBefore, name, d.task.Record[name])
	}
	for r := range d.task.Root.Tree() {
		if r.Conversation != nil && slices.ContainsFunc(d.agent(r).Reads, func(name string) bool { return fields[name] != nil }) {
			r.Conversation.Outdated = true
		}
	}
	return nil
}
