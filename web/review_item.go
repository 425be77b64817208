package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/jsonform"
	"github.com/dizgin/dizgin/web/ui"
)

// largestEditable keeps a form, indented and escaped, within the size of a request.
const largestEditable = 64 << 10

type reviewView struct {
	*review.Item
	who   auth.Principal
	scope reviewScope
	// left counts the open items of the scope.
	left int
	// input is the beginning of what the task was asked to do.
	input runs.Head
	// form is nil if the value is too large to edit.
	form   *jsonform.Field
	asJSON bool
	// reason and failure are set when a decision comes back refused.
	reason, failure string
}

func newReviewView(v *visit, item *review.Item, asJSON bool) reviewView {
	r := reviewView{Item: item, who: v.who, scope: reviewScopeOf(v.r.URL.Query()), asJSON: asJSON}
	value := item.Value
	if item.Kind == kernel.EffectItem {
		value = nil // Its edit is the call's result, which nobody has yet.
	}
	switch {
	case len(value) > largestEditable:
	case asJSON:
		r.form = jsonform.Whole(value)
	default:
		r.form = jsonform.New(item.Schema, value)
	}
	return r
}

func (s *site) showReview(v *visit) error {
	read := s.Runs.Review
	if v.who.Can(auth.Review) && !v.background() {
		read = s.Runs.ClaimReview
	}
	item, err := read(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	return s.drawReview(v, newReviewView(v, item, v.query("as") == "json"))
}

func (s *site) drawReview(v *visit, r reviewView) error {
	causes, err := s.Runs.ReviewCauses(v.ctx, v.who, r.scope.Filter)
	if err != nil {
		return err
	}
	r.left, _ = openItems(causes)
	if r.Kind != kernel.RecordItem && r.Outcome == nil && v.who.Can(auth.ReadPayloads) {
		if r.input, err = s.inputOf(v, r.Task); err != nil {
			return err
		}
	}
	return v.page(ui.Frame{Title: r.Title, Section: ui.Reviews, Scripts: []string{"js/pages/review.js"}}, reviewPage(r))
}

func (s *site) inputOf(v *visit, task string) (runs.Head, error) {
	run, err := s.Runs.Summary(v.ctx, v.who, task)
	if problem.Is(err, problem.NotFound) {
		return runs.Head{}, nil // An unknown effect can outlast its task.
	} else if err != nil {
		return runs.Head{}, err
	}
	heads, err := s.Runs.Heads(v.ctx, v.who, task, []kernel.Ref{run.InputRef})
	return heads[run.InputRef], err
}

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
		return s.advance(v, r.scope, item.Outcome.Label+".")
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

func (r reviewView) label(action kernel.Action) string {
	if at := slices.IndexFunc(r.Options, func(o review.Option) bool { return o.Action == action }); at >= 0 {
		return r.Options[at].Label
	}
	return ""
}

func (r reviewView) decidable() bool { return r.Status == review.Open && r.who.Can(auth.Review) }

// typed reports whether a refused decision had anything in it that is worth keeping on the page.
func (r reviewView) typed() bool { return r.reason != "" || r.form != nil && r.form.Changed() }

func (r reviewView) skipURL() string {
	return reviewScope{Filter: r.scope.Filter, After: r.ID}.at("/reviews/next")
}

func (r reviewView) traceURL() string { return runURL(cmp.Or(r.Child, r.Task)) }

// wholeURL has the payloads that are too long for the page.
func (r reviewView) wholeURL() string { return "/api/v1/reviews/" + url.PathEscape(r.ID) }

// otherEditor leads from the form to plain JSON, and back.
func (r reviewView) otherEditor() ui.Link {
	if r.asJSON {
		return ui.Link{Label: "Edit as a form", URL: r.scope.item(r.ID)}
	}
	address, _ := url.Parse(r.scope.item(r.ID)) // It was just escaped.
	return ui.Link{Label: "Edit as JSON", URL: ui.With(address, "as", "json")}
}

// titles name the evidence and the value.
func (r reviewView) titles() (evidence, value string) {
	switch {
	case r.Kind == kernel.RecordItem:
		return "The record", "The answer"
	case r.Kind == kernel.BreakerItem:
		return "The latest output", "Limits and task record"
	case r.Tool != "":
		return "What the agent said", "The call's arguments"
	}
	return "The latest output", "The value"
}

// evidence leaves out what the form beside it shows: of a record the answer, and of an agent's turn all but its words.
func (r reviewView) evidence() (value []byte, members []jsonform.Member) {
	if r.Tool != "" && gjson.GetBytes(r.Evidence, "calls").IsArray() {
		return []byte(gjson.GetBytes(r.Evidence, "text").Raw), nil
	}
	members = jsonform.Members(r.Evidence)
	if r.Kind == kernel.RecordItem {
		answer := jsonform.Members(r.Value)
		members = slices.DeleteFunc(members, func(m jsonform.Member) bool { return slices.Contains(answer, m) })
	}
	return r.Evidence, members
}

// buttons are the item's options. At high risk each only opens a dialog, so that no single key decides.
func (r reviewView) buttons() (buttons []ui.Action) {
	keys := map[kernel.Action]string{kernel.Approve: "a", kernel.Edit: "Mod+Enter", kernel.Reject: "r", kernel.Retry: "t"}
	for _, option := range r.Options {
		if option.Action == kernel.Edit && r.form == nil {
			continue
		}
		button := ui.Action{Label: option.Label, Key: keys[option.Action], Name: "action", Value: string(option.Action)}
		if r.Risk == kernel.High {
			button.Opens = "confirm-" + button.Value
		}
		button.Attrs = map[string]any{"id": "decide-" + button.Value}
		buttons = append(buttons, button)
	}
	return buttons
}

// formControls gives the fields of a form their ids and keys, in the order in which they are drawn.
type formControls struct {
	drawn, digits int
	textSeen      bool
}

const (
	// mostChoices is where a drop-down list becomes easier than buttons.
	mostChoices = 12
	digitKeys   = "1234567890"
	shortText   = 48
)

func (c *formControls) field(f *jsonform.Field, rootLabel string) ui.Field {
	c.drawn++
	field := ui.Field{
		ID: "member-" + strconv.Itoa(c.drawn), Name: f.Name, Label: cmp.Or(f.Label, rootLabel), Value: f.Text,
		Hint: f.Description, Error: f.Error, Mono: f.Kind == jsonform.JSON, Attrs: map[string]any{"autocomplete": "off"},
	}
	if f.Optional {
		field.Placeholder = "Not set"
	}
	if f.Kind != jsonform.Choice && !c.textSeen {
		field.Key, c.textSeen = "e", true
	}
	return field
}

// options numbers choices across the form. A group that the digits would not cover is left to the arrow keys, unless it is the first.
func (c *formControls) options(f *jsonform.Field) []ui.Option {
	numbered := len(f.Options) <= mostChoices && (c.digits == 0 || c.digits+len(f.Options) <= len(digitKeys))
	options := make([]ui.Option, len(f.Options))
	for i, option := range f.Options {
		options[i] = ui.Option{Value: option.Value, Label: option.Label}
		if numbered && c.digits < len(digitKeys) {
			options[i].Key = digitKeys[c.digits : c.digits+1]
			c.digits++
		}
	}
	return options
}
