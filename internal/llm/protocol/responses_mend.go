package protocol

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An item that Dizgin made or changed has an id that holds the item, since a client may send back only
// the id, and the provider has never seen it. It is PREFIX_dizgin_DIGEST_CONTENT.
const ownMark, notePrefix = "_dizgin_", "msg"

// ownID takes an origin, which makes two notes with the same words differ.
func ownID(prefix, origin string, content []byte) string {
	return fmt.Sprintf("%s%s%016x_%s", prefix, ownMark, digest(origin), base64.RawURLEncoding.EncodeToString(content))
}

// editPrefix keeps the beginning of a call's id, by which some clients tell its kind.
func editPrefix(item gjson.Result) string {
	if prefix, _, found := strings.Cut(item.Get("id").Str, "_"); found && prefix != notePrefix {
		return prefix
	}
	return "fc"
}

func isOwnID(id string) bool {
	at := strings.IndexByte(id, '_')
	return at >= 0 && strings.HasPrefix(id[at:], ownMark)
}

// callMembers are all that is taken from an id. A caller can forge one, and it must not slip in what ReadRequest would have charged or refused.
var callMembers = []string{"type", "id", "call_id", "name", "namespace", "status", "arguments", "input", "action", "actions", "operation", "caller"}

// mendItem gives what the provider is sent for one of Dizgin's items, or for a reference to one. It is nil for an id that holds nothing.
func mendItem(head *itemHead, item gjson.Result) (mended ordered, isNote bool) {
	prefix, rest, _ := strings.Cut(head.id(), ownMark)
	_, encoded, _ := strings.Cut(rest, "_")
	content, err := base64.RawURLEncoding.DecodeString(encoded)
	isNote = prefix == notePrefix
	var held gjson.Result
	if !isNote && err == nil && isObject(content) {
		if inner := headOf(gjson.ParseBytes(content)); inner.isCall() && !inner.isServed() && !inner.refers && !inner.reasons {
			held = gjson.ParseBytes(content)
		}
	}
	switch {
	case isNote && !head.isReference():
		return ordered{{"type", "message"}, {"role", "assistant"}, {"content", spokenText(item.Get("content"))}}, true
	case isNote && err == nil:
		return ordered{{"type", "message"}, {"role", "assistant"}, {"content", string(content)}}, true
	case !head.isReference():
		// The call takes the provider's id again, which ties it to the reasoning before it.
		return membersOf(item).with(member{"id", verbatim(held.Get("id"))}), false
	}
	return slices.DeleteFunc(membersOf(held), func(m member) bool { return !slices.Contains(callMembers, m.name) }), false
}

// mendInput replaces Dizgin's items in a list. OpenAI takes a reasoning item only with the item
// that followed it, so reasoning that led to a call which was left out goes too.
func mendInput(input gjson.Result) (items []string) {
	for _, item := range elements(input) {
		head := headOf(item)
		if !isOwnID(head.id()) {
			items = append(items, item.Raw)
			continue
		}
		mended, isNote := mendItem(&head, item)
		for isNote && len(items) > 0 && isReasoning(gjson.Parse(items[len(items)-1])) {
			items = items[:len(items)-1]
		}
		if len(mended) > 0 {
			items = append(items, string(marshal(mended)))
		}
	}
	return items
}

func isReasoning(item gjson.Result) bool {
	head := headOf(item)
	return head.reasons || head.isReference() && strings.HasPrefix(head.id(), "rs_")
}

// mend gives the edit that puts what is owed before a request's input, and replaces Dizgin's items in that.
func mend(r *Request, owed string) []edit {
	name := r.Protocol.Traits().history
	input := r.get(name)
	if input.Type == gjson.String {
		input = gjson.Parse(`[{"role":"user","content":` + input.Raw + `}]`)
	}
	items := mendInput(input)
	var outputs, notes []string
	for _, item := range elements(gjson.Parse("[" + owed + "]")) {
		if id := answeredCall(item); id == "" {
			notes = append(notes, item.Raw)
		} else if !slices.ContainsFunc(items, func(given string) bool { return answeredCall(gjson.Parse(given)) == id }) {
			outputs = append(outputs, item.Raw)
		}
	}
	// Some servers want a call's output right after it, so the notes follow the outputs that the input begins with.
	at := 0
	for at < len(items) && answeredCall(gjson.Parse(items[at])) != "" {
		at++
	}
	return []edit{r.set(name, "["+strings.Join(slices.Concat(outputs, items[:at], notes, items[at:]), ",")+"]")}
}

// answeredCall is the id of the call that an item is the result of, if it is one.
func answeredCall(item gjson.Result) string {
	if head := headOf(item); head.isOutput() {
		return cmp.Or(head.callID, head.id())
	}
	return item.Get("approval_request_id").Str
}

// owed is items with commas between, so that what several answers owe can be joined with a comma.
func (responsesTeller) owed(body gjson.Result, changes Changes, quote bool) string {
	var items []string
	tell := func(format string, args ...any) {
		items = append(items, string(marshal(ordered{{"type", "message"}, {"role", "user"}, {"content", "[Dizgin] " + fmt.Sprintf(format, args...)}})))
	}
	change, calls := changes[0], 0
	for _, item := range elements(body.Get("output")) {
		if !isProgramsCall(item) {
			continue
		}
		head, ruling := headOf(item), change.Calls[calls]
		call, _ := readCallItem(&head, item)
		switch calls++; {
		case ruling.Note != "":
			items = append(items, string(marshal(refusalOf(&head, item, ruling.Note))))
			if head.kind == "computer_call" {
				tell("The call %s was not run, and its screenshot is blank. %s", call.ID, ruling.Note)
			}
		case ruling.Args != "" && quote:
			tell("A reviewer changed the arguments of the call %s of %s before it ran. They were: %s", call.ID, call.Name, ruling.Args)
		case ruling.Args != "":
			tell("A reviewer changed the arguments of the call %s of %s before it ran, so its result may not match what you asked for.", call.ID, call.Name)
		}
	}
	if change.Text != "" && quote {
		tell("Your last message was changed before the program acted on it. It was given this:\n%s", change.Text)
	} else if change.Text != "" {
		tell("A call in your last message was changed or left out before the program acted on it.")
	}
	return strings.Join(items, ",")
}

// blankImage is one pixel, since the result of a computer_call can only be a screenshot.
const blankImage = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="

// refusalOf is the result of a call that was not run, in the shape that its kind of call takes.
func refusalOf(head *itemHead, item gjson.Result, note string) ordered {
	output := ordered{{"type", head.kind + "_output"}, {"call_id", head.callID}, {"output", note}}.with(member{"caller", verbatim(item.Get("caller"))})
	switch head.kind {
	case approvalRequest:
		return ordered{{"type", "mcp_approval_response"}, {"approval_request_id", head.id()}, {"approve", false}, {"reason", note}}
	case "shell_call":
		return output.with(member{"output", []ordered{{{"stdout", ""}, {"stderr", note}, {"outcome", ordered{{"type", "exit"}, {"exit_code", 1}}}}}})
	case "apply_patch_call":
		return output.with(member{"status", "failed"})
	case "computer_call":
		return output.with(member{"output", ordered{{"type", "computer_screenshot"}, {"image_url", blankImage}}})
	case "tool_search_call":
		return ordered{{"type", "tool_search_output"}, {"call_id", head.callID}, {"execution", "client"}, {"tools", []ordered{}}}
	}
	return output
}
