package cost

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
)

// Dimension is something to group by.
type Dimension string

// The dimensions.
const (
	Tenant   Dimension = "tenant"
	Workflow Dimension = "workflow"
	Version  Dimension = "version"
	Model    Dimension = "model"
	Step     Dimension = "step"
	Tool     Dimension = "tool"
	Date     Dimension = "day"
)

// Dimensions lists them all.
func Dimensions() []Dimension { return []Dimension{Tenant, Workflow, Version, Model, Step, Tool, Date} }

func invalid(format string, args ...any) error {
	return problem.New(problem.Invalid, "invalid_query", format, args...)
}

// ParseDimensions reads a list such as "workflow,day".
func ParseDimensions(list string) (dimensions []Dimension, err error) {
	for name := range strings.SplitSeq(list, ",") {
		switch d := Dimension(strings.TrimSpace(name)); {
		case d == "" || slices.Contains(dimensions, d):
		case slices.Contains(Dimensions(), d):
			dimensions = append(dimensions, d)
		default:
			return nil, invalid("Costs cannot be grouped by %q. Choose from tenant, workflow, version, model, step, tool and day.", d)
		}
	}
	return dimensions, nil
}

// Query asks for a breakdown. The names that Source and Part set narrow it.
type Query struct {
	Source
	Part
	Days
	GroupBy []Dimension
	// SkipUpdate reads the totals as they are. It is for a page's further reads, right after its first.
	SkipUpdate bool
}

// By is the same query with other groups.
func (q Query) By(dimensions ...Dimension) Query {
	q.GroupBy = dimensions
	return q
}

// Item is one group. It has the names that were grouped by. An empty model is the tool calls, and an empty tool the model calls.
type Item struct {
	Tenant   *string `json:"tenant,omitempty"`
	Workflow *string `json:"workflow,omitempty"`
	Version  *string `json:"version,omitempty"`
	Model    *string `json:"model,omitempty" doc:"Empty for tool calls."`
	Step     *string `json:"step,omitempty" doc:"In a guarded run, the agent."`
	Tool     *string `json:"tool,omitempty" doc:"Empty for model calls."`
	Day      *string `json:"day,omitempty"`
	Figures
}

func (i *Item) field(d Dimension) **string {
	return [...]**string{&i.Tenant, &i.Workflow, &i.Version, &i.Model, &i.Step, &i.Tool, &i.Day}[slices.Index(Dimensions(), d)]
}

// Name is the item's value of a dimension, or empty if it was not grouped by that.
func (i Item) Name(d Dimension) string {
	if name := *i.field(d); name != nil {
		return *name
	}
	return ""
}

// Breakdown answers a Query. Items come by day if they have one, and then dearest first.
type Breakdown struct {
	listing.Page[Item]
	Total Figures `json:"total" doc:"Of all items together, with each task counted once."`
}

// mostGroups bounds the memory of one breakdown.
const mostGroups = 100_000

type group struct {
	Source
	Part
	day Day
}

// Breakdown reads the totals, with everything in them that was posted before the call.
func (l *Ledger) Breakdown(ctx context.Context, q Query) (Breakdown, error) {
	if !q.SkipUpdate {
		if err := l.UpdateTotals(ctx); err != nil {
			return Breakdown{}, err
		}
	}
	groups, err := l.groups(ctx, q)
	if err != nil {
		return Breakdown{}, err
	}
	b := Breakdown{Page: listing.Page[Item]{Items: q.items(groups)}}
	if q.cut() != q.By().cut() {
		groups, err = l.groups(ctx, q.By())
	}
	var total cell
	for _, cell := range groups {
		total.merge(cell)
	}
	b.Total = total.figures(q.By().cut())
	return b, err
}

func (q Query) groups(d Dimension) bool { return slices.Contains(q.GroupBy, d) }

func (q Query) cut() (c cut) {
	if q.Step != "" || q.groups(Step) {
		c |= byStep
	}
	if q.Model != "" || q.groups(Model) {
		c |= byModel
	}
	if q.Tool != "" || q.groups(Tool) {
		c |= byTool
	}
	return c
}

