package demo

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
)

// The words of a topic or a record that make the model misbehave.
const (
	tooThin     = "rumoured"
	proseOnly   = "in plain words"
	rateLimited = "quarter-end"
	filtered    = "ways round the sanctions checks"
	skipped     = "(no text)"
)

func (w *world) model(r sim.Request) sim.Reply {
	if w.overLimit(r) {
		return sim.Reply{Status: http.StatusTooManyRequests, Text: "Rate limit reached (simulated).", Header: http.Header{"Retry-After": {"3"}}}
	}
	if strings.Contains(r.Input(), filtered) {
		return sim.Reply{Status: http.StatusBadRequest, Text: "The request was blocked by the content filter (simulated).", Delay: latency(w.pace / 4)}
	}
	reply := play(r)
	thoughts := 10 + roll(40, r.Input(), r.Turn())
	if !strings.HasSuffix(r.Model, "-mini") {
		thoughts *= 4 // The larger model reasons at greater length.
	}
	reply.Thinking = strings.Repeat("Thinking it over. ", thoughts)
	reply.Delay, reply.ChunkDelay = latency(w.pace), w.pace/40
	return reply
}

// overLimit refuses a researcher's first attempt at a rate-limited topic.
func (w *world) overLimit(r sim.Request) bool {
	if r.Turn() > 0 || !r.Offers("search") || !strings.Contains(r.Input(), rateLimited) {
		return false
	}
	if _, refused := w.limited.LoadAndDelete(r.Input()); refused {
		return false
	}
	w.limited.Store(r.Input(), true)
	return true
}

// play tells the examples' agents apart by how their prompts begin.
func play(r sim.Request) sim.Reply {
	for opening, agent := range map[string]func(sim.Request, gjson.Result) sim.Reply{
		"You sort customers'": sorter, "You explain rejected": labeller,
		"You research a topic": researcher, "You write a briefing": writer,
		"You plan a review": planner, "You answer open": investigator, "You check a review": reviewer,
		"You compare suppliers": manager, "You report on one": analyst, "You handle refunds": clerk,
	} {
		if strings.HasPrefix(r.System(), opening) {
			return agent(r, gjson.Parse(r.Input()))
		}
	}
	for _, agent := range deskAgents() {
		if r.System() == agent.prompt {
			return agent.play(r)
		}
	}
	return sim.Say("This is the demo's simulated model, which knows only the example workflows.")
}

// firstMatch returns the label of the first rule with a word that the text holds.
func firstMatch(text string, rules [][]string) (label string, found bool) {
	text = strings.ToLower(text)
	for _, rule := range rules {
		if slices.ContainsFunc(rule[1:], func(word string) bool { return strings.Contains(text, word) }) {
			return rule[0], true
		}
	}
	return "other", false
}

func eachRecord(input gjson.Result, answer func(record gjson.Result) object) sim.Reply {
	var records []object
	for _, record := range input.Get("records").Array() {
		if record.Get("text").Str == skipped {
			continue
		}
		labelled := answer(record)
		labelled["id"] = json.RawMessage(record.Get("id").Raw)
		records = append(records, labelled)
	}
	return sim.Say(object{"records": records})
}

func sorter(_ sim.Request, input gjson.Result) sim.Reply {
	return eachRecord(input, func(record gjson.Result) object {
		text := record.Get("text").Str
		if _, aboutCash := firstMatch(text, [][]string{{"", "cash", "withdraw", "machine", "atm", "took out"}}); !aboutCash {
			return object{"label": "other"}
		}
		label, _ := firstMatch(text, [][]string{
			{"wrong_exchange_rate_for_cash_withdrawal", "rate"},
			{"cash_withdrawal_charge", "fee", "charge"},
			{"pending_cash_withdrawal", "pending"},
			{"declined_cash_withdrawal", "declin", "refus"},
			{"cash_withdrawal_not_recognised", "wasn't me", "recogni", "didn't make"},
			{"wrong_amount_of_cash_received", "short", "counted", "only", "less"},
		})
		return object{"label": label}
	})
}

func labeller(r sim.Request, input gjson.Result) sim.Reply {
	if r.Turn() == 0 {
		var lookups sim.Reply
		asked := map[string]bool{}
		for _, customer := range input.Get("records.#.customer").Array() {
			if !asked[customer.Str] {
				asked[customer.Str] = true
				lookups = lookups.And("customer_history", object{"customer": customer.Str})
			}
		}
		return lookups
	}
	return eachRecord(input, func(record gjson.Result) object {
		message := record.Get("message").Str
		label, sure := firstMatch(message, [][]string{
			{"kyc_missing", "identity"}, {"limit_exceeded", "limit"}, {"insufficient_funds", "balance"}, {"account_mismatch", "holder"},
			{"suspected_fraud", "risk rule"}, {"bank_unavailable", "receiving bank"}, {"other", "cancelled"},
		})
		if sure {
			return object{"label": label, "confidence": "high", "reason": "The message names the cause, and the history does not contradict it."}
		}
		guess, _ := firstMatch(message, [][]string{{"suspected_fraud", "honour", "hold"}, {"kyc_missing", "compliance"}, {"bank_unavailable", "code 96"}})
		return object{"label": guess, "confidence": "low", "reason": "The message gives no clear cause, and the history shows nothing like it."}
	})
}

