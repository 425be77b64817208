package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/web/ui"
)

// startForm is what was sent to start a run, and why it was refused.
type startForm struct{ tenant, input, encoding, failure string }

func (s workflowPages) startRun(v *visit) error {
	// Only those who may start a run get to send a large body.
	if err := v.who.Require(auth.StartRuns); err != nil {
		return err
	}
	form, file, err := v.formWithFile(runs.MaxInputBytes)
	request := runs.StartRequest{Workflow: v.param("name"), Version: v.query("version"), Tenant: form.Get("tenant")}
	if err == nil {
		file.data, err = plaintext.Convert(file.name, file.data, form.Get("encoding"))
	}
	if err == nil {
		request.Input, err = s.runInput(v, request, file, strings.TrimSpace(form.Get("input")))
	}
	var run view.Run
	if err == nil {
		run, err = s.commands.Start(v.ctx, v.who, request)
	}
	if message := v.refused(err); message != "" {
		return s.showWorkflow(v, request.Version, startForm{tenant: request.Tenant, input: form.Get("input"), encoding: form.Get("encoding"), failure: message})
	} else if err != nil {
		return err
	}
	return v.redirect(runURL(run.ID), "")
}

func (s workflowPages) runInput(v *visit, request runs.StartRequest, file upload, typed string) ([]byte, error) {
	switch {
	case file.name == "":
		return []byte(cmp.Or(typed, "{}")), nil
	case typed != "":
		return nil, problem.New(problem.Invalid, "two_inputs", "Give either a file or typed JSON, not both.")
	}
	definition, err := s.workflows.Definition(v.ctx, v.who, request.Workflow, request.Version)
	if err != nil {
		return nil, err
	}
	return table.Read(file.name, file.data, definition.Input.JSON(), definition.Columns())
}

func (w workflowView) fileHint() string {
	hint := "JSON, or a table: CSV, TSV or JSON Lines."
	columns := slices.Clone(w.definition.Columns())
	for _, name := range gjson.GetBytes(w.definition.Input.JSON(), "properties.records.items.required").Array() {
		columns = append(columns, name.Str)
	}
	slices.Sort(columns)
	if columns = slices.Compact(columns); len(columns) > 0 {
		hint += " It needs the columns " + strings.Join(columns, ", ") + "."
	}
	return hint
}

// fileEncodings are those in which Excel saves a plain CSV.
var fileEncodings = []ui.Option{
	{Label: "UTF-8 or UTF-16"}, {Value: "windows-1254", Label: "Turkish (windows-1254)"}, {Value: "windows-1252", Label: "Western European (windows-1252)"},
	{Value: "windows-1250", Label: "Central European (windows-1250)"}, {Value: "windows-1251", Label: "Cyrillic (windows-1251)"},
	{Value: "shift_jis", Label: "Japanese (shift_jis)"}, {Value: "gbk", Label: "Simplified Chinese (gbk)"},
}
