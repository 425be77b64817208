package review

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/limits"
)

// breakerEdit is the value of a breaker item, and of its edit. Limits are written as in a workflow.
type breakerEdit struct {
	Limits json.RawMessage `json:"limits,omitempty"`
	Record json.RawMessage `json:"record,omitempty"`
}

// eachLimit builds an object with a member for each limit that describe has something to say about, in their order.
func eachLimit(l limits.Limits, describe func(value any, doc string) any) json.RawMessage {
	object := []byte("{")
	for field, value := range reflect.ValueOf(l).Fields() {
		if member := describe(value.Interface(), field.Tag.Get("doc")); member != nil {
			object = append(rawjson.AppendKey(object, field.Tag.Get("yaml")), stored.MustPayload(member)...)
		}
	}
	return append(object, '}')
}

func limitsJSON(l limits.Limits) json.RawMessage {
	return eachLimit(l, func(value any, _ string) any {
		if reflect.ValueOf(value).IsZero() {
			return nil
		}
		if d, ok := value.(time.Duration); ok {
			return shortDuration(d)
		}
		return value
	})
}

func breakerValue(l limits.Limits, record []byte) []byte {
	edit := breakerEdit{Limits: limitsJSON(l)}
	if len(gjson.ParseBytes(record).Map()) > 0 {
		edit.Record = record
	}
	value, _ := json.Marshal(edit)
	return value
}

// breakerSchema allows the fields that the task record has.
func breakerSchema(record []byte) json.RawMessage {
	type object = map[string]any
	closed := func(properties any) object {
		return object{"type": "object", "additionalProperties": false, "properties": properties}
	}
	properties := object{"limits": closed(eachLimit(limits.Limits{}, func(value any, doc string) any {
		switch value.(type) {
		case time.Duration:
			return object{"type": "string", "description": doc, "examples": []string{"20m"}}
		case float64:
			return object{"type": "number", "description": doc, "minimum": limits.MinUSD, "maximum": limits.MaxUSD}
		}
		return object{"type": "integer", "description": doc, "minimum": 1, "maximum": limits.MaxCount}
	}))}
	fields := object{}
	for name := range gjson.ParseBytes(record).Map() {
		fields[name] = object{}
	}
	if len(fields) > 0 {
		properties["record"] = closed(fields)
	}
	text, _ := json.Marshal(closed(properties))
	return text
}

// readBreakerEdit gives the limits that an edit sets, and the record's fields that it changes.
// The others must be left alone: a child's view of the record includes writes that are yet to be joined.
func readBreakerEdit(value, record []byte) (_ *limits.Limits, changed []byte, err error) {
	form, err := schema.Compile(breakerSchema(record))
	if err != nil {
		return nil, nil, err
	}
	if err := form.Check(value); err != nil {
		return nil, nil, invalidValue(err)
	}
	var edit breakerEdit
	if err := json.Unmarshal(value, &edit); err != nil {
		return nil, nil, invalidValue(err)
	}
	parsed, err := limits.Parse("limits", edit.Limits)
	if err != nil {
		return nil, nil, invalidValue(err)
	}
	was, fields := gjson.ParseBytes(record).Map(), map[string]json.RawMessage{}
	for name, field := range gjson.ParseBytes(edit.Record).Map() {
		if !SameValue([]byte(was[name].Raw), []byte(field.Raw)) {
			fields[name] = json.RawMessage(field.Raw)
		}
	}
	if len(fields) > 0 {
		changed, err = json.Marshal(fields)
	}
	return &parsed, changed, err
}

// shortDuration writes 20m rather than 20m0s.
func shortDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
