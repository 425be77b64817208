package demo

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
)

// disputed are the words of a ticket that neither orders nor billing takes as its own.
const disputed = "charged twice"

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
	return map[string]deskAgent{
		"front_desk": {"You greet a shop's customers, and send each to the right desk.", []object{toOrders, toBilling}, frontDesk},
		"orders":     {"You look up orders. Questions about money are for billing.", []object{lookUp, toBilling}, ordersDesk},
		"billing":    {"You explain charges. Disputed orders are for the orders desk.", []object{toOrders}, billingDesk},
	}
}

func frontDesk(sim.Request) sim.Reply { return sim.Call("transfer_to_orders", object{}) }

func ordersDesk(r sim.Request) sim.Reply {
	if lookedUp(r).Exists() {
		return sim.Call("transfer_to_billing", object{})
	}
	id, _, _ := strings.Cut(strings.TrimPrefix(r.Input(), "Order "), ":")
	return sim.Call("order", object{"order_id": id})
}

func billingDesk(r sim.Request) sim.Reply {
	if strings.Contains(r.Input(), disputed) {
		return sim.Call("transfer_to_orders", object{})
	}
	found := lookedUp(r)
	return sim.Say(fmt.Sprintf("Order %s was delivered %d days ago, and you paid $%.2f.", found.Get("order_id").Str, found.Get("days_ago").Int(), found.Get("total_usd").Num))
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
