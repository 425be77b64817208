package web

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/web/jsonform"
	"github.com/dizgin/dizgin/web/ui"
)

type auditView struct {
	url     *url.URL
	entries listing.Page[audit.Item]
	tenants []string
}

func (s setUpPages) showAudit(v *visit) (err error) {
	filter := audit.Filter{Tenant: v.query("tenant"), Actor: v.query("actor"), Action: v.query("action"), Subject: v.query("subject")}
	if filter.From, err = v.moment("from"); err != nil {
		return err
	}
	if filter.To, err = v.moment("to"); err != nil {
		return err
	}
	a := auditView{url: v.r.URL, tenants: s.settings.TenantNames(v.who)}
	if a.entries, err = s.reader.Audit(v.ctx, v.who, filter, v.paging()); err != nil {
		return err
	}
	return v.page(ui.Frame{Title: "Audit log", Section: ui.Audit}, auditPage(a))
}

func (a auditView) dateField(label, name string) ui.Field {
	field := filterField(a.url, label, name)
	field.Type = "date"
	return field
}

func (a auditView) actions() []ui.Option {
	return withOption([]ui.Option{
		{Label: "Any"}, {Value: "review", Label: "Reviews"}, {Value: "killswitch", Label: "Kill switches"}, {Value: "run", Label: "Runs"},
		{Value: "workflow", Label: "Workflows"}, {Value: "key", Label: "Keys"}, {Value: "session", Label: "Sign-ins"}, {Value: "database", Label: "Backups"},
	}, a.url.Query().Get("action"))
}

// exportURL is the API's CSV of every entry that the filters match.
func (a auditView) exportURL() string {
	pairs := []string{"format", "csv"}
	for _, name := range []string{"tenant", "actor", "action", "subject", "from", "to"} {
		pairs = append(pairs, name, strings.TrimSpace(a.url.Query().Get(name)))
	}
	return pathWith("/api/v1/audit", pairs...)
}

// auditSubjectURL is the page of what an entry is about, if it has one.
func auditSubjectURL(e audit.Item) string {
	switch noun, _, _ := strings.Cut(e.Action, "."); noun {
	case "review":
		return reviewScope{}.item(e.Subject)
	case "run":
		return runURL(e.Subject)
	case "workflow":
		return workflowURL(e.Subject)
	case "killswitch":
		return string(ui.KillSwitches)
	case "key":
		return string(ui.Settings)
	}
	return ""
}

// auditGist says in a few words what an entry's ids do not.
func auditGist(e audit.Item) string {
	after := gjson.ParseBytes(e.After)
	return clipText(dotted(gjson.GetBytes(e.Before, "subject").Str, after.Get("outcome").Str,
		after.Get("name").Str, after.Get("workflow").Str, after.Get("model").Str, after.Get("tool").Str), 120)
}

// auditChanges is what a command changed. Of a decision, that is the value: the rest is in its gist.
func auditChanges(e audit.Item) []jsonform.Change {
	before, after := []byte(e.Before), []byte(e.After)
	if strings.HasPrefix(e.Action, "review.") {
		before, after = []byte(gjson.GetBytes(before, "value").Raw), []byte(gjson.GetBytes(after, "value").Raw)
	}
	if len(before) == 0 || len(after) == 0 {
		return nil
	}
	return jsonform.Changes(before, after)
}

// auditSnippets are clipped, since a page has fifty entries and the export has them whole.
func auditSnippets(e audit.Item) []ui.Snippet {
	const longest = 4000
	return slices.DeleteFunc([]ui.Snippet{
		{Title: "Before", Text: clipText(string(e.Before), longest)},
		{Title: "After", Text: clipText(string(e.After), longest)},
		{Title: "Policy", Text: clipText(string(e.Policy), longest)},
	}, func(s ui.Snippet) bool { return s.Text == "" })
}
