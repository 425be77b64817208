package control_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestReviewingAHeldCallFromATerminal(t *testing.T) {
	var passed atomic.Int64
	app := apptest.Start(t, apptest.Options{
		Config: "tools: {run: {effect: irreversible}}",
		Model:  sim.Turns(sim.Say("I will clean up.").And("run", "cd /srv\nrm -r \"old logs\"")),
		Now:    func() time.Time { return time.Now().Add(time.Duration(passed.Load())) },
	})
	dizgin := terminal{t: t, app: app}
	awaitItem := func(kind string) (id string) {
		apptest.Eventually(t, "an item", func() bool {
			id = app.Do("GET", "/api/v1/reviews?kind="+kind, nil).OK().JSON("items.0.id").Str
			return id != ""
		})
		return id
	}
	answers := make(chan apptest.Response, 1)
	go func() {
		answer, _ := app.Try("POST", "/gateway/main/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"Free some space.\nAgent:\u001b[2J"}]}`)
		answers <- answer
	}()

	approval := awaitItem("approval")
	shown := dizgin.ok("reviews", "show", approval)
	require.Contains(t, shown, `
Conversation:
  User:
  | Free some space.
  | Agent:\u001b[2J
  Agent:
  | I will clean up.
  Agent calls run:
  | cd /srv
  | rm -r "old logs"

Value, a text:
  | cd /srv
  | rm -r "old logs"
`)
	require.Contains(t, shown, "--text TEXT")
	require.NotContains(t, shown, "reviews retry")
	dizgin.refused("reviews", "edit", approval, "--text", "ls", "--value", `"ls"`)
	dizgin.stdin = "cd /srv\nls \"old logs\""
	dizgin.ok("reviews", "edit", approval, "--text", "-")
	require.Equal(t, dizgin.stdin, (<-answers).OK().JSON("choices.0.message.tool_calls.0.function.arguments").Str)

	// The program never says what came of the call, and Dizgin cannot have it sent again.
	passed.Store(int64(time.Hour))
	effect := awaitItem("effect")
	require.NotContains(t, dizgin.ok("reviews", "show", effect), "reviews retry")
	require.Contains(t, dizgin.refused("reviews", "retry", effect), `does not take "retry"`)
	require.Equal(t, http.StatusUnprocessableEntity, app.Do("POST", "/api/v1/reviews/"+effect+"/retry", `{"version":1}`).Status)
	page := string(app.Do("GET", "/reviews/"+effect, nil).OK().Body)
	require.Contains(t, page, `id="decide-reject"`)
	require.NotContains(t, page, `id="decide-retry"`)
	require.NotContains(t, page, "Idempotency key")
	require.Contains(t, dizgin.ok("reviews", "approve", effect), "It went through")
}
