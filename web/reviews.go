package web

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/jsonform"
	"github.com/dizgin/dizgin/web/ui"
)

// reviewPages are the queue, and the page on which an item is decided.
type reviewPages struct {
	*site
	reviews  *runs.Reviews
	commands *runs.Commands
}

func (s reviewPages) routes() {
	s.get("/reviews", s.listReviews)
	s.post("/reviews/next", s.skipToReview)
	s.post("/reviews/bulk", withForm(s.decideReviews))
	s.post("/reviews/finish", withForm(s.finishReviews))
	s.get("/reviews/{id}", s.showReview)
	s.post("/reviews/{id}", s.decideReview)
}

// reviewScope is the part of the queue that someone is working through. It travels in the query from item to item.
type reviewScope review.Next

func reviewScopeOf(params url.Values) reviewScope {
	get := func(name string) string { return strings.TrimSpace(params.Get(name)) }
	return reviewScope{After: get("skipped"), Filter: review.Filter{
		Run: get("run"), Tenant: get("tenant"), Workflow: get("workflow"), Step: get("step"), Kind: get("kind"), Risk: get("risk"), Cause: get("cause"),
	}}
}

func (q reviewScope) at(path string) string {
	return pathWith(path, "run", q.Run, "tenant", q.Tenant, "workflow", q.Workflow, "step", q.Step, "kind", q.Kind, "risk", q.Risk, "cause", q.Cause, "skipped", q.After)
}

func (q reviewScope) list() string          { return reviewScope{Filter: q.Filter}.at(string(ui.Reviews)) }
func (q reviewScope) item(id string) string { return q.at("/reviews/" + url.PathEscape(id)) }

func (q reviewScope) narrowedTo(c review.Cause) reviewScope {
	return reviewScope{Filter: review.Filter{Run: q.Run, Tenant: c.Tenant, Workflow: c.Workflow, Step: c.Step, Kind: string(c.Kind), Cause: c.Cause}}
}

type reviewList struct {
	url     *url.URL
	who     auth.Principal
	scope   reviewScope
	closed  bool
	items   listing.Page[*review.Item]
	causes  []review.Cause
	tenants []string
}

func (s reviewPages) listReviews(v *visit) (err error) {
	l := reviewList{url: v.r.URL, who: v.who, scope: reviewScopeOf(v.r.URL.Query()), closed: v.query("status") == "closed", tenants: s.settings.TenantNames(v.who)}
	if l.items, err = s.reviews.List(v.ctx, v.who, review.Query{Filter: l.scope.Filter, Status: v.query("status"), Paging: v.paging()}); err != nil {
		return err
	}
	if l.causes, err = s.reviews.Causes(v.ctx, v.who, l.scope.Filter); err != nil {
		return err
	}
	return v.page(ui.Frame{Title: "Reviews", Section: ui.Reviews}, reviewListPage(l))
}

func openItems(causes []review.Cause) (open, overdue int) {
	for _, cause := range causes {
		open, overdue = open+cause.Count, overdue+cause.Overdue
	}
	return open, overdue
}

func (l reviewList) filtered() bool { return l.scope.Filter != review.Filter{} }

func (l reviewList) answer() string {
	open, overdue := openItems(l.causes)
	where := ""
	if l.filtered() {
		where = " under this filter"
	}
	switch {
	case open == 0:
		return "Nothing waits for a person" + where + "."
	case overdue == 0:
		return fmt.Sprintf("%s to decide%s, and none is overdue.", ui.Plural(open, "item"), where)
	}
	return fmt.Sprintf("%s to decide%s, with %s overdue.", ui.Plural(open, "item"), where, ui.Count(overdue))
}

func (l reviewList) tabs() []ui.Tab {
	open, _ := openItems(l.causes)
	return []ui.Tab{
		{Label: "Open", URL: ui.With(l.url, "status", ""), Current: !l.closed, Count: open},
		{Label: "Decided", URL: ui.With(l.url, "status", "closed"), Current: l.closed},
	}
}

func (l reviewList) mayFinish() bool {
	return l.scope.Run != "" && l.who.Can(auth.Review) && slices.ContainsFunc(l.causes, func(c review.Cause) bool { return c.Kind == kernel.RecordItem })
}

func reviewKinds() []ui.Option {
	return []ui.Option{
		{Label: "Any"},
		{Value: string(kernel.RecordItem), Label: "Records to check"},
		{Value: string(kernel.BreakerItem), Label: "Tripped runs"},
		{Value: string(kernel.ApprovalItem), Label: "Approvals"},
		{Value: string(kernel.EffectItem), Label: "Unknown effects"},
	}
}

func causeTitle(c review.Cause) string {
	kinds := reviewKinds()
	title := kinds[slices.IndexFunc(kinds, func(o ui.Option) bool { return o.Value == string(c.Kind) })].Label
	if slices.Contains([]string{kernel.ReasonReview, kernel.ReasonApproval, kernel.ReasonEffectUnknown}, c.Cause) {
		return title
	}
	return title + ": " + lowerWords(c.Cause)
}

// causeID follows a cause through live refreshes. Its parts may hold any text.
func causeID(c review.Cause) string {
	return "cause-" + strconv.FormatUint(xxh3.HashString(reviewScope{}.narrowedTo(c).list()), 36)
}

// reviewGist tells an item from its siblings in a list.
func reviewGist(item *review.Item) string {
	const longest = 140
	if item.Kind == kernel.BreakerItem || item.Value == nil {
		return clipText(item.Message, longest)
	}
	var parts []string
	if item.Kind == kernel.RecordItem {
		parts = append(parts, item.Subject)
	}
	value := item.Value
	if item.Status == review.Edited && item.Kind != kernel.EffectItem && item.Outcome.Value != nil {
		value = item.Outcome.Value
	}
	members := jsonform.Members(value)
	for _, member := range members {
		parts = append(parts, member.Key+": "+clipText(member.Text, 40))
	}
	if members == nil {
		parts = append(parts, jsonform.Plain(value))
	}
	return clipText(dotted(parts...), longest)
}
