package simulation

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Nothing listens at these addresses: the schedule plays every call itself.
const serverConfig = `
providers: {main: {base_url: "http://127.0.0.1:1/v1"}}
prices: {main/m: {input: 3, output: 15}, main/spare: {input: 1, output: 2}}
tenants: {default: {budget_usd_per_day: 1000000}}
tools:
  search: {url: "http://127.0.0.1:1", effect: read, cache: true, cost_usd: 0.001}
  pay: {url: "http://127.0.0.1:1", effect: irreversible}
  book: {url: "http://127.0.0.1:1", effect: write, idempotent: true, cost_usd: 0.002}
  mail: {url: "http://127.0.0.1:1", effect: write, reconcile: "http://127.0.0.1:1/ask"}
  refund: {url: "http://127.0.0.1:1", effect: write, key: args.order}
`

const costLimit = 0.06

var workflows = map[string]string{
	"clerk": `
agents:
  clerk: {model: main/m, fallback: main/spare, prompt: clerk, tools: [search, pay, book, mail], max_output_tokens: 500}
steps:
  - {id: work, agent: clerk}
  - {id: refund, tool: refund, args: "{'order': input.shared}"}
`,
	"team": `
record: {notes: {initial: [], reducer: append}}
agents:
  manager: {model: main/m, prompt: manager, delegates: [helper], handoffs: [closer], max_output_tokens: 500}
  helper: {model: main/m, prompt: helper, tools: [book], writes: [notes], output: {type: object, properties: {notes: {type: array}}}, max_output_tokens: 500}
  closer: {model: main/m, prompt: closer, reads: [notes]}
steps:
  - {id: manage, agent: manager}
  - {id: sign, review: record.notes}
  - id: both
    parallel:
      - {id: a, tool: pay, args: "{'job': input.job}"}
      - {id: b, tool: mail, args: "{'job': input.job}"}
`,
	"sorter": `
agents:
  sorter: {model: main/m, prompt: sorter, max_output_tokens: 900, output: {type: object, required: [sure], properties: {sure: {type: boolean}}}}
steps:
  - {id: sort, fan_out: {over: input.records, batch: 2, concurrency: 3, agent: sorter}, review_when: "!item.sure"}
  - {id: refund, tool: refund, args: "{'order': input.shared}"}
`,
}

// outside is the models and tools, and the truth about what they did.
type outside struct {
	random *rand.Rand
	// done counts each write that took effect, by tool and arguments, and keys the idempotency keys that did.
	done map[string]int
	keys map[string]bool
	// delayed are the writes that have left and not arrived yet.
	delayed []delayedWrite
	// faulty is cleared for the end of a schedule, so that it can finish.
	faulty bool
}

type delayedWrite struct {
	kernel.Call
	arrives time.Time
}

// longestDelay is three leases, and just within the time that the tools are taken to settle in.
const longestDelay = 29 * time.Second

func isWrite(call kernel.Call) bool { return call.Writes && !call.Reconcile }

func (o *outside) delay(call kernel.Call, now time.Time) {
	o.delayed = append(o.delayed, delayedWrite{call, now.Add(time.Duration(o.random.Int64N(int64(longestDelay))))})
}

// catchUp carries out the delayed writes that have arrived by now.
func (o *outside) catchUp(now time.Time) {
	o.delayed = slices.DeleteFunc(o.delayed, func(w delayedWrite) bool {
		if !w.arrives.After(now) {
			o.write(w.Call)
		}
		return !w.arrives.After(now)
	})
}

// write takes effect every time, but for the one tool that honours keys.
func (o *outside) write(call kernel.Call) {
	if call.Tool != "book" || !o.keys[call.Key] {
		o.done[call.Tool+string(call.Args)]++
		o.keys[call.Key] = true
	}
}

func (o *outside) chance(p float64) bool { return o.faulty && o.random.Float64() < p }

