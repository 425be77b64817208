package web

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/a-h/templ"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/analyze/trace"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/web/ui"
)

type effectPage struct {
	listing.Page[query.Effect]
	heads map[kernel.Ref]view.Head
}

func (s runPages) effectsTab(v *visit, shown runView) (_ templ.Component, err error) {
	var page effectPage
	if page.Page, err = s.reader.Effects(v.ctx, v.who, query.EffectFilter{Run: shown.ID, Paging: v.paging()}); err != nil {
		return nil, err
	}
	var refs []kernel.Ref
	for _, e := range page.Items {
		refs = append(refs, e.Args, e.Result)
	}
	page.heads, err = s.reader.Heads(v.ctx, v.who, shown.ID, refs)
	return runEffects(shown.url, page), err
}

func (s runPages) inputTab(v *visit, shown runView) (templ.Component, error) {
	input := payloadView{title: "Input", ref: shown.InputRef}
	if err := s.readPayload(v, &input); err != nil || input.absence != "" {
		return nothingCard("No input to show", input.absence), err
	}
	return runValue(shown.url, newValueView(shown.url, input.snippets[0])), nil
}

func (s runPages) outputTab(v *visit, shown runView) (templ.Component, error) {
	run, err := s.reader.Get(v.ctx, v.who, shown.ID)
	switch {
	case err != nil:
		return nil, err
	case run.ContentHidden:
		return nothingCard("No output to show", view.WhyHidden(v.who)), nil
	case len(run.Output) == 0 && run.Status.Over():
		return nothingCard("No output", "The run ended without one."), nil
	case len(run.Output) == 0:
		return nothingCard("No output yet", "It appears here when the run ends or waits."), nil
	}
	value := newValueView(shown.url, ui.Snippet{Title: "Output", Text: string(run.Output), FullURL: shown.url.Path + "/output.json"})
	value.downloads = shown.url.Path + "/output"
	if run.Provisional {
		value.caveat = "Provisional: it may change while the run waits."
	} else if run.Status != kernel.Succeeded {
		value.caveat = "Partial: the run did not succeed."
	}
	return runValue(shown.url, value), nil
}

// valueView is an input or an output: a page of a table if it is a list of records, and otherwise its text.
type valueView struct {
	ui.Snippet
	caveat string
	// downloads is the address of its files, without the extension.
	downloads string

	records    int
	columns    []ui.Column
	rows       [][]string
	note, next string
}

// A table shows the first mostColumns fields, and the first longestCell characters of each.
const (
	mostColumns = 12
	longestCell = 240
)

func newValueView(page *url.URL, text ui.Snippet) valueView {
	shown := valueView{Snippet: text}
	value := gjson.Parse(text.Text)
	records := value.Get("records").Array()
	// Fields beside the records would be lost in a table.
	if len(records) == 0 || len(value.Map()) > 1 || slices.ContainsFunc(records, func(r gjson.Result) bool { return !r.IsObject() }) {
		if value.Type == gjson.String {
			shown.Text = value.Str
		}
		return shown
	}
	shown.records, shown.note = len(records), ui.Plural(len(records), "record")
	records, shown.next = pageOf(records, wholeNumber(page, "after"))
	var names []string
	clipped := false
	for _, record := range records {
		for name := range record.ForEach {
			if !slices.Contains(names, name.Str) {
				if clipped = len(names) == mostColumns; clipped {
					break
				}
				names = append(names, name.Str)
			}
		}
	}
	if clipped {
		shown.note += fmt.Sprintf(", the first %d fields of each", mostColumns)
	}
	shown.fillTable(names, records)
	return shown
}

func (shown *valueView) fillTable(names []string, records []gjson.Result) {
	const longestOnOneLine = 32
	shown.columns = make([]ui.Column, len(names))
	for i, name := range names {
		shown.columns[i].Label = clipText(name, longestOnOneLine)
	}
	for _, record := range records {
		fields, cells := record.Map(), make([]string, len(names))
		for i, name := range names {
			if cells[i] = fields[name].Raw; fields[name].Type == gjson.String || fields[name].Type == gjson.Null {
				cells[i] = fields[name].Str
			}
			cells[i] = clipText(cells[i], longestCell)
			shown.columns[i].Grow = shown.columns[i].Grow || len(cells[i]) > longestOnOneLine
		}
		shown.rows = append(shown.rows, cells)
	}
}

type handoffPage struct {
	rows []handoffRow
	// largest is the most context that any handoff carried.
	largest int64
	next    string
}

type handoffRow struct {
	kernel.Event
	seq, afterMs int64
}

func newHandoffPage(page *url.URL, t *trace.Trace, handoffs []*trace.Span) (p handoffPage) {
	for _, s := range handoffs {
		p.largest = max(p.largest, s.Opened.Edge.ContextTokens)
	}
	var shown []*trace.Span
	shown, p.next = pageOf(handoffs, wholeNumber(page, "after"))
	for _, s := range shown {
		p.rows = append(p.rows, handoffRow{Event: *s.Opened, seq: s.ID, afterMs: s.Start - t.Root.Start})
	}
	return p
}

func handoffsOf(t *trace.Trace, run *trace.Span) (within []*trace.Span) {
	for _, s := range t.Handoffs {
		if s.Within(run) {
			within = append(within, s)
		}
	}
	return within
}

func viaWords(via kernel.Via) string {
	return map[kernel.Via]string{
		kernel.ViaTransfer: "handoff", kernel.ViaDelegate: "delegates", kernel.ViaReturn: "returns",
		kernel.ViaNext: "next step", kernel.ViaRound: "another round",
	}[via]
}

// doneWords is the verdict of the source's done_when, or "" if it has none.
func doneWords(e *kernel.Edge) string {
	switch {
	case e.Done == nil:
		return ""
	case *e.Done:
		return "done"
	}
	return "not done"
}
