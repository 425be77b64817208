package web_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	// traceMarkup would set window.injected if a page took it for HTML.
	traceMarkup = `<img src=x onerror="window.injected=1">`

	traceLoop = `
name: loop
on_trip: stop
agents:
  researcher: {model: main/m, prompt: 'Search for ` + traceMarkup + `', tools: [search]}
steps: [{id: look, agent: researcher}]
`
	traceApproval = `
name: approval
steps: [{id: ask, review: input}]
`
	traceLabels = `
name: labels
limits: {cost_usd: 90}
agents:
  labeller:
    model: main/m
    prompt: Label each record.
    max_output_tokens: 100
    output: {type: object, required: [label], properties: {label: {type: string}}}
steps:
  - {id: label, fan_out: {over: input.records, id: id, batch: 1, concurrency: 32, agent: labeller}}
`
	traceHugeBytes = 5 << 20
)

// traceHuge fetches a result of traceHugeBytes, then labels its input with a hundred events a record.
func traceHuge() string {
	return strings.NewReplacer("name: labels", "name: huge", "cost_usd: 90", "cost_usd: 90, tool_calls: 99999", "max_output_tokens: 100", "max_output_tokens: 4000",
		"Label each record.", "Be noisy.", "steps:", "steps:\n  - {id: fetch, tool: dump}").Replace(traceLabels)
}

func traceRecords(count int) string {
	records := make([]string, count)
	for i := range records {
		records[i] = fmt.Sprintf(`{"id":%d}`, i+1)
	}
	return `{"records":[` + strings.Join(records, ",") + `]}`
}

// traceWorld has a labeller, and a researcher that loops. Each search waits for gate, unless that is nil.
func traceWorld(gate <-chan struct{}) apptest.Options {
	return apptest.Options{
		Config: `
tenants: {other: {}, private: {payloads: digests}}
tools:
  search: {description: Search., url: $TOOLS/search, effect: read, timeout: 2m, input: {type: object}}
  dump: {description: Dump., url: $TOOLS/dump, effect: read, input: {type: object}}
`,
		Model: func(r sim.Request) sim.Reply {
			if strings.HasPrefix(r.System(), "Be noisy.") && r.Turn() == 0 {
				// Each of these is refused without a call, which is the quickest way to many events.
				var reply sim.Reply
				for i := range 95 {
					reply = reply.And("dump", map[string]int{"n": i})
				}
				return reply
			}
			if id := gjson.Get(r.Input(), "records.0.id"); id.Exists() {
				return sim.Say(`{"records":[{"id":` + id.Raw + `,"label":"=fine"}]}`)
			}
			return sim.Call("search", map[string]string{"query": "needle"})
		},
		Tools: map[string]http.HandlerFunc{
			"search": func(w http.ResponseWriter, r *http.Request) {
				if _, _ = io.Copy(io.Discard, r.Body); gate != nil {
					select {
					case <-gate:
					case <-r.Context().Done():
					}
				}
				_, _ = io.WriteString(w, "nothing but "+traceMarkup)
			},
			"dump": func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, strings.Repeat("word ", traceHugeBytes/5))
			},
		},
	}
}

// guardedRun makes one call through the gateway, and gives its run.
func guardedRun(t *testing.T, client apptest.Client, headers ...string) string {
	t.Helper()
	request := map[string]any{"model": "m", "messages": []map[string]string{{"role": "user", "content": "haystack"}}}
	return client.Do(http.MethodPost, "/gateway/main/v1/chat/completions", request, headers...).OK().Header.Get("X-Dizgin-Run-Id")
}
