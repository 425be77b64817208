package workflow

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/schema"
	"github.com/dizgin/dizgin/internal/suggest"
	"github.com/dizgin/dizgin/internal/yamlfile"
)

const (
	maxAgents, maxSteps, maxFields = 200, 1000, 200

	// Providers take tool names of up to 64 characters, and an agent's becomes transfer_to_NAME.
	maxName      = 64
	maxAgentName = maxName - len("transfer_to_")

	defaultRounds = 3
)

// Parse reads a workflow and checks all that needs no server. Its error has a line for each fault.
func Parse(name string, source []byte) (*Workflow, error) {
	var doc Document
	file, err := yamlfile.Decode(name, source, &doc)
	if err != nil {
		return nil, err
	}
	steps := len(doc.Steps)
	for _, step := range doc.Steps {
		steps += len(step.Parallel)
	}
	if len(doc.Agents) > maxAgents || steps > maxSteps || len(doc.Record) > maxFields {
		return nil, file.Errorf("", "a workflow may have %d agents, %d steps and %d record fields, and this has %d, %d and %d; split it",
			maxAgents, maxSteps, maxFields, len(doc.Agents), steps, len(doc.Record))
	}
	digest := sha256.Sum256(source)
	p := parser{Workflow: &Workflow{
		Name: doc.Name, Description: doc.Description, Version: hex.EncodeToString(digest[:6]), Source: bytes.Clone(source),
		Limits: doc.Limits, StopOnTrip: doc.OnTrip == "stop", Observe: doc.Mode == "observe", SLO: doc.SLO,
		Record: map[string]*Field{}, Agents: map[string]*Agent{}, file: file, byID: map[string]*Step{},
	}}
	p.read(&doc)
	if err := yamlfile.Join(p.errs...); err != nil {
		return nil, err
	}
	return p.Workflow, nil
}

// parser goes on after a fault, so that one reading reports them all.
type parser struct {
	*Workflow
	errs []error
	uses []use
}

func (p *parser) fail(path, format string, args ...any) {
	p.errs = append(p.errs, p.file.Errorf(path, format, args...))
}

func (p *parser) read(doc *Document) {
	p.name("name", doc.Name, "_-.", maxName)
	p.checkLimits()
	p.Input = p.schema("input", doc.Input)
	for name, entry := range doc.Record {
		p.Record[name] = p.field(name, entry)
	}
	task, _ := schema.Compile([]byte(taskSchema))
	for name, entry := range doc.Agents {
		p.Agents[name] = p.agent(name, entry, task)
	}
	p.steps(doc.Steps)
	p.Progress = p.expression(use{path: "progress"}, doc.Progress)
	p.Output = p.expression(use{path: "output"}, doc.Output)
	for _, agent := range p.Agents {
		p.checkAgent(agent)
	}
	for _, u := range p.uses {
		p.checkReferences(u)
	}
	p.checkWriters()
}

func (p *parser) name(path, name, symbols string, longest int) {
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(symbols, r)
	}
	if name == "" || len(name) > longest || strings.ContainsFunc(name, foreign) || strings.ContainsAny(name[:1], "-.") {
		p.fail(path, "%.80q cannot be a name here; use up to %d of a-z, A-Z, 0-9 and %s, starting with a letter or a digit", name, longest, symbols)
	}
}

// within checks a number that the file may leave out.
func (p *parser) within(path string, value, least, most int64) {
	if p.file.Has(path) && (value < least || value > most) {
		p.fail(path, "%s is %d; give a number from %d to %d, or leave it out for the default", path, value, least, most)
	}
}

func (p *parser) checkLimits() {
	p.errs = append(p.errs, p.Limits.CheckIn(p.file, "limits.")...)
	if p.file.Has("slo.p99") && p.SLO.P99 <= 0 {
		p.fail("slo.p99", "slo.p99 must be above zero, such as 2m")
	}
}

func (p *parser) schema(path string, source yamlfile.JSON) *schema.Schema {
	if !p.file.Has(path) {
		return nil
	}
	if !gjson.ParseBytes(source).IsObject() {
		p.fail(path, "%s must be a JSON Schema, such as {type: object, properties: {name: {type: string}}}", path)
		return nil
	}
	compiled, err := schema.Compile(source)
	faults := compiled.Lint()
	if invalid, ok := errors.AsType[*schema.Error](err); ok {
		faults = invalid.Faults
	}
	for _, fault := range faults {
		fault.At = append([]string{path}, fault.At...)
		p.fail(strings.Join(bracketed(fault.At), ""), "%s: %s", strings.Join(fault.At, "."), fault.Message)
	}
	return compiled
}

func bracketed(steps []string) []string {
	path := make([]string, len(steps))
	for i, step := range steps {
		if path[i] = "." + step; isPosition(step) {
			path[i] = "[" + step + "]"
		}
	}
	return path
}

func isPosition(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil
}

func (p *parser) field(name string, entry fieldEntry) *Field {
	path := "record." + name
	p.name(path, name, "_-", maxName)
	f := &Field{Initial: entry.Initial, Reducer: entry.Reducer}
	if f.Initial == nil {
		f.Initial = []byte("null")
	}
	switch initial := gjson.ParseBytes(f.Initial); {
	case f.Reducer == "" || initial.Type == gjson.Null:
	case f.holdsList() && !initial.IsArray():
		p.fail(path+".initial", "the reducer %s builds a list; start %s with one, such as initial: []", f.Reducer, path)
	case !f.holdsList() && initial.Type != gjson.Number:
		p.fail(path+".initial", "the reducer %s takes numbers; start %s with one, such as initial: 0", f.Reducer, path)
	}
	return f
}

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

// each checks a list of names, none of which may stand twice.
func (p *parser) each(path string, names []string, check func(path, name string)) {
	seen := map[string]bool{}
	for i, name := range names {
		if seen[name] {
			p.fail(item(path, i), "%s lists %.64q twice; remove one", path, name)
		} else {
			check(item(path, i), name)
		}
		seen[name] = true
	}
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
	for name := range node.Get("properties").ForEach {
		names = append(names, name.Str)
	}
	for _, name := range node.Get("required").Array() {
		if !slices.Contains(names, name.Str) {
			names = append(names, name.Str)
		}
	}
	open := func(keyword string) bool { return expr.Member(node, keyword).Exists() }
	return names, node.IsObject() && !node.Get("additionalProperties").IsObject() &&
		!slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"}, open)
}
