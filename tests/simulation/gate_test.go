package simulation

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/guarded/traffic"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

// gateSchedule plays two outside programs against the gate. Their connections drop, double and move between
// nodes, a release can be lost on its way, and a program can die before or after it runs a call.
type gateSchedule struct {
	*schedule
	programs []*program
	// effectKeys gives the idempotency key of each released call, by its tool and arguments.
	effectKeys map[string]string
}

// program is an agent's loop, with the part that the gateway plays for it.
type program struct {
	task    string
	history []map[string]any
	turn    int
	// held is the model call whose answer waits at the gate, and connections are those that ask for it.
	held        int
	answer      chat.Message
	connections []kernel.Waiter
	// delivered counts the connections that were handed a call of that answer.
	delivered int
	over      bool
}

const turnsOfAProgram = 3

func TestTheGateReleasesOnlyWhatWasApprovedAndOnlyOnce(t *testing.T) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		faults, count := map[string]int{}, *schedules
		if db.IsPostgres(location) {
			count = (count + 9) / 10
		}
		shared, seed := newRig(t, location, faults), *firstSeed
		defer func() {
			if t.Failed() {
				t.Logf("repeat with -seed %d -schedules 1", seed)
			}
		}()
		for ; seed < *firstSeed+count; seed++ {
			g := &gateSchedule{schedule: shared.schedule(seed), effectKeys: map[string]string{}}
			g.play()
			g.finish()
		}
		shared.checkLedger()
		require.Positive(t, faults["released"])
		t.Logf("%d schedules: %v", count, faults)
	})
}

func (g *gateSchedule) play() {
	g.boot(0)
	g.boot(1)
	for range 2 {
		n := g.anyNode()
		p := &program{task: n.Store.NewID(), history: []map[string]any{{"role": "user", "content": "Settle the orders."}}}
		start := &kernel.Start{
			Rules: kernel.Rules, Header: kernel.Header{ID: p.task, Tenant: "default", Workflow: "gateway"}, Policy: &kernel.Policy{StopOnTrip: true, QuietMs: 300_000},
		}
		_, err := n.Store.Apply(ctx, store.Change{Task: p.task, Origin: &store.Origin{By: "program"}, Input: func(*kernel.Task, kernel.Payloads) kernel.Input {
			return kernel.Input{Start: start, Traffic: &kernel.Traffic{}}
		}})
		require.NoError(g.t, err)
		g.programs, g.tasks = append(g.programs, p), append(g.tasks, p.task)
	}
	for turn := 1; ; turn++ {
		require.Less(g.t, turn, 3000, "the schedule does not come to rest")
		if g.faulty = turn < 150; g.chance(0.04) {
			g.boot(g.random.IntN(len(g.nodes)))
		}
		if g.chance(0.02) {
			g.interfere()
		}
		if p := g.programs[g.random.IntN(len(g.programs))]; !p.over && g.random.IntN(3) > 0 {
			g.step(p)
		} else if g.act(g.anyNode()) || g.programs[0].held+g.programs[1].held > 0 && g.faulty {
			continue
		} else if !g.wait() && g.programs[0].over && g.programs[1].over {
			return
		}
	}
}

func (g *gateSchedule) step(p *program) {
	switch {
	case p.held == 0:
		g.request(p)
	case len(p.connections) == 0 || g.chance(0.2):
		p.connections = append(p.connections, g.connection())
	case g.chance(0.1):
		p.connections = p.connections[1:]
	default:
		g.collect(p, p.connections[g.random.IntN(len(p.connections))])
	}
}

func (g *gateSchedule) connection() kernel.Waiter {
	return kernel.Waiter{Claim: rand.Text(), Until: g.now.Add(4 * time.Minute).UnixMilli()}
}

// send gives an input to some node. Its commit is nil if that failed.
func (g *gateSchedule) send(n *node, p *program, input func(*kernel.Task, kernel.Payloads) kernel.Input) *store.Commit {
	commit, err := g.commit(n, store.Change{Task: p.task, Input: input})
	if errors.Is(err, kernel.ErrNotHeld) {
		p.over = true
	} else {
		require.True(g.t, err == nil || errors.Is(err, errDisk) || problem.Is(err, problem.Unavailable), err)
	}
	return commit
}

func (g *gateSchedule) conversation(p *program) *traffic.Conversation {
	body, err := json.Marshal(map[string]any{"model": "m", "max_tokens": 100, "messages": p.history})
	require.NoError(g.t, err)
	request, err := protocol.ReadRequest(protocol.Chat, "/chat/completions", body)
	require.NoError(g.t, err)
	return traffic.Read(request, 0)
}

