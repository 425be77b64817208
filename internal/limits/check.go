package limits

import (
	"fmt"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/problem"
)

// The range of a limit: far above any real task, and far below an overflow.
const (
	MaxCount       = 1e12
	MinUSD, MaxUSD = 1e-6, 1e9
)

// Given yields the limits that are set, each under its key in a limits block.
func (l Limits) Given() iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for field, value := range reflect.ValueOf(l).Fields() {
			if !value.IsZero() && !yield(field.Tag.Get("yaml"), value) {
				return
			}
		}
	}
}

// Check refuses a limit that is set and out of range.
func (l Limits) Check() error {
	for key, value := range l.Given() {
		if flaw := flawOf(key, value); flaw != "" {
			return problem.New(problem.Invalid, "invalid_limit", "limits.%s %s.", key, flaw)
		}
	}
	return nil
}

// CheckIn is Check for the limits that a file sets below a prefix such as "limits.". A written zero is
// refused too, because some readers would take it for "nothing" and others for "no limit".
func (l Limits) CheckIn(file *yamlfile.File, prefix string) (faults []error) {
	for field, value := range reflect.ValueOf(l).Fields() {
		key := field.Tag.Get("yaml")
		if flaw := flawOf(key, value); flaw != "" && file.Has(prefix+key) {
			faults = append(faults, file.Errorf(prefix+key, "%s%s %s", prefix, key, flaw))
		}
	}
	return faults
}

func flawOf(key string, value reflect.Value) string {
	switch {
	case value.CanInt() && value.Int() <= 0, value.CanFloat() && !(value.Float() >= MinUSD):
		return "must be above zero; leave it out for the default"
	case value.CanFloat() && value.Float() > MaxUSD:
		return fmt.Sprintf("may be at most %.0f", MaxUSD)
	case value.CanInt() && value.Int() > MaxCount && value.Type() != reflect.TypeFor[time.Duration]():
		return fmt.Sprintf("may be at most %.0f", MaxCount)
	case strings.HasPrefix(key, "repeated_") && value.Int() == 1:
		return "of 1 would trip the first time, before anything is repeated; use 2 or more"
	}
	return ""
}

// Parse reads a workflow's limits block as YAML or JSON, with or without its `limits:` line.
func Parse(name string, text []byte) (Limits, error) {
	var document struct {
		Limits `yaml:",inline"`
		Block  Limits `yaml:"limits"`
	}
	file, err := yamlfile.Decode(name, text, &document)
	if err != nil {
		return Limits{}, err
	}
	return document.Block.Or(document.Limits), yamlfile.Join(append(document.CheckIn(file, ""), document.Block.CheckIn(file, "limits.")...)...)
}
