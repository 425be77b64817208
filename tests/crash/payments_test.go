package crash

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// bank pays whatever reaches it, and can say which idempotency keys it has paid under.
type bank struct {
	mu     sync.Mutex
	orders map[int64]int
	keys   map[string]bool
}

func newBank() *bank { return &bank{orders: map[int64]int{}, keys: map[string]bool{}} }

func (b *bank) pay(w http.ResponseWriter, r *http.Request) {
	args, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.orders[gjson.GetBytes(args, "order").Int()]++
	b.keys[r.Header.Get("Idempotency-Key")] = true
	paid(w, r)
}

func (b *bank) lookUp(w http.ResponseWriter, r *http.Request) {
	question, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	fmt.Fprintf(w, `{"happened":%t}`, b.keys[gjson.GetBytes(question, "key").Str])
}

func (b *bank) requirePaidOnce(t *testing.T, orders int) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	require.Len(t, b.orders, orders)
	for order, times := range b.orders {
		require.Equal(t, 1, times, "order %d", order)
	}
}

// shop is 100 runs that read an order and then pay it. They are copied while they read. The first 60 then finish, and the server stops.
type shop struct {
	*node
	bank *bank
	ids  []string
}

const orders, ordersPaid = 100, 60

func openShop(t *testing.T, database, settings string, takeCopy func(*node)) *shop {
	s, copied, stopped := &shop{bank: newBank()}, make(chan struct{}), make(chan struct{})
	look := func(w http.ResponseWriter, r *http.Request) {
		args, _ := io.ReadAll(r.Body)
		until := copied
		if gjson.GetBytes(args, "order").Int() >= ordersPaid {
			until = stopped
		}
		select {
		case <-until:
			fmt.Fprint(w, `{}`)
		case <-r.Context().Done():
		}
	}
	w := apptest.NewWorld(t, apptest.Options{
		Database: database, Tools: map[string]http.HandlerFunc{"look": look, "pay": s.bank.pay, "ask": s.bank.lookUp},
		Config: `tools: {look: {url: "$TOOLS/look", effect: read, timeout: 5m}, pay: {url: "$TOOLS/pay", settles_within: 1s, ` + settings + `}}`,
	})
	s.node = &node{w.Serve(), w, t}
	s.Do("POST", "/api/v1/workflows", "name: clerk\nsteps: [{id: look, tool: look, args: input}, {id: pay, tool: pay, args: input}]").OK()
	for order := range orders {
		s.ids = append(s.ids, s.begin(fmt.Sprintf(`{"order":%d}`, order)))
	}
	takeCopy(s.node)
	close(copied)
	for _, id := range s.ids[:ordersPaid] {
		if s.await(id).JSON("reason").Str == "approval" {
			s.decide(s.item(id), "approve").OK()
		}
		require.Equal(t, "succeeded", s.await(id).JSON("status").Str)
	}
	s.Kill()
	close(stopped)
	return s
}

func (n *node) run(args ...string) {
	output, err := n.Command(args...).CombinedOutput()
	require.NoError(n.t, err, "%s", output)
}

func (n *node) useDatabase(location string) {
	n.Database = location
	n.Configure(n.Config)
}

func backUp(n *node) { n.run("backup", "backup.db") }

// restoreBackup follows the docs.
func (s *shop) restoreBackup() {
	backup := filepath.Join(filepath.Dir(s.ConfigFile), "backup.db")
	if _, err := os.Stat(s.Database); err != nil {
		s.useDatabase(dbtest.Postgres(s.t))
		s.run("move", "--from", backup, s.Database)
		return
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		require.NoError(s.t, os.RemoveAll(s.Database+suffix))
	}
	require.NoError(s.t, os.Rename(backup, s.Database))
}

func (s *shop) serveAgain() {
	s.Process = s.Serve()
	require.Contains(s.t, s.Output(), "restored backup")
}

func (s *shop) requireAllPaidOnce() {
	for _, id := range s.ids {
		require.Equal(s.t, "succeeded", s.await(id).JSON("status").Str)
		require.True(s.t, s.Do("POST", "/api/v1/runs/"+id+"/replay", nil).OK().JSON("identical").Bool())
	}
	s.bank.requirePaidOnce(s.t, orders)
}

func TestAfterARestoreReconcileSaysWhatWasPaid(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		s := openShop(t, location, `reconcile: "$TOOLS/ask"`, backUp)
		s.restoreBackup()
		s.serveAgain()
		s.requireAllPaidOnce()

		asked := len(s.Tools.Calls("ask"))
		s.requireSound(s.begin(`{"order":100}`), "succeeded", orders+1)
		require.Len(t, s.Tools.Calls("ask"), asked, "a run that began after the restore is in no doubt")
		s.crash()
		require.NotContains(t, s.Output(), "restored backup")
	})
}

