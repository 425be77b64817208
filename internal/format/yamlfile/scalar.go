package yamlfile

import (
	"encoding"
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/dizgin/dizgin/internal/format/rawjson"
)

// JSON is any YAML value as JSON, with its keys in the file's order. It is nil when the key is left out.
type JSON []byte

func (d *decoder) scalar(node *yaml.Node, into reflect.Value) {
	if node.Kind != yaml.ScalarNode {
		d.fail(node, "must be a single value, not %s; put text that starts with { or [, or holds \": \", in quotes", shape(node))
		return
	}
	if target, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := target.UnmarshalText([]byte(node.Value)); err != nil {
			d.fail(node, "is not valid: %v", err)
		}
		return
	}
	if wanted := setScalar(node.Value, into); wanted != "" {
		d.fail(node, "must be %s, not %.64q", wanted, node.Value)
	}
}

// setScalar returns what was wanted, if text is not that.
func setScalar(text string, into reflect.Value) (wanted string) {
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		if err != nil {
			return "a duration with its unit, such as 30s, 15m, 8h or 30d"
		}
		into.SetInt(int64(duration))
	case into.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			into.SetBool(true)
		case "false", "no", "off":
			into.SetBool(false)
		default:
			return "true or false"
		}
	case into.CanInt():
		n, err := strconv.ParseInt(digits, 10, into.Type().Bits())
		if err != nil {
			return "a whole number, such as 180000"
		}
		into.SetInt(n)
	default:
		n, err := strconv.ParseFloat(digits, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return "a number, such as 2.50"
		}
		into.SetFloat(n)
	}
	return ""
}

// ParseDuration is time.ParseDuration with whole days in front: "30d", "1d12h".
func ParseDuration(text string) (time.Duration, error) {
	count, rest, found := strings.Cut(text, "d")
	days, err := strconv.ParseUint(count, 10, 16)
	if !found || err != nil || strings.HasPrefix(rest, "-") {
		return time.ParseDuration(text)
	}
	return time.ParseDuration(strconv.FormatUint(days*24, 10) + "h" + rest)
}

func appendJSON(out []byte, node *yaml.Node) []byte {
	switch node.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		for key, value := range pairs(node) {
			out = appendJSON(rawjson.AppendKey(out, key.Value), value)
		}
		return append(out, '}')
	case yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range node.Content {
			out = appendJSON(rawjson.Separate(out), item)
		}
		return append(out, ']')
	default:
		return appendScalar(out, node)
	}
}

// appendScalar keeps as text what only YAML takes for a number or a date: 007, 0x1F, 2027-01-02.
func appendScalar(out []byte, node *yaml.Node) []byte {
	switch node.ShortTag() {
	case "!!null":
		return append(out, "null"...)
	case "!!bool":
		return strconv.AppendBool(out, strings.EqualFold(node.Value, "true"))
	case "!!int", "!!float":
		number := strings.ReplaceAll(node.Value, "_", "")
		if strings.HasPrefix(number, ".") {
			number = "0" + number
		}
		if json.Valid([]byte(number)) {
			return append(out, number...)
		}
	}
	return rawjson.AppendString(out, node.Value)
}
