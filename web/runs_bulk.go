package web

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/web/ui"
)

const (
	mostInBulk = listing.MaxLimit
	// bulkAtOnce lets the commands share their commits.
	bulkAtOnce = 32
)

// bulkCommand is something that can be done to many runs. Its page lists them first, and the form on
// that page names each one, so a run that starts meanwhile is never hit unseen.
type bulkCommand struct {
	verb, done, effect string
	look               ui.Look
	// statuses are those of the runs that it applies to.
	statuses []kernel.Status
	send     func(commands *runs.Commands, ctx context.Context, who auth.Principal, id, reason string) (view.Run, error)
}

func cancelling() bulkCommand {
	return bulkCommand{
		verb: "cancel", done: "Cancelled", look: ui.Danger, statuses: kernel.Statuses(kernel.Status.Open),
		effect: "Model calls in flight are cut; a write in flight finishes and is recorded. A cancelled run cannot be resumed.",
		send:   (*runs.Commands).Cancel,
	}
}

func resuming() bulkCommand {
	return bulkCommand{
		verb: "resume", done: "Resumed", look: ui.Primary, statuses: kernel.Statuses(kernel.Status.Resumable),
		effect: "A run goes on from where it ended, on its own version and within its own limits. Finished steps, shards and effects are kept.",
		send: func(commands *runs.Commands, ctx context.Context, who auth.Principal, id, reason string) (view.Run, error) {
			return commands.Resume(ctx, who, id, reason, nil)
		},
	}
}

func bulkCommands() []bulkCommand { return []bulkCommand{resuming(), cancelling()} }

func (c bulkCommand) path() string { return "/runs/" + c.verb }

func (c bulkCommand) suits(run view.Run) bool { return slices.Contains(c.statuses, run.Status) }

// forAll leads to the command for everything that a list's address matches.
func (c bulkCommand) forAll(list *url.URL) string {
	return ui.With(&url.URL{Path: c.path(), RawQuery: list.RawQuery}, "after", "")
}

// within lists the command's statuses that a status filter lets through. An empty filter lets all through.
func (c bulkCommand) within(status kernel.Status) []kernel.Status {
	return slices.DeleteFunc(slices.Clone(c.statuses), func(s kernel.Status) bool { return s != cmp.Or(status, s) })
}

type bulkView struct {
	bulkCommand
	runs []view.Run
	// unsuited counts the chosen runs that it does not apply to, and more is set if the filter matches over mostInBulk.
	unsuited int
	more     bool
	back     string
}

func (s runPages) previewBulk(v *visit, command bulkCommand) error {
	if err := v.who.Require(auth.ControlRuns); err != nil {
		return err
	}
	shown, find := bulkView{bulkCommand: command}, s.findMatching
	if v.r.URL.Query().Has("run") {
		find = s.findChosen
	}
	if err := find(v, &shown); err != nil {
		return err
	}
	return v.page(ui.Frame{Title: shown.title(), Section: ui.Runs}, bulkPage(shown))
}

func (s runPages) findChosen(v *visit, shown *bulkView) error {
	ids := v.r.URL.Query()["run"]
	if err := checkBulkSize(ids); err != nil {
		return err
	}
	shown.back = localPath(cmp.Or(v.query("next"), string(ui.Runs)))
	for _, id := range ids {
		switch run, err := s.reader.Summary(v.ctx, v.who, id); {
		case err != nil:
			return err
		case shown.suits(run):
			shown.runs = append(shown.runs, run)
		default:
			shown.unsuited++
		}
	}
	return nil
}

func (s runPages) findMatching(v *visit, shown *bulkView) error {
	filter, err := s.runFilter(v)
	if err != nil {
		return err
	}
	shown.back = ui.With(&url.URL{Path: string(ui.Runs), RawQuery: v.r.URL.RawQuery}, "switch", "")
	filter.Paging = listing.Paging{Limit: mostInBulk}
	for _, filter.Status = range shown.within(filter.Status) {
		page, err := s.reader.List(v.ctx, v.who, filter)
		if err != nil {
			return err
		}
		shown.runs, shown.more = append(shown.runs, page.Items...), shown.more || page.Next != nil
	}
	slices.SortFunc(shown.runs, func(a, b view.Run) int { return strings.Compare(b.ID, a.ID) })
	// One that changed its status between two reads is in both.
	shown.runs = slices.CompactFunc(shown.runs, func(a, b view.Run) bool { return a.ID == b.ID })
	shown.runs, shown.more = shown.runs[:min(len(shown.runs), mostInBulk)], shown.more || len(shown.runs) > mostInBulk
	return nil
}

func checkBulkSize(ids []string) error {
	if len(ids) > mostInBulk {
		return problem.New(problem.TooLarge, "too_many_runs", "One command takes %d runs at most, and this has %d. A kill switch stops any number.", mostInBulk, len(ids))
	}
	return nil
}

func (b bulkView) title() string { return ui.Words(b.verb) + " " + ui.Plural(len(b.runs), "run") }

func (b bulkView) answer() string {
	switch {
	case b.more:
		return fmt.Sprintf("More match than one command takes, which is %s, so these are the newest. Repeat it for the rest.", ui.Count(mostInBulk))
	case b.unsuited > 0:
		return fmt.Sprintf("This leaves out %s of the chosen runs, whose status does not allow it.", ui.Count(b.unsuited))
	}
	return ""
}

// runBulk goes on past a run that refuses the command, as one does that has ended since it was listed.
func (s runPages) runBulk(v *visit, form url.Values, command bulkCommand) error {
	if err := checkBulkSize(form["run"]); err != nil {
		return err
	}
	var refused atomic.Int64
	var group errgroup.Group
	group.SetLimit(bulkAtOnce)
	for _, id := range form["run"] {
		group.Go(func() error {
			_, err := command.send(s.commands, v.ctx, v.who, id, form.Get("reason"))
			if problem.Is(err, problem.Conflict) {
				refused.Add(1)
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	flash := fmt.Sprintf("%s %s.", command.done, ui.Plural(int64(len(form["run"]))-refused.Load(), "run"))
	if n := refused.Load(); n > 0 {
		flash += fmt.Sprintf(" %s could not be %s.", ui.Count(n), strings.ToLower(command.done))
	}
	return v.redirect(localPath(cmp.Or(form.Get("next"), string(ui.Runs))), flash)
}
