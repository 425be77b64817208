package runs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// payloads is one task's kernel.Payloads: a cache over its packs and rows, and what the current decision adds to them.
type payloads struct {
	db    db.Querier
	task  string
	ctx   context.Context
	known map[kernel.Ref][]byte
	bytes int
	fresh []kernel.Ref
	// packing is set while new payloads go into packs.
	packing bool
	// err is the first read that failed.
	err error
}

// cachedPayloadBytes is above a full context window, so only a fan-out's stream of shards ever empties the cache.
const cachedPayloadBytes = 4 << 20

func (s *Service) payloadsOf(ctx context.Context, task string) *payloads {
	return &payloads{db: s.DB, task: task, ctx: ctx, known: map[kernel.Ref][]byte{}}
}

func (p *payloads) Get(ref kernel.Ref) []byte {
	body, ok := p.known[ref]
	if ok || ref == "" || p.err != nil {
		return body
	}
	if body, p.err = p.read(ref); p.err != nil {
		p.err = fmt.Errorf("read payload %s of task %s: %w", ref, p.task, p.err)
	}
	return body
}

func (p *payloads) read(ref kernel.Ref) ([]byte, error) {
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

func (p *payloads) Put(body []byte) kernel.Ref {
	ref := kernel.Digest(body)
	if _, ok := p.known[ref]; !ok {
		p.keep(ref, body)
		p.fresh = append(p.fresh, ref)
	}
	return ref
}

func (p *payloads) keep(ref kernel.Ref, body []byte) {
	if body == nil {
		body = []byte{}
	}
	p.known[ref], p.bytes = body, p.bytes+len(body)
}

// unstored gives what the current decision added, as its transition's pack or else as rows.
func (p *payloads) unstored(lastSeq int64) (pack []byte, rows [][]any) {
	if p.packing = p.packing && lastSeq <= packedEvents && p.bytes <= packedBytes; p.packing {
		return packOf(p.fresh, p.known), nil
	}
	for _, ref := range p.fresh {
		rows = appendRows(rows, p.task, ref, p.known[ref])
	}
	return nil, rows
}

// forget drops what the current decision added, except what people are asked to decide on.
func (p *payloads) forget(opened []kernel.Item) {
	p.fresh = slices.DeleteFunc(p.fresh, func(ref kernel.Ref) bool {
		if slices.ContainsFunc(opened, func(item kernel.Item) bool { return item.Value == ref }) {
			return false
		}
		p.bytes -= len(p.known[ref])
		delete(p.known, ref)
		return true
	})
}

// erase drops payloads from the cache and from the current decision. erasePayloads deletes their rows.
func (p *payloads) erase(refs []kernel.Ref) {
	for _, ref := range refs {
		p.bytes -= len(p.known[ref])
		delete(p.known, ref)
	}
	p.fresh = slices.DeleteFunc(p.fresh, func(ref kernel.Ref) bool { return slices.Contains(refs, ref) })
}

func (p *payloads) stored() {
	if p.fresh = p.fresh[:0]; p.bytes > cachedPayloadBytes {
		p.empty()
	}
}

// empty drops the cache. Whatever it held must be in the database.
func (p *payloads) empty() { p.known, p.bytes, p.packing = map[kernel.Ref][]byte{}, 0, false }

// Payload returns a message, argument or result that an event of the run refers to.
func (s *Service) Payload(ctx context.Context, who auth.Principal, run string, ref kernel.Ref) ([]byte, error) {
	summary, err := s.Summary(ctx, who, run)
	if err != nil {
		return nil, err
	}
	if readable, err := s.readableRefs(ctx, who, summary, []kernel.Ref{ref}); len(readable) == 0 {
		return nil, cmp.Or(err, errHidden(who))
	}
	body, err := s.payloadsOf(ctx, summary.Task).read(ref)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, problem.New(problem.NotFound, "payload_not_found", "Run %s has no such payload.", run)
	}
	return body, err
}
