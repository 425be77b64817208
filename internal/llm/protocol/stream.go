package protocol

import (
	"bytes"
	"errors"
	"io"
)

// Event is one server-sent event. Its slices are valid until the next call of Stream.Next.
type Event struct {
	// Raw is the event as it came, blank line included. A stream is the sum of its events' Raw.
	Raw []byte
	// Data is empty for a comment or a keep-alive.
	Data []byte
	// isError is set by the line "event: error". Every other name is repeated in the data.
	isError bool
}

// Stream splits server-sent events, each of up to MaxEvent bytes.
type Stream struct {
	source io.Reader
	buffer []byte
	// The next event begins at start. Its lines before line are whole, and there is no line feed from there to seen.
	start, line, seen int
	// end is where that event ends, once that is known.
	end int
	err error
}

// NewStream reads from source.
func NewStream(source io.Reader) *Stream {
	return &Stream{source: source, buffer: make([]byte, 0, 2048)}
}

// Whole is for servers that answer a request for a stream with one JSON body. Called first, it
// returns that body, or nil if events follow.
func (s *Stream) Whole() ([]byte, error) {
	var first []byte
	for len(first) == 0 && s.err == nil {
		blank := len(s.buffer)
		s.fill()
		first = bytes.TrimSpace(s.buffer[blank:])
	}
	if len(first) == 0 || first[0] != '{' {
		return nil, nil
	}
	for s.err == nil {
		s.fill()
	}
	if !errors.Is(s.err, io.EOF) {
		return nil, s.err
	}
	return s.buffer, nil
}

// Next returns the next event: io.EOF after the last, or io.ErrUnexpectedEOF if the stream ends within one.
func (s *Stream) Next() (Event, error) {
	for !s.Ready() {
		if s.err != nil {
			return s.last()
		}
		s.fill()
	}
	event := parseEvent(s.buffer[s.start:s.end])
	s.start = s.end
	return event, nil
}

// Ready reports whether Next would return an event without waiting, so that a relay can flush once for several.
func (s *Stream) Ready() bool {
	for s.end <= s.start {
		n := bytes.IndexByte(s.buffer[s.seen:], '\n')
		if n < 0 {
			s.seen = len(s.buffer)
			return false
		}
		s.seen += n + 1
		if line := s.buffer[s.line:s.seen]; len(line) == 1 || len(line) == 2 && line[0] == '\r' {
			s.end = s.seen
		}
		s.line = s.seen
	}
	return true
}

// last accepts a final event that lacks only its blank line.
func (s *Stream) last() (Event, error) {
	rest := s.buffer[s.start:]
	if len(rest) == 0 || !errors.Is(s.err, io.EOF) {
		return Event{}, s.err
	}
	s.start = len(s.buffer)
	if event := parseEvent(rest); isDone(event.Data) || isObject(event.Data) {
		return event, nil
	}
	return Event{}, io.ErrUnexpectedEOF
}

func (s *Stream) fill() {
	if s.start > 0 {
		s.buffer = s.buffer[:copy(s.buffer, s.buffer[s.start:])]
		s.start, s.line, s.seen, s.end = 0, s.line-s.start, s.seen-s.start, 0
	}
	if len(s.buffer) == cap(s.buffer) {
		if len(s.buffer) >= MaxEvent {
			s.err = ErrTooLarge
			return
		}
		s.buffer = append(make([]byte, 0, 2*len(s.buffer)), s.buffer...)
	}
	n, err := s.source.Read(s.buffer[len(s.buffer):cap(s.buffer)])
	s.buffer, s.err = s.buffer[:len(s.buffer)+n], err
}

func parseEvent(raw []byte) Event {
	event := Event{Raw: raw}
	for line := range bytes.Lines(bytes.TrimPrefix(raw, []byte("\ufeff"))) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case string(name) == "event":
			event.isError = string(value) == "error"
		case string(name) != "data":
		case event.Data == nil:
			event.Data = value[:len(value):len(value)] // so that a second line is appended to a copy
		default:
			event.Data = append(append(event.Data, '\n'), value...)
		}
	}
	return event
}

func isDone(data []byte) bool { return string(data) == "[DONE]" }
