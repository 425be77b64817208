package api

import (
	"net/http"
	"time"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/listing"
)

func (a nodeAPI) auditRoutes(to *API) {
	handleRaw(to, op("GET /audit", "list-audit", "List what people did, newest first"),
		nil, content{jsonType: listing.Page[audit.Item]{}, csvType: ""}, a.listAudit)
}

type auditInput struct {
	Tenant  string `query:"tenant"`
	Actor   string `query:"actor" doc:"The id or name of a key or a person."`
	Action  string `query:"action" doc:"Such as review.approve, or review for all of its actions."`
	Subject string `query:"subject" doc:"The id of a run, review item, kill switch or key, or a workflow's name."`
	From    moment `query:"from" doc:"At or after this date or RFC 3339 time."`
	To      moment `query:"to" doc:"Before this date or RFC 3339 time."`
	Format  string `query:"format" enum:"json,csv" doc:"csv gives every matching entry, not one page."`
	Paging
}

// exportPage bounds an export's memory, since an entry may hold two large values.
const exportPage = 200

func (a nodeAPI) listAudit(w http.ResponseWriter, r *http.Request, who auth.Principal, in *auditInput) error {
	filter := audit.Filter{Tenant: in.Tenant, Actor: in.Actor, Action: in.Action, Subject: in.Subject, From: in.From.at, To: in.To.at}
	paging := in.paging()
	if in.Format == "csv" {
		paging.Limit = exportPage
	}
	page, err := a.reader.Audit(r.Context(), who, filter, paging)
	if err != nil {
		return err
	}
	if in.Format != "csv" {
		return sendJSON(w, page)
	}
	setType(w, csvType)
	attach(w, "dizgin-audit.csv")
	out := table.NewWriter(w)
	// Flush reports a failed write.
	_ = out.Write("at", "actor_id", "actor", "role", "tenant", "action", "subject", "reason", "policy", "before", "after")
	for {
		for _, e := range page.Items {
			_ = out.Write(e.At.Format(time.RFC3339Nano), e.By.ID, e.By.Name, string(e.By.Role), e.Tenant, e.Action, e.Subject, e.Reason,
				string(e.Policy), string(e.Before), string(e.After))
		}
		if gone := out.Flush() != nil; gone || page.Next == nil {
			return nil
		}
		paging.After = *page.Next
		if page, err = a.reader.Audit(r.Context(), who, filter, paging); err != nil {
			_ = a.door.Explain(r.Context(), "export the audit log", err) // logs the cause
			// Breaking the connection is the only way left to say that the file is not whole.
			panic(http.ErrAbortHandler)
		}
	}
}
