package hub

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/view"
)

// message is JSON in two forms: for those who may read its content, and for the others.
type message struct {
	// full is nil if it has no content, and at is when that was added.
	full, figures []byte
	at            time.Time
	// tenant is set where viewers of several tenants share the tail.
	tenant string
}

// tail is the latest messages of one reader, who alone adds to it. Viewers take no lock.
type tail struct {
	keep   int
	latest atomic.Pointer[stretch]
}

// stretch holds the messages numbered from after+1, and never changes.
type stretch struct {
	after    int64
	messages []message
	replaced chan struct{}
}

func (s *stretch) end() int64 { return s.after + int64(len(s.messages)) }

func newTail(after int64, keep int) *tail {
	t := &tail{keep: keep}
	t.latest.Store(&stretch{after: after, replaced: make(chan struct{})})
	return t
}

func (t *tail) end() int64 { return t.latest.Load().end() }

// add keeps all the new messages, and the last few before them.
func (t *tail) add(messages []message) {
	if len(messages) == 0 {
		return
	}
	old := t.latest.Load()
	dropped := max(len(old.messages)-t.keep, 0)
	t.replace(old.after+int64(dropped), append(old.messages[dropped:], messages...))
}

// skip leaves a gap, so that every viewer finds itself behind.
func (t *tail) skip() { t.replace(t.end()+1, nil) }

func (t *tail) replace(after int64, messages []message) {
	close(t.latest.Swap(&stretch{after: after, messages: messages, replaced: make(chan struct{})}).replaced)
}

// ErrMissed ends a viewer of all runs that has missed changes, which are not stored. It must list the runs again.
var ErrMissed = errors.New("changes were missed; list the runs and connect again")

// messagesPerSend bounds what one viewer holds while its connection is slow.
const messagesPerSend = 256

// Viewer is one client's place in a stream.
type Viewer struct {
	// Leave frees the viewer's place. Call it once.
	Leave func()

	who    auth.Principal
	tail   *tail
	cursor int64
	// stored reads some of the messages after a cursor that the tail no longer holds.
	stored func(ctx context.Context, after int64) ([]message, error)
	// grant is asked again for each send that has content, since another key may join the run meanwhile.
	grant func(context.Context) (view.Grant, error)
}

// Follow passes each message to send, once and in order, until send fails or ctx ends. send must not keep or change them.
func (v *Viewer) Follow(ctx context.Context, send func([][]byte) error) error {
	var texts [][]byte
	for {
		messages, err := v.next(ctx)
		if err != nil {
			return err
		}
		var grant view.Grant
		if slices.ContainsFunc(messages, func(m message) bool { return m.full != nil }) {
			if grant, err = v.grant(ctx); err != nil {
				return err
			}
		}
		v.cursor += int64(len(messages))
		texts = texts[:0]
		for _, m := range messages {
			switch {
			case m.tenant != "" && !v.who.Sees(m.tenant):
			case m.full != nil && grant.Covers(m.at):
				texts = append(texts, m.full)
			default:
				texts = append(texts, m.figures)
			}
		}
		if len(texts) > 0 {
			if err := send(texts); err != nil {
				return err
			}
		}
	}
}

func (v *Viewer) next(ctx context.Context) ([]message, error) {
	for ctx.Err() == nil {
		latest := v.tail.latest.Load()
		if v.cursor < latest.after {
			return v.stored(ctx, v.cursor)
		}
		if v.cursor < latest.end() {
			unsent := latest.messages[v.cursor-latest.after:]
			return unsent[:min(len(unsent), messagesPerSend)], nil
		}
		select {
		case <-latest.replaced:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}
