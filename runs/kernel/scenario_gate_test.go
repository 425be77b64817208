package kernel_test

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/kernel"
)

// heldAnswer is an answer at the gate, as the gateway keeps it.
type heldAnswer struct {
	call    int
	message chat.Message
	thread  *thread
}

// hold sends an answer through the gate, if it calls a tool that is gated.
func (s *scenario) hold(c *command, result *kernel.Result, message chat.Message) *kernel.Traffic {
	hold := &kernel.HoldRequest{Key: cmp.Or(c.text("key"), "k"), Twin: c.flag("twin")}
	for place, call := range message.Calls {
		hold.Tools = append(hold.Tools, call.Name)
		if name := cmp.Or(c.text("code-names"), call.Name); s.tools[name].gated {
			gate := kernel.Gate{Place: place, AskID: call.ID, Called: call.Name, InCode: name != call.Name}
			hold.Calls = append(hold.Calls, kernel.GatedCall{Gate: gate, Tool: name, Args: s.put(call.Args)})
		}
	}
	if len(hold.Calls) == 0 {
		return nil
	}
	hold.Wire, hold.Waiter = s.put("the sealed answer"), s.waiter("a")
	s.program.held, s.program.answer = heldAnswer{result.Call, message, s.program.thread}, nil
	return &kernel.Traffic{Hold: hold}
}

func (s *scenario) waiter(claim string) kernel.Waiter {
	return kernel.Waiter{Claim: claim, Until: s.now + 240_000}
}

// collect asks for the held answer with the rulings that its state shows, as the gateway's second question does.
func (s *scenario) collect(c *command) kernel.Traffic {
	held := s.program.held
	collect := &kernel.Collect{Answer: held.call, Waiter: s.waiter(cmp.Or(c.text("claim"), "a")), Leaves: c.Cmd == "leave"}
	if c.flag("earlier") {
		collect.Until -= 60_000
	}
	first := &kernel.Input{At: s.now, Node: s.node, Traffic: &kernel.Traffic{Collect: new(*collect)}}
	decision, err := kernel.Decide(s.load(), first, kernel.Env{Payloads: s.payloads, World: &s.world})
	if err != nil || decision.Reply.Why != nil || decision.Reply.Final || collect.Leaves {
		return kernel.Traffic{Collect: collect}
	}
	given := chat.Message{Role: chat.Assistant, Text: held.message.Text}
	collect.Rulings = decision.Reply.Rulings
	for place, call := range held.message.Calls {
		if i := slices.IndexFunc(collect.Rulings, func(r kernel.Ruling) bool { return r.Place == place }); i >= 0 {
			call.Args, given.Text = string(s.payloads.Get(collect.Rulings[i].Args)), given.Text+collect.Rulings[i].Note
		}
		if call.Args != "" {
			given.Calls = append(given.Calls, call)
		}
	}
	collect.Output, held.thread.answer = s.payloads.Put(s.marshal(given)), &given
	return kernel.Traffic{Collect: collect}
}

func (o *output) heldReply(reply *kernel.Reply) {
	if !reply.Final {
		o.line("> reply: the answer is held")
		return
	}
	o.line("> reply: hand the answer out")
	for _, ruling := range reply.Rulings {
		o.line("  call", "place", ruling.Place+1, "args", o.payload(ruling.Args), "note", ruling.Note)
	}
}
