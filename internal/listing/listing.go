// Package listing is what every list shares: filters as bound SQL, and pages with a cursor.
package listing

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// The sizes of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
)

// Paging asks for the page after a cursor.
type Paging struct {
	After string
	Limit int
}

// Size is Limit within its bounds.
func (p Paging) Size() int { return min(cmp.Or(max(p.Limit, 0), DefaultLimit), MaxLimit) }

// Page is one page of a list. Next is nil on the last.
type Page[T any] struct {
	Items []T     `json:"items" nullable:"false"`
	Next  *string `json:"next" doc:"Pass it as after for the next page; null on the last."`
}

// Of makes a page from rows that were read with Query.Page.
func Of[T any](rows []T, p Paging, cursor func(T) string) Page[T] {
	if size := p.Size(); len(rows) > size {
		return Page[T]{Items: rows[:size], Next: new(cursor(rows[size-1]))}
	}
	return Page[T]{Items: append([]T{}, rows...)}
}

// Query collects conditions and their values. The zero value matches everything.
type Query struct {
	conditions []string
	args       []any
}

// Where adds a condition, with a ? for each value.
func (q *Query) Where(condition string, values ...any) {
	for _, value := range values {
		q.args = append(q.args, value)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(q.args)), 1)
	}
	q.conditions = append(q.conditions, condition)
}

// Given adds a condition on one value, unless the value is empty.
func (q *Query) Given(condition, value string) {
	if value != "" {
		q.Where(condition, value)
	}
}

// SQL is the WHERE clause, with a space before it.
func (q *Query) SQL() string {
	if len(q.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(q.conditions, " AND ")
}

// Page is the WHERE, ORDER BY and LIMIT clauses. It reads one row too many, to learn whether a page follows.
func (q *Query) Page(order string, p Paging) string {
	return q.SQL() + " ORDER BY " + order + " LIMIT " + strconv.Itoa(p.Size()+1)
}

// Args are the values that the clauses bind.
func (q *Query) Args() []any { return q.args }

// WhereIn keeps the rows whose column has one of the values, of which there must be some.
func WhereIn[T ~string](q *Query, column string, values []T) {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = string(value)
	}
	q.Where(column+" IN (?"+strings.Repeat(", ?", len(values)-1)+")", args...)
}

// ParseTime reads the bound of a filter: an RFC 3339 time, or a date, which stands for its start in UTC.
func ParseTime(text string) (time.Time, error) {
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	return time.Parse(time.RFC3339, text)
}
