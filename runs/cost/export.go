package cost

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/money"
)

// CSV writes one row for each item: its names, and then its figures, with amounts in dollars.
func (b Breakdown) CSV(groupBy []Dimension) ([]byte, error) {
	var out bytes.Buffer
	w := table.NewWriter(&out)
	var header []string
	for _, d := range groupBy {
		header = append(header, string(d))
	}
	for _, c := range (Figures{}).columns() {
		header = append(header, c.name)
	}
	_ = w.Write(header...) // Flush reports failures.
	for _, item := range b.Items {
		row := make([]string, 0, len(header))
		for _, d := range groupBy {
			name := item.Name(d)
			if d != Date && numberLike.MatchString(name) {
				name = "'" + name
			}
			row = append(row, name)
		}
		for _, c := range item.columns() {
			row = append(row, c.value)
		}
		_ = w.Write(row...)
	}
	err := w.Flush()
	return out.Bytes(), err
}

// numberLike is a name that a spreadsheet would turn into a number or a date, as it would the versions 0012 or 1.10 or 1234e5678901.
var numberLike = regexp.MustCompile(`^\s*[-+$]?[\d.,/:\- ]*\d[\d.,/:\- ]*([eE][-+]?\d+|%)?\s*$`)

type column struct{ name, value string }

func (f Figures) columns() []column {
	count := func(name string, n int64) column { return column{name, strconv.FormatInt(n, 10)} }
	usd := func(name string, m money.Micros) column {
		return column{name + "_usd", fmt.Sprintf("%d.%06d", m/money.Dollar, m%money.Dollar)}
	}
	columns := []column{
		count("tasks", f.Tasks), count("succeeded", f.Succeeded), count("unsuccessful", f.Unsuccessful), count("unknown", f.Unknown),
		count("open", f.Open), count("reviewed", f.Reviewed),
		usd("cost", f.Cost), count("cost_micros", int64(f.Cost)), usd("estimated", f.Estimated),
		count("input_tokens", f.InputTokens), count("cached_tokens", f.CachedTokens), count("output_tokens", f.OutputTokens),
		count("wasted_tokens", f.WastedTokens), usd("wasted", f.Wasted), usd("retry", f.RetryCost), usd("duplicate", f.DuplicateCost),
		usd("unsuccessful", f.UnsuccessfulCost),
		count("model_calls", f.ModelCalls), count("tool_calls", f.ToolCalls), count("failed_calls", f.FailedCalls),
		count("duplicate_calls", f.DuplicateCalls), count("cache_hits", f.CacheHits),
	}
	optional := func(known bool, more ...column) {
		for _, c := range more {
			if !known {
				c.value = ""
			}
			columns = append(columns, c)
		}
	}
	amounts := func(name string, of *Amounts) {
		a := cmp.Or(of, &Amounts{})
		optional(of != nil, usd(name+"_mean", a.Mean), usd(name+"_p50", a.P50), usd(name+"_p95", a.P95))
	}
	times := func(name string, of *Times) {
		t := cmp.Or(of, &Times{})
		optional(of != nil, count(name+"_p50_ms", t.P50), count(name+"_p95_ms", t.P95), count(name+"_p99_ms", t.P99))
	}
	amounts("per_task", f.PerTask)
	amounts("per_success", f.PerSuccess)
	times("run", f.RunTime)
	times("call", f.CallTime)
	return columns
}
