package kernel

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/format/stored"
)

// Ref names a payload by its content.
type Ref string

// Digest gives the Ref of a payload: the first 144 bits of its SHA-256.
func Digest(body []byte) Ref {
	sum := sha256.Sum256(body)
	return Ref(base64.RawURLEncoding.EncodeToString(sum[:18]))
}

// Payloads holds a task's text. A payload never changes, so reading one is not an input.
// An implementation that cannot read returns nil and has the decision thrown away.
type Payloads interface {
	Get(Ref) []byte
	Put(body []byte) Ref
}

// load decodes a payload that is stored as JSON. If it is damaged, Decide fails with that error.
// An absent one gives the zero value, and Payloads itself reports one that it could not read.
func load[T any](d *decider, ref Ref) (value T) {
	if body := d.payloads.Get(ref); len(body) > 0 {
		if err := stored.Decode(body, &value); err != nil {
			d.damaged = fmt.Errorf("decode payload %s of task %s: %w", ref, d.task.ID, err)
		}
	}
	return value
}

// AsJSON returns a tool's result as a JSON value: itself, or if it is not JSON, a string.
func AsJSON(body []byte) []byte {
	if rawjson.Valid(body) {
		return body
	}
	return stored.MustPayload(string(body))
}

// link is one entry of a chain: a list of any length that costs the state a single Ref.
type link[T any] struct {
	Prev  Ref `json:"prev,omitempty"`
	Entry T   `json:"entry"`
}

func pushChain[T any](p Payloads, head Ref, entry T) Ref {
	return p.Put(stored.MustPayload(link[T]{Prev: head, Entry: entry}))
}

// readChain returns the entries, oldest first.
func readChain[T any](d *decider, head Ref) []T {
	var entries []T
	for head != "" {
		l := load[link[T]](d, head)
		entries, head = append(entries, l.Entry), l.Prev
	}
	slices.Reverse(entries)
	return entries
}

// clip shortens outside text for an event or a reason.
func clip(text string) string {
	const most = 600
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