func (s *schedule) answer(call kernel.Call) (kernel.Result, []byte) {
	result := kernel.Result{Call: call.Number}
	switch {
	case isWrite(call) && s.chance(0.08):
		s.faults["delayed past a timeout"]++
		s.delay(call, *s.now)
		result.Fault = &fault.Fault{Code: fault.Timeout, Retryable: true, Uncertain: true}
	case isWrite(call) && s.chance(0.09):
		if s.random.IntN(3) > 0 {
			s.faults["failed after writing"]++
			s.write(call)
		}
		result.Fault = &fault.Fault{Code: fault.Rejected, Uncertain: true, Ended: true}
	case s.chance(0.06):
		result.Fault = &fault.Fault{Code: fault.RateLimited, Retryable: true, RetryAfter: time.Duration(s.random.IntN(400)) * time.Second}
	case s.chance(0.02):
		result.Fault = &fault.Fault{Code: fault.Rejected}
	case s.chance(0.05):
		result.Fault = &fault.Fault{Code: fault.Timeout, Retryable: true, Uncertain: true}
	}
	if result.Fault != nil {
		return result, nil
	}
	output := []byte(`{"ok":true}`)
	switch {
	case call.Model != "":
		output, _ = json.Marshal(s.speak(call.Request))
		if !s.chance(0.05) {
			result.Usage = &money.Tokens{Input: 20, Output: call.Request.MaxOutput / 4}
		}
	case call.Reconcile:
		result.Happened = s.keys[call.Key]
	case call.Writes:
		s.write(call)
	}
	if s.chance(0.12) { // It was done, and the reply is lost.
		return kernel.Result{Call: call.Number, Fault: &fault.Fault{Code: fault.Timeout, Retryable: true, Uncertain: true}}, nil
	}
	return result, output
}

func (o *outside) speak(request chat.Request) chat.Message {
	role, _, _ := strings.Cut(request.Messages[0].Text, "\n")
	input, turn := gjson.Parse(request.Messages[1].Text), 0
	for _, m := range request.Messages {
		if m.Role == chat.Assistant {
			turn++
		}
	}
	reply := chat.Message{Role: chat.Assistant}
	ask := func(tool, format string, args ...any) {
		reply.Calls = append(reply.Calls, chat.ToolCall{ID: fmt.Sprint(turn, "-", len(reply.Calls)), Name: tool, Args: fmt.Sprintf(format, args...)})
	}
	job := input.Get("job").Raw
	switch {
	case role == "clerk" && turn == 0:
		ask("search", `{"job":%s}`, job)
		for _, tool := range []string{"pay", "book", "mail"} {
			ask(tool, `{"job":%s,"n":1}`, job)
		}
		ask("mail", `{"n":1,"job":%s}`, job)
	case role == "clerk" && turn == 1:
		ask("book", `{ "n": 1, "job": %s }`, job)
		ask("pay", `{"n":1,"job":%s}`, job)
	case role == "clerk" && o.chance(0.6):
		ask("search", `{"job":%s}`, job)
	case role == "manager" && turn == 0:
		ask("delegate_to_helper", `{"task":"first of %s"}`, input.Get("job"))
		ask("delegate_to_helper", `{"task":"second of %s"}`, input.Get("job"))
	case role == "manager":
		ask("transfer_to_closer", `{"task":"close"}`)
	case role == "helper" && turn == 0:
		ask("book", `%s`, input.Raw)
	case o.chance(0.1):
		reply.Text = "Sorry?"
	case role == "sorter":
		var records []string
		for _, id := range input.Get("records.#.id").Array() {
			records = append(records, fmt.Sprintf(`{"id":%s,"sure":%t}`, id.Raw, !o.chance(0.3)))
		}
		reply.Text = `{"records":[` + strings.Join(records, ",") + `]}`
	default:
		reply.Text = `{"notes":["done"]}`
	}
	return reply
}