func TestAfterARestoreAPersonSaysWhatWasPaid(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"effect: write", "idempotent: true", "key: args.order"} {
		s := openShop(t, "", settings, backUp)
		s.restoreBackup()
		s.serveAgain()
		for _, id := range s.ids {
			require.Equal(t, "restored_backup", s.await(id).JSON("reason").Str)
		}
		s.bank.requirePaidOnce(t, ordersPaid)
		s.crash()
		for _, id := range s.ids[ordersPaid:] {
			s.decide(s.item(id), "retry").OK()
		}
		bulk := s.Do("POST", "/api/v1/reviews/bulk", `{"action":"approve","cause":"restored_backup"}`).OK()
		require.EqualValues(t, ordersPaid, bulk.JSON("decided").Int())
		s.requireAllPaidOnce()
	}
}

func TestAfterARestoreAnIrreversibleWriteThatWasNotMadeStillNeedsApproval(t *testing.T) {
	t.Parallel()
	s := openShop(t, "", `effect: irreversible, reconcile: "$TOOLS/ask"`, backUp)
	s.restoreBackup()
	s.serveAgain()
	for _, id := range s.ids[ordersPaid:] {
		require.Equal(t, "approval", s.await(id).JSON("reason").Str)
	}
	s.bank.requirePaidOnce(t, ordersPaid)
	for _, id := range s.ids[ordersPaid:] {
		s.decide(s.item(id), "approve").OK()
	}
	s.requireAllPaidOnce()
}

func TestAfterARestoreReconcileCannotClearAWriteThatMayHaveBeenWordedOtherwise(t *testing.T) {
	t.Parallel()
	const look = "steps: [{id: look, tool: look, args: input}, "
	for name, c := range map[string]struct{ flow, settings, reason string }{
		"an agent's words":   {"agents: {c: {model: main/m, prompt: Pay., tools: [pay]}}\n" + look + "{id: pay, agent: c}]", "", "restored_backup"},
		"a fresh quote":      {look + "{id: pay, tool: pay, args: steps.look}]", "", "restored_backup"},
		"a reviewer's edit":  {"steps: [{id: pay, tool: pay, args: input}]", "effect: irreversible", "restored_backup"},
		"but a business key": {look + "{id: pay, tool: pay, args: steps.look}]", "key: args.order", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var wording atomic.Int64
			s, copied := &shop{bank: newBank()}, make(chan struct{})
			args := func() string { return fmt.Sprintf(`{"order":7,"memo":%d}`, wording.Add(1)) }
			w := apptest.NewWorld(t, apptest.Options{
				Config: `tools: {look: {url: "$TOOLS/look", effect: read}, pay: {url: "$TOOLS/pay", settles_within: 1s, reconcile: "$TOOLS/ask", ` + c.settings + `}}`,
				Tools: map[string]http.HandlerFunc{"pay": s.bank.pay, "ask": s.bank.lookUp, "look": func(w http.ResponseWriter, _ *http.Request) {
					<-copied
					fmt.Fprint(w, args())
				}},
				Model: func(r sim.Request) sim.Reply {
					if r.Messages[len(r.Messages)-1].CallID != "" {
						return sim.Say("Done.")
					}
					return sim.Call("pay", args())
				},
			})
			s.node = &node{w.Serve(), w, t}
			s.Do("POST", "/api/v1/workflows", "name: clerk\n"+c.flow).OK()
			id, edited := s.begin(`{"order":7}`), c.settings == "effect: irreversible"
			backUp(s.node)
			close(copied)
			if edited {
				s.Do("POST", "/api/v1/reviews/"+s.item(id).Get("id").Str+"/edit", `{"version":1,"value":`+args()+`}`).OK()
			}
			require.Equal(t, "succeeded", s.await(id).JSON("status").Str)
			s.Kill()
			s.restoreBackup()
			s.serveAgain()
			if edited {
				s.decide(s.item(id), "approve").OK()
			}
			require.Equal(t, c.reason, s.await(id).JSON("reason").Str)
			if c.reason != "" {
				require.Contains(t, s.item(id).Get("message").Str, "perhaps with other arguments")
				s.decide(s.item(id), "approve").OK()
			}
			require.Equal(t, "succeeded", s.await(id).JSON("status").Str)
			require.True(t, s.Do("POST", "/api/v1/runs/"+id+"/replay", nil).OK().JSON("identical").Bool())
			s.bank.requirePaidOnce(t, 1)
		})
	}
}

func TestARestoredDumpOfPostgresIsRecognised(t *testing.T) {
	t.Parallel()
	var dump []byte
	s := openShop(t, dbtest.Postgres(t), `reconcile: "$TOOLS/ask"`, func(n *node) { dump = dbtest.Dump(t, n.Database) })
	s.useDatabase(dbtest.Load(t, dump))
	s.serveAgain()
	s.requireAllPaidOnce()
}

