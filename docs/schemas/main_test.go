package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	files, err := generated()
	require.NoError(t, err)
	for path, want := range files {
		committed, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, string(want), string(committed), "run go generate ./docs/schemas")
	}
}

func TestSchemasAcceptTheExamplesAndRefuseAnUnknownKey(t *testing.T) {
	for name, pattern := range map[string]string{"workflow.json": "*/workflow.yaml", "config.json": "dizgin.yaml"} {
		source, err := os.ReadFile(name)
		require.NoError(t, err)
		compiled, err := schema.Compile(source)
		require.NoError(t, err)
		require.ErrorContains(t, compiled.Check([]byte(`{"stepz":[]}`)), "stepz")

		examples, err := filepath.Glob("../../examples/" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, examples)
		for _, example := range examples {
			text, err := os.ReadFile(example)
			require.NoError(t, err)
			var value yamlfile.JSON
			_, err = yamlfile.Decode(example, text, &value)
			require.NoError(t, err)
			require.NoError(t, compiled.Check(value), example)
		}
	}
}
