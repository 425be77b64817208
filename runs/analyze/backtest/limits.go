package backtest

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
)

// FormatLimits writes the limits that are set as limits.Parse reads them, on one line.
func FormatLimits(l limits.Limits) string {
	var fields []string
	for field, value := range reflect.ValueOf(l).Fields() {
		if !value.IsZero() {
			fields = append(fields, fmt.Sprintf("%s: %v", field.Tag.Get("yaml"), value))
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
