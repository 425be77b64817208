package workflow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/suggest"
)

func (p *parser) agent(name string, entry agentEntry, task *schema.Schema) *Agent {
	a := &Agent{
		Name: name, Description: entry.Description, Prompt: entry.Prompt, Models: append([]string{entry.Model}, entry.Fallback...),
		Tools: entry.Tools, Reads: entry.Reads, Writes: entry.Writes, Cites: entry.Cites, Handoffs: entry.Handoffs, Delegates: entry.Delegates,
		MaxRounds: 1, MaxOutputTokens: entry.MaxOutputTokens,
	}
	path := a.path()
	p.name(path, name, "_-", maxAgentName)
	a.Input, a.Output = p.schema(path+".input", entry.Input), p.schema(path+".output", entry.Output)
	a.call = cmp.Or(a.Input, task)
	a.DoneWhen = p.expression(use{path: path + ".done_when", condition: true, answerOf: a}, entry.DoneWhen)
	p.within(path+".max_rounds", int64(entry.MaxRounds), 1, 1000)
	p.within(path+".max_output_tokens", entry.MaxOutputTokens, 1, 10_000_000)
	if entry.DoneWhen != "" {
		a.MaxRounds = cmp.Or(entry.MaxRounds, defaultRounds)
	} else if entry.MaxRounds > 1 {
		p.fail(path+".max_rounds", "max_rounds counts the tries to meet done_when, and agent %s has none; add it, or bound tool calls with limits.steps", name)
	}
	if strings.TrimSpace(a.Prompt) == "" {
		p.fail(path+".prompt", "the prompt of agent %s is empty; say what it should do", name)
	}
	for i, model := range a.Models {
		if model == "" || slices.Contains(a.Models[:i], model) {
			p.fail(a.modelPath(i), "agent %s names the model %q twice, or an empty one; write each once, as PROVIDER/MODEL", name, model)
			break
		}
	}
	return a
}

func (p *parser) checkAgent(a *Agent) {
	path := a.path()
	p.each(path+".tools", a.Tools, p.toolName)
	p.each(path+".reads", a.Reads, func(at, name string) { p.recordField(at, name) })
	p.each(path+".writes", a.Writes, func(at, name string) {
		field := p.recordField(at, name)
		kind := p.answerField(at, a, []string{name}).Get("type").Str
		if field != nil && field.Reducer != "" && !field.holdsList() && !slices.Contains([]string{"", "number", "integer"}, kind) {
			p.fail(at, "agent %s writes %s as %s, and its reducer %s takes numbers; change one of the two", a.Name, name, kind, field.Reducer)
		}
	})
	p.each(path+".cites", a.Cites, func(at, name string) {
		cited := p.answerField(at, a, strings.Split(name, "."))
		if element := elementOf(cited); element.Get("properties").Exists() && !element.Get("properties.id").Exists() {
			p.fail(at, "%s holds objects without an id; name the field that cites, as in %s.FIELD", name, name)
		}
	})
	callee := func(at, name string) {
		target := p.agentNamed(at, name)
		if target != nil && target.Input != nil && gjson.GetBytes(target.Input.JSON(), "type").Str != "object" {
			p.fail(target.path()+".input", "the input of agent %s is the arguments of a call to it; give it type: object", name)
		}
	}
	p.each(path+".delegates", a.Delegates, callee)
	p.each(path+".handoffs", a.Handoffs, callee)
	if i := slices.Index(a.Handoffs, a.Name); i >= 0 {
		p.fail(item(path+".handoffs", i), "agent %s hands off to itself; for another round use done_when", a.Name)
	}
}

func (p *parser) toolName(path, name string) {
	p.name(path, name, "_-.", 2*maxName)
	if strings.HasPrefix(name, "transfer_to_") || strings.HasPrefix(name, "delegate_to_") {
		p.fail(path, "%.64q is how an agent calls another; list that agent under handoffs or delegates", name)
	}
}

func (p *parser) agentNamed(path, name string) *Agent {
	if p.Agents[name] == nil {
		p.fail(path, "there is no agent %.64q%s", name, cmp.Or(suggest.Hint(name, namesOf(p.Agents)), "; define it under agents"))
	}
	return p.Agents[name]
}

func (p *parser) recordField(path, name string) *Field {
	if p.Record[name] == nil {
		p.fail(path, "the record has no field %.64q%s", name, cmp.Or(suggest.Hint(name, namesOf(p.Record)), "; declare it under record"))
	}
	return p.Record[name]
}

// answerField returns the schema of a field of the agent's answer, looking through lists.
func (p *parser) answerField(path string, a *Agent, keys []string) gjson.Result {
	if !p.file.Has(a.path() + ".output") {
		p.fail(path, "agent %s answers in plain text, which has no field %.64q; give it an output schema", a.Name, keys[0])
	}
	node := gjson.ParseBytes(a.Output.JSON())
	for i, key := range keys {
		node = elementOf(node)
		if names, known := declared(node); known && (i == 0 || len(names) > 0) && !slices.Contains(names, key) {
			p.fail(path, "the output schema of agent %s has no field %.64q%s", a.Name, key, cmp.Or(suggest.Hint(key, names), "; add it under properties"))
			return gjson.Result{}
		}
		node = expr.Member(node.Get("properties"), key)
	}
	return node
}

func elementOf(node gjson.Result) gjson.Result {
	if items := node.Get("items"); items.IsObject() {
		return elementOf(items)
	}
	return node
}

// declared lists the fields that a schema names. known is false where more may come from elsewhere.
func declared(node gjson.Result) (names []string, known bool) {
	names = keysOf(node.Get("properties"))
	for _, name := range node.Get("required").Array() {
		if !slices.Contains(names, name.Str) {
			names = append(names, name.Str)
		}
	}
	open := func(keyword string) bool { return expr.Member(node, keyword).Exists() }
	return names, node.IsObject() && !node.Get("additionalProperties").IsObject() &&
		!slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"}, open)
}
