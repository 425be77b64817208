package llm

import (
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// KeepAliveEvery is how often a caller whose events are held gets a keep-alive. Proxies close a connection that is silent for a minute.
const KeepAliveEvery = 10 * time.Second

// relay is where a stream stands on its way to the caller.
type relay struct {
	// ready is to be forwarded.
	ready []byte
	// called is set once a call has ended, ended while the answer seems to have, and last once no event follows.
	called, ended, last bool

	// The rest is only for a careful relay. unsure is set while later events must show whether those held may pass.
	unsure bool
	// reached is the place after the latest event that left nothing unsure.
	reached protocol.Progress
	// heldSince is when the caller began to go without events that have come. It is zero while it gets them.
	heldSince time.Time
}

// sort makes an event ready, with those that waited for it, or holds it. If the answer goes on after what
// looked like its end, that is let go, so a server that ends every chunk is forwarded one chunk late.
func (c *modelCall) sort(r *relay, event []byte, effect protocol.Effect) {
	careful := c.answer.Keeps
	release := func() { r.ready, c.Held, c.sent = append(r.ready, c.Held...), c.Held[:0], r.reached }
	if r.ended = r.ended || effect.Ends; effect.Resumes && c.Withheld == "" && !r.last {
		if r.ended = effect.Ends; !r.unsure {
			release()
		}
	}
	// Some programs make a call as soon as it is whole, before the provider can disown it.
	r.called = r.called || effect.EndsCall
	holds := r.last || c.Withheld != "" || r.called && (careful || !effect.Ping)
	if careful && !holds {
		if r.unsure = len(c.waitingTexts) > 0 || c.answer.Unsettled(); !r.unsure {
			r.reached = c.answer.Progress()
		}
	}
	switch {
	case effect.UsageOnly && !c.relayed.Request.IncludeUsage:
	case holds || r.ended || r.unsure:
		c.Held = append(c.Held, event...)
	case careful:
		release()
		fallthrough
	default:
		r.ready = append(r.ready, event...)
	}
}

// keepAlive makes a keep-alive ready if events have been held for a while. The provider's own silence
// does not count, or an answer that begins late would not pass as it came.
func (c *modelCall) keepAlive(r *relay, now time.Time) {
	switch {
	case !c.answer.Keeps || r.last:
	case len(r.ready) > 0:
		r.heldSince = time.Time{}
	case r.heldSince.IsZero():
		r.heldSince = now
	case now.Sub(r.heldSince) >= KeepAliveEvery:
		r.ready, r.heldSince = append(r.ready, c.answer.KeepAlive(c.sent)...), now
	}
}

// listen takes a choice's text so far.
func (c *modelCall) listen(choice int64, text string) {
	c.waitingTexts = slices.DeleteFunc(c.waitingTexts, func(waiting int64) bool { return waiting == choice })
	if c.relayed.WithholdsText(choice, text) {
		c.waitingTexts = append(c.waitingTexts, choice)
	}
}
