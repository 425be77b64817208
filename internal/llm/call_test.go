package llm

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// relayed is a Chat call with those members, whose events go nowhere. It withholds the tool "pay".
func relayed(t *testing.T, members string) Relayed {
	t.Helper()
	request, err := protocol.ReadRequest(protocol.Chat, "/chat/completions", []byte(`{"model":"m",`+members+`}`))
	require.NoError(t, err)
	return Relayed{
		Model: "main/m", Request: request,
		Forward: func(Head, []byte) error { return nil }, Withholds: func(tool string) bool { return tool == "pay" },
	}
}

func TestRelayForwardsUpToAWithheldCallAndHoldsTheRest(t *testing.T) {
	const rest = `data: {"choices":[{"delta":{"tool_calls":[{"id":"c","function":{"name":"pay"}}]}}]}` + "\n\n" + opening + "data: [DONE]\n\n"
	call, forwarded := relayed(t, `"stream":true`), ""
	call.Forward = func(head Head, events []byte) error {
		forwarded += head.Header.Get("X-Id") + string(events)
		return nil
	}
	outcome := script(t, Config{}, says(200, opening+rest, "X-Id", "7")).Relay(t.Context(), call)
	require.Nil(t, outcome.Fault)
	require.Equal(t, []string{"7" + opening, rest, "pay"}, []string{forwarded, string(outcome.Held), outcome.Withheld})
}

func TestASinkThatFailsCutsTheCall(t *testing.T) {
	call := relayed(t, `"stream":true`)
	call.Forward = func(Head, []byte) error { return errors.New("gone") }
	require.Equal(t, fault.Cut, script(t, Config{}, says(200, opening)).Relay(t.Context(), call).Fault.Code)
}

func TestHostedAndRelayedCallsFailAlike(t *testing.T) {
	for code, handle := range map[string]func(http.ResponseWriter, received){
		fault.Malformed:   says(200, opening+"data: {oops\n\n"),
		fault.Dropped:     says(200, opening),
		fault.RateLimited: says(429, "slow down"),
		fault.Unavailable: says(200, opening+`data: {"error":{"message":"busy"}}`+"\n\n"),
	} {
		s := script(t, Config{}, handle)
		_, err := s.Complete(t.Context(), "main/m", question)
		require.Equal(t, code, fault.Of(err).Code)
		require.Equal(t, fault.Of(err), s.Relay(t.Context(), relayed(t, `"stream":true`)).Fault)
	}
}

func TestNoAnswerQuotesTheKey(t *testing.T) {
	s := script(t, Config{APIKeyEnv: "KEY"}, says(200, `{"choices":[{"message":{"content":"`+secret+`"}}]}`))
	reply, err := s.Complete(t.Context(), "main/m", question)
	require.NoError(t, err)
	require.Equal(t, "[key]", reply.Message.Text)
	require.NotContains(t, string(s.Relay(t.Context(), relayed(t, `"n":1`)).Held), secret)
}

// Otherwise one caller's request could cost every tenant its usage.
func TestAHostedCallIgnoresWhatFollowsTheLastEvent(t *testing.T) {
	for _, after := range []string{
		`{"error":{"message":"late"}}`, `{"choices":[{"delta":{"content":" more"}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"id":"1","function":{"name":"pay","arguments":"{}"}}]}}]}`,
	} {
		reply, err := script(t, Config{}, says(200, hello+"data: "+after+"\n\n")).Complete(t.Context(), "main/m", question)
		require.NoError(t, err)
		require.Equal(t, "Hello", reply.Message.Text)
		require.Empty(t, reply.Message.Calls)
	}
}

func TestARelayedCallIsSentAgainOnlyAfterAClientError(t *testing.T) {
	for status, sent := range map[int]int{400: 2, 403: 2, 404: 2, 500: 1, 501: 1} {
		s := script(t, Config{}, says(status, "stream_options is not known"))
		require.NotNil(t, s.Relay(t.Context(), relayed(t, `"stream":true`)).Fault)
		require.Len(t, s.got(), sent, status)
	}
	for status, sent := range map[int]int{400: 2, 403: 1, 500: 1} {
		s, call := script(t, Config{}, says(status, "use max_completion_tokens")), relayed(t, `"n":1`)
		call.Limit = 100
		require.NotNil(t, s.Relay(t.Context(), call).Fault)
		require.Len(t, s.got(), sent, status)
	}
}

func TestARelayedStreamThatNeverBeginsWasDropped(t *testing.T) {
	require.Equal(t, fault.Dropped, script(t, Config{}, says(200, "")).Relay(t.Context(), relayed(t, `"stream":true`)).Fault.Code)
}

func TestACallersRefusedUsageOptionIsNotRemembered(t *testing.T) {
	s := script(t, Config{}, func(w http.ResponseWriter, r received) {
		if r.body.Get("stream_options").Exists() {
			says(400, "unknown field stream_options")(w, r)
			return
		}
		says(200, hello)(w, r)
	})
	for _, sent := range []int{2, 4} {
		require.Nil(t, s.Relay(t.Context(), relayed(t, `"stream":true`)).Fault)
		require.Len(t, s.got(), sent)
	}
}

func TestALongAnswerIsReadWhole(t *testing.T) {
	for _, size := range []int{0, 4 << 20, 4<<20 + 1, 8 << 20} {
		body, err := readWhole(strings.NewReader(strings.Repeat("x", size)))
		require.NoError(t, err)
		require.Equal(t, size, len(body))
	}
}
