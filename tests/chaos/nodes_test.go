//go:build unix

package chaos

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// paced is a world whose tool answers one call for each value sent, and all of them once the channel is closed.
func paced(t *testing.T) (*apptest.World, chan<- struct{}) {
	t.Parallel()
	turns := make(chan struct{})
	return apptest.NewWorld(t, apptest.Options{
		Database: dbtest.Postgres(t), Config: "tools: {pay: {url: $TOOLS/pay, effect: write, timeout: 2m}}",
		Tools: map[string]http.HandlerFunc{"pay": func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-turns:
				_, _ = io.Copy(w, r.Body)
			case <-r.Context().Done():
			}
		}},
	}), turns
}

// startPayments starts a run of that many payments in a row.
func startPayments(node *apptest.Process, payments int) string {
	source := "name: payments\nsteps:\n"
	for i := range payments {
		source += fmt.Sprintf("  - {id: s%d, tool: pay, args: \"{'order': %d}\"}\n", i, i)
	}
	node.Do("POST", "/api/v1/workflows", source).OK()
	return node.Do("POST", "/api/v1/runs", `{"workflow":"payments"}`).OK().JSON("id").Str
}

func awaitStatus(node *apptest.Process, run string) string {
	return node.Do("GET", "/api/v1/runs/"+run+"?wait=60s", nil).OK().JSON("status").Str
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	w, _ := paced(t)
	apptest.Binary(t)
	nodes := make([]*apptest.Process, 4)
	var starting sync.WaitGroup
	for i := range nodes {
		starting.Go(func() { nodes[i] = w.Serve() })
	}
	starting.Wait()
	for _, node := range nodes {
		require.NotNil(t, node)
		apptest.Eventually(t, "the node is ready", func() bool { return ready(node) })
	}
	database := observe(t, w.Database)
	require.Zero(t, database.number(`SELECT count(*) - count(DISTINCT version_id) FROM dizgin_schema`))
	require.Zero(t, database.number(`SELECT count(*) - max(version) FROM river_migration`))
	require.Equal(t, len(nodes), database.number(`SELECT count(*) FROM nodes`))
}

func TestSIGTERMDrainsAndGivesUpTheLease(t *testing.T) {
	w, turns := paced(t)
	a, b := w.Serve(), w.Serve()
	run := startPayments(a, 3)
	apptest.Eventually(t, "the first payment is in flight", func() bool { return len(w.Tools.Calls("pay")) == 1 })
	require.NoError(t, a.Cmd.Process.Signal(syscall.SIGTERM))
	apptest.Eventually(t, "the node takes no requests", func() bool {
		_, err := a.Try("GET", "/readyz", nil)
		return err != nil
	})
	turns <- struct{}{}
	answered := time.Now()
	<-a.Exited()
	t.Logf("the node exited %.2f s after its last call ended", time.Since(answered).Seconds())
	require.Zero(t, a.Cmd.ProcessState.ExitCode(), a.Output())
	require.NotContains(t, a.Output(), "level=ERROR")
	require.Equal(t, 1, observe(t, w.Database).number(`SELECT count(*) FROM nodes`))

	close(turns)
	require.Equal(t, "succeeded", awaitStatus(b, run))
	require.Len(t, w.Tools.Calls("pay"), 3)
}

func TestASwitchHoldsOnTheOtherNodes(t *testing.T) {
	w, turns := paced(t)
	a, b := w.Serve(), w.Serve()
	refused := func() bool {
		answer := b.Do("POST", "/gateway/main/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"Hi"}]}`)
		return answer.Header.Get("X-Dizgin-Reason") == "kill_switch"
	}
	var slowest time.Duration
	for range 20 {
		apptest.Eventually(t, "the other node lets calls through", func() bool { return !refused() })
		id := a.Do("POST", "/api/v1/killswitches", `{"model":"main/m","action":"stop","reason":"a drill"}`).OK().JSON("id").Str
		set := time.Now()
		apptest.Eventually(t, "the other node refuses", refused)
		slowest = max(slowest, time.Since(set))
		a.Do("DELETE", "/api/v1/killswitches/"+id, nil).OK()
	}
	t.Logf("the slowest of 20 switches was refusing calls on another node after %d ms", slowest.Milliseconds())

	run := startPayments(b, 2)
	apptest.Eventually(t, "the first payment is in flight", func() bool { return len(w.Tools.Calls("pay")) == 1 })
	id := a.Do("POST", "/api/v1/killswitches", `{"tool":"pay","action":"pause","reason":"a drill"}`).OK().JSON("id").Str
	// However slow the machine is, a node has heard of the switch by now or admits nothing.
	time.Sleep(time.Second)
	close(turns)
	apptest.Eventually(t, "the run is parked", func() bool { return b.Do("GET", "/api/v1/runs/"+run, nil).JSON("reason").Str == "kill_switch" })
	require.Len(t, w.Tools.Calls("pay"), 1)
	a.Do("DELETE", "/api/v1/killswitches/"+id, nil).OK()
	require.Equal(t, "succeeded", awaitStatus(b, run))
}

func TestAViewerSeesAnotherNodesEventsWithNoGap(t *testing.T) {
	const payments = 30
	w, turns := paced(t)
	a, b := w.Serve(), w.Serve()
	run := startPayments(a, payments)
	socket, _, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(b.Base, "http")+"/api/v1/stream?after=0&run="+run,
		http.Header{"Authorization": {"Bearer " + apptest.AdminKey}})
	require.NoError(t, err)
	defer socket.Close()
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(apptest.Patience)))
	// At first each payment is answered only once the viewer has seen it begin; the rest come as fast as they can.
	var seen []string
	for called, ended := 0, false; !ended; {
		_, message, err := socket.ReadMessage()
		require.NoError(t, err)
		seen = append(seen, string(message))
		require.EqualValues(t, len(seen), gjson.GetBytes(message, "seq").Int())
		kind := gjson.GetBytes(message, "type").Str
		if ended = kind == "run_ended"; kind == "tool_called" {
			if called++; called < payments/2 {
				turns <- struct{}{}
			} else if called == payments/2 {
				close(turns)
			}
		}
	}
	require.JSONEq(t, a.Do("GET", "/api/v1/runs/"+run+"/events?limit=500", nil).OK().JSON("items").Raw, "["+strings.Join(seen, ",")+"]")
}