func (q Query) admits(p Part) bool {
	return cmp.Or(q.Step, p.Step) == p.Step && cmp.Or(q.Model, p.Model) == p.Model && cmp.Or(q.Tool, p.Tool) == p.Tool
}

type stretch struct {
	span string
	Days
}

// lastDay is in the year 10183.
const lastDay Day = 3_000_000

// stretches covers the range with whole months where it can, and with days at its ends.
func (q Query) stretches() []stretch {
	from, to := q.From, cmp.Or(q.To, lastDay)
	first, after := from, (to + 1).Month()
	if from != from.Month() {
		first = from.NextMonth()
	}
	days := daily
	if q.Source == (Source{}) && !q.groups(Tenant) && !q.groups(Workflow) && !q.groups(Version) && q.cut().pooled() {
		days = dailyOfAll
	}
	if q.groups(Date) || first >= after {
		return []stretch{{days, Days{from, to}}}
	}
	return []stretch{{days, Days{from, first - 1}}, {monthly, Days{first, after - 1}}, {days, Days{after, to}}}
}

func (l *Ledger) groups(ctx context.Context, q Query) (map[group]*cell, error) {
	groups := map[group]*cell{}
	return groups, l.eachCell(ctx, q, func(key group, r *reader) error {
		if obtain(groups, key).mergeFrom(r); len(groups) > mostGroups {
			return invalid("This breakdown has more than %d groups. Group by fewer things, or shorten the range.", mostGroups)
		}
		return nil
	})
}

// eachCell visits the stored cells that the query admits. A visit must read its cell to the end.
func (l *Ledger) eachCell(ctx context.Context, q Query, visit func(group, *reader) error) error {
	for _, s := range q.stretches() {
		if err := l.eachCellIn(ctx, q, s, visit); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) eachCellIn(ctx context.Context, q Query, s stretch, visit func(group, *reader) error) error {
	var where listing.Query
	where.Where("cut = ? AND span = ? AND day >= ? AND day <= ?", int64(q.cut()), s.span, int64(s.From), int64(s.To))
	where.Given("tenant = ?", q.Tenant)
	where.Given("workflow = ?", q.Workflow)
	where.Given("version = ?", q.Version)
	var key group
	var stored sql.RawBytes
	columns, into := "cells", []any{&stored}
	for _, d := range q.GroupBy {
		if field := map[Dimension]any{Tenant: &key.Tenant, Workflow: &key.Workflow, Version: &key.Version, Date: &key.day}[d]; field != nil {
			columns, into = columns+", "+string(d), append(into, field)
		}
	}
	rows, err := l.db.Query(ctx, "SELECT "+columns+" FROM cost_totals"+where.SQL(), where.Args()...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		r := reader{rest: stored}
		for r.more() {
			if key.Part = r.part(); !q.admits(key.Part) {
				r.sumsOfCell()
			} else if err := visit(key, &r); err != nil {
				return err
			}
		}
		if r.err != nil {
			return r.err
		}
	}
	return rows.Err()
}

func (q Query) items(groups map[group]*cell) []Item {
	type ranked struct {
		group
		*cell
	}
	order := make([]ranked, 0, len(groups))
	for key, cell := range groups {
		if cell.sums != (sums{}) {
			order = append(order, ranked{key, cell})
		}
	}
	slices.SortFunc(order, func(a, b ranked) int {
		if first := cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(b.sums[spent], a.sums[spent])); first != 0 {
			return first
		}
		return slices.Compare(a.names(), b.names())
	})
	items, cut := make([]Item, len(order)), q.cut()
	for i, g := range order {
		items[i].Figures = g.figures(cut)
		names := g.names()
		if q.groups(Date) {
			names = append(names, g.day.String())
		}
		for _, d := range q.GroupBy {
			*items[i].field(d) = &names[slices.Index(Dimensions(), d)]
		}
	}
	return items
}

// names are in the order of Dimensions, without the day.
func (g group) names() []string {
	return []string{g.Tenant, g.Workflow, g.Version, g.Model, g.Step, g.Tool}
}
