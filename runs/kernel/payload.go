package kernel

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	json "github.com/goccy/go-json"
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

// encode is for the kernel's own types, which always marshal.
func encode(v any) []byte {
	body, err := json.MarshalWithOption(v, json.DisableHTMLEscape())
	if err != nil {
		panic(err)
	}
	return body
}

// decode is for payloads that encode wrote; one that could not be read gives the zero value.
func decode[T any](body []byte) (v T) {
	_ = json.Unmarshal(body, &v)
	return v
}

// AsJSON returns a tool's result as a JSON value: itself, or if it is not JSON, a string.
func AsJSON(body []byte) []byte {
	if jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return body
	}
	return encode(string(body))
}

// link is one entry of a chain: a list of any length that costs the state a single Ref.
type link[T any] struct {
	Prev  Ref `json:"prev,omitempty"`
	Entry T   `json:"entry"`
}

func pushChain[T any](p Payloads, head Ref, entry T) Ref {
	return p.Put(encode(link[T]{Prev: head, Entry: entry}))
}

// readChain returns the entries, oldest first.
func readChain[T any](p Payloads, head Ref) []T {
	var entries []T
	for head != "" {
		l := decode[link[T]](p.Get(head))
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
