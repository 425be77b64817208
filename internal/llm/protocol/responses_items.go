package protocol

import (
	"strings"

	"github.com/tidwall/gjson"
)

// approvalRequest asks the caller to allow a call to an MCP server, and so is a call that the caller answers.
const approvalRequest = "mcp_approval_request"

// An itemHead is the few members of a Responses item that say what it is, and who wrote it.
type itemHead struct {
	kind, role, callID string
	// ids has more than one only if the item gives the member twice. refers and reasons hold if any type that it gives says so.
	ids             []string
	refers, reasons bool
	// hosted is set when the item says that the provider runs it, and encrypted when it holds its content in that form.
	hosted, encrypted bool
}

func headOf(item gjson.Result) (h itemHead) {
	for key, value := range item.All() {
		if value.Type == gjson.String {
			h.noteString(key.Str, func() string { return value.Str })
		} else if key.Str == "environment" {
			h.noteEnvironment(value.Get("type").Str)
		}
	}
	return h
}

// note takes a string as the walk over a request finds it, by its path within the item.
func (h *itemHead) note(path []string, value []byte) {
	switch {
	case len(path) == 1 && path[0] == "encrypted_content":
		h.encrypted = len(value) > len(`""`)
	case len(path) == 1:
		h.noteString(path[0], func() string { return unquote(value) })
	case len(path) == 2 && path[0] == "environment" && path[1] == "type":
		h.noteEnvironment(unquote(value))
	}
}

// noteString asks for the value only if it is wanted, since most are long.
func (h *itemHead) noteString(key string, value func() string) {
	switch key {
	case "type":
		h.kind = value()
		h.refers, h.reasons = h.refers || h.kind == "item_reference", h.reasons || h.kind == "reasoning"
	case "role":
		h.role = value()
	case "id":
		h.ids = append(h.ids, value())
	case "call_id":
		h.callID = value()
	case "execution":
		h.hosted = value() == "server"
	}
}

func (h *itemHead) noteEnvironment(kind string) { h.hosted = strings.HasPrefix(kind, "container") }

func (h *itemHead) id() string {
	if len(h.ids) == 0 {
		return ""
	}
	return h.ids[0]
}

func (h *itemHead) isMessage() bool {
	return strings.HasSuffix(h.kind, "message") || h.kind == "" && h.role != ""
}
func (h *itemHead) isReference() bool { return h.refers || h.kind == "" && h.role == "" }
func (h *itemHead) isOutput() bool    { return strings.HasSuffix(h.kind, "_output") }
func (h *itemHead) isCompaction() bool {
	return h.kind == "compaction" || h.kind == "compaction_summary"
}

// isSpeech tells the model's own message in an answer. Some servers answer with those of the history too.
func (h *itemHead) isSpeech() bool { return h.isMessage() && (h.role == "" || h.role == "assistant") }

func (h *itemHead) isCall() bool {
	return strings.HasSuffix(h.kind, "_call") || h.kind == "program" || h.kind == approvalRequest
}

// isServed tells the calls that the provider runs itself. Most have no call_id, since no result is sent for them.
func (h *itemHead) isServed() bool {
	switch h.toolName() {
	case "function", approvalRequest:
		return false
	case "program", "clock":
		return true
	}
	return h.hosted || h.callID == ""
}

// toolName is for built-in tools such as shell and computer, which have no name but their type.
func (h *itemHead) toolName() string {
	return strings.TrimSuffix(strings.TrimSuffix(h.kind, "_output"), "_call")
}

// isModels reports whether an item can begin an answer.
func (h *itemHead) isModels() bool {
	switch {
	case h.isMessage():
		return h.role == "assistant"
	case h.isOutput():
		return h.kind == "program_output" // it follows the results of the calls that its program made
	}
	return h.isCall() || h.isCompaction() || h.reasons || h.isReference() && h.id() != "" || h.kind == "mcp_list_tools"
}

// A turnJoiner makes one Item of the items that a model wrote in a row.
type turnJoiner struct {
	// open is set while the last Item is a turn, which begins at start.
	open  bool
	start int
	// spoke is set once the turn has a message, and named if that had an id.
	spoke, named bool
	// served holds the call_id of each call in the turn that the provider ran.
	served map[string]bool
}

func (j *turnJoiner) add(r *Request, h *itemHead, at span, refers []string) {
	// Items that are no message and no result, such as a reminder of the time, do not end a turn.
	models := h.isModels() || j.open && (h.isOutput() && (h.hosted || j.served[h.callID]) || !h.isOutput() && !h.isMessage() && h.kind != "mcp_approval_response")
	// The messages of one answer all have ids or all lack them. Otherwise the program has added one of its own.
	if !models || !j.open || h.isCompaction() || h.isMessage() && j.spoke && j.named != (h.id() != "") {
		*j = turnJoiner{open: models && !h.isCompaction(), start: at.start}
		r.History = append(r.History, Item{})
	}
	item := &r.History[len(r.History)-1]
	item.Raw, item.Refers = r.body[j.start:at.end], append(item.Refers, refers...)
	if h.isMessage() {
		j.spoke, j.named = true, h.id() != ""
	} else if h.isCall() && h.isServed() && h.callID != "" {
		if j.served == nil {
			j.served = map[string]bool{}
		}
		j.served[h.callID] = true
	}
}
