package table

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const digits = "0123456789"

var errNumber = errors.New("is not a number; write it like 1234.5, with no currency, unit or brackets")

func (c *column) numeric() bool { return c.kind == "number" || c.kind == "integer" }

// appendCell writes a cell as its column's type. The error completes a sentence about the cell.
func (c *column) appendCell(out []byte, cell string) ([]byte, error) {
	if c.kind == "" {
		return jsontext.AppendQuote(out, cell)
	}
	cell = strings.TrimSpace(cell)
	switch {
	case cell == "":
		return append(out, "null"...), nil
	case c.numeric():
		number, err := c.number(cell)
		return append(out, number...), err
	case c.kind == "boolean":
		switch fold(cell) {
		case "true", "yes", "y", "1", "evet", "dogru", "wahr", "ja", "vrai", "oui":
			return append(out, "true"...), nil
		case "false", "no", "n", "0", "hayir", "yanlis", "falsch", "nein", "faux", "non":
			return append(out, "false"...), nil
		}
		return nil, errors.New("is neither true nor false; write one of the two")
	case !jsontext.Value(cell).IsValid():
		return nil, fmt.Errorf("is not JSON, and the input schema wants an %s here; write it as JSON", c.kind)
	}
	return append(out, cell...), nil
}

// decimalMark is the mark that a number shows to be its decimal one. It is 0 if the number has no marks,
// and doubtful for 1.234 and 1,234, which read either way.
func decimalMark(number string) (mark byte, doubtful bool) {
	number = strings.TrimLeft(number, "+-−")
	last := strings.LastIndexAny(number, ".,")
	if last < 0 {
		return 0, false
	}
	before, after := number[:last], number[last+1:]
	if strings.IndexByte(before, number[last]) >= 0 {
		return '.' + ',' - number[last], false // it repeats, so it groups thousands
	}
	return number[last], len(after) == 3 && len(before) >= 1 && len(before) <= 3 && before[0] != '0' && allDigits(before+after)
}

func (c *column) observe(cell string) {
	if mark, doubtful := decimalMark(strings.TrimSpace(cell)); !doubtful {
		c.point, c.comma = c.point || mark == '.', c.comma || mark == ','
	}
}

// number rewrites the digits, so nothing is rounded.
func (c *column) number(cell string) (string, error) {
	mark, doubtful := decimalMark(cell)
	switch {
	case mark == '.' && c.plainPoint:
	case doubtful && c.point == c.comma:
		return "", fmt.Errorf("could be %s or %s; write it as the first, or as %[2]s0", strings.ReplaceAll(cell, string(mark), ""), strings.ReplaceAll(cell, ",", "."))
	case doubtful && c.comma:
		mark = ','
	case doubtful || mark == 0:
		mark = '.'
	}
	sign, rest := "", strings.TrimPrefix(cell, "+")
	for _, minus := range []string{"-", "−"} {
		if after, found := strings.CutPrefix(cell, minus); found {
			sign, rest = "-", after
		}
	}
	rest, exponent, scientific := strings.Cut(strings.ToLower(rest), "e")
	whole, fraction, _ := strings.Cut(rest, string(mark))
	whole, grouped := ungroup(whole)
	if !grouped || whole+fraction == "" || !allDigits(whole+fraction) {
		return "", errNumber
	}
	fraction = strings.TrimRight(fraction, "0")
	if c.kind == "integer" && (fraction != "" || scientific) {
		return "", errors.New("is not a whole number; write out all its digits, or type the column as number")
	}
	whole = cmp.Or(strings.TrimLeft(whole, "0"), "0")
	number := sign + strings.TrimSuffix(whole+"."+fraction, ".")
	if scientific {
		number += "e" + exponent
	}
	if !jsontext.Value(number).IsValid() {
		return "", errNumber
	}
	return number, nil
}

// ungroup takes out thousands marks, which must stand where they belong: 1 234 567, or the Indian 12,34,567.
func ungroup(whole string) (string, bool) {
	groups := strings.Split(strings.Map(func(r rune) rune {
		if strings.ContainsRune(".,'’ \u00a0\u202f", r) {
			return ' '
		}
		return r
	}, whole), " ")
	for i, group := range groups {
		if len(groups) > 1 && len(group) != 3 && (i == len(groups)-1 || len(group) != 2 && (i > 0 || len(group) != 1)) {
			return "", false
		}
	}
	return strings.Join(groups, ""), true
}

func allDigits(text string) bool { return strings.Trim(text, digits) == "" }
