package web

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/analyze/trace"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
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
	input view.Head
	// lookups are the last tool calls that were answered before it asked.
	lookups []timelineRow
	// form is nil if the value is too large to edit.
	form   *jsonform.Field
	asJSON bool
	// reason is the note that was typed, and failure why a decision was refused.
	reason, failure string
	// asked is the decision whose dialog is open when the page arrives.
	asked confirmation
}

func newReviewView(v *visit, item *review.Item, asJSON bool) reviewView {
	r := reviewView{Item: item, who: v.who, scope: reviewScopeOf(v.r.URL.Query()), asJSON: asJSON}
	r.form = r.newForm(asJSON)
	return r
}

func (s reviewPages) showReview(v *visit) error {
	read := s.reviews.Get
	if v.who.Can(auth.Review) && !v.background() {
		read = s.reviews.Claim
	}
	item, err := read(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	return s.drawReview(v, newReviewView(v, item, v.query("as") == "json"))
}

func (s reviewPages) drawReview(v *visit, r reviewView) error {
	causes, err := s.reviews.Causes(v.ctx, v.who, r.scope.Filter)
	if err != nil {
		return err
	}
	r.left, _ = openItems(causes)
	if r.Kind != kernel.RecordItem && r.Outcome == nil && !r.ContentHidden && r.Conversation() == nil {
		// An unknown effect can outlast its task.
		if err := s.readBackground(v, &r); err != nil && !problem.Is(err, problem.NotFound) {
			return err
		}
	}
	return v.page(ui.Frame{Title: r.Title, Section: ui.Reviews, Scripts: []string{"js/pages/review.js"}}, reviewPage(r))
}

const mostLookups = 3

// readBackground adds what the run knew when it asked, which is what its request is checked against.
func (s reviewPages) readBackground(v *visit, r *reviewView) error {
	task, err := s.reader.Summary(v.ctx, v.who, r.Task)
	if err != nil {
		return err
	}
	heads, err := s.reader.Heads(v.ctx, v.who, r.Task, []kernel.Ref{task.InputRef})
	if r.input = heads[task.InputRef]; err != nil {
		return err
	}
	err = s.traces.read(v.ctx, v.who, r.Task, func(t *trace.Trace) error {
		if run := t.Run(cmp.Or(r.Child, r.Task)); run != nil {
			r.lookups = lookupsBefore(run, r.OpenedAt)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = s.fillPreviews(v, r.Task, r.lookups)
	// A tenant that keeps only digests has no results to show.
	r.lookups = slices.DeleteFunc(r.lookups, func(call timelineRow) bool { return call.result == "" })
	return err
}

func lookupsBefore(run *trace.Span, asked time.Time) (rows []timelineRow) {
	for _, span := range slices.Backward(run.Children) {
		if span.Kind == trace.Tool && span.Closed != nil && span.Closed.Output != "" && span.End <= asked.UnixMilli() {
			if rows = append(rows, describeSpan(span)); len(rows) == mostLookups {
				break
			}
		}
	}
	slices.Reverse(rows)
	return rows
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

// editorURL is the item's page with the form, or with plain JSON.
func (r reviewView) editorURL(asJSON bool) string {
	if !asJSON {
		return r.scope.item(r.ID)
	}
	address, _ := url.Parse(r.scope.item(r.ID)) // It was just escaped.
	return ui.With(address, "as", "json")
}

// otherEditor leads from the form to plain JSON, and back.
func (r reviewView) otherEditor() ui.Link {
	if r.asJSON {
		return ui.Link{Label: "Edit as a form", URL: r.editorURL(false)}
	}
	return ui.Link{Label: "Edit as JSON", URL: r.editorURL(true)}
}

// titles name the evidence and the value.
func (r reviewView) titles() (evidence, value string) {
	switch {
	case r.Kind == kernel.RecordItem:
		return "The record", "The answer"
	case r.Kind == kernel.BreakerItem:
		return "The latest output", "Limits and task record"
	case r.Tool != "" && isText(r.Value):
		return "What the agent said", "The call's text"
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