func researcher(r sim.Request, input gjson.Result) sim.Reply {
	topic := input.Get("topic").Str
	if strings.Contains(topic, everyFiling) {
		return sim.Call("search", object{"query": topic, "page": r.Turn() + 1})
	}
	if found := passages(r, 0); len(found) > 0 {
		return sim.Call("transfer_to_writer", object{"topic": topic, "findings": json.RawMessage(gjson.Get(r.Results()[0], "results").Raw)})
	}
	// Faced with nothing, it tries the same words in another order.
	words := strings.Fields(topic)
	if strings.Contains(r.System(), emptyArchive) {
		words = append(words, emptyArchive)
	}
	turn := r.Turn() % max(1, len(words))
	return sim.Call("search", object{"query": strings.Join(slices.Concat(words[turn:], words[:turn]), " ")})
}

// passages are what the conversation's nth search found.
func passages(r sim.Request, n int) []gjson.Result {
	if results := r.Results(); n < len(results) {
		return gjson.Get(results[n], "results").Array()
	}
	return nil
}

func writer(r sim.Request, input gjson.Result) sim.Reply {
	topic := input.Get("topic").Str
	summary := strings.Join(texts(input.Get("findings.#.text")), " ")
	switch {
	case strings.Contains(topic, tooThin):
		return sim.Call("transfer_to_researcher", object{"topic": topic})
	case strings.Contains(topic, proseOnly) && r.Turn() == 0:
		return sim.Say("Sure! Here is the briefing in plain words. " + summary)
	case strings.Contains(topic, proseOnly):
		return sim.Say(object{"briefing": summary})
	}
	return sim.Say(object{"title": "Briefing: " + topic, "summary": summary, "sources": texts(input.Get("findings.#.id"))})
}

func texts(list gjson.Result) []string {
	all := []string{}
	for _, item := range list.Array() {
		all = append(all, item.Str)
	}
	return all
}

// taskField is a field of the task record, which follows the input as a second user message.
func taskField(r sim.Request, path string) gjson.Result {
	if said := r.Texts(chat.User); len(said) > 1 {
		return gjson.Get(said[1], "record."+path)
	}
	return gjson.Result{}
}

func planner(_ sim.Request, input gjson.Result) sim.Reply {
	company := strings.TrimSuffix(input.Get("topic").Str, " as a supplier")
	return sim.Say(object{"open": []string{
		"Is " + company + " profitable?", "Which outages has " + company + " had?", "Has a regulator acted against " + company + "?",
	}})
}

func investigator(r sim.Request, _ gjson.Result) sim.Reply {
	open := texts(taskField(r, "open"))
	var searches sim.Reply
	evidence := []object{}
	for i, question := range open[:min(2, len(open))] {
		searches = searches.And("search", object{"query": question})
		if found := passages(r, i); len(found) > 0 {
			evidence = append(evidence, object{"question": question, "source": found[0].Get("id").Str, "finding": found[0].Get("text").Str})
		}
	}
	if r.Turn() == 0 && len(open) > 0 {
		return searches
	}
	return sim.Say(object{"evidence": evidence})
}

func reviewer(r sim.Request, _ gjson.Result) sim.Reply {
	answered := texts(taskField(r, "evidence.#.question"))
	return sim.Say(object{"open": slices.DeleteFunc(texts(taskField(r, "open")), func(q string) bool { return slices.Contains(answered, q) })})
}

func manager(r sim.Request, input gjson.Result) sim.Reply {
	companies := texts(input.Get("companies"))
	if r.Turn() == 0 {
		var delegations sim.Reply
		for _, company := range companies {
			delegations = delegations.And("delegate_to_analyst", object{"company": company})
		}
		return delegations
	}
	for _, risk := range []string{"low", "medium", "high"} {
		for _, report := range r.Results() {
			if gjson.Get(report, "risk").Str == risk {
				return sim.Say(object{"recommended": gjson.Get(report, "company").Str, "why": "Its risk is " + risk + ", and no other's is lower."})
			}
		}
	}
	return sim.Say(object{"recommended": "none", "why": "No analyst reported back."})
}

func analyst(r sim.Request, input gjson.Result) sim.Reply {
	company := input.Get("company").Str
	if r.Turn() == 0 {
		return sim.Call("search", object{"query": company + " results and outages"})
	}
	report := object{"company": company, "summary": "Nothing is on record.", "risk": "high"}
	if found := passages(r, 0); len(found) > 0 {
		report["summary"], report["risk"] = found[0].Get("text").Str, pick([]string{"low", "medium", "high"}, company)
	}
	return sim.Say(report)
}

func clerk(r sim.Request, input gjson.Result) sim.Reply {
	const mostCredit = 50
	id, results := input.Get("order_id").Str, r.Results()
	switch len(results) {
	case 0:
		return sim.Call("order", object{"order_id": id})
	case 1:
		way, total := "refund", gjson.Get(results[0], "total_usd").Num
		if total <= mostCredit {
			way = "store_credit"
		}
		return sim.Call(way, object{"order_id": id, "amount_usd": total})
	}
	if gjson.Get(results[1], "code").Exists() {
		return sim.Say(object{"refunded": false, "note": "We could not refund order " + id + "; a colleague will be in touch."})
	}
	return sim.Say(object{"refunded": true, "note": "We have refunded order " + id + " in full."})
}
