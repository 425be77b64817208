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
type saying struct{ mark, task, proof string }

var insertSayings = db.NewInsert("gateway_sayings", []string{"mark TEXT", "given_at BIGINT", "task_id TEXT", "proof TEXT"}, "ON CONFLICT DO NOTHING")

const (
	// justGiven is how long a fresh context may take to quote an answer or a call.
	justGiven = 15 * time.Minute
	// maxQuotedRuns bounds the runs that are read to see whether a request follows one.
	maxQuotedRuns = 4
)

// findSayings gives the latest that meet a query.
func (g *Gateway) findSayings(ctx context.Context, q *listing.Query) ([]saying, error) {
	q.Where("EXISTS (SELECT 1 FROM tasks WHERE tasks.id = s.task_id)")
	return db.All(ctx, g.db, db.Into(func(s *saying) []any { return []any{&s.mark, &s.task, &s.proof} }),
		`SELECT mark, task_id, proof FROM gateway_sayings s`+q.SQL()+` ORDER BY given_at DESC LIMIT 256`, q.Args()...)
}

// said finds the run that gave a turn's answer after a history that fits best. settled is set if any run gave it.
func (g *Gateway) said(ctx context.Context, call *ModelCall, turn traffic.Shown) (task string, settled bool, err error) {
	var q listing.Query
	q.Where("mark = ?", markOf(call.Caller, "said "+turn.Said))
	found, err := g.findSayings(ctx, &q)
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
	keys, proves := call.conversation.Quotes()
	if len(keys) == 0 {
		return "", nil
	}
	keyOf, marks := make(map[string]string, len(keys)), make([]string, len(keys))
	for i, key := range keys {
		marks[i] = markOf(call.Caller, "line "+key)
		keyOf[marks[i]] = key
	}
	var q listing.Query
	listing.WhereIn(&q, "mark", marks)
	q.Where("given_at > ?", g.store.Now().Add(-justGiven).UnixMilli())
	found, err := g.findSayings(ctx, &q)
	var tried []string
	for _, s := range found {
		if len(tried) == maxQuotedRuns || slices.Contains(tried, s.task) || !proves(keyOf[s.mark], s.proof) {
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
	if len(marks) == 0 {
		return "", nil
	}
	var q listing.Query
	listing.WhereIn(&q, "mark", marks)
	found, err := g.findSayings(ctx, &q)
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
