package protocol

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

const maxOutputTokens = "max_output_tokens"

// Responses is OpenAI's newer protocol.
var Responses Protocol = &responsesProtocol{openAIBase{base{Traits{
	API: openAI, path: "/responses", freePath: "/responses/input_tokens", history: "input", system: "instructions", CapNames: []string{maxOutputTokens},
	KeepsAnswers: true,
}}}}

type responsesProtocol struct{ openAIBase }

func (*responsesProtocol) newReader(a *Answer) reader { return &responsesReader{Answer: a} }
func (*responsesProtocol) teller() teller             { return responsesTeller{} }

func (*responsesProtocol) edits(r *Request, o Options) []edit {
	if r.mends || o.Owed != "" {
		return append(r.capEdits(o.Cap), mend(r, o.Owed)...)
	}
	return r.capEdits(o.Cap)
}

// finishRequest takes an input that is bare text as the user's message.
func (*responsesProtocol) finishRequest(r *Request) error {
	if input := r.raw("input"); len(input) > 0 && input[0] == '"' {
		r.History = append(r.History, Item{Raw: input, role: chat.User})
	}
	return nil
}

func (*responsesProtocol) messages(raw []byte) []chat.Message {
	var t turn
	for i, item := range elements(valuesOf(raw)) {
		head := headOf(item)
		if i.Int() == 0 && !head.isModels() {
			return readInput(&head, item)
		}
		t.addItem(&head, item, "")
	}
	return t.messages()
}

// valuesOf reads the Raw of an Item as a list.
func valuesOf(raw []byte) gjson.Result { return gjson.Parse("[" + string(raw) + "]") }

// readInput reads an item that the caller wrote. One that is neither a message nor a result gives nothing.
func readInput(head *itemHead, item gjson.Result) []chat.Message {
	switch {
	case head.isMessage():
		return []chat.Message{{Role: roleOf(head.role), Text: textOf(item.Get("content"))}}
	case head.kind == "mcp_approval_response":
		return []chat.Message{{Role: chat.Tool, CallID: item.Get("approval_request_id").Str, Text: item.Get("reason").Str, IsError: !item.Get("approve").Bool()}}
	case head.isOutput():
		text := cmp.Or(textOf(item.Get("output")), servedResult(item.Get("tools")))
		return []chat.Message{{Role: chat.Tool, CallID: cmp.Or(head.callID, head.id()), Text: text, IsError: item.Get("status").Str == "failed"}}
	}
	return nil
}

// addItem reads one item that a model wrote. If a stream was cut within it, streamed is what its deltas gave.
func (t *turn) addItem(head *itemHead, item gjson.Result, streamed string) {
	if id := head.id(); id != "" {
		t.ids = append(t.ids, id)
	}
	switch {
	case head.isMessage():
		t.sayApart(cmp.Or(streamed, spokenText(item.Get("content"))))
	case head.isCompaction():
		t.compact("", item.Get("encrypted_content").Str)
	case head.isOutput():
		_, result := readCallItem(head, item)
		t.served(head.callID, head.toolName(), result)
	case head.isCall():
		call, result := readCallItem(head, item)
		if call.Args = cmp.Or(streamed, call.Args); head.isServed() {
			t.serve(call, result)
		} else {
			t.call(call)
		}
	}
}

// readCallItem reads a call, with its result if the provider ran it. It leaves out the item's own id, which many clients do not send back.
func readCallItem(head *itemHead, item gjson.Result) (call chat.ToolCall, result string) {
	var namespace, args, action, failure string
	for key, value := range item.All() {
		switch key.Str {
		case "name":
			call.Name = value.Str
		case "namespace", "server_label":
			namespace = value.Str
		case "arguments", "input", "code", "revised_prompt":
			args = cmp.Or(argsOf(value), args)
		case "actions", "operation", "queries":
			action = cmp.Or(lean(value), action)
		case "action":
			action = cmp.Or(action, lean(value))
		case "output", "outputs", "result", "results", "tools":
			result = cmp.Or(servedResult(value), result)
		case "error":
			failure = servedResult(value)
		}
	}
	if call.ID = head.callID; head.kind == approvalRequest {
		call.ID = head.id()
	}
	call.Name, call.Args = qualified(namespace, cmp.Or(call.Name, head.toolName())), cmp.Or(args, action)
	return call, cmp.Or(result, failure)
}
