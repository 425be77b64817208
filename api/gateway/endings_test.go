package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/money"
)

// chunkOf is a Chat chunk as a server writes it that puts an ending and the usage so far in every one.
func chunkOf(delta, finish string, n int) string {
	return fmt.Sprintf(`{"choices":[{"index":0,"delta":%s,"finish_reason":%s}],"usage":{"prompt_tokens":7,"completion_tokens":%d}}`, delta, finish, n)
}

// inTurns starts a provider that sends each batch of chunks when the test says so, and then closes the stream or breaks it.
func inTurns(breaks bool, batches ...[]string) (handler http.HandlerFunc, goOn chan struct{}) {
	goOn = make(chan struct{}, len(batches))
	return func(w http.ResponseWriter, r *http.Request) {
		for i, batch := range batches {
			if i > 0 {
				select {
				case <-goOn:
				case <-r.Context().Done():
					return
				}
			}
			fmt.Fprintf(w, "data: %s\n\n", strings.Join(batch, "\n\ndata: "))
			http.NewResponseController(w).Flush()
		}
		if breaks {
			panic(http.ErrAbortHandler)
		}
	}, goOn
}

func TestAFinishReasonWithEveryChunkDoesNotHoldTheStream(t *testing.T) {
	for name, c := range map[string]struct {
		delta, finish string
		done          []string
	}{
		"empty":     {`{"content":"a%d"}`, `""`, []string{"[DONE]"}},
		"null":      {`{"content":"a%d"}`, `null`, []string{"[DONE]"}},
		"word null": {`{"content":"a%d"}`, `"null"`, []string{"[DONE]"}},
		"stop":      {`{"content":"a%d"}`, `"stop"`, []string{"[DONE]"}},
		"no [DONE]": {`{"content":"a%d"}`, `"stop"`, nil},
		"reasoning": {`{"reasoning_content":"a%d"}`, `"length"`, []string{"[DONE]"}},
		"arguments": {`{"tool_calls":[{"index":0,"id":"c","function":{"name":"add","arguments":"%d"}}]}`, `"tool_calls"`, []string{"[DONE]"}},
	} {
		t.Run(name, func(t *testing.T) {
			chunk := func(n int, finish string) string { return chunkOf(fmt.Sprintf(c.delta, n), finish, n) }
			chunks := append([]string{chunk(1, c.finish), chunk(2, c.finish), chunk(3, c.finish), chunk(4, `"stop"`)}, c.done...)
			handler, goOn := inTurns(false, chunks[:2], chunks[2:3], chunks[3:])
			app := behind(t, handler)
			s := openStream(t, app.Client, chatPath, chatAPI.ask("Hi."))
			for i := range 3 {
				require.Equal(t, chunks[i:i+1], s.read(1))
				goOn <- struct{}{}
			}
			require.Equal(t, chunks[3:4], s.read(1))
			usage := app.Get(s.run()).Usage
			require.Equal(t, []money.Micros{7*3 + 4*15, 0}, []money.Micros{usage.Cost, usage.EstimatedCost}, "the charge is durable before the end is seen")
			require.Equal(t, c.done, s.read(-1))
		})
	}
}

func TestSuchAStreamStillFailsIfItBreaksOrRepeats(t *testing.T) {
	for reason, chunks := range map[string]int{"dropped": 3, "repeated_output": 600} {
		var batch []string
		for n := range chunks {
			batch = append(batch, chunkOf(`{"reasoning_content":"Let me think again. "}`, `"stop"`, n+1))
		}
		handler, _ := inTurns(true, batch)
		events := openStream(t, behind(t, handler).Client, chatPath, askAtLength(chatAPI, "text")).read(-1)
		require.Contains(t, events[len(events)-1], "Dizgin: "+reason)
	}
}

func TestOneChoiceEndingDoesNotHoldTheOthers(t *testing.T) {
	const (
		first  = `{"choices":[{"index":0,"delta":{"content":"No."},"finish_reason":"stop"}]}`
		second = `{"choices":[{"index":1,"delta":{"content":"Well"}}]}`
	)
	handler, _ := inTurns(false, []string{first, second}, []string{"[DONE]"})
	s := openStream(t, behind(t, handler).Client, chatPath, with(chatAPI.ask("Hi."), "n", 2))
	require.Equal(t, []string{first, second}, s.read(2))
}
