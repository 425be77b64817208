package api

import (
	"errors"
	"time"

	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/listing"
)

// none is the input of a route that takes nothing.
type none struct{}

// Paging is embedded in the input of a list. It is exported because huma fills only exported fields.
type Paging struct {
	After string `query:"after" doc:"The previous page's next."`
	Limit int    `query:"limit" minimum:"1" doc:"Items in a page. Default: 50; above 1000 counts as 1000."`
}

func (p Paging) paging() listing.Paging { return listing.Paging(p) }

// whole gives a list that is too short to need pages the shape of all the others.
func whole[T any](items []T, err error) (listing.Page[T], error) {
	return listing.Page[T]{Items: append([]T{}, items...)}, err
}

// duration is written as in the YAML files: "30s", "20m", "7d".
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = yamlfile.ParseDuration(string(text)); err != nil || d.Duration < 0 {
		return errors.New(`write a duration with its unit, such as "30s", "20m" or "7d"`)
	}
	return nil
}

// moment is an RFC 3339 time, or a date, which stands for its start in UTC.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	if m.at, err = listing.ParseTime(string(text)); err != nil {
		return errors.New(`write a date or a time, such as "2027-01-31" or "2027-01-31T09:00:00Z"`)
	}
	return nil
}

// note is the optional body of a command that needs nothing else.
type note struct {
	Reason string `json:"reason,omitempty" doc:"Why, in up to 2,000 characters; kept in the audit log."`
}

// given is an optional body, or its zero value.
func given[T any](body *T) (value T) {
	if body != nil {
		value = *body
	}
	return value
}
