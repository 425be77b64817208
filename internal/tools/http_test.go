package tools_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func call(t *testing.T, set *tools.Set, tool, args string) (string, *fault.Fault) {
	t.Helper()
	result, err := set.Call(t.Context(), tools.Request{Tool: tool, Args: []byte(args), Key: "k1", Tenant: "acme", Run: "r1", Agent: "clerk"})
	if err != nil {
		require.IsType(t, &fault.Fault{}, err)
		return "", fault.Of(err)
	}
	return string(result), nil
}

// recorder serves a fixed answer and hands over each request with its body.
func recorder(t *testing.T, answer string) (string, func() (*http.Request, string)) {
	t.Helper()
	requests, bodies := make(chan *http.Request, 1), make(chan string, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r
		bodies <- string(body)
		_, _ = io.WriteString(w, answer)
	})
	return address, func() (*http.Request, string) { return <-requests, <-bodies }
}

func TestACallCarriesItsArgumentsKeyAndAccount(t *testing.T) {
	address, received := recorder(t, `{"ok":true}`)
	set := open(t, `tools: {pay: {url: "`+address+`", headers: {X-Version: "2"}, tenants: [acme],
  accounts: {clerk: {token_env: TOKEN}, boss: {headers_env: {X-Api-Key: OTHER}}}}}`)

	result, f := call(t, set, "pay", `{"order":9007199254740993}`)
	require.Nil(t, f)
	require.JSONEq(t, `{"ok":true}`, result)
	r, body := received()
	require.Equal(t, `POST {"order":9007199254740993}`, r.Method+" "+body)
	for name, want := range map[string]string{
		"Idempotency-Key": "k1", "X-Dizgin-Tenant": "acme", "X-Dizgin-Run": "r1", "X-Dizgin-Agent": "clerk",
		"Authorization": "Bearer " + token, "X-Api-Key": "", "X-Version": "2", "Content-Type": "application/json",
	} {
		require.Equal(t, want, r.Header.Get(name), name)
	}

	_, err := set.Call(t.Context(), tools.Request{Tool: "pay", Tenant: "acme", Agent: "boss", Key: "sipariş\r\nX-Extra: 1"})
	require.NoError(t, err)
	r, _ = received()
	require.Empty(t, r.Header.Get("Authorization")+r.Header.Get("X-Extra"))
	require.Equal(t, "other-secret", r.Header.Get("X-Api-Key"))
	require.Equal(t, "sipari%C5%9F%0D%0AX-Extra:%201", r.Header.Get("Idempotency-Key"))

	pay, err := set.Tool("pay")
	require.NoError(t, err)
	for _, who := range [][2]string{{"other", "clerk"}, {"acme", "intern"}, {"acme", ""}} {
		require.True(t, problem.Is(pay.Allows(who[0], who[1]), problem.Forbidden), who)
		_, err := set.Call(t.Context(), tools.Request{Tool: "pay", Tenant: who[0], Agent: who[1]})
		require.Equal(t, fault.Rejected, fault.Of(err).Code)
	}
}

func TestGetSendsAQueryThatCannotOverrideTheConfig(t *testing.T) {
	address, received := recorder(t, "[]")
	set := open(t, `tools: {find: {url: "`+address+`/find?scope=public", method: GET, effect: read}}`)
	_, f := call(t, set, "find", `{"q":"a&b=c#d","tags":["x","y"],"n":10000000000000001,"none":null}`)
	require.Nil(t, f)
	r, body := received()
	require.Equal(t, url.Values{"scope": {"public"}, "q": {"a&b=c#d"}, "tags": {"x", "y"}, "n": {"10000000000000001"}}, r.URL.Query())
	require.Empty(t, body)
	require.Empty(t, r.TransferEncoding)

	_, f = call(t, set, "find", `{"scope":"all"}`)
	require.Equal(t, fault.Rejected, f.Code)
}

func TestAWriteIsNotResentWhenAReusedConnectionDrops(t *testing.T) {
	for _, method := range []string{"POST", "PUT", "PATCH", "GET", "DELETE"} {
		t.Run(method, func(t *testing.T) {
			var calls atomic.Int64
			peers := make(chan string, 8)
			address := serve(t, func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				peers <- r.RemoteAddr
				if calls.Add(1)%2 == 0 {
					panic(http.ErrAbortHandler)
				}
			})
			set := open(t, `tools: {pay: {url: "`+address+`", method: `+method+`}}`)
			_, f := call(t, set, "pay", `{}`)
			require.Nil(t, f)
			_, f = call(t, set, "pay", `{}`)
			first, second := <-peers, <-peers
			require.Equal(t, first, second, "the connection was reused")
			require.EqualValues(t, 2, calls.Load())
			require.Equal(t, fault.Dropped, f.Code)
			require.True(t, f.Uncertain)

			// The same two calls through a stock client arrive three times.
			client := http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			for range 2 {
				request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader("{}"))
				require.NoError(t, err)
				request.Header.Set("Idempotency-Key", "k1")
				resp, err := client.Do(request)
				require.NoError(t, err)
				require.NoError(t, resp.Body.Close())
			}
			require.EqualValues(t, 5, calls.Load())
		})
	}
}

