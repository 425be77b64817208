package kernel_test

import (
	"cmp"

	"github.com/dizgin/dizgin/runs/kernel"
)

// serve asks Dizgin to make a call, as a request to /mcp does.
func (s *scenario) serve(c *command) kernel.Traffic {
	return kernel.Traffic{Served: &kernel.ServedRequest{
		Tool: c.word(), Args: s.put(cmp.Or(c.Input, "{}")), Caller: kernel.Ref(cmp.Or(c.text("key"), "k")),
		Joined: int(c.number("joined")), ByModel: c.flag("by-model"), MayBeGone: c.flag("may-be-gone"),
	}}
}

func (o *output) servedReply(reply *kernel.ServedReply) {
	switch why, outcome := reply.Why, reply.Outcome; {
	case why != nil:
		o.line("> reply: no outcome", "served", reply.Number, "reason", why.Reason, "on", why.On)
		if why.Reason != kernel.ReasonInFlight {
			o.sentence(why.Message)
		}
	case reply.Answer != nil, outcome == nil:
		o.line("> tell the open requests", "served", reply.Number, "answer", string(reply.Answer))
	default:
		o.line("> reply: outcome", "served", reply.Number, "late", reply.Late, "error", outcome.IsError, "made_by", outcome.MadeBy,
			"edited", outcome.Edited, "args", o.payload(reply.EditedArgs), "result", o.payload(outcome.Result))
	}
}
