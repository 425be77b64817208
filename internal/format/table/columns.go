package table

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"

	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/suggest"
)

// expectation is what the workflow says about a table's columns.
type expectation struct {
	required []string
	schemas  map[string]gjson.Result // of every column that it names; empty where it gives none
	folded   map[string]string
}

func expect(record gjson.Result, wanted []string) expectation {
	e := expectation{required: slices.Clone(wanted), schemas: map[string]gjson.Result{}, folded: map[string]string{}}
	for _, name := range record.Get("required").Array() {
		e.required = append(e.required, name.Str)
	}
	for _, name := range e.required {
		e.schemas[name] = gjson.Result{}
	}
	maps.Copy(e.schemas, record.Get("properties").Map())
	for _, name := range slices.Sorted(maps.Keys(e.schemas)) {
		e.folded[fold(name)] = name
	}
	return e
}

// fold leaves out what differs between two spellings of a name: case (the Turkish İ and ı too), accents, spaces, _ and -.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r) || r == '_' || r == '-' || unicode.In(r, unicode.Cf) || r >= 0x300 && r <= 0x36f:
			return -1
		case r == 'ı':
			return 'i'
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(name))
}

// count is how many of the expected columns the cells name.
func (e expectation) count(cells []string) int {
	const longestName = 256
	found := map[string]bool{}
	for _, cell := range cells {
		if len(e.folded) > 0 && len(cell) <= longestName && e.folded[fold(cell)] != "" {
			found[fold(cell)] = true
		}
	}
	return len(found)
}

type column struct {
	name string
	key  []byte // name as a JSON key
	// kind is the JSON type of its cells, or "" for text.
	kind     string
	nullable bool
	// point and comma record which decimal marks its cells show beyond doubt.
	point, comma bool
	// plainPoint takes 1.234 as a decimal without such proof.
	plainPoint bool
	// optional leaves empty cells out.
	optional bool
}

func (e expectation) columns(header row) ([]column, error) {
	if header.width > MaxColumns {
		return nil, fmt.Errorf("the table has more than %d columns; remove those that the workflow does not need", MaxColumns)
	}
	written := make([]string, header.width)
	for i := range written {
		written[i] = strings.Join(strings.Fields(header.cells[i]), " ")
	}
	columns := make([]column, len(written))
	position := map[string]int{}
	for i, name := range written {
		if _, exact := e.schemas[name]; !exact {
			if known := e.folded[fold(name)]; known != "" && !slices.Contains(written, known) {
				name = known
			}
		}
		if earlier, taken := position[name]; taken && name != "" {
			return nil, fmt.Errorf("columns %d and %d are both %.64q; rename one", earlier+1, i+1, name)
		}
		position[name], columns[i] = i, newColumn(name, e.schemas[name])
	}
	for _, name := range e.required {
		if _, found := position[name]; !found {
			return nil, fmt.Errorf("the workflow needs a column %q, and this header has %s; rename one, change the name in the workflow, or add a header row", name, suggest.List(written))
		}
	}
	if i := slices.IndexFunc(written, func(name string) bool { return isFigure(name) && !isYear(name) }); i >= 0 && e.count(written) == 0 {
		return nil, fmt.Errorf("%.64q looks like data, not a column's name; add a header row above it", written[i])
	}
	return columns, nil
}

// isFigure is true of amounts, dates and ids.
func isFigure(cell string) bool {
	return strings.ContainsAny(cell, digits) && strings.Trim(cell, digits+".,-/: ") == ""
}

// isYear tells the figures that do head columns.
func isYear(cell string) bool {
	return len(cell) == 4 && (strings.HasPrefix(cell, "19") || strings.HasPrefix(cell, "20"))
}

func newColumn(name string, schema gjson.Result) column {
	c := column{name: name, key: append(rawjson.AppendString(nil, name), ':')}
	text := false
	for _, kind := range schema.Get("type").Array() {
		switch {
		case kind.Str == "null":
			c.nullable = true
		case kind.Str == "string":
			text = true
		case c.kind != "number":
			c.kind = kind.Str
		}
	}
	if text {
		c.kind = ""
	}
	return c
}
