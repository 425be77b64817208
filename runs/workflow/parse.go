package workflow

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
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
		p.fail(bracketed(fault.At), "%s: %s", strings.Join(fault.At, "."), fault.Message)
	}
	return compiled
}

// bracketed writes keys and list positions as a path in the file.
func bracketed(steps []string) string {
	path := make([]string, len(steps))
	for i, step := range steps {
		path[i] = "." + step
		if _, err := strconv.Atoi(step); err == nil {
			path[i] = "[" + step + "]"
		}
	}
	return strings.Join(path, "")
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
