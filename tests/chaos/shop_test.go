//go:build unix

package chaos

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/tests/apptest"
)

// Each order asks a model, then makes two writes. Dizgin can ask the bank whether a payment happened,
// but only a person can say whether a receipt was sent.
const orderWorkflow = `
name: order
on_trip: stop
agents: {clerk: {model: main/m, prompt: Check the order., max_output_tokens: 100}}
steps:
  - {id: check, agent: clerk}
  - {id: pay, tool: pay, args: input}
  - {id: receipt, tool: receipt, args: input}`

const (
	// callMicros is the price of one whole model call: 10 tokens in and 100 out.
	callMicros = 10*3 + 100*15
	// Every tightEvery-th order is the tight tenant's.
	tightEvery = 10
)

func tenantOf(order int) string {
	if order%tightEvery == 0 {
		return "tight"
	}
	return "default"
}

// shop is the world outside Dizgin. It ignores idempotency keys, so that whatever is sent twice happens twice.
type shop struct {
	*apptest.World
	// budget is the tight tenant's, in micro-dollars.
	budget int

	mu sync.Mutex
	// done counts by "check", "pay" or "receipt", and then by order. Under "bill" are the model's micro-dollars.
	done map[string]map[int]int
}

// newShop gives the tight tenant the money for about half of its share of that many orders. A call takes up to delay.
func newShop(t *testing.T, database string, orders int, delay time.Duration) *shop {
	s := &shop{budget: max(orders/tightEvery/2, 2) * callMicros, done: map[string]map[int]int{"check": {}, "pay": {}, "receipt": {}, "bill": {}}}
	write := func(what string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			args, _ := io.ReadAll(r.Body) // The tool server has it in memory.
			s.do(what, int(gjson.GetBytes(args, "order").Int()))
			time.Sleep(rand.N(delay))
			fmt.Fprint(w, `{"ok":true}`)
		}
	}
	s.World = apptest.NewWorld(t, apptest.Options{
		Database: database,
		Config: fmt.Sprintf(`
tenants:
  default: {budget_usd_per_day: 100000}
  tight: {budget_usd_per_day: %[1]f, budget_usd_per_month: %[1]f}
pools: {shop: {concurrency: 512}}
tools:
  pay: {url: $TOOLS/pay, effect: write, reconcile: $TOOLS/lookup, settles_within: 1s, pool: shop}
  receipt: {url: $TOOLS/receipt, effect: write, settles_within: 1s, pool: shop}`, float64(s.budget)/1e6),
		Model: func(r sim.Request) sim.Reply {
			order := int(gjson.Get(r.Input(), "order").Int())
			s.do("check", order)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.done["bill"][order] += callMicros - (100-int(r.MaxOutput))*15
			return sim.Reply{Text: "In order.", Usage: &money.Tokens{Input: 10, Output: 100}, Delay: rand.N(delay)}
		},
		Tools: map[string]http.HandlerFunc{"pay": write("pay"), "receipt": write("receipt"),
			"lookup": func(w http.ResponseWriter, r *http.Request) {
				question, _ := io.ReadAll(r.Body)
				fmt.Fprintf(w, `{"happened":%t}`, s.times("pay", int(gjson.GetBytes(question, "args.order").Int())) > 0)
			}},
	})
	return s
}

func (s *shop) do(what string, order int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done[what][order]++
}

func (s *shop) times(what string, order int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.done[what][order]
}
