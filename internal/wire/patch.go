package wire

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// An edit replaces body[start:end].
type edit struct {
	start, end int
	text       string
}

// Patched returns the body to send on: a Chat stream asks for its usage, and, unless limit is 0,
// each answer is capped at limit. capField is the name that a Chat provider obeys. Every other
// byte stays, and a body that needs no change is returned itself.
func (r *Request) Patched(limit int64, capField string) []byte {
	var edits []edit
	if limit > 0 && r.Format != Embeddings {
		edits = r.capEdits(limit, capField)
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

func (r *Request) capEdits(limit int64, capField string) []edit {
	fields, value := r.Format.capFields(), strconv.FormatInt(limit, 10)
	var edits []edit
	given := false
	for _, field := range fields {
		if r.fields[field].present() {
			given = true
			if string(r.raw(field)) != value {
				edits = append(edits, r.set(field, value))
			}
		}
	}
	olderNameOnly := r.Format == Chat && capField == MaxTokens
	switch newer := r.fields[fieldMaxCompletionTokens]; {
	case !given && olderNameOnly:
		return []edit{r.set(fieldMaxTokens, value)}
	case !given:
		return []edit{r.set(fields[0], value)}
	case olderNameOnly && !r.fields[fieldMaxTokens].present():
		// The provider would ignore the caller's cap. Some refuse both names together, so it is renamed.
		return []edit{{newer.key, newer.end, `"` + MaxTokens + `":` + value}}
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
