package web

import (
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/web/ui"
)

func (s runPages) cancelRun(v *visit) error {
	form, err := v.form()
	if err == nil {
		_, err = s.commands.Cancel(v.ctx, v.who, v.param("id"), form.Get("reason"))
	}
	return s.afterRunCommand(v, err, "Cancelled.")
}

func (s runPages) resumeRun(v *visit) error {
	form, err := v.form()
	var raised *limits.Limits
	if err == nil {
		raised, err = raisedLimit(limitOf(guard.Reason(form.Get("limit"))), strings.TrimSpace(form.Get("value")))
	}
	if err == nil {
		_, err = s.commands.Resume(v.ctx, v.who, v.param("id"), form.Get("reason"), raised)
	}
	return s.afterRunCommand(v, err, "Resumed.")
}

func (s runPages) afterRunCommand(v *visit, err error, flash string) error {
	if err == nil {
		return v.redirect(runURL(v.param("id")), flash)
	}
	if message := v.refused(err); message != "" {
		return s.showRun(v, ui.Failure(message))
	}
	return err
}

func (s runPages) replayRun(v *visit) error {
	replay, err := s.analyst.Replay(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	return s.showRun(v, replayNotice(replay))
}
