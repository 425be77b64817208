package kernel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// maxCallsPerTurn bounds the state; the providers' own limit on offered tools is the same.
const maxCallsPerTurn = 128

// moveConversation is the tool-calling loop: ask the model, make the calls that it wants, tell it their results.
func (d *decider) moveConversation(r *Run) {
	switch {
	case len(r.Ops) == 0:
		agent := d.agent(r)
		r.Ops = []*Op{{Kind: ModelOp, Phase: Ready, Name: agent.Models[0], Agent: agent.Name}}
	case r.Ops[0].Kind == ModelOp:
		d.takeModelAnswer(r, r.Ops[0])
	default:
		d.finishTurn(r)
	}
}

// takeModelAnswer adds a model's answer to the conversation, and makes an op of each call that it asks for.
func (d *decider) takeModelAnswer(r *Run, op *Op) {
	body := d.payloads.Get(op.Result)
	reply := load[chat.Message](d, op.Result)
	r.Ops = nil
	if op.Truncated || len(reply.Calls) > maxCallsPerTurn {
		flaw := fmt.Sprintf("it asks for %d calls at once, and the most is %d", len(reply.Calls), maxCallsPerTurn)
		if op.Truncated {
			flaw = "it was cut off at the output limit (max_output_tokens), so it must be shorter"
		}
		// Calls that will not be made must leave the history, or the provider would ask for their results.
		d.addMessage(r, Entry{Role: chat.Assistant}, stored.MustPayload(chat.Message{Role: chat.Assistant, Text: cmp.Or(reply.Text, "…")}))
		d.repair(r, ReasonContract, flaw)
		return
	}
	d.addMessage(r, Entry{Role: chat.Assistant}, body)
	if len(reply.Calls) == 0 {
		d.takeFinalAnswer(r, reply.Text)
		return
	}
	r.Conversation.Reply, r.Conversation.RepliedAt = op.Result, d.in.At
	for _, call := range reply.Calls {
		r.Ops = append(r.Ops, d.opForCall(r, call))
	}
}

// opForCall turns a model's request into an op. The agent's own lists decide what it may call, whatever it was offered.
func (d *decider) opForCall(r *Run, call chat.ToolCall) *Op {
	agent := d.agent(r)
	op := &Op{Kind: ToolOp, Phase: Ready, Name: call.Name, AskID: call.ID, Agent: agent.Name}
	args, err := guard.Canonical([]byte(cmp.Or(strings.TrimSpace(call.Args), "{}")))
	if err != nil {
		op.Kind, op.Name, op.Args = LocalOp, shownName(call.Name), d.payloads.Put([]byte(call.Args))
		d.refuse(r, op, "invalid_arguments", "The arguments are not valid JSON: "+err.Error())
		return op
	}
	op.Args = d.payloads.Put(args)
	transfer, isTransfer := strings.CutPrefix(call.Name, transferPrefix)
	delegate, isDelegate := strings.CutPrefix(call.Name, delegatePrefix)
	switch {
	case slices.Contains(agent.Tools, call.Name):
	case isTransfer && slices.Contains(agent.Handoffs, transfer):
		if d.fitsInput(r, op, transfer, args) {
			op.Kind, op.Name, op.Phase = TransferOp, transfer, Done
		}
	case isDelegate && slices.Contains(agent.Delegates, delegate):
		if d.fitsInput(r, op, delegate, args) {
			op.Kind, op.Name = ChildOp, delegate
		}
	case call.Name == pageTool && slices.Contains(r.Conversation.Clipped, Ref(gjson.GetBytes(args, "ref").Str)):
		ref := Ref(gjson.GetBytes(args, "ref").Str)
		op.Kind = LocalOp
		d.answerLocally(r, op, AnsweredByPage, d.payloads.Put(page(ref, d.payloads.Get(ref), int(gjson.GetBytes(args, "offset").Int()))), false)
	default:
		op.Kind, op.Name = LocalOp, shownName(call.Name)
		d.refuse(r, op, "tool_not_allowed", fmt.Sprintf("%s has no such tool.", agent.Name))
	}
	return op
}

// shownName is what a trace calls a tool that a model made up. Viewers read it, so it is never free text.
func shownName(name string) string {
	const longest, allowed = 128, "abcdefghijklmnopqrstuvwxyz0123456789_-."
	if len(name) > longest || strings.Trim(strings.ToLower(name), allowed) != "" {
		return "(not a name)"
	}
	return name
}

func (d *decider) fitsInput(r *Run, op *Op, target string, args []byte) bool {
	err := d.workflow.Agents[target].CallSchema().Check(args)
	if err != nil {
		op.Kind = LocalOp
		d.refuse(r, op, "invalid_arguments", err.Error())
	}
	return err == nil
}

func (d *decider) finishTurn(r *Run) {
	var transfer *Op
	if i := slices.IndexFunc(r.Ops, func(op *Op) bool { return op.Kind == TransferOp }); i >= 0 {
		transfer = r.Ops[i]
		scope, used, _ := d.limitScope(r, d.task.Declared.Handoffs != 0)
		if d.trip(scope, guard.Ceiling(guard.HandoffLimit, used.Handoffs, d.task.Limits.Handoffs)) {
			return
		}
	}
	source := r.Conversation.Agent
	step := guard.Step{Number: r.Steps, Agent: source, Text: load[chat.Message](d, r.Conversation.Reply).Text}
	step.WaitedMs = d.in.At - cmp.Or(r.Conversation.RepliedAt, d.in.At)
	for _, op := range r.Ops {
		if op.Kind != TransferOp {
			d.joinFieldWrites(r, op)
			d.addToolResult(r, op)
			step.Calls = append(step.Calls, d.callForLoopRules(op))
		}
	}
	r.Ops, r.Conversation.Reply = nil, ""
	if len(step.Calls) > 0 {
		d.trackProgress(r, r.Steps, r.Loop.Memory.Observe(step, d.task.Limits))
	}
	if transfer != nil {
		d.addUsage(r, Usage{Handoffs: 1})
		d.trackProgress(r, r.Steps, r.Loop.Memory.Handoff(r.Steps, source, transfer.Name, d.payloads.Get(transfer.Args), d.task.Limits))
		d.visit(r, r.Step+"/"+transfer.Name)
		r.CameBy = &Edge{Source: source, Via: ViaTransfer}
		d.startConversation(r, d.workflow.Agents[transfer.Name], transfer.Args)
	}
}

func (d *decider) callForLoopRules(op *Op) guard.Call {
	return guard.Call{Name: op.Name, Args: d.payloads.Get(op.Args), Result: d.payloads.Get(op.Result), Poll: op.Poll, Write: op.Intent != nil}
}

// emitArrival reports the edge by which the run reached an agent or a tool step.
func (d *decider) emitArrival(r *Run, target string, contextTokens int64, input Ref) {
	put(&r.Visits, target, r.Visits[target]+1)
	edge := r.CameBy
	if r.CameBy = nil; edge == nil {
		return
	}
	edge.Target, edge.Round, edge.ContextTokens = target, r.Visits[target], contextTokens
	event := Event{Type: Handoff, Step: r.Step, Edge: edge, Input: input}
	if edge.Via == ViaTransfer || edge.Via == ViaDelegate {
		stated := gjson.GetManyBytes(d.payloads.Get(input), "reason", "task")
		event.Detail = clip(cmp.Or(stated[0].Str, stated[1].Str))
	}
	d.emit(r, event)
}
