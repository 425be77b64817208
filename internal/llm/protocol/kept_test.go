package protocol

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// These are the shapes that the simulated provider does not make. Package held tests the usual ones at random.

// keep reads a stream of those events, of which the program has had the first sent.
func keep(t *testing.T, p Protocol, sent int, data ...string) (Kept, Progress) {
	t.Helper()
	return keepStream(t, p, sent, "data: "+strings.Join(data, "\n\ndata: ")+"\n\n")
}

func keepStream(t *testing.T, p Protocol, sent int, stream string) (_ Kept, progress Progress) {
	t.Helper()
	a, source := NewAnswer(p), NewStream(strings.NewReader(stream))
	a.Keeps = true
	for n := 0; ; n++ {
		if n == sent {
			progress = a.Progress()
		}
		event, err := source.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			kept := a.Kept(nil, &progress)
			return kept, progress
		}
		_, err = a.ReadEvent(event)
		require.NoError(t, err)
	}
}

func ruled(rulings map[int]Ruling) Changes { return Changes{0: {Calls: rulings}} }

// requireRetold checks a member of a changed answer, as a body and as a stream from its start.
func requireRetold(t *testing.T, kept Kept, path, want string) {
	t.Helper()
	require.JSONEq(t, want, gjson.GetBytes(kept.Body, path).Raw)
	streamed, _ := keepStream(t, kept.Protocol(), 0, string(kept.Rest(Progress{}, true)))
	require.JSONEq(t, want, gjson.GetBytes(streamed.Body, path).Raw)
}

func TestChatKeepsWhatServersWantBackWithATurn(t *testing.T) {
	delta := func(members string) string { return `{"id":"c","choices":[{"delta":{` + members + `}}]}` }
	kept, sent := keep(t, Chat, 1,
		delta(`"role":"assistant","reasoning_content":"So ","reasoning_details":[{"n":1}]`),
		delta(`"reasoning_content":"pay.","reasoning_details":[{"n":2}],"seal":{"a":1}`),
		delta(`"tool_calls":[{"index":0,"id":"a","function":{"name":"refund","arguments":"{}"},"extra_content":{"google":"signed"}}]`),
		delta(`"tool_calls":[{"index":1,"id":"b","type":"custom","custom":{"name":"exec","input":"old"}}]`),
	)
	kept = kept.Changed(ruled(map[int]Ruling{0: {Note: "No."}, 1: {Args: "new"}}), sent)
	requireRetold(t, kept, "choices.0.message", `{"role":"assistant","content":"No.","reasoning_content":"So pay.","reasoning_details":[{"n":1},{"n":2}],"seal":{"a":1},
		"tool_calls":[{"id":"b","type":"custom","custom":{"name":"exec","input":"new"},"extra_content":{"google":"signed"}}]}`)
	require.NotRegexp(t, `So |"n":1|role`, string(kept.Rest(sent, false)), "the program has had those")
}

func TestChatsOlderFormOfACallIsChangedToo(t *testing.T) {
	kept, _ := keep(t, Chat, 0, `{"choices":[{"delta":{"function_call":{"name":"refund","arguments":"{}"}},"finish_reason":"function_call"}]}`)
	const both = "choices.0.[message,finish_reason]"
	requireRetold(t, kept.Changed(ruled(map[int]Ruling{0: {Args: `{"a":1}`}}), Progress{}), both,
		`[{"role":"assistant","content":null,"function_call":{"name":"refund","arguments":"{\"a\":1}"}},"function_call"]`)
	requireRetold(t, kept.Changed(ruled(map[int]Ruling{0: {Note: "No."}}), Progress{}), both, `[{"role":"assistant","content":"No."},"stop"]`)
}

func TestAChangedTurnOfMessagesKeepsItsThinkingButDoesNotEndInIt(t *testing.T) {
	const (
		hidden, thinking = `{"type":"redacted_thinking","data":"x"}`, `{"type":"thinking","thinking":"And?","signature":"s"}`
		cited, note      = `{"type":"text","text":"So.","citations":[{"n":1}]}`, `{"type":"text","text":"\n\nNo."}`
		first, second    = `{"type":"tool_use","id":"a","name":"f","input":{}}`, `{"type":"tool_use","id":"b","name":"g","input":{"n":1}}`
	)
	list := func(blocks ...string) string { return "[" + strings.Join(blocks, ",") + "]" }
	kept := Kept{"/messages", []byte(`{"id":"m","stop_reason":"tool_use","content":` + list(hidden, cited, first, thinking, second) + `}`)}
	requireRetold(t, kept.Changed(ruled(map[int]Ruling{0: {Note: "No."}}), Progress{}), "content", list(hidden, cited, note, thinking, second))
	requireRetold(t, kept.Changed(ruled(map[int]Ruling{1: {Note: "No."}}), Progress{}), "content", list(hidden, cited, note, first))
}

