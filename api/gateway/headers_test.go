package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAProgramsSessionIDNamesItsRun(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	trace := func(digit string) string { return "00-" + strings.Repeat(digit, 32) + "-00f067aa0ba902b7-01" }
	run := func(headers ...string) string {
		return runOf(app.Do(http.MethodPost, chatPath, chatAPI.ask("Hi. "+strings.Join(headers, " ")), headers...).OK())
	}
	for _, name := range []string{"X-Claude-Code-Session-Id", "session-id", "session_id", "x-opencode-session-id"} {
		first := run(name, name+"1", "traceparent", trace("1"))
		require.Equal(t, first, run(name, name+"1", "traceparent", trace("2")), name)
		require.NotEqual(t, first, run(name, name+"2", "traceparent", trace("1")), name)
		require.NotEqual(t, first, run(name, name+"1", runHeader, "mine"), name)
	}
	require.Equal(t, run("x-opencode-session-id", "parent"), run("x-opencode-session-id", "child", "x-opencode-parent-session-id", "parent"))
	require.Equal(t, run("traceparent", trace("3")), run("session-id", strings.Repeat("x", 300), "traceparent", trace("3")), "an id that makes no name is passed over")
}

func TestOnlyHeadersThatDescribeTheProgramPass(t *testing.T) {
	passing := []string{
		"User-Agent", "originator", "session-id", "session_id", "thread-id", "x-client-request-id", "x-codex-turn-metadata", "x-codex-beta-features",
		"x-openai-subagent", "x-openai-internal-codex-responses-lite", "x-app", "x-claude-code-agent-id", "x-opencode-session-id", "x-session-affinity",
	}
	kept := []string{
		"Cookie", "Proxy-Authorization", "api-key", "OpenAI-Organization", "OpenAI-Project", "ChatGPT-Account-Id", "anthropic-workspace-id", "X-Forwarded-For",
		"x-openai-organization", "x-openai-project-id", "x-openai-actor-authorization", "x-codex-access-token", "x-opencode-api-key", "X-Dizgin-Agent",
	}
	var headers []string
	for _, name := range append(passing, kept...) {
		headers = append(headers, name, "mine")
	}
	got := make(chan http.Header, 1)
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		got <- r.Header
		return sim.Say("Hello.")
	}})
	for _, a := range apis {
		app.Do(http.MethodPost, a.path, a.ask("Hi."), headers...).OK()
		header := <-got
		for _, name := range passing {
			require.Equal(t, "mine", header.Get(name), name)
		}
		for _, name := range kept {
			require.Empty(t, header.Get(name), name)
		}
	}
}
