package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"
	"unicode"
)

// row is a row with something in it.
type row struct {
	line  int
	cells []string
	// filled counts the cells that are not empty, and width those up to the last such.
	filled, width int
	afterGap      bool
}

// rows reads with encoding/csv, strictly but for one thing: a quote inside an unquoted cell (5" screen) is text.
// The package's lazy mode would also let a quote that is never closed swallow the rest of the file.
type rows struct {
	text   []byte
	reader *csv.Reader
}

var errQuote = errors.New(`a cell starts with a quote that is not closed where the cell ends; put the whole cell in quotes, and double those inside it ("")`)

func newRows(text []byte, separator rune) *rows {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, !unicode.IsSpace(separator)
	return &rows{text: text, reader: reader}
}

// next skips empty rows. With errQuote, the row has only its line.
func (r *rows) next() (row, error) {
	for gap := false; ; gap = true {
		start := r.reader.InputOffset()
		cells, err := r.reader.Read()
		if errors.Is(err, io.EOF) {
			return row{}, err
		}
		raw := r.text[start:r.reader.InputOffset()]
		found := row{afterGap: gap || raw[0] == '\n'}
		raw = bytes.TrimLeft(raw, "\n")
		from := r.reader
		if failure, ok := errors.AsType[*csv.ParseError](err); ok {
			found.line = failure.StartLine
			if !errors.Is(err, csv.ErrBareQuote) || failure.Line != failure.StartLine {
				return found, errQuote
			}
			from = newRows(raw, r.reader.Comma).reader
			from.LazyQuotes = true
			if cells, err = from.Read(); err != nil || !quotesClose(from, cells, raw) {
				return found, errQuote
			}
		} else {
			found.line, _ = from.FieldPos(0)
		}
		if found.take(cells, from, raw); found.filled > 0 {
			return found, nil
		}
	}
}

// quotesClose checks the quoted cells of a line that was read lazily.
func quotesClose(from *csv.Reader, cells []string, line []byte) bool {
	for i, cell := range cells {
		_, column := from.FieldPos(i)
		rest := line[column-1:]
		if bytes.HasPrefix(rest, []byte(`"`)) && !bytes.HasPrefix(rest, []byte(`"`+strings.ReplaceAll(cell, `"`, `""`)+`"`)) {
			return false
		}
	}
	return true
}

// take drops the padding around cells, and keeps what someone put inside quotes.
func (r *row) take(cells []string, from *csv.Reader, raw []byte) {
	r.cells = cells
	at, _ := from.FieldPos(0)
	for i, cell := range cells {
		trimmed := strings.TrimSpace(cell)
		if trimmed != "" {
			r.filled, r.width = r.filled+1, i+1
		}
		line, column := from.FieldPos(i)
		for ; at < line; at++ {
			_, raw, _ = bytes.Cut(raw, []byte("\n"))
		}
		if column > len(raw) || raw[column-1] != '"' {
			cells[i] = trimmed
		}
	}
}
