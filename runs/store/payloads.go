package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Payloads is one task's kernel.Payloads: a cache over its packs and rows, and what the current decision adds to them.
type Payloads struct {
	db    db.Querier
	task  string
	ctx   context.Context
	known map[kernel.Ref][]byte
	bytes int
	fresh []kernel.Ref
	// packing is set while new payloads go into packs.
	packing bool
	// Err is the first read that failed.
	Err error
}

// cachedPayloadBytes is above a full context window, so only a fan-out's stream of shards ever empties the cache.
const cachedPayloadBytes = 4 << 20

// Payloads gives a reader's own cache of a task's payloads. What is Put there is never stored.
func (s *Store) Payloads(ctx context.Context, task string) *Payloads {
	return &Payloads{db: s.db, task: task, ctx: ctx, known: map[kernel.Ref][]byte{}}
}

func (p *Payloads) Get(ref kernel.Ref) []byte {
	body, ok := p.known[ref]
	if ok || ref == "" || p.Err != nil {
		return body
	}
	if body, p.Err = p.read(ref); p.Err != nil {
		p.Err = fmt.Errorf("read payload %s of task %s: %w", ref, p.task, p.Err)
	}
	return body
}

func (p *Payloads) read(ref kernel.Ref) ([]byte, error) {
	body, err := readRows(p.ctx, p.db, p.task, ref)
	if err == nil {
		p.keep(ref, body)
	} else if errors.Is(err, sql.ErrNoRows) {
		if err := readPacks(p.ctx, p.db, p.task, p.keep); err != nil {
			return nil, err
		}
		if body, ok := p.known[ref]; ok {
			return body, nil
		}
	}
	return body, err
}

func (p *Payloads) Put(body []byte) kernel.Ref {
	ref := kernel.Digest(body)
	if _, ok := p.known[ref]; !ok {
		p.keep(ref, body)
		p.fresh = append(p.fresh, ref)
	}
	return ref
}

func (p *Payloads) keep(ref kernel.Ref, body []byte) {
	if body == nil {
		body = []byte{}
	}
	p.known[ref], p.bytes = body, p.bytes+len(body)
}

// unstored gives what the current decision added, as its transition's pack or else as rows.
func (p *Payloads) unstored(lastSeq int64) (pack []byte, rows [][]any) {
	if p.packing = p.packing && lastSeq <= packedEvents && p.bytes <= packedBytes; p.packing {
		return packOf(p.fresh, p.known), nil
	}
	for _, ref := range p.fresh {
		rows = appendRows(rows, p.task, ref, p.known[ref])
	}
	return nil, rows
}

// forget drops what the current decision added, except what it keeps and what people are asked to decide on.
func (p *Payloads) forget(decision *kernel.Decision) {
	p.fresh = slices.DeleteFunc(p.fresh, func(ref kernel.Ref) bool {
		if slices.Contains(decision.Keep, ref) || slices.ContainsFunc(decision.Opened, func(item kernel.Item) bool { return item.Value == ref }) {
			return false
		}
		p.bytes -= len(p.known[ref])
		delete(p.known, ref)
		return true
	})
}

// erase drops payloads from the cache and from the current decision. erasePayloads deletes their rows.
func (p *Payloads) erase(refs []kernel.Ref) {
	for _, ref := range refs {
		p.bytes -= len(p.known[ref])
		delete(p.known, ref)
	}
	p.fresh = slices.DeleteFunc(p.fresh, func(ref kernel.Ref) bool { return slices.Contains(refs, ref) })
}

// Stored ends a decision, and empties the cache if it has grown too large.
func (p *Payloads) Stored() {
	if p.fresh = p.fresh[:0]; p.bytes > cachedPayloadBytes {
		p.empty()
	}
}

// empty drops the cache. Whatever it held must be in the database.
func (p *Payloads) empty() { p.known, p.bytes, p.packing = map[kernel.Ref][]byte{}, 0, false }

// Missing reports whether Err is only that a payload is not stored.
func (p *Payloads) Missing() bool { return errors.Is(p.Err, sql.ErrNoRows) }
