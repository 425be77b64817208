package guarded

import (
	"cmp"
	"context"

	"github.com/dizgin/dizgin/internal/db"
)

// A provider may keep an answer that the gate has changed. This file keeps what its copy lacks, for the next request that uses it.

// findOwed gives the items that the provider's copy of a request's history lacks.
func (g *Gateway) findOwed(ctx context.Context, call *ModelCall) (items string, err error) {
	if id := cmp.Or(call.Request.PreviousResponse, call.Request.Conversation); id != "" {
		err = g.db.QueryRow(ctx, `SELECT items FROM gateway_owed WHERE mark = $1`, keptLink(call.Caller, id).mark).Scan(&items)
	}
	return items, db.Optional(err)
}

// oweFor notes what the provider's copy of an answer lacks, under both names by which a request may use it.
func (call *ModelCall) oweFor(ctx context.Context, tx *db.Tx, answerID, items string) error {
	if !call.Request.Protocol.Traits().KeepsAnswers {
		return nil
	}
	return cmp.Or(call.setOwed(ctx, tx, answerID, items), call.setOwed(ctx, tx, call.Request.Conversation, items))
}

// setOwed replaces what a response or a conversation lacks. It does nothing without an id.
func (call *ModelCall) setOwed(ctx context.Context, tx *db.Tx, id, items string) (err error) {
	switch mark := keptLink(call.Caller, id).mark; {
	case id == "":
	case items == "":
		_, err = tx.Exec(ctx, `DELETE FROM gateway_owed WHERE mark = $1`, mark)
	default:
		_, err = tx.Exec(ctx, `INSERT INTO gateway_owed (mark, task_id, items) VALUES ($1, $2, $3)
			ON CONFLICT (mark) DO UPDATE SET task_id = excluded.task_id, items = excluded.items`, mark, call.Run, items)
	}
	return err
}
