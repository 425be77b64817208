package backtest

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/yamlfile"
)

// ParseLimits reads a workflow's limits block, with or without its `limits:` line.
func ParseLimits(name string, text []byte) (limits.Limits, error) {
	if len(text) == 0 {
		return limits.Limits{}, nil
	}
	var document struct {
		limits.Limits `yaml:",inline"`
		Block         limits.Limits `yaml:"limits"`
	}
	file, err := yamlfile.Decode(name, text, &document)
	if err != nil {
		return limits.Limits{}, err
	}
	read := document.Block.Or(document.Limits)
	var faults []error
	for field, value := range reflect.ValueOf(read).Fields() {
		key := field.Tag.Get("yaml")
		for _, at := range []string{key, "limits." + key} {
			if file.Has(at) && (value.CanInt() && value.Int() <= 0 || value.CanFloat() && value.Float() <= 0) {
				faults = append(faults, file.Errorf(at, "%s must be above zero; leave it out for the default", at))
			}
		}
	}
	return read, yamlfile.Join(faults...)
}

// FormatLimits writes the limits that are set as ParseLimits reads them, on one line.
func FormatLimits(l limits.Limits) string {
	var fields []string
	for field, value := range reflect.ValueOf(l).Fields() {
		if !value.IsZero() {
			fields = append(fields, fmt.Sprintf("%s: %v", field.Tag.Get("yaml"), value))
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
