// Package workflow owns the workflow file: its format and validation, the task record's reducers,
// and how a fan-out is split and merged. It does no I/O, and a parsed Workflow never changes.
package workflow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/limits"
)

// Workflow is one version of a workflow.
type Workflow struct {
	Name, Description string
	// Version is the first 12 hex digits of the SHA-256 of Source.
	Version string
	Source  []byte
	// Limits holds only what the file sets.
	Limits              limits.Limits
	StopOnTrip, Observe bool
	Input               *schema.Schema
	Record              map[string]*Field
	Progress, Output    *expr.Expr
	Agents              map[string]*Agent
	Steps               []*Step
	SLO                 SLO

	file *yamlfile.File
	all  []*Step // branches too, in the file's order
	byID map[string]*Step
}

// Step has exactly one of Agent, Tool, FanOut, Parallel and Review.
type Step struct {
	ID    string
	Agent *Agent
	// Input is nil for the run's input, and Args for {}.
	Input      *expr.Expr
	Tool       string
	Args       *expr.Expr
	FanOut     *FanOut
	ReviewWhen *expr.Expr
	Parallel   []*Step
	Review     *expr.Expr
	OnReject   *Step
	// OnRejectEnds is `on_reject: end`.
	OnRejectEnds bool
	Next         []Jump

	path      string
	following *Step
	parent    *Step // of a branch
}

// Jump is always taken if When is nil, and ends the run if To is.
type Jump struct {
	When *expr.Expr
	To   *Step
}

// Step finds a step or a branch of a parallel step; it is nil if there is none.
func (w *Workflow) Step(id string) *Step { return w.byID[id] }

// After is the step that follows s, or nil at the end and for a branch. when is the condition that held, if any.
func (w *Workflow) After(s *Step, vars expr.Vars) (next *Step, when string, err error) {
	for _, jump := range s.Next {
		if jump.When == nil {
			return jump.To, "", nil
		}
		holds, err := jump.When.Holds(vars)
		if err != nil {
			return nil, "", err
		}
		if holds {
			return jump.To, jump.When.String(), nil
		}
	}
	return s.following, "", nil
}

// exits lists where a finished step can lead, the fall-through included.
func (s *Step) exits() []Jump {
	if n := len(s.Next); n > 0 && s.Next[n-1].When == nil {
		return s.Next
	}
	return append(slices.Clip(s.Next), Jump{To: s.following})
}

// Tools lists, sorted, the tools that the workflow names.
func (w *Workflow) Tools() []string {
	var names []string
	for _, agent := range w.Agents {
		names = append(names, agent.Tools...)
	}
	for _, step := range w.all {
		if step.Tool != "" {
			names = append(names, step.Tool)
		}
	}
	return sortedSet(names)
}

// Models lists, sorted, the models that the workflow names, fallbacks included.
func (w *Workflow) Models() []string {
	var names []string
	for _, agent := range w.Agents {
		names = append(names, agent.Models...)
	}
	return sortedSet(names)
}

// Columns lists the fields that fan-outs expect in the input's records: what table.Read looks for in a header.
func (w *Workflow) Columns() []string {
	var names []string
	for _, step := range w.all {
		if f := step.FanOut; f != nil && slices.Equal(slices.Concat(f.Over.References()...), []string{"input", "records"}) {
			names = append(names, f.Columns()...)
		}
	}
	return sortedSet(names)
}

// Catalog is what a server's config offers.
type Catalog interface {
	CheckModel(name string) error
	Tool(name string) (ToolFacts, error)
}

// ToolFacts is what validation needs to know of a tool.
type ToolFacts struct{ Irreversible, Untrusted bool }

// Check finds the faults that depend on the server: unknown or unpriced models, unknown tools, and an
// agent that outside content could talk into an irreversible call.
func (w *Workflow) Check(catalog Catalog) error {
	var errs []error
	tool := func(path, name string) ToolFacts {
		facts, err := catalog.Tool(name)
		if err != nil {
			errs = append(errs, w.file.Errorf(path, "%v", err))
		}
		return facts
	}
	for _, agent := range w.Agents {
		for i, model := range agent.Models {
			if err := catalog.CheckModel(model); err != nil {
				errs = append(errs, w.file.Errorf(agent.modelPath(i), "%v", err))
			}
		}
		var untrusted, irreversible string
		for i, name := range agent.Tools {
			facts := tool(item(agent.path()+".tools", i), name)
			if facts.Untrusted {
				untrusted = name
			}
			if facts.Irreversible {
				irreversible = name
			}
		}
		if untrusted != "" && irreversible != "" {
			errs = append(errs, w.file.Errorf(agent.path()+".tools",
				"agent %s has the untrusted tool %s and the irreversible tool %s, so outside content could steer a call that cannot be undone; give them to different agents",
				agent.Name, untrusted, irreversible))
		}
	}
	for _, step := range w.all {
		if step.Tool != "" {
			tool(step.path+".tool", step.Tool)
		}
	}
	return yamlfile.Join(errs...)
}

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func namesOf[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
