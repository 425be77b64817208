package workflow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/suggest"
)

// End is the target of a jump that finishes the run.
const End = "end"

const (
	defaultBatch, maxBatch             = 10, 1000
	defaultConcurrency, maxConcurrency = 4, 1000
)

func (p *parser) steps(entries []stepEntry) {
	if len(entries) == 0 {
		p.fail("steps", "there are no steps; add one, such as - {id: answer, agent: NAME}")
		return
	}
	before := len(p.errs)
	for i, entry := range entries {
		p.Steps = append(p.Steps, p.step(item("steps", i), entry, nil))
		if i > 0 {
			p.Steps[i-1].following = p.Steps[i]
		}
	}
	for i, entry := range entries {
		p.link(p.Steps[i], entry)
	}
	if len(p.errs) == before {
		p.checkReachable()
	}
}

func (p *parser) step(path string, entry stepEntry, parent *Step) *Step {
	s := &Step{ID: entry.ID, Tool: entry.Tool, path: path, parent: parent}
	p.name(path+".id", s.ID, "_-", maxName)
	switch {
	case s.ID == End:
		p.fail(path+".id", `"end" is where a jump finishes the run; give the step another id`)
	case p.byID[s.ID] != nil:
		p.fail(path+".id", "an earlier step has the id %.64q too; give each its own", s.ID)
	default:
		p.byID[s.ID] = s
	}
	p.all = append(p.all, s)
	p.checkKind(s)
	if p.file.Has(path + ".agent") {
		s.Agent = p.agentNamed(path+".agent", entry.Agent)
	}
	if p.file.Has(path + ".tool") {
		p.toolName(path+".tool", s.Tool)
	}
	s.Input = p.expression(use{path: path + ".input"}, entry.Input)
	s.Args = p.expression(use{path: path + ".args"}, entry.Args)
	s.Review = p.expression(use{path: path + ".review"}, entry.Review)
	if entry.FanOut != nil {
		s.FanOut = p.fanOut(path+".fan_out", entry.FanOut)
		s.ReviewWhen = p.expression(use{path: path + ".review_when", condition: true, itemOf: s.FanOut}, entry.ReviewWhen)
	}
	if entry.Parallel != nil && len(entry.Parallel) == 0 {
		p.fail(path+".parallel", "step %s has no branches; list them under parallel", s.ID)
	}
	if parent == nil {
		for i, branch := range entry.Parallel {
			s.Parallel = append(s.Parallel, p.step(item(path+".parallel", i), branch, s))
		}
	}
	return s
}

// StepKinds lists the keys that say what a step does. A step has exactly one of them.
func StepKinds() []string { return []string{"agent", "tool", "fan_out", "parallel", "review"} }

func (p *parser) checkKind(s *Step) {
	has := func(key string) bool { return p.file.Has(s.path + "." + key) }
	kinds := slices.DeleteFunc(StepKinds(), func(key string) bool { return !has(key) })
	switch {
	case len(kinds) == 0:
		p.fail(s.path, "step %s does nothing; give it one of agent, tool, fan_out, parallel and review", s.ID)
	case len(kinds) > 1:
		p.fail(s.path, "step %s has %s; a step does one thing, so split it", s.ID, strings.Join(kinds, " and "))
	}
	for key, kind := range map[string]string{"input": "agent", "args": "tool", "review_when": "fan_out", "on_reject": "review"} {
		if has(key) && !has(kind) {
			p.fail(s.path+"."+key, "%s belongs to a step with %s, and step %s has none; remove it", key, kind, s.ID)
		}
	}
	for _, key := range []string{"next", "on_reject", "parallel"} {
		if s.parent != nil && has(key) {
			p.fail(s.path+"."+key, "%s is a branch, and cannot have %s; move that to step %s or after it", s.ID, key, s.parent.ID)
		}
	}
}

