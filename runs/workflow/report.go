package workflow

import (
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/rawjson"
)

// Report is a plan's records with their answers. Its methods ignore an id that it does not hold.
type Report struct {
	plan    *Plan
	answers []string // by position: the answer's members as a compact object, or "" if none is back
	marks   map[int]string
}

// Merge joins the results of FanOut.Check, given in any order. Unless every record has exactly one answer,
// there is no report and the error is a *Mismatch.
func (p *Plan) Merge(checked [][]byte) (*Report, error) {
	report, mismatch := p.collect(checked)
	for _, position := range p.byID {
		if report.answers[position] == "" {
			mismatch.Missing = append(mismatch.Missing, p.records[position].id)
		}
	}
	if err := mismatch.orNil(); err != nil {
		return nil, err
	}
	return report, nil
}

// Partial is the report of the records that have come back.
func (p *Plan) Partial(checked [][]byte) *Report {
	report, _ := p.collect(checked)
	return report
}

func (p *Plan) collect(checked [][]byte) (*Report, Mismatch) {
	report := &Report{plan: p, answers: make([]string, len(p.records)), marks: map[int]string{}}
	var mismatch Mismatch
	for _, shard := range checked {
		for _, answer := range gjson.GetBytes(shard, "records").ForEach {
			id := expr.Member(answer, idField)
			switch position, known := p.index[idText(id)]; {
			case !known:
				mismatch.Unknown = append(mismatch.Unknown, idText(id))
			case report.answers[position] != "":
				mismatch.Repeated = append(mismatch.Repeated, idText(id))
			default:
				report.answers[position] = withoutID(answer.Raw, id.Raw)
			}
		}
	}
	return report, mismatch
}

// withoutID relies on Check's normal form, which has the id first.
func withoutID(answer, id string) string {
	rest := answer[len(`{"id":`)+len(id):]
	if rest == "}" {
		return "{}"
	}
	return "{" + rest[1:]
}

func (r *Report) position(id string) (int, bool) {
	position, known := r.plan.index[id]
	return position, known && r.answers[position] != ""
}

// IDs lists the records in the report's order: numbers by value, then text.
func (r *Report) IDs() []string {
	ids := make([]string, 0, len(r.answers))
	for _, position := range r.plan.byID {
		if r.answers[position] != "" {
			ids = append(ids, r.plan.records[position].id)
		}
	}
	return ids
}

// Item is a record as the report has it: its id, the input's fields, the answer's, and its mark.
func (r *Report) Item(id string) []byte {
	if position, ok := r.position(id); ok {
		return r.appendItem(make([]byte, 0, 256), position)
	}
	return nil
}

// Answer is the answer's fields alone, which the agent's output schema describes.
func (r *Report) Answer(id string) []byte {
	if position, ok := r.position(id); ok {
		return []byte(r.answers[position])
	}
	return nil
}

// Replace sets a record's answer to one that fits the output schema. An id in it is ignored.
func (r *Report) Replace(id string, answer []byte) {
	if position, ok := r.position(id); ok {
		r.answers[position] = string(r.plan.fan.normalAnswer(gjson.ParseBytes(answer)))
	}
}

// Mark sets a record's `review` field; "" removes it.
func (r *Report) Mark(id, review string) {
	if position, ok := r.position(id); ok {
		r.marks[position] = review
	}
}

// JSON is the fan-out's output, {"records":[...]}.
func (r *Report) JSON() []byte {
	size := 0
	for position, answer := range r.answers {
		if record := &r.plan.records[position]; answer != "" {
			size += len(`"id":"",`) + len(record.id) + len(record.raw) + len(answer)
		}
	}
	out := append(make([]byte, 0, size+32*(len(r.marks)+1)), `{"records":[`...)
	for _, position := range r.plan.byID {
		if r.answers[position] != "" {
			out = r.appendItem(rawjson.Separate(out), position)
		}
	}
	return append(out, "]}"...)
}

func (r *Report) appendItem(out []byte, position int) []byte {
	fan, answer := r.plan.fan, r.answers[position]
	out = appendMembers(r.plan.openRecord(out, position, nil, func(key string) bool {
		return fan.adds(key) || fan.takesOtherFields && expr.Member(gjson.Parse(answer), key).Exists()
	}), answer)
	if mark := r.marks[position]; mark != "" {
		out = rawjson.AppendString(append(out, `,"review":`...), mark)
	}
	return append(out, '}')
}
