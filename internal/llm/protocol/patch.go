package protocol

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// An edit replaces body[start:end].
type edit struct {
	start, end int
	text       string
}

// Cap is a limit to put on each of a request's answers. The zero Cap changes nothing.
type Cap struct {
	Limit int64
	// Name is the one that a Chat server obeys. With Beside, a cap under the other name stays too.
	Name   string
	Beside bool
}

// Patched returns the body to send on: it has that cap, and a Chat stream asks for its usage.
// Every other byte stays, and a body that needs no change is returned itself.
func (r *Request) Patched(limit Cap) []byte {
	var edits []edit
	if limit.Limit > 0 && r.Format != Embeddings {
		edits = append(r.capEdits(limit), r.thinkingEdits(limit.Limit)...)
	}
	if r.Format == Chat && r.Stream && !r.IncludeUsage {
		options := `{"include_usage":true`
		if given := r.get(fieldStreamOptions); given.IsObject() {
			given.ForEach(func(key, value gjson.Result) bool {
				if key.Str != "include_usage" {
					options += "," + key.Raw + ":" + value.Raw
				}
				return true
			})
		}
		edits = append(edits, r.set(fieldStreamOptions, options+"}"))
	}
	if len(edits) == 0 {
		return r.body
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	patched, done := make([]byte, 0, len(r.body)+96), 0
	for _, e := range edits {
		patched = append(append(patched, r.body[done:e.start]...), e.text...)
		done = e.end
	}
	return append(patched, r.body[done:]...)
}

func (r *Request) capEdits(limit Cap) (edits []edit) {
	fields, value := r.Format.capFields(), strconv.FormatInt(limit.Limit, 10)
	obeyed := fields[0]
	if r.Format == Chat {
		obeyed = chatCapField(limit.Name)
	}
	placed := r.fields[obeyed].present()
	for _, field := range fields {
		switch at := r.fields[field]; {
		case !at.present():
		case !placed && !limit.Beside:
			edits, placed = append(edits, edit{at.key, at.end, `"` + fieldNames[obeyed] + `":` + value}), true
		case string(r.raw(field)) != value:
			edits = append(edits, r.set(field, value))
		}
	}
	if !placed {
		edits = append(edits, r.set(obeyed, value))
	}
	return edits
}

// LeastThinkingCap leaves room for an answer above the smallest thinking budget that Anthropic takes.
const (
	leastThinking, leastAnswer = 1024, 256
	LeastThinkingCap           = leastThinking + leastAnswer
)

// thinkingBudgets are Anthropic's and OpenRouter's.
var thinkingBudgets = [...]struct {
	field int
	name  string
}{{fieldThinking, "budget_tokens"}, {fieldReasoning, "max_tokens"}}

// thinkingEdits brings a thinking budget under a cap that was lowered, since a provider refuses one that is not.
// It goes by halves, since each change to it costs the conversation its prompt cache.
func (r *Request) thinkingEdits(limit int64) (edits []edit) {
	for _, budget := range thinkingBudgets {
		asked := r.get(budget.field).Get(budget.name).Int()
		room := asked
		for room > leastThinking && room > limit-leastAnswer {
			room = max(leastThinking, room/2)
		}
		if limit != r.Cap && room != asked {
			if lowered, err := sjson.Set(r.get(budget.field).Raw, budget.name, room); err == nil {
				edits = append(edits, r.set(budget.field, lowered))
			}
		}
	}
	return edits
}

// set replaces a member's value, or adds the member last. The object is never empty: it has a model.
func (r *Request) set(field int, value string) edit {
	if at := r.fields[field]; at.present() {
		return edit{at.start, at.end, value}
	}
	end := bytes.LastIndexByte(r.body, '}')
	return edit{end, end, `,"` + fieldNames[field] + `":` + value}
}
