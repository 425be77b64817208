package observe_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func exporting(t *testing.T) (*apptest.App, *receiver) {
	r := newReceiver(t)
	options, _ := world("otlp: {endpoint: '" + r.URL + "', headers_env: {Authorization: OTLP_AUTH}}\n")
	options.Env["OTLP_AUTH"] = "Bearer collector-key"
	return apptest.Start(t, options), r
}

// received gives each span by its path from the root of its trace, once for each time that the path occurs.
func received(t *testing.T, r *receiver) (paths []string, byPath map[string]*trace.Span) {
	t.Helper()
	byID := map[string]*trace.Span{}
	for _, one := range r.got("/v1/traces", true) {
		require.Equal(t, "Bearer collector-key", one.header.Get("Authorization"))
		require.Equal(t, "application/x-protobuf", one.header.Get("Content-Type"))
		require.NotContains(t, string(one.body), private)
		var export collector.ExportTraceServiceRequest
		require.NoError(t, proto.Unmarshal(one.body, &export))
		for _, span := range export.ResourceSpans[0].ScopeSpans[0].Spans {
			require.Len(t, span.TraceId, 16)
			require.Len(t, span.SpanId, 8)
			require.NotContains(t, byID, string(span.TraceId)+string(span.SpanId))
			byID[string(span.TraceId)+string(span.SpanId)] = span
		}
	}
	byPath = map[string]*trace.Span{}
	for _, span := range byID {
		path := span.Name
		for up := span; len(up.ParentSpanId) > 0; {
			up = byID[string(up.TraceId)+string(up.ParentSpanId)]
			require.NotNil(t, up, "the parent of %s", path)
			path = up.Name + " > " + path
		}
		paths, byPath[path] = append(paths, path), span
	}
	slices.Sort(paths)
	return paths, byPath
}

func attributes(span *trace.Span) map[string]string {
	all := map[string]string{}
	for _, a := range span.Attributes {
		if all[a.Key] = a.Value.GetStringValue(); all[a.Key] == "" {
			all[a.Key] = fmt.Sprint(a.Value.GetIntValue())
		}
	}
	return all
}

func TestAHostedRunsSpansHaveTheirParentsAndNoContent(t *testing.T) {
	t.Parallel()
	app, r := exporting(t)
	run := app.Run(team, teamInput)
	require.Equal(t, kernel.Succeeded, run.Status, run.Message)
	app.Stop()

	const root, lead, worker = "invoke_workflow team", "invoke_workflow team > invoke_agent lead", "invoke_workflow team > invoke_agent lead > invoke_agent worker"
	const shard = root + " > shard label"
	paths, spans := received(t, r)
	require.ElementsMatch(t, []string{
		root, root + " > chat m", root + " > chat m",
		lead, lead + " > chat m", lead + " > chat m",
		worker, worker + " > chat m2", worker + " > chat m2", worker + " > execute_tool search", worker + " > execute_tool broken",
		shard, shard, shard + " > chat m", shard + " > chat m",
	}, paths)
	require.Equal(t, trace.Span_SPAN_KIND_CLIENT, spans[lead+" > chat m"].Kind)
	require.Subset(t, attributes(spans[lead+" > chat m"]), map[string]string{
		"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic", "gen_ai.request.model": "m", "gen_ai.agent.name": "lead",
		"gen_ai.conversation.id": run.ID, "gen_ai.usage.input_tokens": "1000", "gen_ai.usage.cache_read.input_tokens": "400", "gen_ai.usage.output_tokens": "10",
	})
	require.Equal(t, trace.Status_STATUS_CODE_ERROR, spans[worker+" > execute_tool broken"].Status.GetCode())
	require.NotEmpty(t, attributes(spans[worker+" > execute_tool broken"])["error.type"])
	require.Nil(t, spans[root].Status)
	require.EqualValues(t, run.CreatedAt.UnixNano(), spans[root].StartTimeUnixNano)
}

func TestSpansFitTogetherAcrossARestart(t *testing.T) {
	t.Parallel()
	app, r := exporting(t)
	run := app.Run("name: twice\nsteps: [{id: a, tool: search}, {id: ask, review: input}, {id: b, tool: broken}]\n", `{}`)
	app.Restart()
	decide(t, app, run.ID, "approve")
	app.Stop()
	paths, spans := received(t, r)
	require.Equal(t, []string{"invoke_workflow twice", "invoke_workflow twice > execute_tool broken", "invoke_workflow twice > execute_tool search"}, paths)
	require.Equal(t, "tool_failed", attributes(spans["invoke_workflow twice"])["error.type"])
}

func TestAGuardedRunHasSpansToo(t *testing.T) {
	t.Parallel()
	app, r := exporting(t)
	run := chat(app, "X-Dizgin-Workflow", "support", "X-Dizgin-Agent", "triage").Header.Get("X-Dizgin-Run-Id")
	app.Do("POST", "/api/v1/runs/"+run+"/cancel", `{}`).OK()
	app.Stop()
	paths, spans := received(t, r)
	require.Equal(t, []string{"invoke_workflow support", "invoke_workflow support > chat m"}, paths)
	require.Subset(t, attributes(spans[paths[1]]), map[string]string{"gen_ai.provider.name": "openai", "gen_ai.agent.name": "triage"})
}