// request makes a model call. Both programs ask to refund the same orders, and one answer in two calls two tools.
func (g *gateSchedule) request(p *program) {
	n := g.anyNode()
	admitted := g.send(n, p, func(task *kernel.Task, payloads kernel.Payloads) kernel.Input {
		q := g.conversation(p).Request(task, payloads)
		q.Model = "main/m"
		return kernel.Input{Traffic: &kernel.Traffic{Model: q}}
	})
	if admitted == nil {
		return
	}
	if p.over = admitted.Reply.Why != nil; p.over {
		return
	}
	p.answer, p.delivered, p.connections = chat.Message{Role: chat.Assistant, Text: "Done."}, 0, []kernel.Waiter{g.connection()}
	if p.turn++; p.turn <= turnsOfAProgram {
		p.answer.Calls = []chat.ToolCall{{ID: fmt.Sprint("call_", p.turn), Name: "pay", Args: fmt.Sprintf(`{"job":"%s-%d"}`, p.task, p.turn)}}
		if g.random.IntN(2) == 0 {
			p.answer.Calls = append(p.answer.Calls, chat.ToolCall{ID: "call_r", Name: "refund", Args: fmt.Sprintf(`{"order":"%d-%d"}`, g.seed, g.random.IntN(2))})
		}
	}
	var settled *store.Commit
	for settled == nil {
		settled = g.send(n, p, func(_ *kernel.Task, payloads kernel.Payloads) kernel.Input {
			in := kernel.Input{Result: &kernel.Result{Call: admitted.Reply.Call, Output: payloads.Put(traffic.Encode(p.answer)), Usage: &money.Tokens{Input: 20, Output: 20}}}
			hold := &kernel.HoldRequest{Wire: payloads.Put([]byte("sealed")), Waiter: p.connections[0]}
			for place, call := range p.answer.Calls {
				gate := kernel.Gate{Place: place, AskID: call.ID, Called: call.Name}
				hold.Calls, in.Traffic = append(hold.Calls, kernel.GatedCall{Gate: gate, Tool: call.Name, Args: payloads.Put([]byte(call.Args))}), &kernel.Traffic{Hold: hold}
			}
			return in
		})
	}
	if p.over = !settled.Reply.Held; !p.over {
		p.held = admitted.Reply.Call
	}
}

// collect asks the gateway's two questions, each of any node.
func (g *gateSchedule) collect(p *program, connection kernel.Waiter) {
	ask := kernel.Collect{Answer: p.held, Waiter: connection}
	commit := g.send(g.anyNode(), p, func(*kernel.Task, kernel.Payloads) kernel.Input {
		return kernel.Input{Traffic: &kernel.Traffic{Collect: new(ask)}}
	})
	if commit == nil {
		return
	}
	given := g.under(p, commit.Reply.Rulings)
	if commit.Reply.Why == nil && !commit.Reply.Final {
		ask.Rulings, ask.Marks = commit.Reply.Rulings, &g.conversation(p).Give(chat.Reply{Message: given}, "").Marks
		commit = g.send(g.anyNode(), p, func(_ *kernel.Task, payloads kernel.Payloads) kernel.Input {
			ask.Output = payloads.Put(traffic.Encode(given))
			return kernel.Input{Traffic: &kernel.Traffic{Collect: new(ask)}}
		})
	}
	if commit == nil {
		return
	}
	for _, e := range commit.Effects {
		g.effectKeys[e.Tool+string(e.Args)] = e.Key
	}
	switch reply := commit.Reply; {
	case reply.Why != nil:
		p.over = reply.Why.On == ""
	case !reply.Final:
	case g.chance(0.1):
		g.faults["a commit's reply was lost"]++
	case g.chance(0.12):
		g.faults["a release was lost"]++
		p.connections = slices.DeleteFunc(p.connections, func(other kernel.Waiter) bool { return other == connection })
	default:
		g.receive(p, connection, g.under(p, reply.Rulings))
	}
}

// under gives the held answer as those rulings leave it.
func (g *gateSchedule) under(p *program, rulings []kernel.Ruling) chat.Message {
	given := chat.Message{Role: chat.Assistant, Text: p.answer.Text}
	for place, call := range p.answer.Calls {
		if i := slices.IndexFunc(rulings, func(r kernel.Ruling) bool { return r.Place == place }); i >= 0 {
			call.Args, given.Text = string(g.nodes[0].Store.Payloads(ctx, p.task).Get(rulings[i].Args)), given.Text+rulings[i].Note
		}
		if call.Args != "" {
			given.Calls = append(given.Calls, call)
		}
	}
	return given
}

// receive runs every call that a connection is handed. The program goes on once its other connections have had their answers too.
func (g *gateSchedule) receive(p *program, connection kernel.Waiter, given chat.Message) {
	p.connections = slices.DeleteFunc(p.connections, func(other kernel.Waiter) bool { return other == connection })
	if len(given.Calls) > 0 {
		p.delivered++
		require.Equal(g.t, 1, p.delivered, "an answer's calls were handed out twice")
		g.run(p, given)
	} else if len(p.connections) == 0 && p.delivered == 0 {
		p.history = append(p.history, map[string]any{"role": "assistant", "content": given.Text}, map[string]any{"role": "user", "content": fmt.Sprint("Go on with part ", p.turn)})
	}
	if len(p.connections) == 0 || p.over {
		p.held = 0
	}
}

func (g *gateSchedule) run(p *program, given chat.Message) {
	var calls, results []map[string]any
	for _, call := range given.Calls {
		args := string(kernel.Digest([]byte(call.Args)))
		require.True(g.t, call.Name != "pay" || g.approved[p.task+args], "a payment without approval")
		if p.over = p.over || g.chance(0.03); p.over {
			g.faults["a program died"]++
			return
		}
		g.faults["released"]++
		fails, result := g.chance(0.15), `{"paid":true}`
		if fails {
			result = "Error: the bank did not answer"
		}
		if !fails || g.random.IntN(2) == 0 {
			g.write(kernel.Call{Tool: call.Name, Args: []byte(call.Args), Key: g.effectKeys[call.Name+args]})
		}
		calls = append(calls, map[string]any{"id": call.ID, "type": "function", "function": map[string]any{"name": call.Name, "arguments": call.Args}})
		results = append(results, map[string]any{"role": "tool", "tool_call_id": call.ID, "content": result})
	}
	p.history = append(append(p.history, map[string]any{"role": "assistant", "content": given.Text, "tool_calls": calls}), results...)
}
