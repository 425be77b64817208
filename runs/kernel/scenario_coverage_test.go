package kernel_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

// TestScenariosShowEveryCase reads the cases from the source, so that a new one fails here until it has a scenario.
func TestScenariosShowEveryCase(t *testing.T) {
	var scripts []byte
	for _, file := range scenarioFiles(t) {
		script, err := os.ReadFile(file)
		require.NoError(t, err)
		scripts = append(scripts, regexp.MustCompile(`(?m)^#.*$`).ReplaceAll(script, nil)...)
	}
	// The pattern has VALUE in the place of each value.
	shown := func(what, pattern string, values []string) {
		require.NotEmpty(t, values, "the source names no %s", what)
		for _, value := range values {
			found := regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, "VALUE", value+`\b`)).Match(scripts)
			assert.True(t, found, "no scenario shows the %s %q", what, value)
		}
	}
	shown("step kind", `id: \w+,?\s+VALUE:`, workflow.StepKinds())
	shown("trip reason", `tripped reason=VALUE`, constants(t, "../guard", "Reason"))
	shown("reason", `reason=VALUE`, constants(t, ".", "Reason"))
	shown("event type", `^(r[\d-]+: )?VALUE`, constants(t, ".", "EventType"))
	shown("effect status", `effect(_settled)? status=VALUE`, constants(t, ".", "EffectStatus"))
	shown("run status", `^= VALUE`, constants(t, ".", "Status"))
	shown("run kind", `run_started kind=VALUE`, constants(t, ".", "Kind"))
	shown("wait", ` on=VALUE`, constants(t, ".", "Wait"))
	shown("handoff", ` via=VALUE`, constants(t, ".", "Via"))
	for _, kind := range constants(t, ".", "ItemKind") {
		actions := constants(t, ".", "Action")
		if kind == string(kernel.EffectItem) { // It never expires.
			actions = slices.DeleteFunc(actions, func(action string) bool { return action == string(kernel.Expire) })
		}
		shown("verdict on a "+kind+" item", `review_decided item=\d+ kind=`+kind+` action=VALUE`, actions)
	}
}

// constants lists the values of a package's string constants of that type. One without a type goes by how its name begins.
func constants(t *testing.T, dir, kind string) (values []string) {
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NoError(t, err)
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 {
				continue
			}
			literal, isLiteral := spec.Values[0].(*ast.BasicLit)
			typ, isTyped := spec.Type.(*ast.Ident)
			if isLiteral && (isTyped && typ.Name == kind || !isTyped && strings.HasPrefix(spec.Names[0].Name, kind)) {
				value, err := strconv.Unquote(literal.Value)
				require.NoError(t, err)
				values = append(values, value)
			}
		}
	}
	return values
}