func (p *parser) link(s *Step, entry stepEntry) {
	if entry.OnReject != "" {
		s.OnReject, s.OnRejectEnds = p.target(s.path+".on_reject", entry.OnReject), entry.OnReject == End
	}
	for i, jump := range entry.Next {
		path := item(s.path+".next", i)
		if jump.When == "" && i < len(entry.Next)-1 {
			p.fail(path, "this jump has no when, so those after it are never taken; move it last")
		}
		s.Next = append(s.Next, Jump{When: p.expression(use{path: path + ".when", condition: true}, jump.When), To: p.target(path+".to", jump.To)})
	}
}

func (p *parser) target(path, id string) *Step {
	step := p.byID[id]
	switch {
	case id == End:
	case step == nil:
		p.fail(path, "there is no step %.64q%s", id, suggest.Hint(id, append(namesOf(p.byID), End)))
	case step.parent != nil:
		p.fail(path, "%s is a branch of step %s; jump to %[2]s", id, step.parent.ID)
	}
	return step
}

func (p *parser) checkReachable() {
	reached := map[*Step]bool{nil: true}
	var visit func(s *Step)
	visit = func(s *Step) {
		if !reached[s] {
			reached[s] = true
			visit(s.OnReject)
			for _, jump := range s.exits() {
				visit(jump.To)
			}
		}
	}
	visit(p.Steps[0])
	for _, s := range p.Steps {
		if !reached[s] {
			p.fail(s.path, "nothing leads to step %s; jump to it, or remove it", s.ID)
		}
	}
}

func (p *parser) fanOut(path string, entry *fanOutEntry) *FanOut {
	f := &FanOut{
		Over: p.expression(use{path: path + ".over"}, entry.Over), Agent: p.agentNamed(path+".agent", entry.Agent),
		ID: entry.ID, ShardBy: entry.ShardBy, Fields: entry.Fields,
		Batch: cmp.Or(entry.Batch, defaultBatch), Concurrency: cmp.Or(entry.Concurrency, defaultConcurrency),
	}
	p.within(path+".batch", int64(entry.Batch), 1, maxBatch)
	p.within(path+".concurrency", int64(entry.Concurrency), 1, maxConcurrency)
	p.each(path+".fields", f.Fields, func(string, string) {})
	if f.Fields != nil && len(f.Fields) == 0 {
		p.fail(path+".fields", "fields is empty, so the model would see nothing; name some, or leave it out for all")
	}
	if f.Agent != nil {
		p.checkShardAgent(path+".agent", f)
	}
	return f
}

func (p *parser) checkShardAgent(path string, f *FanOut) {
	a := f.Agent
	for _, member := range p.reachedFrom(a, func(a *Agent) []string { return slices.Concat(a.Delegates, a.Handoffs) }) {
		if len(member.Writes) > 0 {
			p.fail(member.path()+".writes", "agent %s works in a fan-out, whose answers go to the report; remove writes, and read steps.ID.records", member.Name)
		}
	}
	if len(a.Handoffs) > 0 {
		p.fail(a.path()+".handoffs", "agent %s works in a fan-out and must answer for its own records; use delegates instead of handoffs", a.Name)
	}
	output := gjson.ParseBytes(a.Output.JSON())
	names, known := declared(output)
	f.answerFields, f.takesOtherFields = names, !known || output.Get("additionalProperties").Exists()
	if kind := output.Get("type").Str; len(f.answerFields) == 0 || kind != "" && kind != "object" {
		if a.Output != nil || !p.file.Has(a.path()+".output") {
			p.fail(path, "agent %s needs an output schema of one record's answer, such as {type: object, required: [label], properties: {label: {enum: [a, b]}}}", a.Name)
		}
		return
	}
	for _, name := range []string{idField, reviewField} {
		if slices.Contains(f.answerFields, name) {
			p.fail(a.path()+".output.properties."+name, "a fan-out adds %q to each record itself; remove or rename it in the output of agent %s", name, a.Name)
		}
	}
	f.schema = shardSchema(output, f.ID == "")
}
