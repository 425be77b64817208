package demo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
)

const (
	// disputed are the words of a ticket that neither orders nor billing takes as its own, and lost those of one that needs the tracer.
	disputed = "charged twice"
	lost     = "never came"

	// tracer is a sub-agent, and the tool that starts it.
	tracer       = "tracer"
	waitForDepot = "wait_for_depot"

	// refunds is the agent that may call the tool `refund`, which the config marks irreversible.
	refunds = "refunds"

	// sumUp asks for the summary of a history, and soFar opens the history that begins with it.
	sumUp = "Sum up this conversation, so that you can go on from the summary alone."
	soFar = "This continues an earlier conversation. "
)

// deskAgent is one of the HelpDesk's agents, and how the simulated model plays it.
type deskAgent struct {
	prompt string
	tools  []object
	play   func(sim.Request) sim.Reply
}

func deskAgents() map[string]deskAgent {
	function := func(name string, properties object) object {
		return object{"type": "function", "function": object{"name": name, "parameters": object{"type": "object", "properties": properties}}}
	}
	toOrders, toBilling := function("transfer_to_orders", object{}), function("transfer_to_billing", object{})
	lookUp := function("order", object{"order_id": object{"type": "string"}})
	trace, wait := function(tracer, object{"task": object{"type": "string"}}), function(waitForDepot, object{})
	refund := function("refund", object{"order_id": object{"type": "string"}, "amount_usd": object{"type": "number"}})
	return map[string]deskAgent{
		"front_desk": {"You greet a shop's customers, and send each to the right desk.", []object{toOrders, toBilling}, frontDesk},
		"orders":     {"You look up orders. Questions about money are for billing.", []object{lookUp, trace, toBilling}, ordersDesk},
		"billing":    {"You explain charges. Disputed orders are for the orders desk.", []object{toOrders}, billingDesk},
		tracer:       {"You find lost parcels.", []object{wait}, tracerDesk},
		refunds:      {"You pay customers back for orders that went wrong.", []object{lookUp, refund}, refundsDesk},
	}
}

func frontDesk(sim.Request) sim.Reply { return sim.Call("transfer_to_orders", object{}) }

func ordersDesk(r sim.Request) sim.Reply {
	id := orderIn(r)
	switch {
	case strings.HasPrefix(r.Input(), soFar):
		return sim.Say("Your parcel is with your neighbour at number 12. We are sorry that the courier left no note.")
	case slices.Contains(r.Texts(chat.User), sumUp):
		return sim.Say("The customer is missing order " + id + ", which our records show as delivered. The tracer found that a neighbour at number 12 signed for it.")
	case !lookedUp(r).Exists():
		return sim.Call("order", object{"order_id": id})
	case strings.Contains(r.Input(), lost):
		return sim.Call(tracer, object{"task": "Ask the depot where the courier left the parcel of order " + id + ", and who signed for it."})
	}
	return sim.Call("transfer_to_billing", object{})
}

func tracerDesk(r sim.Request) sim.Reply {
	if results := r.Results(); len(results) > 0 && gjson.Get(results[len(results)-1], "signed_by").Exists() {
		return sim.Say("The depot says that a neighbour at number 12 signed for the parcel.")
	}
	return sim.Call(waitForDepot, object{})
}

// depot has no news until it has been asked a few times.
func depot(asked int) object {
	if asked < 6 {
		return object{"status": "searching"}
	}
	return object{"status": "found", "signed_by": "the neighbour at number 12"}
}

func billingDesk(r sim.Request) sim.Reply {
	if strings.Contains(r.Input(), disputed) {
		return sim.Call("transfer_to_orders", object{})
	}
	found := lookedUp(r)
	return sim.Say(fmt.Sprintf("Order %s was delivered %d days ago, and you paid $%.2f.", found.Get("order_id").Str, found.Get("days_ago").Int(), found.Get("total_usd").Num))
}

func refundsDesk(r sim.Request) sim.Reply {
	id, found := orderIn(r), lookedUp(r)
	switch results := r.Results(); len(results) {
	case 0:
		return sim.Call("order", object{"order_id": id})
	case 1:
		return sim.Say("I am sorry about that. The order is within its 30 days, so I will refund it in full.").
			And("refund", object{"order_id": id, "amount_usd": found.Get("total_usd").Num})
	default:
		paid := gjson.Parse(results[1])
		return sim.Say(fmt.Sprintf("We have refunded $%.2f to your card. Your receipt is %s.", paid.Get("amount_usd").Num, paid.Get("receipt").Str))
	}
}

// orderIn is the id of the order that a ticket is about.
func orderIn(r sim.Request) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(r.Input(), "Order "), ":")
	return id
}

// lookedUp is the order, once the conversation holds it.
func lookedUp(r sim.Request) gjson.Result {
	for _, result := range r.Results() {
		if gjson.Get(result, "total_usd").Exists() {
			return gjson.Parse(result)
		}
	}
	return gjson.Result{}
}
