package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

const twoTenants = "tenants: {acme: {}, rival: {}}"

func TestRunIsNamedByHeaderPathOrTraceWithinItsTenant(t *testing.T) {
	apptest.Each(t, apptest.Options{Config: twoTenants}, func(t *testing.T, app *apptest.App) {
		acme, n := app.As(auth.Runner, "acme"), 0
		run := func(client apptest.Client, path string, headers ...string) string {
			n++
			return runOf(client.Do(http.MethodPost, path, chatAPI.ask(page(n)), headers...).OK())
		}
		named := run(acme, chatPath, runHeader, "job/7")
		require.Equal(t, named, run(acme, "/gateway/main/runs/job%2F7/v1/chat/completions"))
		require.Equal(t, named, run(app.Client, "/gateway/claude/runs/job%2F7/v1/messages", "X-Dizgin-Tenant", "acme"))
		require.NotEqual(t, named, run(app.As(auth.Runner, "rival"), chatPath, runHeader, "job/7"))

		const trace, noTrace = "00-4bf92f3577b34da6a3ce929d0e0e4736-", "00-00000000000000000000000000000000-00f067aa0ba902b7-01"
		require.Equal(t, run(acme, chatPath, "traceparent", trace+"00f067aa0ba902b7-01"), run(acme, chatPath, "traceparent", trace+"b7ad6b7169203331-01"))
		require.NotEqual(t, run(acme, chatPath, "traceparent", noTrace), run(acme, chatPath, "traceparent", noTrace))
	})
}

func TestFirstRequestsThatRaceForANameShareOneRun(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		ids := make([]string, 20)
		var callers sync.WaitGroup
		for i := range ids {
			callers.Go(func() {
				ids[i] = runOf(app.Do(http.MethodPost, chatPath, chatAPI.ask(page(i)), runHeader, "shared").OK())
			})
		}
		callers.Wait()
		require.Len(t, slices.Compact(ids), 1)
		require.Equal(t, 20, app.Get(ids[0]).Usage.Steps)
		app.RequireReplay(ids[0])
	})
}

// withCallID is a provider that gives every tool call the same id.
func withCallID(id string, script sim.Script) sim.Script {
	return func(r sim.Request) sim.Reply {
		reply := script(r)
		for i := range reply.Calls {
			reply.Calls[i].ID = id
		}
		return reply
	}
}

func TestUsersWithTheSamePromptHaveARunEach(t *testing.T) {
	models := map[string]sim.Script{
		"unique ids": pages(3), "call_0": withCallID("call_0", pages(3)), "one long id": withCallID("call_Xy12Ab34Cd56", pages(3)), "text": pages(0),
	}
	apptest.Each(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return models[r.System()](r) }}, func(t *testing.T, app *apptest.App) {
		for model := range models {
			// Each order says whose turn it is to make a call.
			for round, order := range []string{"aaaabbbb", "abababab", "abbaabba", "aabbbbaa", "baaabbba"} {
				users := map[rune]*program{}
				for _, who := range "ab" {
					users[who] = newProgram(chatAPI, app.Client, fmt.Sprint("Read the pages of book ", model, round))
					users[who].system, users[who].tool = model, page
				}
				for _, who := range order {
					p := users[who]
					if response, calls := p.step(); calls == 0 {
						response.OK()
						p.items = append(p.items, user(page(len(p.items))))
					}
				}
				// While two conversations are the same to the letter, nothing tells which of their runs is whose.
				both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(users['a'].runs, users['b'].runs))))
				require.Len(t, both, 2, "%s, in the order %s", model, order)
				for _, id := range both {
					require.Equal(t, 4, app.Get(id).Usage.Steps, "%s, in the order %s", model, order)
				}
				if model == "unique ids" || round <= 1 {
					require.NotEqual(t, users['a'].run(t), users['b'].run(t))
				}
			}
		}
	})
}

func TestReusedCallIDsNeitherMergeNorSplitRuns(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: withCallID("call_0", pages(3))}, func(t *testing.T, app *apptest.App) {
		a, b := newProgram(chatAPI, app.Client, "I am Ayşe."), newProgram(chatAPI, app.Client, "I am Burak.")
		a.tool, b.tool = page, page
		for range 4 {
			a.step()
			b.step()
		}
		require.NotEqual(t, a.run(t), b.run(t))
	})
}

func TestAnotherKeyDoesNotJoinARun(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: pages(2)})
	p := newProgram(chatAPI, app.Client, "Read the pages.")
	p.step()
	p.client = app.As(auth.Runner, "")
	p.step()
	require.NotEqual(t, p.runs[0], p.runs[1])
}

