package sim

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tidwall/gjson"
)

// The rules in this file are taken from the errors that the providers' users have reported.

// Strict has a script's provider refuse the histories that a real one would.
func Strict(script Script) Script {
	return func(r Request) Reply {
		reply := script(r)
		reply.Strict = true
		return reply
	}
}

// openCalls holds the ids of the calls that have had no result.
type openCalls []string

func (open *openCalls) answer(id string) error {
	i := slices.Index(*open, id)
	if i < 0 {
		return fmt.Errorf("no tool call found for the output with the id %s", id)
	}
	*open = slices.Delete(*open, i, i+1)
	return nil
}

func (open *openCalls) unanswered() error {
	if len(*open) > 0 {
		return fmt.Errorf("no tool output found for the calls %v", *open)
	}
	return nil
}

func (completions) check(_ *storage, request []byte) error {
	var open openCalls
	var faults []error
	for _, message := range gjson.GetBytes(request, "messages").Array() {
		if message.Get("role").Str == "tool" {
			faults = append(faults, open.answer(message.Get("tool_call_id").Str))
			continue
		}
		faults, open = append(faults, open.unanswered()), nil
		calls := message.Get("tool_calls")
		if calls.IsArray() && len(calls.Array()) == 0 {
			return errors.New("tool_calls is an empty array")
		}
		for _, call := range calls.Array() {
			open = append(open, call.Get("id").Str)
		}
	}
	return errors.Join(append(faults, open.unanswered())...)
}

func signatureOf(thinking string) string {
	return fmt.Sprintf("signed-%08x", crc32.ChecksumIEEE([]byte(thinking)))
}

func (messages) check(_ *storage, request []byte) error {
	var open, made openCalls
	var faults []error
	role := "user"
	for _, message := range gjson.GetBytes(request, "messages").Array() {
		// Messages of one role in a row are one turn.
		if message.Get("role").Str != role {
			faults, open, made, role = append(faults, open.unanswered()), made, nil, message.Get("role").Str
		}
		if message.Get("content.@reverse.0.type").Str == "thinking" {
			return errors.New("the final block of a message cannot be thinking")
		}
		for _, block := range message.Get("content").Array() {
			switch kind := block.Get("type").Str; {
			case kind == "tool_use":
				made = append(made, block.Get("id").Str)
			case kind == "tool_result":
				faults = append(faults, open.answer(block.Get("tool_use_id").Str))
			case kind == "thinking" && block.Get("signature").Str != signatureOf(block.Get("thinking").Str):
				return errors.New("thinking blocks cannot be modified")
			case kind == "text" && block.Get("text").Str == "":
				return errors.New("text blocks must not be empty")
			case kind == "text" && made != nil:
				return errors.New("text must not follow a tool_use block")
			}
		}
	}
	return errors.Join(append(faults, open.unanswered(), made.unanswered())...)
}

// longestID is OpenAI's limit on the id of an item.
const longestID = 64

func (responses) check(kept *storage, request []byte) error {
	kept.mu.Lock()
	defer kept.mu.Unlock()
	items, err := kept.seenBy(request)
	var open openCalls
	faults := []error{err}
	for i, item := range items {
		id, _ := item["id"].(string)
		if len(id) > longestID {
			return fmt.Errorf("the id of item %d is longer than %d", i, longestID)
		}
		switch item["type"] {
		case "function_call", "custom_tool_call":
			open = append(open, text(item["call_id"]))
		case "function_call_output", "custom_tool_call_output":
			faults = append(faults, open.answer(text(item["call_id"])))
		case "mcp_approval_request":
			open = append(open, id)
		case "mcp_approval_response":
			faults = append(faults, open.answer(text(item["approval_request_id"])))
		}
		faults = append(faults, kept.checkReasoning(items, i))
	}
	return errors.Join(append(faults, open.unanswered())...)
}

// checkReasoning wants a reasoning item with the item that followed it, and any later item of that answer with the reasoning.
func (s *storage) checkReasoning(items []object, i int) error {
	output, at := s.origin(items[i]["id"])
	switch {
	case at < 0:
		return nil
	case output[at]["type"] == "reasoning" && (i+1 == len(items) || items[i+1]["id"] != output[at+1]["id"]):
		return fmt.Errorf("item %s of type reasoning was provided without its required following item", items[i]["id"])
	}
	for _, earlier := range output[:at] {
		if earlier["type"] == "reasoning" && placeOf(items[:i], earlier["id"]) < 0 {
			return fmt.Errorf("item %s was provided without its required reasoning item", items[i]["id"])
		}
	}
	return nil
}

// seenBy gives all the items that the model would read for a request, with each reference replaced.
func (s *storage) seenBy(request []byte) (items []object, err error) {
	if c := s.named(request); c != nil {
		items = slices.Clone(c.items)
	} else if id := gjson.GetBytes(request, "previous_response_id").Str; id != "" {
		i := s.placeOfAnswer(id)
		if i < 0 {
			return nil, fmt.Errorf("previous response with id %s not found", id)
		}
		items, err = s.seenBy(s.answers[i].request)
		items = append(items, responses{}.items(s.answers[i])...)
	}
	items = append(items, inputItems(request)...)
	for i, item := range items {
		if item["type"] != "item_reference" {
			continue
		}
		output, at := s.origin(item["id"])
		if at < 0 {
			return nil, fmt.Errorf("item with id %s not found", item["id"])
		}
		items[i] = output[at]
	}
	return items, err
}

// origin gives the output of the answer that made an item, and its place in that or -1.
func (s *storage) origin(id any) (output []object, at int) {
	for _, a := range s.answers {
		if output = (responses{}).items(a); placeOf(output, id) >= 0 {
			return output, placeOf(output, id)
		}
	}
	return nil, -1
}
