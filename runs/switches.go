package runs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
)

// SetSwitch turns a kill switch on. Once it returns, this node sends no call that the switch covers.
// List the switches with Switches.List, or the active ones with Switches.View().Affecting.
func (s *Service) SetSwitch(ctx context.Context, who auth.Principal, order killswitch.Order) (*killswitch.Switch, error) {
	// The board takes the order as it was typed, and checks it again.
	if _, err := s.switchScope(who, order.Scope); err != nil {
		return nil, err
	}
	set, err := s.Switches.Set(ctx, who, order)
	if err == nil {
		set.Warnings = s.unknownNames(ctx, who, set.Scope)
		s.awaitWakes(ctx)
	}
	return set, err
}

// LiftSwitch turns a kill switch off, and the runs that it paused go on. Lifting it again changes nothing.
func (s *Service) LiftSwitch(ctx context.Context, who auth.Principal, id, reason string) (*killswitch.Switch, error) {
	lifted, err := s.Switches.Lift(ctx, who, id, reason)
	if err == nil {
		s.awaitWakes(ctx)
	}
	return lifted, err
}

// switchScope also refuses a misspelt tenant, for which a switch would seem to work and stop nothing.
func (s *Service) switchScope(who auth.Principal, typed killswitch.Scope) (killswitch.Scope, error) {
	scope, err := typed.For(who)
	if err == nil && scope.Tenant != "" {
		_, err = s.TenantFor(who, scope.Tenant)
	}
	return scope, err
}

// SwitchPreview is what a kill switch would hit.
type SwitchPreview struct {
	Covers string `json:"covers" doc:"The scope in words."`
	Count  int    `json:"count" doc:"Open runs in the scope. For a model or a tool: those whose workflow has it, or that have called it."`
	Maybe  int    `json:"maybe" doc:"Other open guarded runs in the scope. They declare no models or tools, so they are hit only if they make such a call."`
	Runs   []Run  `json:"runs" nullable:"false" doc:"The newest 50 of those counted."`
	// Warnings cannot be errors, since guarded programs name their own workflows and tools.
	Warnings []string `json:"warnings,omitempty" doc:"Names that this server does not know, and that may be misspelt."`
}

// PreviewSwitch counts and lists the open runs that a switch with that scope would hit. It changes nothing.
func (s *Service) PreviewSwitch(ctx context.Context, who auth.Principal, typed killswitch.Scope) (SwitchPreview, error) {
	scope, err := s.switchScope(who, typed)
	if err != nil {
		return SwitchPreview{}, err
	}
	tasks, err := s.openTasks(ctx)
	if err != nil {
		return SwitchPreview{}, err
	}
	preview := SwitchPreview{Covers: scope.Describe(), Runs: []Run{}}
	for _, task := range tasks {
		if !s.within(scope, task) {
			continue
		}
		hit, err := s.wouldHit(ctx, scope, task)
		if hit {
			preview.Count++
		} else if task.kind == kernel.Guarded {
			preview.Maybe++
		}
		if hit && len(preview.Runs) < listing.DefaultLimit {
			var run Run
			run, err = s.Summary(ctx, who, task.ID)
			preview.Runs = append(preview.Runs, run)
		}
		if err != nil {
			return SwitchPreview{}, err
		}
	}
	if preview.Count == 0 {
		preview.Warnings = s.unknownNames(ctx, who, scope)
	}
	return preview, nil
}

func (s *Service) wouldHit(ctx context.Context, scope killswitch.Scope, task openTask) (bool, error) {
	if scope.WholeRuns() {
		return true, nil
	}
	calls, err := s.callsOf(ctx, task)
	return slices.ContainsFunc(calls, func(c callee) bool {
		return s.Switches.Covers(scope, TargetOf(task.Header, c.model, c.tool))
	}), err
}

// callsOf lists what a hosted task may call, or what a guarded one has called.
func (s *Service) callsOf(ctx context.Context, task openTask) (calls []callee, err error) {
	if task.kind == kernel.Guarded {
		return s.calledBy(ctx, task.ID)
	}
	w, err := s.version(ctx, task.Workflow, task.Version)
	if err != nil {
		return nil, err
	}
	for _, model := range w.Models() {
		calls = append(calls, callee{model: model})
	}
	for _, tool := range w.Tools() {
		calls = append(calls, callee{tool: tool})
	}
	return calls, nil
}

func (s *Service) unknownNames(ctx context.Context, who auth.Principal, scope killswitch.Scope) (warnings []string) {
	const unless = " Unless a guarded program uses that name, the switch will stop nothing."
	if scope.Workflow != "" {
		if _, err := s.resolve(ctx, scope.Workflow, scope.Version); problem.Is(err, problem.NotFound) && !s.hasRun(ctx, who, scope) {
			warnings = append(warnings, fmt.Sprintf("No %s is published.", killswitch.Scope{Workflow: scope.Workflow, Version: scope.Version}.Describe())+unless)
		}
	}
	if _, err := s.Tools.Tool(scope.Tool); scope.Tool != "" && err != nil {
		warnings = append(warnings, fmt.Sprintf("The config has no tool %s.", scope.Tool)+unless)
	}
	return warnings
}

// hasRun reports whether a scope's workflow is known by its runs, as a guarded program's is.
func (s *Service) hasRun(ctx context.Context, who auth.Principal, scope killswitch.Scope) bool {
	page, err := s.List(ctx, who, Filter{Tenant: scope.Tenant, Workflow: scope.Workflow, Version: scope.Version, Paging: listing.Paging{Limit: 1}})
	return err == nil && len(page.Items) > 0
}

// openTask is a task that is not over.
type openTask struct {
	kernel.Header
	kind    kernel.Kind
	waitsOn kernel.Wait
}

// openTasks lists the open tasks of all tenants, newest first. With no other condition or order in
// the SQL, it reads the index by status, and so takes no longer as finished runs pile up.
func (s *Service) openTasks(ctx context.Context) ([]openTask, error) {
	tasks, err := db.All(ctx, s.DB, func(row db.Scanner) (t openTask, err error) {
		err = row.Scan(&t.ID, &t.Tenant, &t.Workflow, &t.Version, &t.kind, &t.waitsOn)
		return t, err
	}, `SELECT id, tenant, workflow, version, kind, waits_on FROM runs`+s.DB.IndexedBy("runs_by_status")+
		` WHERE root_id = '' AND status IN ('queued', 'running', 'waiting')`)
	slices.SortFunc(tasks, func(a, b openTask) int { return cmp.Compare(b.ID, a.ID) })
	return tasks, err
}

// within reports whether a task is among a scope's runs, whatever it calls.
func (s *Service) within(scope killswitch.Scope, task openTask) bool {
	scope.Model, scope.Tool = "", ""
	return s.Switches.Covers(scope, TargetOf(task.Header, "", ""))
}

// calledBy lists the models and tools that a task has had an answer or a failure from.
func (s *Service) calledBy(ctx context.Context, task string) (calls []callee, err error) {
	var tally []byte
	if err := s.DB.QueryRow(ctx, `SELECT tally FROM tasks WHERE id = $1`, task).Scan(&tally); err != nil {
		return nil, err
	}
	parts, err := cost.Tally(tally).Parts()
	for _, part := range parts {
		calls = append(calls, callee{model: part.Model, tool: part.Tool})
	}
	return calls, err
}
