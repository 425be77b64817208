package workflow_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/workflow"
)

func TestExamplesParse(t *testing.T) {
	files, err := filepath.Glob("../../examples/*/workflow.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		_, err = workflow.Parse(file, source)
		require.NoError(t, err)
	}
}

func TestWorkflowsInTheManualParse(t *testing.T) {
	page, err := os.ReadFile("../../docs/workflows.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\n(name:.*?)```").FindAllSubmatch(page, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		_, err = workflow.Parse("workflows.md", block[1])
		require.NoError(t, err)
	}
}

func TestDamagedExamplesParseOrNameALine(t *testing.T) {
	files, err := filepath.Glob("../../examples/*/workflow.yaml")
	require.NoError(t, err)
	word := regexp.MustCompile(`[\w.]+|\[.*?\]|\{.*?\}`)
	random := rand.New(rand.NewPCG(1, 2))
	fillers := []string{"", `""`, "null", "[]", "{}", "0", "-1", "[[]]", "end", "true"}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, at := range word.FindAllIndex(source, -1) {
			damaged := slices.Concat(source[:at[0]], []byte(fillers[random.IntN(len(fillers))]), source[at[1]:])
			if w, err := workflow.Parse("w", damaged); err != nil {
				require.Regexp(t, `^w:[1-9]\d*: `, err.Error())
			} else {
				require.NotEmpty(t, w.Diagram().Edges)
			}
		}
	}
}
