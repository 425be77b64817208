package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// registeredProtocols gives the Go names in the list that registers them.
func registeredProtocols(t *testing.T) (names []string) {
	file, err := parser.ParseFile(token.NewFileSet(), "../../internal/llm/protocol/protocol.go", nil, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		if list, ok := node.(*ast.ValueSpec); ok && list.Names[0].Name == "all" {
			for _, entry := range list.Values[0].(*ast.CompositeLit).Elts {
				names = append(names, entry.(*ast.Ident).Name)
			}
		}
	}
	require.Contains(t, names, "Chat")
	return names
}

// comparedStrings gives the literals that a comparison or a case tests for.
func comparedStrings(node ast.Node) (texts []string) {
	var operands []ast.Expr
	switch node := node.(type) {
	case *ast.CaseClause:
		operands = node.List
	case *ast.BinaryExpr:
		if node.Op == token.EQL || node.Op == token.NEQ {
			operands = []ast.Expr{node.X, node.Y}
		}
	}
	for _, operand := range operands {
		if literal, ok := operand.(*ast.BasicLit); ok {
			if text, err := strconv.Unquote(literal.Value); err == nil {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

func TestOnlyLLMNamesAProtocol(t *testing.T) {
	values, words := registeredProtocols(t), protocol.Paths()
	for _, api := range protocol.APIs() {
		words = append(words, api.Name)
	}
	listing, err := exec.Command("go", "list", "-f", "{{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}", module+"...").Output()
	require.NoError(t, err)
	files := token.NewFileSet()
	for line := range strings.Lines(string(listing)) {
		path := filepath.ToSlash(strings.TrimSpace(line))
		if path == "" || strings.Contains(path, "/internal/llm/") {
			continue
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if name, ok := node.(*ast.SelectorExpr); ok && slices.Contains(values, name.Sel.Name) {
				if pkg, ok := name.X.(*ast.Ident); ok && pkg.Name == "protocol" {
					t.Errorf("%s names protocol.%s; ask the Protocol or its Traits", files.Position(node.Pos()), name.Sel.Name)
				}
			}
			for _, text := range comparedStrings(node) {
				if slices.Contains(words, text) {
					t.Errorf("%s branches on %q; ask the Protocol or its API", files.Position(node.Pos()), text)
				}
			}
		}
	}
}
