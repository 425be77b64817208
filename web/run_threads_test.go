package web_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	releaseTask = "Ship the release, and tell me how it went."
	buildTask   = "Watch the build of the release branch until it has finished."
	notesTask   = "Find the notes that the team wrote for this release " + traceMarkup
	sumUpTask   = "Sum up the work so far."
	summary     = "The build has passed on every platform, but nobody could find any notes for the release."
	enough      = "Leave that, and just say goodbye."
)

// releaseModel plays a lead with two sub-agents: one waits for a build, and the other loops.
func releaseModel(r sim.Request) sim.Reply {
	said := r.Texts(chat.User)
	switch last := r.Messages[len(r.Messages)-1].Text; {
	case last == enough:
		return sim.Say("Goodbye, then. Do call again when there is more to ship.")
	case last == sumUpTask:
		return sim.Say(summary)
	case strings.Contains(r.Input(), summary):
		return sim.Say("It is shipped, though with no notes.")
	case r.Input() == releaseTask && len(said) == 1:
		return sim.Turns(sim.Call("Task", map[string]string{"prompt": buildTask}), sim.Call("Task", map[string]string{"prompt": notesTask}))(r)
	case strings.Contains(last, "passed") && strings.Contains(r.Input(), buildTask):
		return sim.Say("The build passed on all platforms.")
	case strings.Contains(r.Input(), buildTask):
		return sim.Call("wait_for_build", map[string]string{"branch": "release"})
	}
	return sim.Call("search", map[string]string{"query": "notes"})
}

// chatter is an outside program's conversation through the gateway.
type chatter struct {
	client   apptest.Client
	name     string
	messages []any
}

func (c *chatter) say(role, text string) *chatter {
	c.messages = append(c.messages, map[string]string{"role": role, "content": text})
	return c
}

// ask makes one model call, and gives the id of the tool call in its answer, if it has one.
func (c *chatter) ask() (run, call string) {
	response := c.client.Do(http.MethodPost, "/gateway/main/v1/chat/completions", map[string]any{"model": "m", "messages": c.messages},
		"X-Dizgin-Run", c.name, "X-Dizgin-Workflow", "releases", "X-Dizgin-Version", "v1")
	if response.Status == http.StatusOK {
		c.messages = append(c.messages, json.RawMessage(response.JSON("choices.0.message").Raw))
	}
	return response.Header.Get("X-Dizgin-Run-Id"), response.JSON("choices.0.message.tool_calls.0.id").Str
}

func (c *chatter) answer(call, result string) {
	c.messages = append(c.messages, map[string]string{"role": "tool", "tool_call_id": call, "content": result})
}

// work goes on until the model is done or the gateway refuses. The nth call of a tool has result(n).
func (c *chatter) work(result func(n int) string) (run string) {
	for n := 1; ; n++ {
		run, call := c.ask()
		if call == "" {
			return run
		}
		c.answer(call, result(n))
	}
}

func (c *chatter) embed(text string) {
	c.client.Do(http.MethodPost, "/gateway/main/v1/embeddings", map[string]string{"model": "m", "input": text}, "X-Dizgin-Run", c.name).OK()
}

func nothingFound(int) string { return "nothing found" }

// passesAfter is a build that is still running at its first check and at that many more.
func passesAfter(polls int) func(int) string {
	return func(n int) string {
		if n <= 1+polls {
			return "running"
		}
		return "passed"
	}
}

// shipRelease runs releaseModel's story, and gives the run and the conversation of the sub-agent that waited.
func shipRelease(client apptest.Client) (run string, builder *chatter) {
	begin := func(system, task string) *chatter {
		return (&chatter{client: client, name: "release"}).say("system", system).say("user", task)
	}
	lead, builder := begin("You lead.", releaseTask), begin("You work.", buildTask)
	run, call := lead.ask()
	for i := range 3 {
		lead.embed(fmt.Sprint("page ", i))
	}
	builder.work(passesAfter(12))
	lead.answer(call, "The build passed on all platforms.")
	_, call = lead.ask()
	begin("You work.", notesTask).work(nothingFound)
	lead.answer(call, "The sub-agent failed.")
	lead.say("user", sumUpTask).ask()
	lead = begin("You lead.", "This continues an earlier conversation: "+summary)
	lead.embed("the summary")
	lead.ask()
	return run, builder
}

// rowNames lists the rows that a selector finds, each with the number of the step that it begins.
func rowNames(b *browsertest.Browser, rows string) []string {
	return browsertest.Eval[[]string](b, `[...document.querySelectorAll("`+rows+` > .span-line")].map(
		line => (line.querySelector(".span-number").textContent.trim() + " " + line.querySelector("strong").textContent).trim())`)
}

func graphLabels(b *browsertest.Browser) []string {
	b.WaitFor(".graph .label")
	return browsertest.Eval[[]string](b, `[...document.querySelectorAll(".graph .label")].map(label => label.textContent)`)
}