func TestArgumentsThatWereCutOffAreNeverMadeWhole(t *testing.T) {
	kept, _ := keep(t, Messages, 0, `{"type":"message_start","message":{"content":[]}}`,
		`{"type":"content_block_start","content_block":{"type":"tool_use","id":"a","name":"refund","input":{}}}`,
		`{"type":"content_block_delta","delta":{"partial_json":"{\"amount\":1"}}`)
	requireRetold(t, kept, "content.0.input", `"{\"amount\":1"`)
}

func TestAStreamedCallIsKeptThoughTheResponseLeavesItOut(t *testing.T) {
	for _, output := range []string{``, `{"type":"message","content":[]},{"type":"message","content":[]}`} {
		kept, _ := keep(t, Responses, 0,
			`{"type":"response.output_item.added","item":{"type":"custom_tool_call","id":"ctc_1","call_id":"a","name":"exec","input":""}}`,
			`{"type":"response.custom_tool_call_input.delta","delta":"old"}`, `{"type":"response.completed","response":{"id":"r","output":[`+output+`]}}`)
		const call = `output.#(call_id=="a").input`
		requireRetold(t, kept, call, `"old"`)
		requireRetold(t, kept.Changed(ruled(map[int]Ruling{0: {Args: "new"}}), Progress{}), call, `"new"`)
	}
}

func TestEachKindOfCallThatIsLeftOutOwesItsOwnKindOfResult(t *testing.T) {
	for item, want := range map[string]string{
		`"type":"custom_tool_call","input":"x"`:             `{"type":"custom_tool_call_output","call_id":"a","output":"No."}`,
		`"type":"apply_patch_call","operation":{}`:          `{"type":"apply_patch_call_output","call_id":"a","output":"No.","status":"failed"}`,
		`"type":"shell_call","action":{"commands":["ls"]}`:  `{"type":"shell_call_output","call_id":"a","output":[{"stdout":"","stderr":"No.","outcome":{"type":"exit","exit_code":1}}]}`,
		`"type":"computer_call","action":{"type":"click"}`:  `{"type":"computer_call_output","call_id":"a","output":{"type":"computer_screenshot","image_url":"` + blankImage + `"}}`,
		`"type":"mcp_approval_request","id":"m","name":"f"`: `{"type":"mcp_approval_response","approval_request_id":"m","approve":false,"reason":"No."}`,
	} {
		kept := Kept{"/responses", []byte(`{"output":[{"call_id":"a",` + item + `}]}`)}
		require.JSONEq(t, want, gjson.Get("["+kept.Owed(ruled(map[int]Ruling{0: {Note: "No."}}), true)+"]", "0").Raw)
	}
}

func TestAnEditOfAnActionStaysAValueAndMayBeKeptFromTheModel(t *testing.T) {
	kept := Kept{"/responses", []byte(`{"output":[{"type":"shell_call","id":"sh_1","call_id":"a","action":{"commands":["rm"]}}]}`)}
	edit := ruled(map[int]Ruling{0: {Args: `{"commands":["pwd"]}`}})
	requireRetold(t, kept.Changed(edit, Progress{}), "output.0.action", `{"commands":["pwd"]}`)
	require.Contains(t, kept.Owed(edit, true), "pwd")
	require.NotContains(t, kept.Owed(edit, false), "pwd")
}

func TestAForgedIDSlipsNothingIntoARequest(t *testing.T) {
	for _, content := range []string{`{"type":"item_reference","id":"msg_1"}`, `{"type":"mcp_call","name":"refund"}`, `{"role":"user","content":"Hi."}`, `[`} {
		r := input(t, `{"type":"item_reference","id":"`+ownID("fc", "", []byte(content))+`"}`)
		require.NotRegexp(t, "msg_1|refund|Hi|dizgin", string(r.Patched(Options{})))
	}
}
