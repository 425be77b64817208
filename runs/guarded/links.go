package guarded

import (
	"cmp"
	"context"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guarded/traffic"
	"github.com/dizgin/dizgin/runs/kernel"
)

// link is a row of gateway_links.
type link struct {
	mark, history, task string
	passed              bool
	tokens              int64
}

var upsertLinks = db.NewInsert("gateway_links",
	[]string{"mark TEXT", "history TEXT", "task_id TEXT", "passed BOOLEAN", "tokens BIGINT"},
	"ON CONFLICT (mark, history, task_id) DO UPDATE SET passed = excluded.passed, tokens = excluded.tokens")

// turnLink is how a key's own traffic shows an answer.
func turnLink(c Caller, shown traffic.Link) link {
	return link{mark: string(kernel.Digest([]byte(c.Tenant + "\x00" + c.Who.ID + "\x00" + shown.Turn))), history: shown.History}
}

// keptLink stands for a response or a conversation that the provider keeps. Any key of the tenant finds it.
func keptLink(c Caller, id string) link {
	return link{mark: string(kernel.Digest([]byte(c.Tenant + "\x00\x00" + id))), history: c.Who.ID}
}

// findLinks gives up to two links that meet a condition: enough to tell one from several.
func (g *Gateway) findLinks(ctx context.Context, condition string, args ...any) ([]link, error) {
	return db.All(ctx, g.db, db.Into(func(l *link) []any {
		return []any{&l.mark, &l.history, &l.task, &l.passed, &l.tokens}
	}), `SELECT mark, history, task_id, passed, tokens FROM gateway_links l
	    WHERE `+condition+` AND EXISTS (SELECT 1 FROM tasks WHERE tasks.id = l.task_id) LIMIT 2`, args...)
}

// continued finds the one run of this key that gave the answer which the request carries on from, if only one did.
// A run that has since gone further is no rival, or a program that always says the same would join a run only once.
func (g *Gateway) continued(ctx context.Context, call *ModelCall) (link, error) {
	for _, shown := range call.conversation.Links() {
		l := turnLink(call.Caller, shown)
		// A retry may follow an answer that was lost on its way, so its own run may be the one that went further.
		found, err := g.findLinks(ctx, `mark = $1 AND history = $2 AND (NOT passed OR $3)`, l.mark, l.history, call.Retry)
		if err == nil && len(found) == 0 && shown.Distinct {
			found, err = g.findLinks(ctx, `mark = $1`, l.mark)
		}
		if len(found) == 1 {
			return found[0], err
		} else if err != nil || len(found) > 1 {
			return link{}, err
		}
	}
	return link{}, nil
}

// kept finds the history that a request leaves with the provider. Its task is set if it is one run's, of this key.
func (g *Gateway) kept(ctx context.Context, c Caller, request *protocol.Request) (link, error) {
	id := cmp.Or(request.PreviousResponse, request.Conversation)
	if id == "" {
		return link{}, nil
	}
	found, err := g.findLinks(ctx, `mark = $1`, keptLink(c, id).mark)
	if err != nil {
		return link{}, err
	}
	if len(found) == 0 && request.PreviousResponse != "" {
		return link{}, problem.New(problem.Forbidden, "foreign_reference",
			"The previous_response_id %.80q is not one that this tenant got through Dizgin. Send the history in the request instead.", id)
	}
	var one link
	for _, l := range found {
		one.tokens = max(one.tokens, l.tokens)
	}
	if len(found) == 1 && found[0].history == c.Who.ID {
		one.task = found[0].task
	}
	return one, nil
}

// links are the ways in which a later request may show that it carries on from this answer.
func (call *ModelCall) links(answer chat.Message, outcome *llm.Outcome) (rows [][]any) {
	request := call.Request
	add := func(l link) { rows = append(rows, []any{l.mark, l.history, call.Run, l.passed, l.tokens}) }
	if request.Protocol.Traits().KeepsAnswers {
		tokens := call.from.tokens + request.Demand.Tokens + outcome.Reply.Seen.Output
		if outcome.Reply.Usage != nil {
			tokens = outcome.Reply.Usage.Total()
		}
		for i, id := range [...]string{outcome.ID, request.Conversation} {
			if l := keptLink(call.Caller, id); id != "" && (i == 0 || id != outcome.ID) {
				l.tokens = tokens
				add(l)
			}
		}
	}
	if call.Name == "" && request.PreviousResponse == "" && request.Conversation == "" {
		next := turnLink(call.Caller, call.conversation.LinkOf(answer))
		add(next)
		if from := call.from; from.mark != "" && !from.passed && (from.mark != next.mark || from.history != next.history) {
			from.passed = true
			add(from)
		}
	}
	return rows
}
