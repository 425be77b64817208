package guard

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
)

// memoryVersion changes with the layout below, and with any hash that a Memory keeps.
// Version 1 is still read. Its calls and user messages were hashed in another way, so each looks new once more.
const memoryVersion = 2

// MarshalText writes the Memory as base64 of a versioned binary form.
func (m Memory) MarshalText() ([]byte, error) {
	c := codec{data: append(make([]byte, 0, 128+4*(len(m.calls)+len(m.seen)+len(m.heard))+2*len(m.pairs)), memoryVersion)}
	m.fields(&c, memoryVersion)
	return base64.RawStdEncoding.AppendEncode(nil, c.data), nil
}

// UnmarshalText reads what MarshalText wrote. No text is an empty Memory.
func (m *Memory) UnmarshalText(text []byte) error {
	data, err := base64.RawStdEncoding.AppendDecode(nil, text)
	switch {
	case err != nil:
		return fmt.Errorf("read the guard's memory: %w", err)
	case len(data) == 0:
		*m = Memory{}
		return nil
	case data[0] == 0 || data[0] > memoryVersion:
		return fmt.Errorf("the guard's memory has version %d, and this program reads up to version %d", data[0], memoryVersion)
	}
	var read Memory
	c := codec{data: data[1:], reading: true}
	read.fields(&c, data[0])
	if c.damaged || len(c.data) > 0 {
		return errors.New("the guard's memory is damaged")
	}
	*m = read
	return nil
}

// fields lists what is stored once, for both directions.
func (m *Memory) fields(c *codec, version byte) {
	list(c, &m.seen, keptSeen, (*codec).hash32)
	list(c, &m.states, keptStates, (*codec).hash32)
	list(c, &m.pairs, keptPairs, (*codec).hash16)
	list(c, &m.drafts, keptDrafts, func(c *codec, draft *[]uint16) { list(c, draft, turnSample, (*codec).hash16) })
	list(c, &m.wordings, keptWordings, func(c *codec, w *wording) {
		c.hash32(&w.key)
		c.hash16(&w.frame)
		list(c, &w.words, queryWords, (*codec).hash16)
		c.number(&w.subjects)
		c.damaged = c.damaged || w.subjects < 0 || w.subjects > len(w.words)
	})
	list(c, &m.handoffs, keptHandoffs, func(c *codec, h *handoff) {
		c.number(&h.step)
		c.name(&h.source)
		c.name(&h.target)
		c.hash32(&h.input)
	})
	list(c, &m.laps, keptSteps, (*codec).number)
	list(c, &m.stall.steps, keptSteps, (*codec).number)
	list(c, &m.stall.repeats, keptRepeats, func(c *codec, r *repeat) {
		c.hash32(&r.key)
		c.number(&r.count)
		list(c, &r.steps, keptSteps, (*codec).number)
	})
	c.name(&m.agent)
	for _, n := range [...]*int{&m.revisions, &m.echoes, &m.stall.streak, &m.stall.excused, (*int)(&m.stall.kinds)} {
		c.number(n)
	}
	c.flags(&m.recovered, &m.stall.changed, &m.stall.tripped)
	if version == 1 {
		return
	}
	list(c, &m.calls, keptCalls, (*codec).hash32)
	list(c, &m.heard, keptHeard, (*codec).hash32)
	list(c, &m.slots.noisy, keptSlots, (*codec).hash16)
	if list(c, &m.slots.traces, keptTraces, (*codec).hash16); len(m.slots.traces) > 0 {
		c.hash16(&m.slots.source.tool)
		c.hash16(&m.slots.source.action)
	}
	list(c, &m.stall.speakers, teamSize, (*codec).hash16)
	list(c, &m.compaction.idle, keptSteps, (*codec).number)
	m.compaction.lost = c.length(m.compaction.lost, len(m.calls))
	c.number(&m.waiting.polls)
	c.number(&m.waiting.checks)
	c.flags(&m.worked, &m.numbered, &m.compaction.fruitless)
}

// codec appends values to data or, when reading, takes them from it.
type codec struct {
	data             []byte
	reading, damaged bool
}

// take returns the next n bytes, or zeros if there are too few.
func (c *codec) take(n int) []byte {
	if n > len(c.data) {
		c.damaged = true
		return make([]byte, n)
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *codec) hash32(h *uint32) {
	if c.reading {
		*h = binary.LittleEndian.Uint32(c.take(4))
	} else {
		c.data = binary.LittleEndian.AppendUint32(c.data, *h)
	}
}

func (c *codec) hash16(h *uint16) {
	if c.reading {
		*h = binary.LittleEndian.Uint16(c.take(2))
	} else {
		c.data = binary.LittleEndian.AppendUint16(c.data, *h)
	}
}

func (c *codec) number(n *int) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*n))
		return
	}
	value, size := binary.Varint(c.data)
	c.damaged = c.damaged || size <= 0
	*n, c.data = int(value), c.data[max(0, size):]
}

// length codes a size that may not pass limit.
func (c *codec) length(size, limit int) int {
	if c.number(&size); size < 0 || size > limit {
		c.damaged = true
		return 0
	}
	return size
}

func (c *codec) name(s *string) {
	if size := c.length(len(*s), longestName); c.reading {
		*s = string(c.take(size))
	} else {
		c.data = append(c.data, *s...)
	}
}

func (c *codec) flags(flags ...*bool) {
	bits := 0
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	if c.number(&bits); c.reading {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
	}
}

func list[T any](c *codec, items *[]T, limit int, each func(*codec, *T)) {
	if size := c.length(len(*items), limit); c.reading && size > 0 {
		*items = make([]T, size)
	}
	for i := range *items {
		each(c, &(*items)[i])
	}
}
