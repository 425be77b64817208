package table

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/problem"
)

// Writer writes CSV that Excel opens as UTF-8, and in which no cell is run as a formula.
type Writer struct {
	out     io.Writer
	rows    *csv.Writer
	started bool
}

// NewWriter buffers; call Flush at the end.
func NewWriter(out io.Writer) *Writer {
	rows := csv.NewWriter(out)
	rows.UseCRLF = true
	return &Writer{out: out, rows: rows}
}

// Write adds a row. A cell that is a number, negative too, is written as it is.
func (w *Writer) Write(cells ...string) error {
	if !w.started {
		w.started = true
		if _, err := io.WriteString(w.out, "\ufeff"); err != nil {
			return err
		}
	}
	inert := make([]string, len(cells))
	for i, cell := range cells {
		if inert[i] = cell; looksLikeFormula(cell) {
			inert[i] = "'" + cell
		}
	}
	return w.rows.Write(inert)
}

// Flush writes what is buffered, and reports any earlier failure.
func (w *Writer) Flush() error {
	w.rows.Flush()
	return w.rows.Error()
}

func looksLikeFormula(cell string) bool {
	return strings.IndexAny(strings.TrimSpace(cell), "=+-@＝＋－＠") == 0 && !jsontext.Value(cell).IsValid()
}

// CSV turns {"records":[...]}, or a list of objects, into a table with a column for every field, in the records' order.
// Nested values are written as JSON.
func CSV(records []byte) ([]byte, error) {
	list := gjson.ParseBytes(records)
	if list.IsObject() {
		list = list.Get("records")
	}
	header, position, err := headerOf(list)
	if err != nil {
		return nil, problem.New(problem.Invalid, "not_a_table", "This output cannot be CSV: %v. Ask for JSON.", err)
	}
	var out bytes.Buffer
	w := NewWriter(&out)
	_ = w.Write(header...) // Flush reports failures
	cells := make([]string, len(header))
	for _, record := range list.ForEach {
		clear(cells)
		for key, value := range record.ForEach {
			if cells[position[key.Str]] = value.Raw; value.Type == gjson.String || value.Type == gjson.Null {
				cells[position[key.Str]] = value.Str
			}
		}
		_ = w.Write(cells...)
	}
	err = w.Flush()
	return out.Bytes(), err
}

func headerOf(list gjson.Result) (header []string, position map[string]int, err error) {
	if !list.IsArray() {
		return nil, nil, fmt.Errorf("it has no list of %q", "records")
	}
	position = map[string]int{}
	for i, record := range list.ForEach {
		if !record.IsObject() {
			return nil, nil, fmt.Errorf("record %d is not an object", i.Int()+1)
		}
		next := 0
		for key := range record.ForEach {
			// A field that the first records lack still goes after its neighbour, not last.
			if _, known := position[key.Str]; !known {
				if header = slices.Insert(header, next, key.Str); len(header) > MaxColumns {
					return nil, nil, fmt.Errorf("its records have more than %d different fields", MaxColumns)
				}
				for at := next; at < len(header); at++ {
					position[header[at]] = at
				}
			}
			next = max(next, position[key.Str]+1)
		}
	}
	return header, position, nil
}