func TestRunIsFollowedThroughTrimmedHistoryAndMovingCacheMarks(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		if r.Input() == "Find it." {
			return searchesForever(r)
		}
		return sim.Say(page(r.Turn()))
	}})
	trimmed := newProgram(chatAPI, app.Client, "Find it.")
	response, calls := trimmed.step()
	for ; calls > 0; response, calls = trimmed.step() {
		trimmed.items = append(trimmed.items[:1:1], trimmed.items[len(trimmed.items)-2:]...)
	}
	requireRefused(t, response, "repeated_action")
	require.Equal(t, 3, app.Get(trimmed.run(t)).Usage.ToolCalls)

	cached := newProgram(messagesAPI, app.Client, "Hello.")
	for i := range 3 {
		last, text := len(cached.items), fmt.Sprint("Tell me about page ", i)
		cached.items = append(cached.items, object{"role": "user", "content": []any{object{"type": "text", "text": text, "cache_control": object{"type": "ephemeral"}}}})
		cached.finish().OK()
		cached.items[last] = user(text)
	}
	require.Equal(t, 3, app.Get(cached.run(t)).Usage.Steps)
}

func TestWhatAnotherTenantKeepsAtTheProviderIsRefused(t *testing.T) {
	apptest.Each(t, apptest.Options{Config: twoTenants}, func(t *testing.T, app *apptest.App) {
		acme, colleague, rival := app.As(auth.Runner, "acme"), app.As(auth.Operator, "acme"), app.As(auth.Runner, "rival")
		first := acme.Do(http.MethodPost, responsesPath, responsesAPI.ask("A secret.")).OK()
		file := []any{object{"role": "user", "content": []any{object{"type": "input_file", "file_id": "file-abc"}}}}
		search := []object{{"type": "file_search", "vector_store_ids": []string{"vs_1", "vs_2"}}}
		for member, value := range map[string]any{
			"previous_response_id": first.JSON("id").Str, "input": file, "conversation": "conv_1", "tools": search, "prompt": object{"id": "pmpt_1"},
		} {
			request := with(responsesAPI.ask("Say it again."), member, value)
			own := acme.Do(http.MethodPost, responsesPath, request).OK()
			require.NotEqual(t, runOf(own), runOf(colleague.Do(http.MethodPost, responsesPath, request).OK()))
			before := app.Provider.Calls()
			requireRefused(t, rival.Do(http.MethodPost, responsesPath, request), "foreign_reference")
			require.Equal(t, before, app.Provider.Calls())
		}
	})
}

func TestQuietRunEndsAndReopens(t *testing.T) {
	var c clock
	apptest.Each(t, apptest.Options{Model: pages(2), Now: c.now}, func(t *testing.T, app *apptest.App) {
		p := newProgram(chatAPI, app.Client, "Read the pages.")
		p.tool = page
		p.step()
		c.skip(t, app, 4*time.Minute)
		require.Equal(t, kernel.Running, app.Get(p.run(t)).Status)
		c.skip(t, app, 2*time.Minute)
		quiet := app.Get(p.run(t))
		require.Equal(t, []any{kernel.Ended, "quiet"}, []any{quiet.Status, quiet.Reason})
		require.Less(t, quiet.ElapsedMs, (4 * time.Minute).Milliseconds(), "the silence is not working time")

		app.Restart()
		p.client = app.Client
		p.finish().OK()
		require.Equal(t, kernel.Running, app.Get(p.run(t)).Status)
		c.skip(t, app, 6*time.Minute)
		run := app.Get(p.run(t))
		require.Equal(t, kernel.Ended, run.Status)
		require.Contains(t, string(run.Output), "I have read them all.")
		app.RequireReplay(run.ID)
	})
}

func TestLongConversationIsStoredOnce(t *testing.T) {
	const turns, resultBytes = 200, 500
	model := func(r sim.Request) sim.Reply { return sim.Call("read_page", object{"page": r.Turn()}) }
	apptest.Each(t, apptest.Options{Model: costing(1000, 10, model)}, func(t *testing.T, app *apptest.App) {
		p := newProgram(chatAPI, app.Client, "Read the pages.")
		p.system = strings.Repeat("Be careful. ", 1000)
		p.tool = func(n int) string { return (page(n) + strings.Repeat(" .", resultBytes))[:resultBytes] }
		stored := func() int64 {
			return number(t, app, `SELECT (SELECT SUM(LENGTH(body)) FROM payloads) + (SELECT SUM(LENGTH(input) + LENGTH(events) + COALESCE(LENGTH(pack), 0)) FROM transitions)`)
		}
		var sizes, states []int64
		for turn := 1; turn <= turns; turn++ {
			response, _ := p.step()
			if response.OK(); turn%50 == 0 {
				sizes, states = append(sizes, stored()), append(states, number(t, app, `SELECT LENGTH(state) FROM tasks`))
			}
		}
		require.InEpsilon(t, sizes[1]-sizes[0], sizes[3]-sizes[2], 0.02, "late turns take the room that early ones do")
		require.Less(t, sizes[3], int64(turns*(resultBytes+2000)))
		require.Less(t, states[3], int64(12<<10), "the state that each request rewrites: %v", states)
		for _, e := range app.Events(p.run(t), kernel.ModelCalled) {
			require.Len(t, e.Messages, 2, "call %d", e.Call)
		}
		app.RequireReplay(p.run(t))
	})
}
