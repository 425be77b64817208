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

func (s *site) decideReview(v *visit) error {
	if err := v.who.Require(auth.Review); err != nil {
		return err
	}
	typed, err := v.form()
	if err != nil {
		return err
	}
	item, err := s.Runs.Review(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	r := newReviewView(v, item, typed.Has("json"))
	command, err := r.command(typed)
	if err == nil {
		item, err = s.Runs.DecideReview(v.ctx, v.who, r.ID, command)
	}
	if err == nil {
		return s.advance(v, r.scope, "Decided: “"+item.Outcome.Label+"”.")
	}
	if r.failure, r.reason = v.refused(err), command.Reason; r.failure == "" {
		return err
	}
	if problem.Is(err, problem.Conflict) {
		r.failure = "Your decision was not applied. " + r.failure
	}
	if r.Item, err = s.Runs.Review(v.ctx, v.who, r.ID); err != nil {
		return err
	}
	return s.drawReview(v, r)
}

// command reads a decision, and leaves what was typed in the view's form.
func (r reviewView) command(typed url.Values) (c review.Command, err error) {
	c = review.Command{Action: kernel.Action(typed.Get("action")), Reason: typed.Get("reason")}
	if c.Version, err = strconv.ParseInt(typed.Get("version"), 10, 64); err != nil {
		return c, unreadableForm(err)
	}
	if r.form == nil {
		return c, nil
	}
	r.form.Fill(typed)
	switch changed := r.form.Changed(); {
	case changed && c.Action == kernel.Approve && r.Status == review.Open:
		return c, problem.New(problem.Invalid, "changed_value", "You have changed the form, and “%s” would ignore that. Choose “%s”, or undo your changes.",
			r.label(kernel.Approve), r.label(kernel.Edit))
	case changed && c.Action == kernel.Edit:
		var readable bool
		if c.Value, readable = r.form.Value(); !readable {
			return c, problem.New(problem.Invalid, "invalid_value", "A field cannot be read. Nothing has been decided.")
		}
	case c.Action == kernel.Edit && r.Kind != kernel.EffectItem:
		c.Action = kernel.Approve // The record should not speak of an edit that changed nothing.
	}
	return c, nil
}

func (s *site) skipToReview(v *visit) error {
	return s.advance(v, reviewScopeOf(v.r.URL.Query()), "")
}

// advance claims the next item and leads to it. Skipped items come round again after the rest.
func (s *site) advance(v *visit, scope reviewScope, decided string) error {
	next, err := s.Runs.NextReview(v.ctx, v.who, review.Next(scope))
	if next == nil && err == nil && scope.After != "" {
		scope.After = ""
		next, err = s.Runs.NextReview(v.ctx, v.who, review.Next(scope))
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

func (s *site) decideReviews(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	bulk := review.Bulk{Filter: reviewScopeOf(v.r.URL.Query()).Filter, Action: kernel.Action(form.Get("action")), Reason: form.Get("reason")}
	if bulk.OpenedUntil, err = time.Parse(time.RFC3339Nano, form.Get("opened_until")); err != nil {
		return unreadableForm(err)
	}
	result, err := s.Runs.DecideReviews(v.ctx, v.who, bulk)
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

func (s *site) finishReviews(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	run, err := s.Runs.FinishNow(v.ctx, v.who, form.Get("run"), form.Get("reason"))
	if err != nil {
		return err
	}
	return v.redirect(runURL(run.ID)+"?tab=output", "The run no longer waits. Records that nobody decided are marked unreviewed.")
}
