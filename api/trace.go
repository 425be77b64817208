package api

import (
	"context"
	"net/http"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
)

func (a runAPI) traceRoutes(to *API) {
	handle(to, op("GET /runs/{id}/events", "list-events", "List a run's events, its children's included"), a.listEvents)
	handleRaw(to, op("GET /runs/{id}/payloads/{ref}", "get-payload", "Get a message, argument or result that an event refers to"),
		nil, content{textType: ""}, a.getPayload)
	handleRaw(to, op("GET /runs/{id}/records.csv", "get-records", "Get the records of a run's output as CSV, provisional ones too"),
		nil, content{csvType: ""}, a.getRecords)
	handle(to, op("GET /effects", "list-effects", "List the calls that write, newest task first"), a.listEffects)
}

// Cursor is embedded in the input of a route that gives events.
type Cursor struct {
	After int64 `query:"after" minimum:"0" maximum:"1000000000000000" doc:"The last seq that you have."`
}

type listEventsInput struct {
	RunPath
	Cursor
	Limit int `query:"limit" minimum:"1" default:"1000" doc:"Events in a page; above 1000 counts as 1000."`
}

func (a runAPI) listEvents(ctx context.Context, who auth.Principal, in *listEventsInput) (listing.Page[view.Event], error) {
	return a.reader.Events(ctx, who, in.ID, in.After, in.Limit)
}

type payloadInput struct {
	RunPath
	Ref kernel.Ref `path:"ref" doc:"An event's input or output, or a message's ref."`
}

// getPayload calls every payload plain text, JSON too, so that no browser takes a tool's result for a page or a script.
func (a runAPI) getPayload(w http.ResponseWriter, r *http.Request, who auth.Principal, in *payloadInput) error {
	payload, err := a.reader.Payload(r.Context(), who, in.ID, in.Ref)
	if err == nil {
		send(w, textType, payload)
	}
	return err
}

func (a runAPI) getRecords(w http.ResponseWriter, r *http.Request, who auth.Principal, in *RunPath) error {
	run, err := a.reader.Output(r.Context(), who, in.ID)
	if err != nil {
		return err
	}
	records, err := table.CSV(run.Output)
	if err != nil {
		return err
	}
	// A table has nowhere else to say that it is not the whole answer.
	name := run.ID
	if run.Status != kernel.Succeeded {
		name += "-partial"
	}
	attach(w, name+".csv")
	send(w, csvType, records)
	return nil
}

type listEffectsInput struct {
	Run    string              `query:"run" doc:"Stands for its whole task."`
	Tenant string              `query:"tenant"`
	Tool   string              `query:"tool"`
	Status kernel.EffectStatus `query:"status" enum:"pending,succeeded,failed,unknown"`
	Paging
}

func (a runAPI) listEffects(ctx context.Context, who auth.Principal, in *listEffectsInput) (listing.Page[query.Effect], error) {
	return a.reader.Effects(ctx, who, query.EffectFilter{Run: in.Run, Tenant: in.Tenant, Tool: in.Tool, Status: in.Status, Paging: in.paging()})
}
