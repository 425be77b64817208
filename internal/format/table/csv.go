package table

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/format/rawjson"
)

// sheet is a delimited file whose header has been found.
type sheet struct {
	file
	layout
	text    []byte
	columns []column
}

func (f file) readCSV(text []byte, want expectation) ([]byte, error) {
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	separators := []rune(",;\t|")
	first, _, _ := bytes.Cut(text, []byte("\n"))
	if stated, found := strings.CutPrefix(strings.ToLower(strings.Trim(string(first), `"`)), "sep="); found && stated != "" && strings.ContainsAny(stated[:1], ",;\t|: ^~") {
		separators, text = []rune(stated[:1]), text[len(first):] // its line break stays, for the line numbers
	}
	if line := overwideLine(text, separators); line > 0 {
		return nil, f.errorf(line, "this line has more than %d separators, and a table has at most %d columns", maxSeparators, MaxColumns)
	}
	s := sheet{file: f, layout: findLayout(text, separators, want), text: text}
	if s.header.filled == 0 {
		if broken, err := newRows(text, s.separator).next(); errors.Is(err, errQuote) {
			return nil, f.errorf(broken.line, "%v", err)
		}
		return nil, f.errorf(1, "the file has no header row; name the columns on its first line")
	}
	if s.doubtful {
		return nil, f.errorf(s.header.line, "it is not clear whether this line, %.40q, is the header; "+
			"start the file with the header and no empty row after it, and put text that holds commas in quotes", s.header.cells[0])
	}
	var err error
	if s.columns, err = want.columns(s.header); err != nil {
		return nil, f.errorf(s.header.line, "%v", err)
	}
	if s.units > 0 {
		return nil, f.errorf(s.units, "this row has words where the others have figures, as a row of units or a second header does; "+
			"remove it or, if it is a record, move it further down")
	}
	if s.columns[0].name == "" && s.header.filled == s.header.width-1 && !slices.Contains(s.header.cells, indexColumn) {
		s.columns[0] = newColumn(indexColumn, want.schemas[indexColumn])
		s.columns[0].optional = true
	}
	if err := s.learnDecimalMarks(); err != nil {
		return nil, err
	}
	return s.records()
}

// maxSeparators leaves room for long prose in a cell, and for the 16,384 empty columns that Excel may save.
const maxSeparators = 200_000

// overwideLine spares the reader a line that would take it some 40 bytes for each empty cell.
func overwideLine(text []byte, separators []rune) int {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if len(line) > maxSeparators && slices.ContainsFunc(separators, func(r rune) bool { return bytes.Count(line, []byte(string(r))) > maxSeparators }) {
			return number
		}
	}
	return 0
}

// indexColumn names the first column when it alone has no name, as pandas and R write row numbers.
const indexColumn = "column_1"

// each visits the rows below the header, leaving out the header's repeats, which joined files have.
func (s *sheet) each(visit func(row) error) error {
	reader := newRows(s.text, s.separator)
	reader.reader.ReuseRecord = true
	for {
		r, err := reader.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case r.line <= s.header.line:
		case err != nil:
			return s.errorf(r.line, "%v", err)
		case !s.fits(r):
			return s.errorf(r.line, "the header on line %d has %d columns, and this row, which starts with %.40q, has %d; "+
				"put cells that hold %q in quotes, give each column a cell, and remove notes around the table",
				s.header.line, s.header.width, r.cells[0], len(r.cells), s.separator)
		case s.header.filled > 1 && slices.Equal(r.cells[:r.width], s.header.cells[:s.header.width]):
		default:
			if err := visit(r); err != nil {
				return err
			}
		}
	}
}

// learnDecimalMarks lets 12,5 in one row settle what 1.234 means in another.
func (s *sheet) learnDecimalMarks() error {
	if !slices.ContainsFunc(s.columns, func(c column) bool { return c.numeric() }) {
		return nil
	}
	err := s.each(func(r row) error {
		for i := range s.columns {
			s.columns[i].observe(r.cells[i])
		}
		return nil
	})
	for i := range s.columns {
		// Where commas separate cells, 1.234 is the plain CSV way to write a decimal.
		if c := &s.columns[i]; s.separator == ',' && len(s.columns) > 1 && !c.comma {
			c.plainPoint = true
		}
	}
	return err
}

func (s *sheet) records() ([]byte, error) {
	out := append(make([]byte, 0, len(s.text)+len(s.text)/2), opening...)
	var last row
	err := s.each(func(r row) (err error) {
		last = r
		if out, err = s.appendRecord(rawjson.Separate(out), r); len(out) > MaxBytes {
			return tooLarge(string(s.file))
		}
		last.cells = []string{r.cells[slices.IndexFunc(r.cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })]}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case last.cells == nil:
		return nil, s.errorf(s.header.line, "there are no rows below this header")
	case last.filled < s.header.filled && slices.Contains([]string{"total", "totals", "grandtotal", "toplam", "geneltoplam", "summe"}, strings.TrimSuffix(fold(last.cells[0]), ":")):
		return nil, s.errorf(last.line, "this row, %q, looks like a sum and not a record; remove it", last.cells[0])
	}
	return append(out, closing...), nil
}

func (s *sheet) appendRecord(out []byte, r row) (_ []byte, err error) {
	out = append(out, '{')
	for i := range s.columns {
		c, cell := &s.columns[i], r.cells[i]
		if strings.TrimSpace(cell) == "" && (c.name == "" || c.optional || c.kind != "" && !c.nullable) {
			continue
		}
		if c.name == "" {
			return nil, s.errorf(r.line, "%.64q is in column %d, which has no name on line %d; give it one", cell, i+1, s.header.line)
		}
		if out, err = c.appendCell(append(rawjson.Separate(out), c.key...), cell); err != nil {
			return nil, s.errorf(r.line, "%.64q in column %.64q %v", cell, c.name, err)
		}
	}
	return append(out, '}'), nil
}
