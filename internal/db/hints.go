package db

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	hintChannel = "dizgin"
	// maxHint is under PostgreSQL's limit of 8,000 bytes for a notification.
	maxHint = 7900
	// quietCheck is how long the listener hears nothing before it checks its connection.
	quietCheck = 10 * time.Second
)

// hints passes the notifications of other nodes to this node's listeners. They are only hints, since any may be lost.
type hints struct {
	start     sync.Once
	mu        sync.Mutex
	listeners []*listener // replaced, never changed, so that it can be read outside mu
}

type listener struct {
	topic string
	hear  func(payload string)
}

// Notify sends a hint to the other nodes' listeners when the transaction commits. A topic has no
// spaces. A payload of more than about 7,800 bytes arrives as "". On SQLite there are no other nodes.
func (t *Tx) Notify(ctx context.Context, topic, payload string) error {
	conn, ok := t.session.(*postgresConn)
	if !ok {
		return nil
	}
	message := t.db.server.node + " " + topic + " "
	if len(message)+len(payload) <= maxHint && storable(payload) {
		message += payload
	}
	conn.enqueue(ctx, len(message), `SELECT pg_notify($1, $2)`, hintChannel, message)
	return conn.failed
}

// Listen calls hear with each hint that another node sends on topic, and with "" whenever hints
// may have been missed. One goroutine serves all listeners, so hear must not block.
func (d *DB) Listen(topic string, hear func(payload string)) (stop func()) {
	if !d.Shared() {
		return func() {}
	}
	h, l := &d.server.hints, &listener{topic, hear}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners = append(slices.Clip(h.listeners), l)
	h.start.Do(func() { d.background.Go(func() { d.server.listen(d.life) }) })
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.listeners = slices.DeleteFunc(slices.Clone(h.listeners), func(other *listener) bool { return other == l })
	}
}

func (h *hints) current() []*listener {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.listeners
}

func (s *postgresServer) listen(ctx context.Context) {
	var wait backoff
	for {
		if conn, err := pgx.ConnectConfig(ctx, s.config); err == nil {
			s.relay(ctx, conn)
			conn.Close(ctx)
		}
		if !wait.sleep(ctx.Done()) {
			return
		}
	}
}

// relay returns when the connection breaks.
func (s *postgresServer) relay(ctx context.Context, conn *pgx.Conn) {
	if _, err := conn.Exec(ctx, "LISTEN "+hintChannel); err != nil {
		return
	}
	for _, l := range s.hints.current() {
		l.hear("")
	}
	for {
		hint, err := nextHint(ctx, conn)
		if err != nil {
			return
		}
		node, rest, _ := strings.Cut(hint, " ")
		topic, payload, _ := strings.Cut(rest, " ")
		for _, l := range s.hints.current() {
			if l.topic == topic && node != s.node {
				l.hear(payload)
			}
		}
	}
}

func nextHint(ctx context.Context, conn *pgx.Conn) (string, error) {
	for {
		quiet, cancel := context.WithTimeout(ctx, quietCheck)
		notification, err := conn.WaitForNotification(quiet)
		cancel()
		if err == nil {
			return notification.Payload, nil
		}
		if !pgconn.Timeout(err) {
			return "", err
		}
		answer, cancel := context.WithTimeout(ctx, connectTimeout)
		err = conn.Ping(answer)
		cancel()
		if err != nil {
			return "", err
		}
	}
}
