package web

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/a-h/templ"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/ui"
)

type effectPage struct {
	listing.Page[runs.Effect]
	heads map[kernel.Ref]runs.Head
}

func (s *site) effectsTab(v *visit, view runView) (_ templ.Component, err error) {
	var page effectPage
	if page.Page, err = s.Runs.Effects(v.ctx, v.who, runs.EffectFilter{Run: view.ID, Paging: v.paging()}); err != nil {
		return nil, err
	}
	var refs []kernel.Ref
	for _, e := range page.Items {
		refs = append(refs, e.Args, e.Result)
	}
	page.heads, err = s.Runs.Heads(v.ctx, v.who, view.ID, refs)
	return runEffects(view.url, page), err
}

func (s *site) inputTab(v *visit, view runView) (templ.Component, error) {
	input := payloadView{title: "Input", ref: view.InputRef}
	if err := s.readPayload(v, &input); err != nil || input.absence != "" {
		return nothingCard("No input to show", input.absence), err
	}
	return runValue(view.url, newValueView(view.url, input.snippets[0])), nil
}

func (s *site) outputTab(v *visit, view runView) (templ.Component, error) {
	run, err := s.Runs.Get(v.ctx, v.who, view.ID)
	switch {
	case err != nil:
		return nil, err
	case run.ContentHidden:
		return nothingCard("No output to show", runs.WhyHidden(v.who)), nil
	case len(run.Output) == 0 && run.Status.Over():
		return nothingCard("No output", "The run ended without one."), nil
	case len(run.Output) == 0:
		return nothingCard("No output yet", "It appears here when the run ends or waits."), nil
	}
	value := newValueView(view.url, ui.Snippet{Title: "Output", Text: string(run.Output), FullURL: view.url.Path + "/output.json"})
	value.downloads = view.url.Path + "/output"
	if run.Provisional {
		value.caveat = "Provisional: it may change while the run waits."
	} else if run.Status != kernel.Succeeded {
		value.caveat = "Partial: the run did not succeed."
	}
	return runValue(view.url, value), nil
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
	view := valueView{Snippet: text}
	value := gjson.Parse(text.Text)
	records := value.Get("records").Array()
	// Fields beside the records would be lost in a table.
	if len(records) == 0 || len(value.Map()) > 1 || slices.ContainsFunc(records, func(r gjson.Result) bool { return !r.IsObject() }) {
		if value.Type == gjson.String {
			view.Text = value.Str
		}
		return view
	}
	view.records, view.note = len(records), ui.Plural(len(records), "record")
	records, view.next = pageOf(records, wholeNumber(page, "after"))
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
		view.note += fmt.Sprintf(", the first %d fields of each", mostColumns)
	}
	view.fillTable(names, records)
	return view
}

func (view *valueView) fillTable(names []string, records []gjson.Result) {
	const longestOnOneLine = 32
	view.columns = make([]ui.Column, len(names))
	for i, name := range names {
		view.columns[i].Label = clipText(name, longestOnOneLine)
	}
	for _, record := range records {
		fields, cells := record.Map(), make([]string, len(names))
		for i, name := range names {
			if cells[i] = fields[name].Raw; fields[name].Type == gjson.String || fields[name].Type == gjson.Null {
				cells[i] = fields[name].Str
			}
			cells[i] = clipText(cells[i], longestCell)
			view.columns[i].Grow = view.columns[i].Grow || len(cells[i]) > longestOnOneLine
		}
		view.rows = append(view.rows, cells)
	}
}
