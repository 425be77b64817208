package workflow

import (
	"fmt"
	"strings"
	"unicode"
)

// Diagram is the shape of a workflow, in the same order every time.
type Diagram struct {
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// Node is a step (Kind agent, tool, fan_out, parallel or review), an agent that others call (peer), start or end.
// Its ID is safe to use as an identifier.
type Node struct {
	ID     string `json:"id"`
	Kind   string `json:"kind"`
	Label  string `json:"label"`
	Detail string `json:"detail,omitempty"`
}

// Edge has the Kind next, branch, reject, handoff or delegate. A jump's Label is its condition.
type Edge struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Kind  string `json:"kind"`
	Label string `json:"label,omitempty"`
}

type drawing struct {
	Diagram
	workflow *Workflow
	steps    map[*Step]string
	peers    map[string]string
}

// Diagram draws the steps and jumps, and the agents that handoffs and delegations reach.
func (w *Workflow) Diagram() Diagram {
	d := drawing{workflow: w, steps: map[*Step]string{nil: "finish"}, peers: map[string]string{}}
	d.Nodes = []Node{{ID: "start", Kind: "start", Label: "start"}}
	for i, step := range w.all {
		d.steps[step] = fmt.Sprintf("step%d", i+1)
		kind, detail := step.describe()
		d.Nodes = append(d.Nodes, Node{ID: d.steps[step], Kind: kind, Label: step.ID, Detail: detail})
	}
	d.Edges = []Edge{{From: "start", To: d.steps[w.Steps[0]], Kind: "next"}}
	for _, step := range w.all {
		d.connect(step)
	}
	d.Nodes = append(d.Nodes, Node{ID: d.steps[nil], Kind: End, Label: End})
	return d.Diagram
}

func (s *Step) describe() (kind, detail string) {
	switch {
	case s.Agent != nil:
		return "agent", s.Agent.Name
	case s.Tool != "":
		return "tool", s.Tool
	case s.FanOut != nil:
		return "fan_out", fmt.Sprintf("%s over %s", s.FanOut.Agent.Name, s.FanOut.Over)
	case s.Review != nil:
		return "review", "a person approves " + s.Review.String()
	}
	return "parallel", "all at once"
}

func (d *drawing) connect(s *Step) {
	from := d.steps[s]
	if s.parent != nil {
		d.Edges = append(d.Edges, Edge{From: d.steps[s.parent], To: from, Kind: "branch"})
	} else {
		for _, jump := range s.exits() {
			d.Edges = append(d.Edges, Edge{From: from, To: d.steps[jump.To], Kind: "next", Label: jump.When.String()})
		}
	}
	if s.OnReject != nil || s.OnRejectEnds {
		d.Edges = append(d.Edges, Edge{From: from, To: d.steps[s.OnReject], Kind: "reject", Label: "rejected"})
	}
	if s.FanOut != nil {
		d.calls(from, s.FanOut.Agent)
	} else if s.Agent != nil {
		d.calls(from, s.Agent)
	}
}

func (d *drawing) calls(from string, agent *Agent) {
	draw := func(kind string, names []string) {
		for _, name := range names {
			if d.peers[name] == "" {
				target := d.workflow.Agents[name]
				d.peers[name] = fmt.Sprintf("agent%d", len(d.peers)+1)
				d.Nodes = append(d.Nodes, Node{ID: d.peers[name], Kind: "peer", Label: name, Detail: target.Models[0]})
				d.calls(d.peers[name], target)
			}
			d.Edges = append(d.Edges, Edge{From: from, To: d.peers[name], Kind: kind, Label: kind})
		}
	}
	draw("handoff", agent.Handoffs)
	draw("delegate", agent.Delegates)
}

// Mermaid is the diagram as a Mermaid flowchart.
func (d Diagram) Mermaid() string {
	shapes := map[string]string{"start": "([%s])", End: "([%s])", "tool": "[/%s/]", "fan_out": "[[%s]]", "review": "{{%s}}", "peer": "(%s)", "agent": "[%s]", "parallel": "[%s]"}
	var out strings.Builder
	out.WriteString("flowchart TD\n")
	for _, node := range d.Nodes {
		text := mermaidText(node.Label)
		if node.Detail != "" {
			text += "<br>" + mermaidText(node.Detail)
		}
		fmt.Fprintf(&out, "  %s"+shapes[node.Kind]+"\n", node.ID, `"`+text+`"`)
	}
	for _, edge := range d.Edges {
		arrow := "-->"
		if edge.Kind == "handoff" || edge.Kind == "delegate" {
			arrow = "-.->"
		}
		if edge.Label != "" {
			arrow += `|"` + mermaidText(edge.Label) + `"|`
		}
		fmt.Fprintf(&out, "  %s %s %s\n", edge.From, arrow, edge.To)
	}
	return out.String()
}

// mermaidText writes as entity codes whatever Mermaid or HTML would read as markup.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if unicode.IsControl(r) || strings.ContainsRune("\"#&<>|`%", r) {
			fmt.Fprintf(&out, "#%d;", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
