// Package expr evaluates the CEL expressions of workflows over JSON. Evaluation has a cost limit,
// no clock and no random order, so the same values always give the same bytes.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/dizgin/dizgin/internal/suggest"
)

// The limits of one expression.
const (
	MaxLength = 8192      // characters of source
	MaxCost   = 5_000_000 // CEL's cost units, about one for each operation
	MaxResult = 64 << 20  // bytes of a computed value
)

// Members is an object whose members are fetched one at a time.
type Members interface {
	Keys() []string
	// Get returns JSON text, or nil if there is no such member.
	Get(key string) []byte
}

// Vars holds the variables as valid JSON. Each is fetched and decoded only when an expression touches it.
type Vars struct {
	Input, Output, Item, Args func() []byte
	Record, Steps             Members
}

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	source     string
	references [][]string
	boolean    bool
	// Exactly one of these is set.
	template template
	program  cel.Program
}

// Compile checks source, which may use only the named variables.
func Compile(source string, variables ...string) (*Expr, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, compileError(issues.Errors()[0], variables)
	}
	root := checked.NativeRep().Expr()
	result := checked.OutputType().Kind()
	e := &Expr{
		source: source, references: references(root, nil), template: templateOf(root),
		boolean: result == types.BoolKind || result == types.DynKind,
	}
	for _, path := range e.references {
		if !slices.Contains(variables, path[0]) {
			return nil, fmt.Errorf("%q cannot be used here%s", path[0], suggest.Hint(path[0], variables))
		}
	}
	if e.template == nil {
		if e.program, err = env.Program(checked, cel.CostLimit(MaxCost)); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func compileError(issue *cel.Error, variables []string) error {
	if rest, ok := strings.CutPrefix(issue.Message, "undeclared reference to '"); ok {
		name, _, _ := strings.Cut(rest, "'")
		return fmt.Errorf("unknown name %q (text goes in single quotes)%s", name, suggest.Hint(name, variables))
	}
	message, _, _ := strings.Cut(issue.Message, " expecting {")
	if issue.Location.Column() < 0 {
		return errors.New(message)
	}
	return fmt.Errorf("%s, at character %d", message, issue.Location.Column()+1)
}

// Eval returns the value as JSON. A plain path to an object or a list (input.records) returns that part of the
// variable as it is spelt there. Anything else is written with sorted keys and no spaces;
// whole numbers keep every digit, and 1.0 is written 1.
func (e *Expr) Eval(vars Vars) ([]byte, error) {
	out, err := e.eval(&vars)
	if err != nil {
		return nil, e.failed(err)
	}
	return out, nil
}

func (e *Expr) eval(vars *Vars) ([]byte, error) {
	if plain, ok := e.template.(path); ok {
		return plain.slice(vars)
	}
	if e.template != nil {
		return e.template.append(make([]byte, 0, 64), vars)
	}
	value, _, err := e.program.Eval(&activation{vars: vars})
	if err != nil {
		return nil, err
	}
	return appendValue(nil, value)
}

// Holds evaluates a condition.
func (e *Expr) Holds(vars Vars) (bool, error) {
	value, err := e.Eval(vars)
	if err != nil {
		return false, err
	}
	if string(value) != "true" && string(value) != "false" {
		return false, e.failed(errors.New("a condition must give true or false"))
	}
	return string(value) == "true", nil
}

func (e *Expr) failed(err error) error {
	cause := err.Error()
	switch {
	case strings.Contains(cause, "cost limit exceeded"):
		cause = fmt.Sprintf("it takes more than %d operations; do this work in a tool", MaxCost)
	case strings.Contains(cause, "no such overload"):
		cause += "; the types do not match (to mix whole numbers, decimals and text, convert with double(x) or string(x))"
	case strings.HasPrefix(cause, "no such key"):
		cause += "; test with has(x.key) where it may be missing"
	}
	return fmt.Errorf("cannot evaluate `%.200s`: %s", e.source, cause)
}

// String is the source, and "" for nil.
func (e *Expr) String() string {
	if e == nil {
		return ""
	}
	return e.source
}

// References lists the paths that the expression reads, each a variable and the keys written after it.
func (e *Expr) References() [][]string { return e.references }

// CanBeCondition is false when the value is known never to be true or false.
func (e *Expr) CanBeCondition() bool { return e.boolean }

// document returns the named variable if it is one piece of JSON, else its members.
func (v *Vars) document(name string) ([]byte, Members) {
	var load func() []byte
	switch name {
	case "record":
		return nil, v.Record
	case "steps":
		return nil, v.Steps
	case "input":
		load = v.Input
	case "output":
		load = v.Output
	case "item":
		load = v.Item
	case "args":
		load = v.Args
	}
	if load == nil {
		return nil, nil
	}
	return load(), nil
}

// activation decodes each variable once for one evaluation.
type activation struct {
	vars    *Vars
	decoded map[string]ref.Val
}

func (a *activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if value, ok := a.decoded[name]; ok {
		return value, true
	}
	if !slices.Contains(variableNames(), name) {
		return nil, false
	}
	if a.decoded == nil {
		a.decoded = map[string]ref.Val{}
	}
	a.decoded[name] = variable(a.vars.document(name))
	return a.decoded[name], true
}
