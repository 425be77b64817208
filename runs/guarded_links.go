package runs

import (
	"cmp"
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/wire"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/traffic"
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

func (l link) row() []any { return []any{l.mark, l.history, l.task, l.passed, l.tokens} }

// turnLink is how a key's own traffic shows an answer.
func turnLink(c Caller, shown traffic.Link) link {
	return link{mark: string(kernel.Digest([]byte(c.Tenant + "\x00" + c.Who.ID + "\x00" + shown.Turn))), history: shown.History}
}

// keptLink stands for a response or a conversation that the provider keeps. Any key of the tenant finds it.
func keptLink(c Caller, id string) link {
	return link{mark: string(kernel.Digest([]byte(c.Tenant + "\x00\x00" + id))), history: c.Who.ID}
}

// findLinks gives up to two links that meet a condition: enough to tell one from several.
func (s *Service) findLinks(ctx context.Context, condition string, args ...any) ([]link, error) {
	return db.All(ctx, s.DB, func(row db.Scanner) (l link, err error) {
		err = row.Scan(&l.mark, &l.history, &l.task, &l.passed, &l.tokens)
		return l, err
	}, `SELECT mark, history, task_id, passed, tokens FROM gateway_links l
	    WHERE `+condition+` AND EXISTS (SELECT 1 FROM tasks WHERE tasks.id = l.task_id) LIMIT 2`, args...)
}

// continued finds the one run of this key that gave the answer which the request carries on from, if only one did.
// A run that has since gone further is no rival, or a program that always says the same would join a run only once.
func (s *Service) continued(ctx context.Context, call *ModelCall, conversation *traffic.Conversation) (link, error) {
	for _, shown := range conversation.Links() {
		l := turnLink(call.Caller, shown)
		// A retry may follow an answer that was lost on its way, so its own run may be the one that went further.
		found, err := s.findLinks(ctx, `mark = $1 AND history = $2 AND (NOT passed OR $3)`, l.mark, l.history, call.Retry)
		if err == nil && len(found) == 0 && shown.Distinct {
			found, err = s.findLinks(ctx, `mark = $1`, l.mark)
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
func (s *Service) kept(ctx context.Context, c Caller, request *wire.Request) (link, error) {
	id := cmp.Or(request.PreviousResponse, request.Conversation)
	if id == "" {
		return link{}, nil
	}
	found, err := s.findLinks(ctx, `mark = $1`, keptLink(c, id).mark)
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

// maxReferences bounds the files of one request.
const maxReferences = 1000

var insertOwners = db.NewInsert("gateway_owners", []string{"id TEXT", "tenant TEXT"}, "ON CONFLICT DO NOTHING")

// claimReferences refuses a request that uses another tenant's file or conversation, and makes the rest this tenant's.
func (s *Service) claimReferences(ctx context.Context, tenant string, request *wire.Request) error {
	if len(request.FileIDs) == 0 && request.Conversation == "" {
		return nil
	}
	ids := slices.Compact(slices.Sorted(slices.Values(request.FileIDs)))
	if len(ids) > maxReferences {
		return problem.New(problem.Invalid, "too_many_files", "The request refers to %d files; the most is %d.", len(ids), maxReferences)
	}
	if request.Conversation != "" {
		ids = append(ids, request.Conversation)
	}
	for range 2 {
		var unclaimed [][]any
		for _, id := range ids {
			digest := string(kernel.Digest([]byte(id)))
			switch owners, err := db.All(ctx, s.DB, db.Value[string], `SELECT tenant FROM gateway_owners WHERE id = $1`, digest); {
			case err != nil:
				return err
			case len(owners) == 0:
				unclaimed = append(unclaimed, []any{digest, tenant})
			case owners[0] != tenant:
				return problem.New(problem.Forbidden, "foreign_reference", "The file or conversation %.80q is not this tenant's.", id)
			}
		}
		if len(unclaimed) == 0 {
			break
		}
		// The second round sees who won, if two tenants claimed one at once.
		if err := s.DB.Write(ctx, func(tx *db.Tx) error { return tx.Insert(ctx, insertOwners, unclaimed) }); err != nil {
			return err
		}
	}
	return nil
}
