package examples_test

import (
	"io/fs"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/examples"
	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/workflow"
)

type catalog struct {
	providers *llm.Providers
	tools     *tools.Set
}

func (c catalog) CheckModel(name string) error {
	_, err := c.providers.Model(name, time.Now())
	return err
}

func (c catalog) Tool(name string) (workflow.ToolFacts, error) {
	tool, err := c.tools.Tool(name)
	if err != nil {
		return workflow.ToolFacts{}, err
	}
	return workflow.ToolFacts{Irreversible: tool.Effect == tools.Irreversible, Untrusted: tool.Untrusted}, nil
}

func TestEveryExampleFitsTheSampleConfigWithOnlyAKey(t *testing.T) {
	read := func(name string) []byte {
		text, err := fs.ReadFile(examples.Files, name)
		require.NoError(t, err)
		return text
	}
	getenv := func(name string) string { return map[string]string{"OPENAI_API_KEY": "unused-key"}[name] }
	sample, err := config.Parse("dizgin.yaml", read("dizgin.yaml"), getenv)
	require.NoError(t, err)
	var c catalog
	c.providers, err = llm.New(sample.Providers, sample.Prices, getenv)
	require.NoError(t, err)
	c.tools, err = tools.New(t.Context(), sample.ToolOptions(getenv))
	require.NoError(t, err)

	files, err := fs.Glob(examples.Files, "*/workflow.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		w, err := workflow.Parse(file, read(file))
		require.NoError(t, err)
		require.NoError(t, w.Check(c))
		require.Equal(t, path.Dir(file), w.Name)
	}
}
