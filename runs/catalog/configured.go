package catalog

import (
	"time"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/workflow"
)

// Configured is the workflow.Catalog of a server's config.
type Configured struct {
	Providers *llm.Providers
	Tools     *tools.Set
	At        time.Time
}

// CheckModel implements workflow.Catalog.
func (c Configured) CheckModel(name string) error {
	_, err := c.Providers.Model(name, c.At)
	return err
}

// Tool implements workflow.Catalog.
func (c Configured) Tool(name string) (workflow.ToolFacts, error) {
	tool, err := c.Tools.Tool(name)
	if err != nil {
		return workflow.ToolFacts{}, err
	}
	return workflow.ToolFacts{Irreversible: tool.Effect == tools.Irreversible, Untrusted: tool.Untrusted}, nil
}

// anyModel leaves the models to each call's admission, where a fallback may stand in for one.
type anyModel struct{ Configured }

func (anyModel) CheckModel(string) error { return nil }
