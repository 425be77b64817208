package runs

import (
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/workflow"
)

// Catalog is the workflow.Catalog of a server's config.
type Catalog struct {
	Providers *llm.Providers
	Tools     *tools.Set
	At        time.Time
}

// CheckModel implements workflow.Catalog.
func (c Catalog) CheckModel(name string) error {
	_, err := c.Providers.Model(name, c.At)
	return err
}

// Tool implements workflow.Catalog.
func (c Catalog) Tool(name string) (workflow.ToolFacts, error) {
	tool, err := c.Tools.Tool(name)
	if err != nil {
		return workflow.ToolFacts{}, err
	}
	return workflow.ToolFacts{Irreversible: tool.Effect == tools.Irreversible, Untrusted: tool.Untrusted}, nil
}

// anyModel leaves the models to each call's admission, where a fallback may stand in for one.
type anyModel struct{ Catalog }

func (anyModel) CheckModel(string) error { return nil }

// checkTools refuses to start a version whose tools are not there, or have become unsafe together since it was published.
func (s *Service) checkTools(w *workflow.Workflow) error {
	key := versionKey{w.Name, w.Version}
	if s.suited.Contains(key) {
		return nil
	}
	for _, name := range w.Tools() {
		if err := s.toolIsUp(name); err != nil {
			return err
		}
	}
	if err := w.Check(anyModel{Catalog{Tools: s.Tools}}); err != nil {
		return errUnsuited(err)
	}
	s.suited.Add(key, struct{}{})
	return nil
}

// toolIsUp refuses a tool whose settings are not known yet, because its MCP server has not answered.
func (s *Service) toolIsUp(name string) error {
	if !strings.Contains(name, ".") {
		return nil
	}
	if _, err := s.Tools.Tool(name); problem.Is(err, problem.Unavailable) {
		return err
	}
	return nil
}

func errUnsuited(cause error) error {
	return problem.New(problem.Invalid, "invalid_workflow", "That version no longer suits this server's config: %v", cause)
}
