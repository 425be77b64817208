package query

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/dizgin/dizgin/internal/tools"
)

// Gate says which calls of a tool do not simply go through.
type Gate string

// The gates.
const (
	Always  Gate = "always"
	ByRule  Gate = "rule"
	ByKey   Gate = "key"
	Refused Gate = "refused"
	NoGate  Gate = "none"
)

// Gating is whether and how a tool is gated.
type Gating struct {
	Gated       bool         `json:"gated"`
	Gate        Gate         `json:"gate" enum:"always,rule,key,refused,none" doc:"always: a person approves each call. rule: those for which approve_when holds. key: only the business key is checked. refused: the name is that of a tool which this tenant may not call."`
	Effect      tools.Effect `json:"effect,omitempty" enum:"read,write,irreversible" doc:"Absent if the config does not have the tool."`
	ApproveWhen string       `json:"approve_when,omitempty"`
	Key         string       `json:"key,omitempty" doc:"The expression of its business key."`
}

// NewGating reads a tool's settings.
func NewGating(effect tools.Effect, approveWhen, key string) Gating {
	g := Gating{Gated: true, Effect: effect, ApproveWhen: approveWhen, Key: key}
	switch {
	case effect == tools.Irreversible:
		g.Gate = Always
	case approveWhen != "":
		g.Gate = ByRule
	case key != "":
		g.Gate = ByKey
	default:
		g.Gated, g.Gate = false, NoGate
	}
	return g
}

// Describe gives the gating as a phrase, such as "approval when args.amount > 100, once per args.order".
func (g Gating) Describe() string {
	var parts []string
	switch g.Gate {
	case Always:
		parts = []string{"approval of every call"}
	case ByRule:
		parts = []string{"approval when " + g.ApproveWhen}
	case Refused:
		return "refused for this tenant"
	case NoGate:
		return "not gated"
	}
	if g.Key != "" {
		parts = append(parts, "once per "+g.Key)
	}
	return strings.Join(parts, ", ")
}

// GatingLines gives the lines of dizgin.yaml that would have a person approve each call of those ungated writes.
// It leaves out a name that the config cannot hold, and is empty if that leaves none.
func (t *Tools) GatingLines(ungated ...Tool) string {
	type entries map[string]map[string]tools.Effect
	var lines struct {
		Tools entries                       `yaml:"tools,omitempty"`
		MCP   map[string]map[string]entries `yaml:"mcp,omitempty"`
	}
	lines.Tools, lines.MCP = entries{}, map[string]map[string]entries{}
	gate := map[string]tools.Effect{"effect": tools.Irreversible}
	for _, tool := range ungated {
		name := tool.Name
		server, remote, served := t.onServer(name)
		switch {
		case !tool.UngatedWrite:
		case served && tool.Configured:
			if lines.MCP[server] == nil {
				lines.MCP[server] = map[string]entries{"tools": {}}
			}
			lines.MCP[server]["tools"][remote] = gate
		case !served && len(tools.Options{Tools: map[string]tools.Config{name: {}}}.Check()) == 0:
			lines.Tools[name] = gate
		}
	}
	if len(lines.Tools)+len(lines.MCP) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(lines) // Maps of strings always encode.
	return text.String()
}
