package workflow

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/suggest"
)

// use is an expression where it stands. Its names are checked once every step is known.
type use struct {
	path      string
	condition bool
	answerOf  *Agent  // what `output` is, in done_when
	itemOf    *FanOut // what `item` is, in review_when
	expr      *expr.Expr
}

// expression is nil where the file has none, or a broken one.
func (p *parser) expression(u use, source string) *expr.Expr {
	if !p.file.Has(u.path) {
		return nil
	}
	variables := []string{"input", "record", "steps"}
	if u.answerOf != nil {
		variables = append(variables, "output")
	}
	if u.itemOf != nil {
		variables = append(variables, "item")
	}
	var err error
	if u.expr, err = expr.Compile(strings.TrimSpace(source), variables...); err != nil {
		p.fail(u.path, "%s: %v", u.path, err)
		return nil
	}
	if u.condition && !u.expr.CanBeCondition() {
		p.fail(u.path, "%s must give true or false; compare the value, as in size(record.open) > 0", u.path)
	}
	p.uses = append(p.uses, u)
	return u.expr
}

func (p *parser) checkReferences(u use) {
	for _, path := range u.expr.References() {
		if len(path) < 2 {
			continue
		}
		switch variable, key := path[0], path[1]; variable {
		case "record":
			p.recordField(u.path, key)
		case "steps":
			p.stepOutput(u.path, key, path[2:])
		case "output":
			if key != "records" || !p.inFanOut(u.answerOf) {
				p.answerField(u.path, u.answerOf, path[1:])
			}
		case "input":
			input := gjson.ParseBytes(p.Input.JSON())
			if names, known := declared(input); known && input.Get("additionalProperties").Type == gjson.False && !slices.Contains(names, key) {
				p.fail(u.path, "the input schema has no field %.64q%s", key, suggest.Hint(key, names))
			}
		case "item":
			// Any other field must be in the records, which Plan checks before the first call is paid for.
			mayBeAbsent := strings.Contains(u.expr.String(), "has(") || strings.Contains(u.expr.String(), ".?")
			if !mayBeAbsent && !u.itemOf.takesOtherFields && !u.itemOf.adds(key) && !u.itemOf.adds(strings.TrimPrefix(key, inputPrefix)) {
				u.itemOf.reviewed = append(u.itemOf.reviewed, key)
			}
		}
	}
}

func (p *parser) inFanOut(a *Agent) bool {
	return slices.ContainsFunc(p.all, func(s *Step) bool { return s.FanOut != nil && s.FanOut.Agent == a })
}

func (p *parser) stepOutput(path, id string, keys []string) {
	step := p.byID[id]
	switch {
	case step == nil:
		p.fail(path, "there is no step %.64q%s", id, suggest.Hint(id, namesOf(p.byID)))
	case len(keys) == 0:
	case step.Agent != nil && len(step.Agent.Handoffs) == 0:
		p.answerField(path, step.Agent, keys)
	case step.FanOut != nil && keys[0] != "records":
		p.fail(path, "step %s is a fan-out, whose output has no field %.64q; use steps.%[1]s.records", id, keys[0])
	}
}
