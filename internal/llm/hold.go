package llm

import (
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// A caller whose events are held gets a keep-alive this often. It is rarer if the answer may yet pass as it came.
const keepAliveWithheld, keepAliveWaiting = time.Second, 10 * time.Second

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
	// quietSince is when the caller last had an event.
	quietSince time.Time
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

// keepAlive makes a keep-alive ready if the provider's events have been held for a while.
func (c *modelCall) keepAlive(r *relay) {
	if !c.answer.Keeps || r.last {
		return
	}
	now, every := time.Now(), keepAliveWaiting
	if c.Withheld != "" || len(c.waitingTexts) > 0 {
		every = keepAliveWithheld
	}
	if len(r.ready) == 0 && !r.quietSince.IsZero() && now.Sub(r.quietSince) >= every {
		r.ready = append(r.ready, c.answer.KeepAlive(c.sent)...)
	}
	if len(r.ready) > 0 || r.quietSince.IsZero() {
		r.quietSince = now
	}
}

// listen takes a choice's text so far.
func (c *modelCall) listen(choice int64, text string) {
	c.waitingTexts = slices.DeleteFunc(c.waitingTexts, func(waiting int64) bool { return waiting == choice })
	if c.relayed.WithholdsText(choice, text) {
		c.waitingTexts = append(c.waitingTexts, choice)
	}
}
