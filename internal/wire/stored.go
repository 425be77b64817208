package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// minAttachment is the length from which a string may be an image or a document in base64.
const minAttachment = 1024

// noteString looks at a string below the top level: it may be an attachment, or name something that the provider keeps.
func (r *Request) noteString(keys [][]byte, value []byte) {
	key, parent := keys[len(keys)-1], keys[len(keys)-2]
	if key == nil {
		key = parent
	}
	switch string(keyName(key)) {
	case "data", "file_data", "url", "image_url":
		if len(value) >= minAttachment && bytes.IndexByte(value, ' ') < 0 {
			r.attachments++
			r.attachmentBytes += len(value)
		}
	case "file_id", "file_ids":
		if r.noteStored(keys, value) {
			r.attachments++
		}
	case "vector_store_ids", "container_id", "video_id":
		r.noteStored(keys, value)
	case "skill_id":
		// The providers' own skills, such as pdf, are everyone's.
		if strings.HasPrefix(gjson.ParseBytes(value).Str, "skill_") {
			r.noteStored(keys, value)
		}
	case "container":
		if len(keys) >= 3 && is(keys[len(keys)-3], "tools") && gjson.ParseBytes(value).Str != "auto" {
			r.noteStored(keys, value)
		}
	case "id":
		if is(parent, "audio") || len(keys) == 2 && (is(parent, "container") || is(parent, "prompt")) {
			r.noteStored(keys, value)
		}
	case "type":
		if len(keys) == 3 && is(keys[0], "tools") && strings.HasPrefix(gjson.ParseBytes(value).Str, "advisor_") {
			r.Unmetered = "advisor"
		}
	}
}

func is(key []byte, name string) bool { return string(keyName(key)) == name }

// noteStored keeps an id, unless it stands in the caller's own data, such as a schema or a tool call's arguments.
func (r *Request) noteStored(keys [][]byte, value []byte) bool {
	for i, key := range keys {
		// Below a stored prompt, the caller chooses the keys, and the values are content.
		if !is(keys[0], "prompt") && (i > 0 && is(key, "input") || slices.Contains(ownData, string(keyName(key)))) {
			return false
		}
	}
	r.Stored = append(r.Stored, gjson.ParseBytes(value).Str)
	return true
}

var ownData = []string{"metadata", "parameters", "input_schema", "input_examples", "schema"}

// storedItem tells whether an input item of Responses is only a pointer, which the provider replaces with an item that it keeps.
type storedItem struct {
	given                               [][]byte
	typed, refers, reasons, holdsItself bool
}

func (s *storedItem) note(key, value []byte) {
	switch string(keyName(key)) {
	case "id":
		s.given = append(s.given, value)
	case "type":
		kind := gjson.ParseBytes(value).Str
		s.typed, s.refers, s.reasons = true, s.refers || kind == "item_reference", s.reasons || kind == "reasoning"
	case "role":
		s.typed = true
	case "encrypted_content":
		s.holdsItself = len(value) > len(`""`)
	}
}

func (s *storedItem) ids() (ids []string) {
	for _, id := range s.given {
		// Frameworks fill in one made-up id for the reasoning of servers that give none.
		if id := gjson.ParseBytes(id).Str; s.refers || !s.typed || s.reasons && !s.holdsItself && strings.HasPrefix(id, "rs_") {
			ids = append(ids, id)
		}
	}
	return ids
}
