package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
)

// ModelRequest asks to make a model call.
type ModelRequest struct {
	Model string `json:"model"`
	Agent string `json:"agent,omitempty"`
	ModelWant
	// Prompt is a digest of the system prompt, and History one of all that follows it.
	Prompt  string `json:"prompt,omitempty"`
	History string `json:"history,omitempty"`
	// Extends is the History of the latest request that this one begins with.
	Extends string `json:"extends,omitempty"`
	// Stateful is set when the provider holds the earlier part of the history, and Kept is the size of that.
	Stateful bool  `json:"stateful,omitempty"`
	Kept     int64 `json:"kept,omitempty"`
	// Retry is set when the caller's SDK says that it has sent this request before.
	Retry bool `json:"retry,omitempty"`
	// Messages are those that the run has not been sent before, as far as can be told.
	Messages []RequestMessage `json:"messages,omitempty"`
}

// RequestMessage is a message in a program's request, with the name that the program gave its speaker.
type RequestMessage struct {
	Entry
	Name string `json:"name,omitempty"`
}

// Exchange is what a run remembers of one request, to tell a new one from a retry and from a repeat.
type Exchange struct {
	Model   string `json:"model"`
	Prompt  string `json:"prompt,omitempty"`
	History string `json:"history"`
	Agent   string `json:"agent,omitempty"`
	// Call is its latest attempt, Attempts how many have failed, and Number its step.
	Call     int `json:"call,omitempty"`
	Attempts int `json:"attempts,omitempty"`
	Number   int `json:"number,omitempty"`
	// Excused is set when an answer that repeats an earlier one is no stall: it answers a new message, or a retry.
	Excused bool `json:"excused,omitempty"`
	// Repeats counts how often it was sent again after it had been answered.
	Repeats int `json:"repeats,omitempty"`
	// Basis is its own usage, or until that is reported, that of the request which it carries on from.
	Basis *guard.Basis `json:"basis,omitempty"`

	// Answer is the latest one, given At that time. Action sums up its calls, and AskID is the first one's.
	Answer Ref    `json:"answer,omitempty"`
	At     int64  `json:"at,omitempty"`
	Action Ref    `json:"action,omitempty"`
	AskID  string `json:"ask_id,omitempty"`
	// CallDigests stands in for the Answer where that is not stored: its calls, with digests for arguments.
	CallDigests []chat.ToolCall `json:"asked,omitempty"`
}

const maxExchanges = 12

// Knows reports whether a request with that History was passed on lately. With "", whether any was.
func (s *Session) Knows(history string) bool {
	return s != nil && s.exchange(func(x *Exchange) bool { return x.Call != 0 && (history == "" || x.History == history) }) != nil
}

// exchange finds the latest one that matches.
func (s *Session) exchange(match func(*Exchange) bool) *Exchange {
	for i := len(s.Exchanges) - 1; i >= 0; i-- {
		if match(&s.Exchanges[i]) {
			return &s.Exchanges[i]
		}
	}
	return nil
}

func (d *decider) requestModel(r *Run, q *ModelRequest) error {
	if d.in.Node == "" {
		return problem.New(problem.Unavailable, "node_unavailable", "This node is shutting down or has lost touch with its database. Try again shortly.")
	}
	d.forgetPayloads()
	if d.Reply = (&Reply{Why: r.refusal()}); d.Reply.Why != nil {
		return nil
	}
	// Another answer would be paid for only to be withheld like the last.
	for _, op := range r.Ops {
		if isParked(op) && op.Kind == ToolOp && d.switchedOff(op) {
			d.replyWithRefusal(r, op)
			return nil
		}
	}
	model := d.model(q.Model)
	if refusal := model.Refusal; refusal != nil {
		d.Reply.Why = &Why{Reason: refusal.Code, Message: refusal.Message}
		if r.Steps == 0 && !r.Status.Over() {
			d.end(r, Failed, d.Reply.Why)
		}
		return nil
	}
	d.reopen(r)
	x := d.exchangeFor(r, q)
	op := &Op{Kind: ModelOp, Phase: Ready, Name: q.Model, Agent: x.Agent}
	// Only a request whose last attempt is over can be a retry. One sent beside itself is a step of its own.
	beside := r.has(func(other *Op) bool { return other.Phase == Open && other.Call == x.Call })
	if !beside && (x.Attempts > 0 || x.Call != 0 && q.Retry) {
		op.Counted, op.Attempts = true, max(1, x.Attempts)
	}
	if !d.admit(r, op, true, model.UsualMs) || !d.reserveModel(r, op, q.ModelWant, x.Basis) {
		d.replyWithRefusal(r, op)
		return nil
	}
	var news []Entry
	switch {
	case x.Call == 0:
		for _, sent := range q.Messages {
			news = append(news, sent.Entry)
		}
		d.task.Session.Prompt = cmp.Or(q.Prompt, d.task.Session.Prompt)
	case op.Counted:
		x.Excused = x.Excused || x.Attempts == 0
		d.addUsage(r, Usage{Retries: 1})
	case !beside:
		x.Excused, x.Repeats = false, x.Repeats+1
	}
	r.Ops = append(slices.DeleteFunc(r.Ops, func(other *Op) bool { return isParked(other) && other.Name == op.Name }), op)
	d.openModel(r, op, news)
	x.Call, x.Number = op.Call, r.Steps
	d.Reply.Call, d.Reply.Model, d.Reply.Grant = op.Call, q.Model, op.Reserve.Grant
	return nil
}

// replyWithRefusal tells the program why its model call or that call's answer is refused. If it has only to wait, the run shows that.
func (d *decider) replyWithRefusal(r *Run, op *Op) {
	if d.Reply.Why = r.refusal(); d.Reply.Why == nil && op.Why != nil {
		d.Reply.Why = op.Why
		if !r.Status.Over() {
			d.park(r, op)
		}
	}
}