func TestThreadsInTheBrowser(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: releaseModel})
	run, builder := shipRelease(app.Client)
	b := browserAs(t, app, apptest.Admin, "/runs/"+run)

	require.Equal(t, []string{
		"1 agent", "3 embeddings", "Task", "1 Task", "2 agent", "Task", "2 Task", "3 Compaction", "Embedding", "4 agent",
	}, rowNames(b, "#timeline > .span"))
	require.Equal(t, []string{"agent", "embeddings", "Task", "wait_for_build", "search"}, graphLabels(b))
	require.Contains(t, b.Text("#run"), "1 sub-agent did not succeed")
	require.Equal(t, "sub-agent Task", b.Text(".callout .chip"))
	require.NotContains(t, b.Text("#run-top"), "without progress")
	require.Regexp(t, `Steps, longest thread\s+4 of 500`, b.Text(".run-budgets"))
	requireNoInjection(t, b)
	b.Inspect("sub-agents")
	b.Go(app.URL + "/runs/" + run + "?graph=calls&tab=handoffs")
	b.WaitFor(".graph .label")
	b.Screenshot("sub-agents-by-call")

	b.Go(app.URL + "/runs/" + run + "-1")
	require.Equal(t, []string{
		"agent → Task", "1 Task", "wait_for_build", "Waited: 12 checks", "14 Task", "wait_for_build", "15 Task", "Task → agent",
	}, rowNames(b, "#timeline > .span"))
	require.NotRegexp(t, `repeat|duplicate|wasted|progress`, b.Text("#run"))
	require.Equal(t, "/runs?version=v1&workflow=releases", browsertest.Eval[string](b, `document.querySelector("#run-top a.mono").getAttribute("href")`))
	b.Inspect("waiting")
	openFirstRow(b, "fold")
	b.Wait(`document.querySelectorAll("[data-kind=fold] [data-kind=tool]").length === 12`)

	// The page of a sub-agent that has succeeded still follows it.
	builder.say("user", enough).ask()
	b.WaitText("Asked again")
	require.Len(t, app.Events(run+"-1", kernel.RunContinued), 1)

	b.Go(app.URL + "/runs/" + run + "-2")
	require.Contains(t, b.Text("#reason"), "Its caller could go on without it")
	b.Inspect("stopped-sub-agent")

	watchAStopBeLifted(t, app, b)
}

func watchAStopBeLifted(t *testing.T, app *apptest.App, b *browsertest.Browser) {
	const looping = `document.querySelector(".graph [data-tone=warn]") !== null`
	person := (&chatter{client: app.Client, name: "chat"}).say("user", "Look for the notes.")
	b.Go(app.URL + "/runs/" + person.work(nothingFound))
	b.WaitText("Stopped: repeated action")
	b.Wait(looping)

	person.say("user", enough).ask()
	b.WaitText("a person sent a new message")
	b.Wait("!(" + looping + ")")
	b.Wait(`!/Stopped: |without progress/.test(document.querySelector("#run").innerText)`)

	person.say("user", "One more thing: who wrote the last ones?").ask()
	b.WaitText("Cost, since last message")
	b.WaitText("In all, this run has taken 5 steps")
	b.Inspect("stop-lifted")
}

func TestASubAgentsContentIsForWhoeverMayReadItsTask(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: releaseModel, Config: "gateway: {limits: {steps: 90}}"}, func(t *testing.T, app *apptest.App) {
		own := app.As(auth.Runner, "default")
		run, _ := shipRelease(own)
		owner := stranger(t, app)
		owner.post("/signin", url.Values{"key": {own.Key}})
		for _, path := range []string{"/runs/" + run + "-1", "/runs/" + run + "-1?tab=input"} {
			require.Contains(t, openedPage(owner, path), buildTask)
			require.NotContains(t, openedPage(visitorAs(t, app, auth.Runner, "default"), path), buildTask)
			require.NotContains(t, openedPage(visitorAs(t, app, auth.Viewer, ""), path), buildTask)
		}
		stopped := visitorAs(t, app, auth.Operator, "").get("/runs/" + run + "-2").HTML
		require.NotContains(t, stopped, "/resume")
		require.Regexp(t, `>Steps</span>.{0,100}>22</strong>\s*of 90`, stopped)
	})
}

func TestAHostedWaitFoldsAsWaiting(t *testing.T) {
	var checks atomic.Int64
	app := apptest.Start(t, apptest.Options{
		Model:  releaseModel,
		Config: "tools: {wait_for_build: {description: Wait., url: $TOOLS/build, effect: read, input: {type: object}}}",
		Tools: map[string]http.HandlerFunc{"build": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, passesAfter(12)(int(checks.Add(1))))
		}},
	})
	run := app.Run(`
name: build
agents:
  watcher: {model: main/m, prompt: Watch., tools: [wait_for_build]}
steps: [{id: watch, agent: watcher}]
`, fmt.Sprintf("%q", buildTask))
	require.Equal(t, kernel.Succeeded, run.Status, run.Message)
	v := visitorAs(t, app, auth.Operator, "")
	require.Contains(t, v.get("/runs/"+run.ID).HTML, "Waited: 12 checks")
	require.NotContains(t, v.get("/runs/"+run.ID).HTML, "the same calls")
	require.NotContains(t, openedPage(v, "/runs/"+run.ID), "duplicate")
}
