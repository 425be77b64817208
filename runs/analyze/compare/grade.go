package compare

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"
)

// Grade scores an output from 0 to 1. Expected records score their share, matched by id. Anything else is right or wrong.
func Grade(expected, output []byte) float64 {
	want, got := gjson.ParseBytes(expected), gjson.ParseBytes(output)
	records := want.Get("records").Array()
	if len(records) == 0 || !records[0].Get("id").Exists() {
		if matches(want, got) {
			return 1
		}
		return 0
	}
	byID, right := map[string]gjson.Result{}, 0
	for _, record := range got.Get("records").ForEach {
		byID[record.Get("id").String()] = record
	}
	for _, record := range records {
		answer, found := byID[record.Get("id").String()]
		if inner := record.Get("expected"); inner.Exists() {
			record = inner
		}
		if found && matches(record, answer) {
			right++
		}
	}
	return float64(right) / float64(len(records))
}

// matches ignores the fields that want does not name, and case and outer spaces. A table's cells are text, so "7" matches 7.
// A plain value matches an object's `label` or `answer`, or its only field.
func matches(want, got gjson.Result) bool {
	switch {
	case want.IsObject():
		fields := got.Map()
		for key, value := range got.ForEach {
			if lower := strings.ToLower(key.Str); !fields[lower].Exists() {
				fields[lower] = value // splitExpected writes a column's name in lower case.
			}
		}
		for key, value := range want.ForEach {
			if !matches(value, fields[key.Str]) {
				return false
			}
		}
		return got.IsObject()
	case want.IsArray():
		wanted, given := want.Array(), got.Array()
		for i := range min(len(wanted), len(given)) {
			if !matches(wanted[i], given[i]) {
				return false
			}
		}
		return got.IsArray() && len(wanted) == len(given)
	case got.IsObject():
		fields := got.Map()
		for name, value := range fields {
			if (len(fields) == 1 || name == "label" || name == "answer") && matches(want, value) {
				return true
			}
		}
		return false
	}
	if number, err := strconv.ParseFloat(strings.Replace(strings.TrimSpace(want.Str), ",", ".", 1), 64); err == nil && strings.Contains(got.Raw, ".") && got.Type == gjson.Number {
		return number == got.Num
	}
	return got.Exists() && sameText(want.String(), got.String())
}

// sameText ignores outer spaces, how accents are encoded, and case, by Turkish rules too: KAYIP is kayıp.
func sameText(a, b string) bool {
	a, b = norm.NFC.String(strings.TrimSpace(a)), norm.NFC.String(strings.TrimSpace(b))
	return strings.EqualFold(a, b) || strings.ToLowerSpecial(unicode.TurkishCase, a) == strings.ToLowerSpecial(unicode.TurkishCase, b)
}
