// Package stored decides how Go values are written to the database as JSON, and read back.
// Payloads are named by their digests, and a replay compares records, so these bytes must never change.
package stored

import (
	"bytes"
	"encoding/json"
)

// Record encodes a task's state, an input or a list of events.
func Record(value any) ([]byte, error) { return json.Marshal(value) }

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

// Decode reads what Record or Payload wrote.
func Decode(body []byte, into any) error { return json.Unmarshal(body, into) }
