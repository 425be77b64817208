package sdks_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

// withKeepAlives stands before a gateway, and puts its keep-alive between every two events of a stream. So no test waits for one.
func withKeepAlives(t *testing.T, gateway string) string {
	target, err := url.Parse(gateway)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		if !strings.HasPrefix(r.Header.Get("Content-Type"), "text/event-stream") {
			return nil
		}
		defer r.Body.Close()
		stream, err := io.ReadAll(r.Body)
		events := bytes.SplitAfter(bytes.TrimSpace(stream), []byte("\n\n"))
		_, path, _ := strings.Cut(r.Request.URL.Path, "/v1")
		_, first, _ := bytes.Cut(events[0], []byte("data: "))
		kept := protocol.Kept{Path: path, Body: first}
		stream = append(kept.KeepAlive(protocol.Progress{}), bytes.Join(events, kept.KeepAlive(protocol.Progress{Begun: true}))...)
		r.Body = io.NopCloser(bytes.NewReader(append(stream, "\n\n"...)))
		return err
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL
}

// checkGate has each conversation's call edited or rejected. The provider is strict, so the second turn shows that the history is valid.
func checkGate(t *testing.T, program string, args []string) {
	opening := sim.Reply{Thinking: "They want the weather.", Text: "One moment."}
	const gated, other = `{"city":"Oslo"}`, `{"city":"Bergen"}`
	for _, c := range []struct {
		name, action string
		reply        sim.Reply
		want         []string
	}{
		{"edited", "edit", opening.And("lookup", other).And("lookup", gated), []string{"Bergen", "Lima"}},
		{"rejected", "reject", opening.And("lookup", gated), []string{"Not there."}},
		{"rejected between two others", "reject", opening.And("search", other).And("book", gated).And("search", `{"city":"Turku"}`), []string{"Bergen", "Not there.", "Turku"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			app := apptest.Start(t, apptest.Options{
				Config: `tools: {lookup: {approve_when: 'args.city == "Oslo"'}, book: {effect: irreversible}}`,
				Model: sim.Strict(func(r sim.Request) sim.Reply {
					if strings.HasPrefix(r.Input(), "What") && r.Turn() == 0 {
						return c.reply
					}
					return sim.Say("It is sunny.")
				}),
			})
			base := withKeepAlives(t, app.URL)
			wait := start(t, program, append(args, base+"/gateway/main/v1", base+"/gateway/claude", app.Key)...)
			for range conversations {
				var item gjson.Result
				apptest.Eventually(t, "a call is held", func() bool {
					item = app.Do(http.MethodGet, "/api/v1/reviews", nil).OK().JSON("items.0")
					return item.Exists()
				})
				command := map[string]any{"version": item.Get("version").Int(), "reason": "Not there."}
				if c.action == "edit" {
					command["value"] = map[string]string{"city": "Lima"}
				}
				app.Do(http.MethodPost, "/api/v1/reviews/"+item.Get("id").Str+"/"+c.action, command).OK()
			}
			outcomes := wait()
			for _, name := range conversations {
				require.Empty(t, outcomes[name].Raised, name)
				turns := gjson.ParseBytes(outcomes[name].Parsed).Array()
				for _, part := range append(c.want, "One moment.") {
					require.Contains(t, turns[0].Raw, part, name)
				}
				require.NotContains(t, turns[0].Raw, "Oslo", name)
				require.Contains(t, turns[1].Raw, "It is sunny.", name)
			}
		})
	}
}
