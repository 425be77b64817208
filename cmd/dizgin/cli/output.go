package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/runs/kernel"
)

// cellWidth is the most characters that a cell of a table shows; --json has the rest.
const cellWidth = 120

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printf prints a line, or with --json the value that it describes.
func (a *app) printf(value any, format string, args ...any) error {
	if a.asJSON {
		return a.printJSON(value)
	}
	_, err := fmt.Fprintf(a.stdout, format+"\n", args...)
	return err
}

// printList prints a table with a row for each item, or with --json {"items": [...]}. With no items, it says none on stderr.
func printList[T any](a *app, items []T, none string, header []string, row func(T) []string) error {
	if a.asJSON {
		return a.printJSON(map[string][]T{"items": append([]T{}, items...)})
	}
	if len(items) == 0 {
		a.sayf("%s", none)
		return nil
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return writeTable(a.stdout, rows)
}

// writeTable lines up rows of cells. An empty cell shows as "-", so that every row has every column.
func writeTable(to io.Writer, rows [][]string) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(clip(cell, cellWidth), "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// printFields prints names and values, given in turn, without the empty ones; or with --json the value that they describe.
func (a *app) printFields(value any, fields ...string) error {
	if a.asJSON {
		return a.printJSON(value)
	}
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for field := range slices.Chunk(fields, 2) {
		if text := oneLine(field[1]); text != "" {
			fmt.Fprintf(w, "%s\t%s\n", field[0], text)
		}
	}
	return w.Flush()
}

// moment shows a time in the reader's zone, and the zero time as nothing.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func spending(u kernel.Usage) string {
	return fmt.Sprintf("%s, %s tokens, %s", count(u.Steps, "step"), humanize.Comma(u.Tokens()), u.Cost)
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }

func took(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d > time.Second {
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.sayf("Warning: %s", oneLine(warning))
	}
}