// exchangeFor finds the Exchange of a request that was sent before. For a new one it makes an Exchange,
// and passes the new turns to the loop rules.
func (d *decider) exchangeFor(r *Run, q *ModelRequest) *Exchange {
	s := d.task.Session
	if q.Answers == 0 {
		return &Exchange{Agent: q.Agent}
	}
	if x := s.exchange(func(x *Exchange) bool { return x.History == q.History && x.Prompt == q.Prompt && x.Model == q.Model }); x != nil {
		d.followHandoff(r, q, cmp.Or(q.Agent, x.Agent), nil)
		return x
	}
	x := Exchange{Model: q.Model, Prompt: q.Prompt, History: q.History, Basis: s.basisOf(q)}
	switch sibling := s.exchange(func(x *Exchange) bool { return x.History == q.History }); {
	case len(s.Exchanges) == 0:
		x.Excused = d.judgeEarlierTurns(r, q.Messages)
		d.followHandoff(r, q, q.Agent, nil)
	case sibling != nil: // another agent or model is shown a history that the run already knows
		x.Excused = true
		d.followHandoff(r, q, q.Agent, nil)
	default:
		x.Excused = d.readLatestTurn(r, q)
	}
	x.Agent = s.Agent
	s.Exchanges = appendBounded(s.Exchanges, maxExchanges, x)
	return &s.Exchanges[len(s.Exchanges)-1]
}

// basisOf finds the last reported usage of a request's conversation.
func (s *Session) basisOf(q *ModelRequest) *guard.Basis {
	x := s.exchange(func(x *Exchange) bool { return x.Basis != nil && x.Model == q.Model && x.History == q.Extends })
	extends := x != nil
	if !extends {
		// The program may have rewritten its history. A request of another size, or with documents, could be another conversation's.
		x = s.exchange(func(x *Exchange) bool {
			b := x.Basis
			return b != nil && x.Model == q.Model && (q.Stateful || x.Prompt == q.Prompt && b.Documents == 0 && b.Tokens < 2*q.Demand.Tokens && q.Demand.Tokens < 2*b.Tokens)
		})
	}
	var basis guard.Basis
	if x != nil {
		basis = *x.Basis
	}
	if !extends {
		basis.Most = 0 // it serves for the estimate, but bounds nothing
	}
	if q.Kept > 0 {
		// All that the request holds is new.
		basis.Tokens, basis.Most, basis.Documents, basis.Used.Input, basis.Used.Output = 0, 0, 0, q.Kept, 0
	} else if x == nil || q.Stateful {
		return nil
	}
	return &basis
}

// settleGuardedModel books a model call that the gateway made, and decides whether the program gets its answer.
func (d *decider) settleGuardedModel(r *Run, op *Op, result *Result) {
	grant := op.Reserve.Grant
	basis := d.chargeModel(r, op, result)
	r.drop(op)
	x := d.task.Session.exchange(func(x *Exchange) bool { return x.Call == op.Call })
	if x == nil {
		x = &Exchange{Agent: op.Agent, Number: r.Steps, Excused: true}
	}
	if x.Attempts++; basis != nil {
		x.Basis = basis
	}
	if result != d.in.Result {
		return // it was lost with its node, and nobody waits for a Reply
	}
	d.forgetPayloads()
	d.Reply = &Reply{}
	if result.Truncated && grant.ShrunkBy != "" {
		d.tripShrunk(r, grant)
		d.Reply.Why = r.refusal()
	}
	if result.Fault != nil {
		if interrupted(result.Fault) && (r.Status.Over() || d.switchedOff(op)) {
			d.replyWithRefusal(r, op)
		}
		return
	}
	var answer chat.Message
	if result.Output != "" {
		answer = load[chat.Message](d, result.Output)
	}
	if d.Reply.Why == nil && !d.withholds(r, answer) && result.Output != "" {
		x.Attempts = 0
		d.takeGuardedAnswer(r, x, result.Output, answer)
	}
}

// withholds keeps an answer from a program that would go on to call a tool that is switched off, or to pass a ceiling.
func (d *decider) withholds(r *Run, answer chat.Message) bool {
	var names []string
	var calls, writes, transfers int
	for _, call := range answer.Calls {
		names = append(names, call.Name)
		if transfer, ok := guard.TransferOf(call); ok && !transfer.Returns {
			transfers = 1
		} else {
			calls++
		}
		if d.task.Limits.Effects != 0 && d.tool(clip(call.Name)).Writes {
			writes++
		}
	}
	if traffic := d.in.Traffic; traffic != nil && traffic.SwitchedOffTool != "" {
		names = append(names, traffic.SwitchedOffTool)
	}
	for _, name := range names {
		op := &Op{Kind: ToolOp, Name: clip(name)}
		if r.Status.Over() {
			op.Why = whyBlocked(d.blockOf(op))
		} else if d.switchedOff(op) {
			op.Why = cmp.Or(op.Why, r.Why)
		}
		if op.Why != nil {
			d.replyWithRefusal(r, op)
			return true
		}
	}
	used, most := r.Usage, d.task.Limits
	if !r.halted() && (calls > 0 && d.trip(r, guard.Ceiling(guard.ToolCallLimit, used.ToolCalls+calls-1, most.ToolCalls)) ||
		writes > 0 && d.trip(r, guard.Ceiling(guard.EffectLimit, used.Effects+writes-1, most.Effects)) ||
		transfers > 0 && d.trip(r, guard.Ceiling(guard.HandoffLimit, used.Handoffs, most.Handoffs))) {
		d.Reply.Why = r.refusal()
	}
	return d.Reply.Why != nil
}