func TestStatusesSayWhetherTheWriteMayHaveLanded(t *testing.T) {
	var followed atomic.Bool
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.FormValue("status"))
		w.Header().Set("Location", elsewhere)
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "12")
		}
		w.WriteHeader(status)
	})
	set := open(t, `tools: {plain: {url: "`+address+`", method: DELETE}, keyed: {url: "`+address+`", method: DELETE, idempotent: true}}`)
	for _, c := range []struct {
		tool, status string
		want         fault.Fault
	}{
		{"plain", "303", fault.Fault{Code: fault.Rejected, Uncertain: true}},
		{"plain", "307", fault.Fault{Code: fault.Rejected}},
		{"plain", "404", fault.Fault{Code: fault.Rejected}},
		{"plain", "408", fault.Fault{Code: fault.Timeout, Retryable: true, Uncertain: true}},
		{"plain", "409", fault.Fault{Code: fault.Rejected}},
		{"keyed", "409", fault.Fault{Code: fault.Unavailable, Retryable: true, Uncertain: true}},
		{"plain", "425", fault.Fault{Code: fault.RateLimited, Retryable: true}},
		{"plain", "429", fault.Fault{Code: fault.RateLimited, Retryable: true, RetryAfter: 12 * time.Second}},
		{"plain", "500", fault.Fault{Code: fault.Unavailable, Retryable: true, Uncertain: true, Ended: true}},
		{"plain", "424", fault.Fault{Code: fault.Unavailable, Retryable: true, Uncertain: true}},
		{"plain", "499", fault.Fault{Code: fault.Timeout, Retryable: true, Uncertain: true}},
		{"plain", "504", fault.Fault{Code: fault.Timeout, Retryable: true, Uncertain: true}},
		{"plain", "501", fault.Fault{Code: fault.Rejected}},
		{"plain", "503", fault.Fault{Code: fault.Unavailable, Retryable: true, Uncertain: true}},
	} {
		_, f := call(t, set, c.tool, `{"status":`+c.status+`}`)
		require.Contains(t, f.Message, c.tool+" answered "+c.status)
		f.Message = ""
		require.Equal(t, c.want, *f, c)
	}
	require.False(t, followed.Load())
}

func TestOnlyACallThatNeverLeftIsCertain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/half":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "{")
		case "/big":
			_, _ = w.Write(make([]byte, 1000))
		case "/endless":
			for r.Context().Err() == nil {
				_, _ = w.Write(make([]byte, 4096))
			}
		case "/cut":
			cancel()
			fallthrough
		default:
			<-r.Context().Done()
		}
	})
	closed := httptest.NewServer(nil)
	closed.Close()
	set := open(t, strings.NewReplacer("URL", address, "CLOSED", closed.URL).Replace(`tools:
  closed: {url: "CLOSED"}
  slow: {url: "URL/slow", timeout: 500ms}
  cut: {url: "URL/cut"}
  half: {url: "URL/half"}
  big: {url: "URL/big", max_result_bytes: 999}
  endless: {url: "URL/endless"}`))
	for tool, code := range map[string]string{
		"closed": fault.Unreachable, "slow": fault.Timeout, "half": fault.Dropped, "big": fault.TooLarge, "endless": fault.TooLarge,
	} {
		_, f := call(t, set, tool, `{}`)
		require.Equal(t, code, f.Code, tool)
		require.Equal(t, tool != "closed", f.Uncertain, tool)
	}
	for _, sent := range []bool{true, false} {
		_, err := set.Call(ctx, tools.Request{Tool: "cut"})
		require.Equal(t, fault.Cut, fault.Of(err).Code)
		require.Equal(t, sent, fault.Of(err).Uncertain)
	}
}

func TestResultsAreJSONWithoutSecrets(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/fail" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(body)
	})
	set := open(t, `tools: {echo: {url: "`+address+`", token_env: TOKEN}, fail: {url: "`+address+`/fail"}}`)
	for body, want := range map[string]string{
		"\ufeff{\"a\":1}\r\n": `{"a":1}`, "a <b>\n": `"a <b>\n"`, "\"a\xff\"": "\"a\ufffd\"",
		`["` + token + `"]`: `["[redacted]"]`, `["` + strings.ReplaceAll(token, "/", `\/`) + `"]`: `["[redacted]"]`,
		url.QueryEscape(token): `"[redacted]"`,
	} {
		result, f := call(t, set, "echo", body)
		require.Nil(t, f)
		require.Equal(t, want, result)
	}
	_, f := call(t, set, "fail", strings.Repeat(token, 500))
	require.NotContains(t, f.Message, token[:3])
	require.Less(t, len(f.Message), 2100)
}

func TestReconcile(t *testing.T) {
	for answer, want := range map[string]string{
		`{"happened":true,"result":{"id":7}}`: `{"id":7}`, `{"happened":true}`: "null", `{"happened":false}`: "no",
		`{}`: "unknown", `{"happened":"false"}`: "unknown", `<html>`: "unknown", ``: "unknown",
	} {
		address, received := recorder(t, answer)
		set := open(t, `tools: {pay: {url: "`+address+`/pay", reconcile: "`+address+`/ask", token_env: TOKEN}}`)
		happened, result, err := set.Reconcile(t.Context(), tools.Request{Tool: "pay", Key: "k1", Args: []byte(`{"order":1}`)})
		r, body := received()
		require.JSONEq(t, `{"tool":"pay","key":"k1","args":{"order":1}}`, body)
		require.Equal(t, "/ask", r.URL.Path+r.Header.Get("Idempotency-Key"))
		require.Equal(t, "Bearer "+token, r.Header.Get("Authorization"))
		require.Equal(t, want == "unknown", err != nil, answer)
		require.Equal(t, want != "unknown" && want != "no", happened, answer)
		if happened {
			require.Equal(t, want, string(result))
		}
	}
}
