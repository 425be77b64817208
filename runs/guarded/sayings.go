package guarded

import (
	"context"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guarded/traffic"
)

// A link needs an answer's exact copy. Sayings find the run of a request that has rewritten its history, or only quotes an answer.

// saying is a row of gateway_sayings.
type saying struct{ task, proof string }

var insertSayings = db.NewInsert("gateway_sayings", []string{"mark TEXT", "given_at BIGINT", "task_id TEXT", "proof TEXT"}, "ON CONFLICT DO NOTHING")

const (
	// justGiven is how long a fresh context may take to quote an answer or a call.
	justGiven = 15 * time.Minute
	// maxQuotedRuns bounds the runs that are read to see whether a request follows one.
	maxQuotedRuns = 4
)

// findSayings gives the latest ones with any of those marks.
func (g *Gateway) findSayings(ctx context.Context, marks []string, after time.Time) ([]saying, error) {
	if len(marks) == 0 {
		return nil, nil
	}
	var q listing.Query
	listing.WhereIn(&q, "mark", marks)
	q.Where("given_at > ? AND EXISTS (SELECT 1 FROM tasks WHERE tasks.id = s.task_id)", after.UnixMilli())
	return db.All(ctx, g.db, db.Into(func(s *saying) []any { return []any{&s.task, &s.proof} }),
		`SELECT task_id, proof FROM gateway_sayings s`+q.SQL()+` ORDER BY given_at DESC LIMIT 256`, q.Args()...)
}

// said finds the run that gave a turn's answer after a history that fits best. settled is set if any run gave it.
func (g *Gateway) said(ctx context.Context, call *ModelCall, turn traffic.Shown) (task string, settled bool, err error) {
	found, err := g.findSayings(ctx, []string{markOf(call.Caller, "said "+turn.Said)}, time.Time{})
	best, fits := 0, call.conversation.Fits(turn)
	if slices.ContainsFunc(found, func(s saying) bool { return s.task != found[0].task }) {
		best = traffic.Distinctive
	}
	for _, s := range found {
		if fit := fits(s.proof); fit > best {
			best, task = fit, s.task
		}
	}
	return task, len(found) > 0, err
}

// quoted finds the run that has just given an answer, or handed out a call, which the request quotes.
func (g *Gateway) quoted(ctx context.Context, call *ModelCall) (string, error) {
	var marks []string
	for _, key := range call.conversation.Quotes() {
		marks = append(marks, markOf(call.Caller, "line "+key))
	}
	found, err := g.findSayings(ctx, marks, g.store.Now().Add(-justGiven))
	if len(found) == 0 {
		return "", err
	}
	var proofs, tried []string
	for _, s := range found {
		proofs = append(proofs, s.proof)
	}
	proves := call.conversation.Proves(proofs)
	for _, s := range found {
		if len(tried) == maxQuotedRuns || slices.Contains(tried, s.task) || !proves(s.proof) {
			continue
		}
		tried = append(tried, s.task)
		task, err := g.store.Task(ctx, s.task)
		if err != nil && !problem.Is(err, problem.NotFound) {
			return "", err
		} else if err == nil && call.conversation.Follows(task.Task) {
			return s.task, nil
		}
	}
	return "", err
}

// told finds the run that has made a call whose id the request mentions in its text, as one that asks for a summary does.
func (g *Gateway) told(ctx context.Context, call *ModelCall) (string, error) {
	var marks []string
	for _, id := range call.conversation.CallsTold() {
		marks = append(marks, markOf(call.Caller, "call "+id))
	}
	found, err := g.findSayings(ctx, marks, time.Time{})
	if len(found) == 0 {
		return "", err
	}
	call.conversation.Recounts = true
	return found[0].task, err
}

// sayings are the rows by which a later request finds an answer without its link.
func (call *ModelCall) sayings(given *traffic.Given, at time.Time) (rows [][]any) {
	add := func(shown, proof string) {
		rows = append(rows, []any{markOf(call.Caller, shown), at.UnixMilli(), call.Run, proof})
	}
	if call.Name != "" {
		return nil
	}
	if call.isKnownByHistory(given) {
		add("said "+given.Said, given.Signs)
	}
	for _, line := range given.Lines {
		add("line "+line.Key, line.Proof)
	}
	if given.CallID != "" {
		add("call "+given.CallID, "")
	}
	return rows
}

// noteRelay finds out whether a request's last message is an answer that another run has just had. Two agents that talk to each other are no people.
func (g *Gateway) noteRelay(ctx context.Context, call *ModelCall) error {
	said := call.conversation.Relays()
	if said == "" {
		return nil
	}
	found, err := g.findSayings(ctx, []string{markOf(call.Caller, "said "+said)}, g.store.Now().Add(-justGiven))
	call.conversation.Relayed = len(found) > 0
	return err
}
