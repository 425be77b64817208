// Package repeat tells when a text that is still being written has come to repeat one passage on and on.
//
// Only exact copies count, apart from a counter. How many are too many depends on the passage: prose
// is never meant to repeat for long, while rows, arrays and logs often are.
package repeat

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
)

// LeastBytes is the shortest text that can be too repetitive.
const LeastBytes = 4 << 10

const (
	// Prose is too long once it has proseCopies copies or fills proseBytes, but never below leastCopies and LeastBytes.
	proseCopies, proseBytes = 320, 16 << 10
	leastCopies             = 6
	// Data is too long once it has both this many copies and this many bytes.
	dataCopies, dataBytes = 4096, 64 << 10
	// A longer passage of data is a block, such as a function, and is too long once its copies fill blockBytes.
	longestRecord, blockBytes = 512, 128 << 10

	// window is how much of the text is kept. A passage is found if it fits there twice.
	window = 16 << 10
	// stride is how much is written between two looks.
	stride = 1024
)

// Run is a passage that was repeated too often.
type Run struct{ Copies, Bytes int }

func (r *Run) Error() string {
	return fmt.Sprintf("the answer repeated one passage of %d bytes %d times in a row", r.Bytes, r.Copies)
}

// Watcher follows one text. Its zero value is ready.
type Watcher struct {
	// Reasoning is set if the text is the model's own, and not what it was asked for. A counter then excuses no copy.
	Reasoning bool

	// tail ends the text, in which each value of a counter is written as 0. Up to looked, it has been judged.
	tail          []byte
	looked, looks int
	// The last length bytes repeat with that period, and are too many at limit. A period of 0 is no repetition.
	period, length, limit int

	// ticks counts the backticks just seen, and fenced is set within a Markdown code block.
	ticks  int
	fenced bool
	counter
}

// Write adds to the text, and returns the Run that makes it too repetitive, or nil.
func (w *Watcher) Write(text string) *Run {
	for len(text) > 0 {
		n := min(len(text), stride)
		if w.take(text[:n]); len(w.tail)-w.looked >= stride {
			if w.look(); w.period > 0 && w.length >= w.limit {
				return &Run{w.length / w.period, w.period}
			}
		}
		text = text[n:]
	}
	return nil
}

func (w *Watcher) take(text string) {
	w.sinceCount += len(text)
	copied := 0
	for i := range len(text) {
		c := text[i]
		if '0' <= c && c <= '9' {
			w.digits++
		} else if w.digits > 0 {
			w.tail, copied = append(w.tail, text[copied:i]...), i
			w.endNumber()
		}
		if c != '`' {
			w.ticks = 0
		} else if w.ticks++; w.ticks == 3 {
			w.fenced = !w.fenced
		}
	}
	w.tail = append(w.tail, text[copied:]...)
}

// look extends the repetition over what is new, or else searches for one.
func (w *Watcher) look() {
	// A number that is still being written may yet turn out to be a counter.
	text := w.tail[:len(w.tail)-min(w.digits, longestCounter)]
	if w.period > 0 && bytes.Equal(text[w.looked:], text[w.looked-w.period:len(text)-w.period]) {
		w.length += len(text) - w.looked
	} else if w.period = w.findPeriod(text); w.period > 0 {
		for w.length = w.period; w.length < len(text) && text[len(text)-1-w.length] == text[len(text)-1-w.length+w.period]; {
			w.length++
		}
		w.limit = w.limitOf(text[len(text)-w.period:])
	}
	w.looked = len(text)
	if spare := w.looked - window; spare > window/4 {
		w.tail, w.looked = append(w.tail[:0], w.tail[spare:]...), window
	}
}

// findPeriod gives the shortest period with which the end of a text repeats, or 0.
func (w *Watcher) findPeriod(text []byte) int {
	w.looks++
	for _, size := range [...]int{LeastBytes, window} {
		// The wide search costs more, and a long passage leaves more time for it.
		if len(text) < size || size == window && w.looks%4 != 0 {
			break
		}
		// The short search is fast, and fails for nearly every text.
		end := text[len(text)-size:]
		if !bytes.Contains(end[1:size/2+32], end[:32]) || !bytes.Contains(end[size/2-32:size-1], end[size-32:]) {
			continue
		}
		if period := bytes.Index(end[1:], end[:size/2]) + 1; period > 0 && bytes.Equal(end[period:], end[:size-period]) {
			return period
		}
	}
	return 0
}

// limitOf is the length at which copies of a passage are too many.
func (w *Watcher) limitOf(passage []byte) int {
	const never = 1<<31 - 1
	size, counts := len(passage), w.counted > 0 && w.sinceCount <= len(passage)+2*stride
	data := isData(string(passage), w.fenced)
	switch {
	case counts && data:
		return never
	case counts && !w.Reasoning:
		return max(dataBytes, dataCopies*size)
	case data && size > longestRecord:
		return blockBytes
	case data:
		return max(dataBytes, dataCopies*size)
	}
	return max(LeastBytes, leastCopies*size, min(proseCopies*size, proseBytes))
}

const longestCounter = 9

// counter follows the numbers of a text, to tell one that goes up by one from those that mean something.
type counter struct {
	// digits is the length of the number that is being written.
	digits int
	recent [4]int
	// counted is the counter's value, which it took about sinceCount bytes ago.
	counted, sinceCount int
}

func (w *Watcher) endNumber() {
	start, digits := len(w.tail)-w.digits, w.digits
	if w.digits = 0; digits > longestCounter {
		return
	}
	n, _ := strconv.Atoi(string(w.tail[start:])) // it is a few digits
	if n > w.counted && n > 1 && slices.Contains(w.recent[:], n-1) {
		w.counted, w.sinceCount = n, 0
	}
	if w.recent = [4]int{n, w.recent[0], w.recent[1], w.recent[2]}; n == w.counted {
		w.tail = append(w.tail[:start], '0')
	}
}
