package web

import (
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/web/ui"
)

// filterField is a field that holds what the address says.
func filterField(page *url.URL, label, name string) ui.Field {
	return ui.Field{Label: label, Name: name, Value: page.Query().Get(name)}
}

// linkedFields are those filters that a link has set. They get a field only then, to keep the row short.
func linkedFields(fields ...ui.Field) []ui.Field {
	return slices.DeleteFunc(fields, func(f ui.Field) bool { return f.Value == "" })
}

// withOption adds a value that a link has set and the list lacks. Dropping it would widen a filter or a switch unseen.
func withOption(options []ui.Option, value string) []ui.Option {
	if slices.ContainsFunc(options, func(o ui.Option) bool { return o.Value == value }) {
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

func parseMoment(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, problem.New(problem.Invalid, "invalid_filter", "%s is %q. Write a day like 2027-01-31, or a time like 2027-01-31T09:00:00Z.", name, text)
}

// wholeNumber reads a parameter that counts from zero. Anything else is zero.
func wholeNumber(page *url.URL, name string) int {
	n, err := strconv.ParseUint(page.Query().Get(name), 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}
