package web

import (
	"fmt"
	"strings"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/web/ui"
)

// workflowPages publish, activate and start workflows.
type workflowPages struct {
	*site
	workflows *catalog.Workflows
	commands  *runs.Commands
}

func (s workflowPages) routes() {
	s.get("/workflows", func(v *visit) error { return s.listWorkflows(v, workflowList{activate: true}) })
	s.post("/workflows", s.publishWorkflow)
	s.get("/workflows/{name}", func(v *visit) error { return s.showWorkflow(v, v.query("version"), startForm{}) })
	s.post("/workflows/{name}/activate", withForm(s.activateVersion))
	s.post("/workflows/{name}/start", s.startRun)
}

type workflowList struct {
	items      []listedWorkflow
	mayPublish bool
	// activate and failure are the state of the form that publishes.
	activate bool
	failure  string
}

type listedWorkflow struct {
	catalog.Version
	description string
}

func (s workflowPages) listWorkflows(v *visit, list workflowList) error {
	versions, err := s.workflows.List(v.ctx, v.who)
	if err != nil {
		return err
	}
	list.mayPublish = v.who.Can(auth.Publish)
	for _, version := range versions {
		item := listedWorkflow{Version: version}
		// A reader who may not see the text still gets the list.
		if definition, err := s.workflows.Definition(v.ctx, v.who, version.Name, version.Version); err == nil {
			item.description = definition.Description
		}
		list.items = append(list.items, item)
	}
	return v.page(ui.Frame{Title: "Workflows", Section: ui.Workflows}, workflowListPage(list))
}

func (s workflowPages) publishWorkflow(v *visit) error {
	form, file, err := v.formWithFile(door.MaxBodyBytes)
	if err == nil && file.name == "" {
		err = problem.New(problem.Invalid, "no_file", "Choose a workflow's YAML file.")
	}
	var version catalog.Version
	if err == nil {
		version, err = s.workflows.Publish(v.ctx, v.who, file.name, file.data, form.Has("activate"))
	}
	if message := v.refused(err); message != "" {
		return s.listWorkflows(v, workflowList{failure: message, activate: form.Has("activate")})
	} else if err != nil {
		return err
	}
	flash := fmt.Sprintf("Published %s. It is not active yet.", version.Version)
	if version.Active {
		flash = fmt.Sprintf("Published %s. New runs use it.", version.Version)
	}
	tab := ""
	if len(version.Warnings) > 0 {
		flash, tab = flash+" "+strings.Join(version.Warnings, " "), "changes"
	}
	return v.redirect(versionURL(version.Name, version.Version, "tab", tab), flash)
}
