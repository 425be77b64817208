package web

import (
	"net/url"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/ui"
)

// decideReview takes the item's form. With an action it decides. With ask it shows that action's dialog, and
// with neither it draws what was typed in the editor that the address names.
func (s reviewPages) decideReview(v *visit) error {
	if err := v.who.Require(auth.Review); err != nil {
		return err
	}
	typed, err := v.form()
	if err != nil {
		return err
	}
	item, err := s.reviews.Get(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	r := newReviewView(v, item, typed.Has("json"))
	if r.reason = typed.Get("reason"); r.form != nil {
		r.form.Fill(typed)
	}
	switch {
	case typed.Has("action"):
		if item, err = s.applyDecision(v, r, typed); err == nil {
			return s.goToNext(v, r.scope, "Decided: “"+item.Outcome.Label+"”.")
		}
	case typed.Has("ask"):
		r.asked, err = s.confirmationOf(v, r, typed)
	default:
		err = r.useEditor(v.query("as") == "json")
	}
	if err == nil {
		return s.drawReview(v, r)
	}
	if r.failure = v.refused(err); r.failure == "" {
		return err
	}
	if problem.Is(err, problem.Conflict) {
		r.failure = "Your decision was not applied. " + r.failure
	}
	if r.Item, err = s.reviews.Get(v.ctx, v.who, r.ID); err != nil {
		return err
	}
	return s.drawReview(v, r)
}

func (s reviewPages) applyDecision(v *visit, r reviewView, typed url.Values) (*review.Item, error) {
	command, err := r.command(typed.Get("action"), typed.Get("version"))
	if err != nil {
		return nil, err
	}
	return s.reviews.Decide(v.ctx, v.who, r.ID, command)
}

func (s reviewPages) confirmationOf(v *visit, r reviewView, typed url.Values) (confirmation, error) {
	command, err := r.command(typed.Get("ask"), typed.Get("version"))
	if err != nil {
		return confirmation{}, err
	}
	edit, err := s.reviews.Check(v.ctx, v.who, r.Item, command)
	if err != nil {
		return confirmation{}, err
	}
	return confirmation{action: command.Action, edit: edit}, nil
}

// command reads a decision from the filled form.
func (r reviewView) command(action, version string) (c review.Command, err error) {
	c = review.Command{Action: kernel.Action(action), Reason: r.reason}
	if c.Version, err = strconv.ParseInt(version, 10, 64); err != nil {
		return c, unreadableForm(err)
	}
	switch {
	case c.Action == kernel.Edit && r.form != nil:
		c.Value, err = r.formValue()
	case r.Status == review.Open && r.usesOwnValue(c.Action) && r.edited():
		err = problem.New(problem.Invalid, "changed_value", "You have changed the form, and “%s” would ignore that. Choose “%s”, or undo your changes.",
			r.label(c.Action), r.label(kernel.Edit))
	}
	return c, err
}

// usesOwnValue reports the actions that carry out the item's own value. Any other retry throws that value away.
func (r reviewView) usesOwnValue(action kernel.Action) bool {
	return action == kernel.Approve || action == kernel.Retry && (r.Kind == kernel.BreakerItem || r.Kind == kernel.EffectItem)
}

func (s reviewPages) skipToReview(v *visit) error {
	return s.goToNext(v, reviewScopeOf(v.r.URL.Query()), "")
}

// goToNext claims the next item and leads to it. Skipped items come round again after the rest.
func (s reviewPages) goToNext(v *visit, scope reviewScope, decided string) error {
	next, err := s.reviews.Next(v.ctx, v.who, review.Next(scope))
	if next == nil && err == nil && scope.After != "" {
		scope.After = ""
		next, err = s.reviews.Next(v.ctx, v.who, review.Next(scope))
	}
	switch {
	case err != nil:
		return err
	case next == nil:
		return v.redirect(scope.list(), decided+" Nothing is left for you to decide.")
	case v.background():
		decided = "" // The page's script says it.
	}
	return v.redirect(scope.item(next.ID), decided)
}

func (s reviewPages) decideReviews(v *visit, form url.Values) (err error) {
	bulk := review.Bulk{Filter: reviewScopeOf(v.r.URL.Query()).Filter, Action: kernel.Action(form.Get("action")), Reason: form.Get("reason")}
	if bulk.OpenedUntil, err = time.Parse(time.RFC3339Nano, form.Get("opened_until")); err != nil {
		return unreadableForm(err)
	}
	result, err := s.reviews.DecideAll(v.ctx, v.who, bulk)
	if err != nil {
		return err
	}
	flash := "Decided " + ui.Plural(result.Decided, "item") + "."
	if result.Stale > 0 {
		flash += " Something else closed " + ui.Count(result.Stale) + " first."
	}
	if result.More {
		flash += " There are more than one decision takes: repeat it for the rest."
	}
	return v.redirect(localPath(form.Get("next")), flash)
}

func (s reviewPages) finishReviews(v *visit, form url.Values) error {
	run, err := s.commands.FinishNow(v.ctx, v.who, form.Get("run"), form.Get("reason"))
	if err != nil {
		return err
	}
	return v.redirect(runURL(run.ID)+"?tab=output", "The run no longer waits. Records that nobody decided are marked unreviewed.")
}
