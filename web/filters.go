package web

import (
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/web/ui"
)

// filterField is a field that holds what the address says.
func filterField(page *url.URL, label, name string) ui.Field {
	return ui.Field{Label: label, Name: name, Value: page.Query().Get(name)}
}

func hasOption(options []ui.Option, value string) bool {
	return slices.ContainsFunc(options, func(o ui.Option) bool { return o.Value == value })
}

// withOption adds a value that a link has set and the list lacks. Dropping it would widen a filter or a switch unseen.
func withOption(options []ui.Option, value string) []ui.Option {
	if hasOption(options, value) {
		return options
	}
	return append(options, ui.Option{Value: value})
}

// suggesting ties a field to a list of suggestions.
func suggesting(list string) map[string]any {
	return map[string]any{"list": list, "autocomplete": "off"}
}

func workflowNames(v *visit, workflows *catalog.Workflows) (names []string, err error) {
	versions, err := workflows.List(v.ctx, v.who)
	for _, version := range versions {
		names = append(names, version.Name)
	}
	return names, err
}

// moment reads a parameter that is a day or a time. One that is absent is the zero time.
func (v *visit) moment(name string) (time.Time, error) {
	text := v.query(name)
	at, err := listing.ParseTime(text)
	if err != nil && text != "" {
		return at, problem.New(problem.Invalid, "invalid_filter", "%s is %q. Write a day like 2027-01-31, or a time like 2027-01-31T09:00:00Z.", name, text)
	}
	return at, nil
}

// wholeNumber reads a parameter that counts from zero. Anything else is zero.
func wholeNumber(page *url.URL, name string) int {
	n, err := strconv.ParseUint(page.Query().Get(name), 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}
