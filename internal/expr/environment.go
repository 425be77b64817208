package expr

import (
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/parser"
)

const inOrder = "@in_order"

func variableNames() []string { return []string{"input", "output", "item", "args", "record", "steps"} }

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.ParserExpressionSizeLimit(MaxLength), cel.ParserRecursionLimit(64),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(), ext.Lists(), ext.Sets(), ext.Math(),
		cel.Function(inOrder, cel.Overload("in_order", []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(sortedKeys))),
		cel.Macros(
			ordered(operators.Map, 2, parser.MakeMap), ordered(operators.Map, 3, parser.MakeMap),
			ordered(operators.Filter, 2, parser.MakeFilter), ordered(operators.ExistsOne, 2, parser.MakeExistsOne),
			ordered(operators.All, 2, parser.MakeAll), ordered(operators.Exists, 2, parser.MakeExists),
		),
	}
	for _, name := range variableNames() {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	return cel.NewEnv(options...)
})

// ordered makes a looping macro visit a map's keys in sorted order. CEL's own order is random,
// and a replay would differ.
func ordered(name string, arguments int, expand cel.MacroFactory) cel.Macro {
	return cel.ReceiverMacro(name, arguments, func(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		return expand(f, f.NewCall(inOrder, target), args)
	})
}

func sortedKeys(value ref.Val) ref.Val {
	object, ok := value.(traits.Mapper)
	if !ok {
		return value
	}
	return types.NewRefValList(types.DefaultTypeAdapter, keysOf(object))
}

func keysOf(object traits.Mapper) []ref.Val {
	var keys []ref.Val
	for it := object.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, it.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int { return strings.Compare(keyText(a), keyText(b)) })
	return keys
}

func keyText(key ref.Val) string {
	text, _ := key.ConvertToType(types.StringType).(types.String)
	return string(text)
}

// references collects the paths under node, leaving out those that start at a loop's own variable.
func references(node ast.Expr, bound []string) [][]string {
	if found := pathOf(node, true); found != nil {
		if slices.Contains(bound, found[0]) || !slices.Contains(variableNames(), found[0]) {
			return nil
		}
		return [][]string{found}
	}
	var children []ast.Expr
	var found [][]string
	switch node.Kind() {
	case ast.SelectKind:
		children = []ast.Expr{node.AsSelect().Operand()}
	case ast.CallKind:
		if children = node.AsCall().Args(); node.AsCall().IsMemberFunction() {
			children = append([]ast.Expr{node.AsCall().Target()}, children...)
		}
	case ast.ListKind:
		children = node.AsList().Elements()
	case ast.MapKind:
		for _, entry := range node.AsMap().Entries() {
			children = append(children, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.ComprehensionKind:
		loop := node.AsComprehension()
		found = slices.Concat(references(loop.IterRange(), bound), references(loop.AccuInit(), bound))
		bound = append(slices.Clip(bound), loop.IterVar(), loop.AccuVar())
		children = []ast.Expr{loop.LoopStep(), loop.Result()}
	default:
	}
	for _, child := range children {
		found = append(found, references(child, bound)...)
	}
	return found
}

// pathOf reads a.b['c'] as [a b c], and anything else as nil. With tests, has(a.b) and a.?b count too.
func pathOf(node ast.Expr, tests bool) []string {
	var parent ast.Expr
	var key string
	switch node.Kind() {
	case ast.IdentKind:
		return []string{node.AsIdent()}
	case ast.SelectKind:
		if node.AsSelect().IsTestOnly() && !tests {
			return nil
		}
		parent, key = node.AsSelect().Operand(), node.AsSelect().FieldName()
	case ast.CallKind:
		name, args := node.AsCall().FunctionName(), node.AsCall().Args()
		optional := name == operators.OptSelect || name == operators.OptIndex
		if name != operators.Index && (!optional || !tests) {
			return nil
		}
		text, ok := args[1].AsLiteral().(types.String)
		if !ok {
			return nil
		}
		parent, key = args[0], string(text)
	default:
		return nil
	}
	if before := pathOf(parent, tests); before != nil {
		return append(before, key)
	}
	return nil
}
