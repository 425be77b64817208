// Package stored decides how Go values are written to the database as JSON, and read back.
// Payloads are named by their digests, and a replay compares records, so these bytes must never change.
package stored

import (
	"bytes"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Encode gives the stored form of a task's state, an input or a list of events.
func Encode(value any) ([]byte, error) { return json.Marshal(value) }

// Payload encodes a value that a model or a person may read, so it leaves <, > and & as they are.
func Payload(value any) ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(body.Bytes(), []byte("\n")), err
}

// MustPayload is Payload for a value that always encodes: text, or JSON that has been checked.
func MustPayload(value any) []byte {
	body, err := Payload(value)
	if err != nil {
		panic(err)
	}
	return body
}

// asWritten accepts what encoding/json writes: durations as numbers, and raw JSON as a model or a tool sent it.
var asWritten = jsonv2.JoinOptions(jsonv1.FormatDurationAsNano(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Decode reads what Encode or Payload wrote. JSON v2 does that two to five times as fast as encoding/json.
func Decode(body []byte, into any) error { return jsonv2.Unmarshal(body, into, asWritten) }
