package table

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

const sampleRows = 200

// layout is one way to read a file: a separator, and the row that is then the header.
type layout struct {
	separator rune
	header    row
	// doubtful is set when a neighbouring row could as well be the header.
	doubtful bool
	// units is the line below the header if that describes the columns, else 0.
	units int
	// score is compared from the left: expected columns found, more than one column, rows that fit, columns.
	score [4]int
}

func findLayout(text []byte, separators []rune, want expectation) layout {
	best := layout{separator: separators[0]}
	for _, separator := range separators {
		if candidate := tryLayout(text, separator, want); slices.Compare(candidate.score[:], best.score[:]) > 0 {
			best = candidate
		}
	}
	return best
}

func tryLayout(text []byte, separator rune, want expectation) layout {
	var sample []row
	for reader := newRows(text, separator); len(sample) < sampleRows; {
		next, err := reader.next()
		if errors.Is(err, io.EOF) {
			break
		}
		next.cells = slices.Clone(next.cells[:min(len(next.cells), MaxColumns+1)])
		sample = append(sample, next) // a broken row has no cells, and fits nothing
	}
	if len(sample) == 0 {
		return layout{}
	}
	at := firstBelowTitles(sample)
	found := want.count(sample[at].cells)
	for i, candidate := range sample {
		// Straight below a row as full as itself, it is a record that happens to hold a column's name.
		record := i > 0 && !candidate.afterGap && candidate.filled > 1 && sample[i-1].filled >= candidate.filled
		if count := want.count(candidate.cells); count > found && !record {
			at, found = i, count
		}
	}
	l := layout{separator: separator, header: sample[at]}
	l.doubtful = found == 0 && l.mayBeMisplaced(text, sample, at)
	l.units = l.unitsLine(sample[at+1:])
	fitting := 0
	for _, r := range sample[at:] {
		if l.fits(r) {
			fitting++
		}
	}
	l.score = [4]int{found, min(l.header.filled, 2), fitting, l.header.filled}
	return l
}

// mayBeMisplaced catches the two one-column files that only a column's name could settle: one with a title,
// and one of sentences whose commas make its header look like a title.
func (l layout) mayBeMisplaced(text []byte, sample []row, at int) bool {
	if l.header.filled == 1 {
		return len(sample) > at+2 && sample[at+1].afterGap && !sample[at+2].afterGap
	}
	if at != 1 || len(sample[0].cells) > 1 || l.header.afterGap {
		return false
	}
	return bytes.Contains(text, []byte(l.header.cells[0]+string(l.separator)+" "))
}

// unitsLine finds a row of units, or a second header: a first row that has words wherever the others have figures.
// One such cell beside other content is taken for a record's "n/a".
func (l layout) unitsLine(rows []row) int {
	if len(rows) < 3 || l.header.filled < 2 || slices.ContainsFunc(rows, func(r row) bool { return !l.fits(r) }) {
		return 0
	}
	worded := 0
	for column, cell := range rows[0].cells[:l.header.width] {
		switch {
		case cell == "" || !holdsFigures(rows[1:], column):
		case isFigure(cell):
			return 0
		default:
			worded++
		}
	}
	if worded > 1 || worded == rows[0].filled {
		return rows[0].line
	}
	return 0
}

func holdsFigures(rows []row, column int) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.cells[column] != "" }) &&
		!slices.ContainsFunc(rows, func(r row) bool { return r.cells[column] != "" && !isFigure(r.cells[column]) })
}

func (l layout) fits(r row) bool { return r.width <= l.header.width && len(r.cells) >= l.header.width }

// firstBelowTitles skips rows that are narrower than the table and look like no header:
// a single cell, a comment, or lines set off by an empty row.
func firstBelowTitles(sample []row) int {
	counts, usual := map[int]int{}, 0
	for _, r := range sample {
		if counts[r.width]++; counts[r.width] >= counts[usual] {
			usual = r.width
		}
	}
	full := slices.IndexFunc(sample, func(r row) bool { return r.width >= usual })
	// A header fills at least as many cells as the rows below it, which may leave their last ones empty.
	if wider := slices.IndexFunc(sample, func(r row) bool { return r.filled > 1 }); usual == 1 && wider > 0 &&
		!slices.ContainsFunc(sample, func(r row) bool { return len(r.cells) < sample[wider].width }) {
		return wider
	}
	for i, r := range sample[:full] {
		setOff := slices.ContainsFunc(sample[i+1:full+1], func(below row) bool { return below.afterGap })
		if r.filled > 1 && !setOff && !strings.HasPrefix(r.cells[0], "#") {
			return i
		}
	}
	return full
}
