package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/suggest"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/workflow"
)

// offlineCatalog is the models and tools that a config's text names. It calls nothing: an MCP server is not asked for its tools.
type offlineCatalog struct {
	config    *config.Config
	providers *llm.Providers
}

// loadCatalog gives nil if there is no config.
func (a *app) loadCatalog() (*offlineCatalog, error) {
	path := cmp.Or(a.configPath, config.FileName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && a.configPath == "" {
		return nil, nil
	}
	// The database's address may be a secret, and is not needed.
	var unchecked config.Config
	if _, err := yamlfile.Decode(path, text, &unchecked); err != nil {
		return nil, err
	}
	c, err := config.Load(path, a.getenvWith(unchecked.DatabaseEnv, "unopened.db"))
	if err != nil {
		return nil, err
	}
	providers, err := llm.New(c.Providers, c.Prices, a.getenv)
	return &offlineCatalog{c, providers}, err
}

// loadChecked is loadWorkflow that also checks the models and tools, if there is a config.
func (a *app) loadChecked(path string, available *offlineCatalog) (*workflow.Workflow, error) {
	w, err := a.loadWorkflow(path)
	if err == nil && available != nil {
		err = w.Check(available)
	}
	return w, err
}

func (c *offlineCatalog) model(name string) (llm.Model, error) {
	return c.providers.Model(name, time.Now())
}

func (c *offlineCatalog) CheckModel(name string) error {
	_, err := c.model(name)
	return err
}

func (c *offlineCatalog) Tool(name string) (workflow.ToolFacts, error) {
	if tool, ok := c.config.Tools[name]; ok && tool.URL == "" {
		return workflow.ToolFacts{}, tools.ErrNoURL(name)
	} else if ok {
		return workflow.ToolFacts{Irreversible: tool.Effect == tools.Irreversible, Untrusted: tool.Untrusted}, nil
	}
	serverName, tool, dotted := strings.Cut(name, ".")
	if server, ok := c.config.MCP[serverName]; ok && dotted {
		policy := server.Tools[tool]
		return workflow.ToolFacts{Irreversible: policy.Effect == tools.Irreversible, Untrusted: server.Untrusted || policy.Untrusted}, nil
	}
	if near := suggest.Nearest(name, slices.Sorted(maps.Keys(c.config.Tools))); near != "" {
		return workflow.ToolFacts{}, fmt.Errorf("there is no tool %q; did you mean %q?", name, near)
	}
	return workflow.ToolFacts{}, fmt.Errorf("there is no tool %q; define it under tools or mcp in the config", name)
}
