package kernel_test

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

func scenarioFiles(t *testing.T) []string {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

// TestScenarios runs the scripts in testdata. The README there lists their commands.
func TestScenarios(t *testing.T) {
	for _, file := range scenarioFiles(t) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			var s *scenario
			var script, marked []datadriven.TestData
			datadriven.RunTest(t, file, func(t *testing.T, d *datadriven.TestData) string {
				switch d.Cmd {
				case "workflow", "guarded":
					s, script, marked = newScenario(t), nil, nil
				case "mark":
					marked = script[:len(script):len(script)]
					return ""
				case "rewind":
					require.NotEmpty(t, marked, "%s: there is no mark", d.Pos)
					s, script = newScenario(t), marked
					for _, earlier := range marked {
						s.run(&earlier)
					}
					return ""
				}
				require.NotNil(t, s, "%s: a scenario begins with workflow or guarded", d.Pos)
				script = append(script, *d)
				return s.run(d)
			})
		})
	}
}

// A scenario stands in for everything around the kernel: the store, the clock and the node.
type scenario struct {
	*testing.T
	world
	workflow *workflow.Workflow
	policy   *kernel.Policy
	payloads payloads
	now      int64
	node     string
	tasks    map[string]*task
	// task is the one that commands go to.
	task    *task
	program program
	// lastResult is what REF stands for in a model's call.
	lastResult kernel.Ref
	// keyLetters gives a letter to each digest that an idempotency key has shown.
	keyLetters map[string]string
}

type task struct {
	id string
	// state is the stored form, from which each decision starts.
	state []byte
	// replayed gets the same inputs as recorded, with no World, and is never stored.
	replayed kernel.Task
	// items are the open review items.
	items []kernel.Item
	// charged adds up the ledger's lines, and moved the changes to the tenant's balance.
	charged money.Micros
	moved   kernel.Move
}

func newScenario(t *testing.T) *scenario {
	return &scenario{
		T: t, world: newWorld(), now: time.Date(2027, time.January, 15, 12, 0, 0, 0, time.UTC).UnixMilli(), node: "node",
		payloads: payloads{stored: map[kernel.Ref][]byte{}, fresh: map[kernel.Ref][]byte{}},
		tasks:    map[string]*task{}, keyLetters: map[string]string{},
	}
}

func (s *scenario) run(d *datadriven.TestData) string {
	do, ok := commands[d.Cmd]
	if !ok {
		d.Fatalf(s, "there is no command %q", d.Cmd)
	}
	c := &command{TestData: d, t: s.T, read: map[string]bool{}}
	s.now += c.duration("after").Milliseconds()
	brief := c.flag("brief")
	in := do(s, c)
	c.checkAllRead()
	if in == nil {
		return ""
	}
	return s.decide(in, brief)
}

// load gives the task as it is stored.
func (s *scenario) load() *kernel.Task {
	if s.task.state == nil {
		return &kernel.Task{}
	}
	t, err := kernel.Decode(s.task.state)
	require.NoError(s, err)
	return t
}

// decide applies an input, commits the decision, and says what came of it.
func (s *scenario) decide(in *kernel.Input, brief bool) string {
	defer clear(s.payloads.fresh)
	in.At, in.Node, s.world.task = s.now, s.node, s.task.id
	t := s.load()
	decision, err := kernel.Decide(t, in, kernel.Env{Workflow: s.workflow, Payloads: s.payloads, World: &s.world})
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return "refused: " + p.Code + ": " + p.Message
	} else if err != nil {
		return "refused: " + err.Error()
	}
	s.task.state, err = t.Encode()
	require.NoError(s, err)
	s.checkReplay(in, decision)
	s.checkBooks(t, decision)
	output := s.describe(t, decision, brief)
	s.commit(in, decision)
	return output
}

// checkReplay decides the input again from its recorded form alone.
func (s *scenario) checkReplay(in *kernel.Input, live *kernel.Decision) {
	var recorded kernel.Input
	require.NoError(s, json.Unmarshal(s.marshal(in), &recorded))
	again, err := kernel.Decide(&s.task.replayed, &recorded, kernel.Env{Workflow: s.workflow, Payloads: s.payloads})
	require.NoError(s, err, "the replay refused the input")
	require.JSONEq(s, string(s.marshal(live)), string(s.marshal(again)), "the replay came to another decision")
	state, err := s.task.replayed.Encode()
	require.NoError(s, err)
	require.JSONEq(s, string(s.task.state), string(state), "the replay came to another state")
}

// checkBooks holds the task's usage, the ledger and the tenant's balance to the same figures.
func (s *scenario) checkBooks(t *kernel.Task, decision *kernel.Decision) {
	books, used := s.task, t.Root.Usage
	for _, charge := range decision.Charges {
		books.charged += charge.Cost
	}
	for _, move := range decision.Moves {
		books.moved.Spent += move.Spent
		books.moved.Reserved += move.Reserved
	}
	require.Equal(s, used.Cost, books.charged, "the ledger")
	require.Equal(s, kernel.Move{Spent: used.Cost, Reserved: used.Reserved}, books.moved, "the tenant's balance")
	if len(t.OpenCalls()) == 0 {
		require.Zero(s, used.Reserved, "money is reserved with no call open")
		require.Zero(s, used.ReservedTokens, "tokens are reserved with no call open")
	}
}

func (s *scenario) commit(in *kernel.Input, decision *kernel.Decision) {
	for ref, body := range s.payloads.fresh {
		if !decision.Forget || slices.Contains(decision.Keep, ref) {
			s.payloads.stored[ref] = body
		}
	}
	for _, ref := range decision.Erase {
		delete(s.payloads.stored, ref)
	}
	s.task.updateItems(in.Verdict, decision)
	s.world.commit(decision)
}

func (s *scenario) marshal(v any) []byte {
	body, err := json.Marshal(v)
	require.NoError(s, err)
	return body
}

// payloads keeps those of the decision under way apart, since it may be refused or have them forgotten.
type payloads struct{ stored, fresh map[kernel.Ref][]byte }

func (p payloads) Get(ref kernel.Ref) []byte {
	if body, ok := p.fresh[ref]; ok {
		return body
	}
	return p.stored[ref]
}

func (p payloads) Put(body []byte) kernel.Ref {
	ref := kernel.Digest(body)
	p.fresh[ref] = body
	return ref
}