func TestASnapshotIsDeclaredRestored(t *testing.T) {
	t.Parallel()
	snapshot := filepath.Join(t.TempDir(), "snapshot")
	s := openShop(t, "", `reconcile: "$TOOLS/ask"`, func(n *node) {
		n.Kill()
		require.NoError(t, os.CopyFS(snapshot, os.DirFS(filepath.Dir(n.Database))))
		n.crash()
	})
	s.useDatabase(filepath.Join(snapshot, filepath.Base(s.Database)))
	s.run("restored")
	s.serveAgain()
	s.requireAllPaidOnce()
}

func TestAFileThatWasMovedAndIsServedAgainRepeatsNothing(t *testing.T) {
	t.Parallel()
	file := dbtest.SQLite(t)
	s := openShop(t, file, `reconcile: "$TOOLS/ask"`, func(n *node) {
		n.Kill()
		n.useDatabase(dbtest.Postgres(t))
		n.run("move", "--from", file, n.Database)
		n.crash()
		require.NotContains(t, n.Output(), "restored backup")
	})
	s.useDatabase(file)
	s.serveAgain()
	s.requireAllPaidOnce()
}

func TestAnMCPToolThatPaysAndThenRaisesIsNotCalledAgain(t *testing.T) {
	t.Parallel()
	var payments atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "pay", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
			payments.Add(1)
			return nil, nil, fmt.Errorf("the receipt printer is out of paper")
		})
	endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(endpoint.Close)
	w := apptest.NewWorld(t, apptest.Options{
		Config: fmt.Sprintf(`mcp: {bank: {url: %q, tools: {pay: {key: args.order}}}}`, endpoint.URL),
		Model:  sim.Turns(sim.Call("bank_pay", `{"order":7}`), sim.Call("bank_pay", `{"order":7}`), sim.Say("Done.")),
	})
	n := &node{w.Serve(), w, t}
	n.Do("POST", "/api/v1/workflows", "name: clerk\nagents: {clerk: {model: main/m, prompt: Pay., tools: [bank.pay]}}\nsteps: [{id: pay, agent: clerk}]").OK()
	id := n.begin(`{}`)
	require.Equal(t, "effect_unknown", n.await(id).JSON("reason").Str)
	require.Equal(t, `["unknown"]`, n.Do("GET", "/api/v1/effects", nil).JSON("items.#.status").Raw)
	require.Contains(t, n.item(id).Get("detail").Str, "out of paper")
	n.decide(n.item(id), "approve").OK()
	require.Equal(t, "succeeded", n.await(id).JSON("status").Str)
	require.EqualValues(t, 1, payments.Load())
}

// slowBank holds each request until arrive is called, and meanwhile says that nothing was paid.
func slowBank(t *testing.T, database, settings string) (n *node, b *bank, arrive func()) {
	b, arrived := newBank(), make(chan struct{})
	hold := func(w http.ResponseWriter, r *http.Request) {
		<-arrived
		b.pay(w, r)
	}
	w := apptest.NewWorld(t, apptest.Options{
		Database: database, Config: `tools: {pay: {url: "$TOOLS/pay", ` + settings + `}}`,
		Tools: map[string]http.HandlerFunc{"pay": hold, "ask": b.lookUp},
	})
	arrive = sync.OnceFunc(func() { close(arrived) })
	t.Cleanup(arrive)
	n = &node{w.Serve(), w, t}
	n.Do("POST", "/api/v1/workflows", "name: clerk\nsteps: [{id: pay, tool: pay, args: input}]").OK()
	return n, b, arrive
}

func (n *node) awaitMessage(id, words string) {
	apptest.Eventually(n.t, "the run says "+words, func() bool {
		return strings.Contains(n.Do("GET", "/api/v1/runs/"+id, nil).JSON("message").Str, words)
	})
}

func TestReconcileIsAskedAgainOnceATimedOutWriteCanNoLongerArrive(t *testing.T) {
	t.Parallel()
	n, b, arrive := slowBank(t, "", `timeout: 100ms, settles_within: 8s, reconcile: "$TOOLS/ask"`)
	id := n.begin(`{"order":1}`)
	n.awaitMessage(id, "may still arrive")
	arrive()
	n.requireSound(id, "succeeded", 1)
	b.requirePaidOnce(t, 1)
}

func TestAPersonCannotSayThatATimedOutWriteFailedWhileItMayArrive(t *testing.T) {
	t.Parallel()
	n, _, _ := slowBank(t, "", `timeout: 100ms`)
	id := n.begin(`{"order":1}`)
	require.Equal(t, "effect_unknown", n.await(id).JSON("reason").Str)
	for _, action := range []string{"retry", "reject"} {
		require.Equal(t, "may_still_arrive", n.decide(n.item(id), action).JSON("code").Str)
	}
	n.decide(n.item(id), "approve").OK()
	n.requireSound(id, "succeeded", 1)
}
