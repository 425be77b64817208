package store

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

// SingleNode is the Node of a process that has its database to itself: any other lease is from before a restart.
type SingleNode struct{ id string }

// NewSingleNode gives a node with a new lease, so that the calls of any earlier process count as lost.
func NewSingleNode() SingleNode { return SingleNode{xid.New().String()} }

// ID implements Node.
func (s SingleNode) ID() string { return s.id }

// Holds implements Node.
func (s SingleNode) Holds(id string) bool { return id == s.id }

// Gone implements Node.
func (s SingleNode) Gone(id string) bool { return id != s.id }

// Crowded implements Node.
func (SingleNode) Crowded(int) bool { return false }

// Dispatch implements Node. There is nobody to fence off, and the engine hears of a wake-up as it commits.
func (SingleNode) Dispatch(context.Context, *db.Tx, []*Commit) error { return nil }
