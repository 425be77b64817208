package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

const (
	pollEvery = time.Second
	// logEvery spaces the lines of progress where stderr is not a terminal.
	logEvery = 10 * time.Second
	// restartPatience is how long a server may be away before the command stops waiting for it.
	restartPatience = time.Minute
)

// follower prints a run's progress on stderr, from the events after seq.
type follower struct {
	*app
	api *client.Client
	id  string

	seq          int64
	shards, done int
	open         map[string]bool
	lastNote     string
	lastLogged   time.Time
}

// follow reports a run's progress until it is over. Without waitOnPerson, it also returns once the run waits on a person.
func follow(ctx context.Context, a *app, api *client.Client, id string, waitOnPerson bool) (run view.Run, err error) {
	if err := sayTrace(ctx, a, api, id, waitOnPerson); err != nil {
		return run, err
	}
	f := &follower{app: a, api: api, id: id, open: map[string]bool{}, lastLogged: time.Now()}
	defer a.status.show("")
	polls := time.NewTicker(pollEvery)
	defer polls.Stop()
	for answered := time.Now(); ; {
		run = view.Run{}
		err = api.Get(ctx, client.Path("/runs/%s", id), url.Values{"wait": {pollEvery.String()}}, &run)
		if err == nil && (run.Status.Over() || run.Settled() && !waitOnPerson) {
			return run, nil
		}
		if err == nil {
			answered, err = time.Now(), f.report(ctx, run)
		}
		if err != nil {
			if !isTemporary(err) {
				return run, err
			}
			if time.Since(answered) > restartPatience {
				return run, fmt.Errorf("%w\nThe run is not lost: `dizgin runs wait %s` picks it up.", err, id)
			}
			f.note("The server is away; waiting for it to come back.")
		}
		select {
		case <-polls.C:
		case <-ctx.Done():
			return run, ctx.Err()
		}
	}
}

// isTemporary reports the errors of a server that restarts, or of the proxy before it.
func isTemporary(err error) bool {
	p, refused := errors.AsType[*problem.Problem](err)
	return errors.Is(err, client.ErrUnreachable) || refused && p.Code != db.ErrDamaged.Code && (p.Kind > http.StatusInternalServerError || p.Kind == problem.Overloaded)
}

// sayTrace adds a sign-in link only where a person will use it, since stderr is often a shared log.
func sayTrace(ctx context.Context, a *app, api *client.Client, id string, waitOnPerson bool) error {
	a.sayf("Trace: %s/runs/%s", api.URL, id)
	if a.local == nil || !waitOnPerson && !a.status.live {
		return nil
	}
	link, err := signInLink(ctx, a.local, "/runs/"+id)
	if err == nil {
		a.sayf("Sign in to it, while this command runs: %s", link)
	}
	return err
}

func (f *follower) report(ctx context.Context, run view.Run) error {
	params := url.Values{"after": {strconv.FormatInt(f.seq, 10)}, "limit": {strconv.Itoa(listing.MaxLimit)}}
	for e, err := range client.Items[view.Event](ctx, f.api, client.Path("/runs/%s/events", f.id), params) {
		if err != nil {
			return err
		}
		f.countEvent(e)
	}
	switch run.WaitsOn {
	case kernel.OnPerson:
		f.note(fmt.Sprintf("%s Decide at %s/reviews", run.Message, f.api.URL))
	case kernel.OnSwitch:
		f.note(run.Message)
	}
	line := fmt.Sprintf("%s: %s", run.Status, spending(run.Usage))
	if f.shards > 0 {
		line += fmt.Sprintf(", %d of %s done", f.done, count(f.shards, "shard"))
	}
	if f.status.live {
		f.status.show(line)
	} else if time.Since(f.lastLogged) >= logEvery && !run.Settled() {
		f.lastLogged = time.Now()
		f.sayf("%s", line)
	}
	return nil
}

func (f *follower) countEvent(e view.Event) {
	f.seq = e.Seq
	switch {
	case e.Type == kernel.FannedOut:
		f.shards += e.Count
	case e.Type == kernel.RunStarted && e.Kind == string(kernel.Shard):
		f.open[e.Run] = true
	case e.Type == kernel.RunEnded && e.Status == string(kernel.Succeeded) && f.open[e.Run]:
		delete(f.open, e.Run)
		f.done = min(f.done+1, f.shards) // A record that is labelled again is one more shard.
	case e.Type == kernel.CallFailed:
		f.note(fmt.Sprintf("A call to %s failed (%s): %s", cmp.Or(e.Model, e.Tool), e.Reason, e.Detail))
	}
}

// note says something once, however many shards and polls repeat it.
func (f *follower) note(text string) {
	if text != f.lastNote {
		f.lastNote = text
		f.sayf("%s", clip(text, 400))
	}
}
