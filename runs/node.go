package runs

import (
	"context"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/db"
)

// Node is this process's place among those that share the database.
type Node interface {
	// ID names the node's current lease. It is empty while the node may not start calls.
	ID() string
	// Holds reports whether that lease is this node's and still good, so that a call admitted under it may leave.
	Holds(id string) bool
	// Gone reports whether a lease has ended for good, so that its open calls will never be settled by their node.
	Gone(id string) bool
	// Crowded reports whether a node with that many tasks at work should leave a new one to the others.
	Crowded(tasks int) bool
	// Dispatch runs in every batch's transaction, to fence its calls and queue its wake-ups.
	Dispatch(ctx context.Context, tx *db.Tx, batch []*Commit) error
}

// Solo is the Node of a process that has its database to itself: any other lease is an earlier life of its own.
type Solo struct{ id string }

// NewSolo begins a life.
func NewSolo() Solo { return Solo{xid.New().String()} }

// ID implements Node.
func (s Solo) ID() string { return s.id }

// Holds implements Node.
func (s Solo) Holds(id string) bool { return id == s.id }

// Gone implements Node.
func (s Solo) Gone(id string) bool { return id != s.id }

// Crowded implements Node.
func (Solo) Crowded(int) bool { return false }

// Dispatch implements Node. There is nobody to fence off, and the engine hears of a wake-up as it commits.
func (Solo) Dispatch(context.Context, *db.Tx, []*Commit) error { return nil }
