package guard

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
)

// handoff is one passing of control. Source is empty where traffic does not name the first agent.
type handoff struct {
	step           int
	source, target string
	input          uint32
}

func (h handoff) repeats(earlier handoff) bool {
	return h.target == earlier.target && h.input == earlier.input && (h.source == earlier.source || earlier.source == "")
}

// Handoff judges a turn that only hands off, in place of Observe.
func (m *Memory) Handoff(number int, source, target string, input []byte, l limits.Limits) Judgement {
	var task action
	task.read(string(input))
	h := handoff{step: number, source: clip(source), target: clip(target), input: uint32(task.loose)}
	earlier := m.handoffs
	m.handoffs = appendBounded(earlier, keptHandoffs, h)

	var steps []int
	latest := 0
	for at, e := range earlier {
		if h.repeats(e) {
			steps, latest = append(steps, e.step), at
		}
	}
	if l.RepeatedHandoff > 0 && len(steps)+1 >= max(2, l.RepeatedHandoff) {
		m.stall.lengthen(number, sameTask)
		m.stall.tripped = true
		return Judgement{Trip: repeatedHandoffTrip(h, earlier[latest:], append(steps, number))}
	}

	edge := mix(xxh3.HashString(source), xxh3.HashString(target))
	// The first use of a route changes who works and not what is known, so it excuses no repeat.
	newRoute := m.firstSight(uint32(mix(ofEdge, edge)))
	reworded := m.overlap(&task, uint32(edge)) == 100
	switch {
	case !m.firstSight(uint32(mix(edge, task.loose))):
		if !m.stall.tripped {
			return Judgement{} // routing as before, with work done in between
		}
	case reworded:
	case newRoute:
		m.stall = stall{}
		return Judgement{Progress: true, Advanced: true}
	default:
		m.endStall()
		m.handoffs = []handoff{h}
		return Judgement{Progress: true, Advanced: true}
	}
	m.stall.lengthen(number, sameTask)
	return m.judgeStreak("", l)
}

// Transfer is a tool call that frameworks use to pass work to another agent.
type Transfer struct {
	Target string
	// Returns is set for a delegation: the call's result is the target's answer, and the caller goes on.
	Returns bool
}

// TransferOf recognises the handoff tools of the OpenAI Agents SDK, LangGraph's supervisor and CrewAI.
func TransferOf(call chat.ToolCall) (Transfer, bool) {
	name := strings.ReplaceAll(strings.ToLower(call.Name), " ", "_")
	for _, prefix := range [...]string{"transfer_to_", "transfer_back_to_"} {
		if target, ok := strings.CutPrefix(name, prefix); ok && target != "" {
			return Transfer{Target: target}, true
		}
	}
	if name != "delegate_work_to_coworker" && name != "ask_question_to_coworker" {
		return Transfer{}, false
	}
	target := cmp.Or(gjson.Get(call.Args, "coworker").String(), gjson.Get(call.Args, "co_worker").String(), "coworker")
	return Transfer{Target: clip(target), Returns: true}, true
}

// cycle lists the agents that control passed through, from source back to it.
func cycle(source string, lap []handoff) []string {
	agents := []string{cmp.Or(source, "the agent")}
	for _, h := range lap {
		agents = append(agents, h.target)
	}
	if !sameAgent(agents[len(agents)-1], agents[0]) {
		agents = append(agents, agents[0])
	}
	return agents
}

// sameAgent allows for the way a tool's name spells an agent's: "Billing Agent" is billing_agent.
func sameAgent(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, " ", "_"), strings.ReplaceAll(b, " ", "_"))
}
