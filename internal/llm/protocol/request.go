package protocol

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
)

// Request is what metering needs to know of a caller's request. It points into the body that it was read from.
type Request struct {
	Format Format
	Model  string
	Stream bool
	// Cap is the caller's limit on each of the N answers, or 0 for none.
	Cap, N int64
	// Thinks is set when the request has a budget for thinking, which must fit under its cap.
	Thinks bool
	// Demand is what the request may cost, apart from its answer. Painter is the model of its image tool, if it names one.
	Demand  money.Demand
	Painter string
	// IncludeUsage is set when the caller of a Chat stream asked for the usage chunk.
	IncludeUsage bool
	// Service is the tier or speed that was asked for, which may have its own price.
	Service string
	// With PreviousResponse or Conversation, the history is at the provider and not in the request.
	PreviousResponse, Conversation string
	// Stored lists the ids of the other things at the provider that the request uses: files, vector stores, containers and the like.
	Stored []string
	// Unmetered names an option with which the provider would do work that the request's model and size do not account for.
	Unmetered string
	// History is the system prompt or instructions, if given apart, and then each message or input item.
	History []Item

	body   []byte
	fields [fieldCount]span
	extras extras
}

// Item is one entry of a history, as the caller wrote it. Format.Messages reads it.
type Item struct {
	Raw []byte
	// role is set when Raw is bare content and not a message.
	role chat.Role
}

// A span locates a top-level member. A member that is absent has the zero span.
type span struct{ key, start, end int }

func (s span) present() bool { return s.end > 0 }

// The top-level members that are read.
const (
	fieldModel = iota
	fieldStream
	fieldStreamOptions
	fieldMaxTokens
	fieldMaxCompletionTokens
	fieldMaxOutputTokens
	fieldN
	fieldServiceTier
	fieldSpeed
	fieldPrevious
	fieldConversation
	fieldBackground
	fieldModels
	fieldFallbacks
	fieldThread
	fieldMultiAgent
	fieldContainer
	fieldThinking
	fieldReasoning
	fieldModalities
	fieldMaxToolCalls
	fieldWebSearch
	fieldSearchParameters
	fieldPlugins
	fieldMCPServers
	fieldContextManagement
	fieldPrompt
	fieldSystem
	fieldInstructions
	fieldMessages
	fieldInput
	fieldCount
)

var fieldNames = [fieldCount]string{
	"model", "stream", "stream_options", MaxTokens, MaxCompletionTokens, maxOutputTokens, "n", "service_tier", "speed",
	"previous_response_id", "conversation", "background", "models", "fallbacks", "thread", "multi_agent", "container", "thinking", "reasoning",
	"modalities", "max_tool_calls", "web_search_options", "search_parameters", "plugins", "mcp_servers", "context_management", "prompt",
	"system", "instructions", "messages", "input",
}

// maxAnswers is OpenAI's own limit on n.
const maxAnswers = 128

// ReadRequest reads a body in one pass. Its error is a sentence for the caller. A request that a
// provider could read otherwise (a member twice, or in other letter case) is refused.
func ReadRequest(f Format, body []byte) (*Request, error) {
	r := &Request{Format: f, N: 1, body: body, History: make([]Item, 1, 16)} // the first place is kept for the system prompt
	history := fieldMessages
	if f == Responses || f == Embeddings {
		history = fieldInput
	}
	var refusal error
	var item storedItem
	err := scan(body, func(keys [][]byte, start, end int) {
		switch {
		case len(keys) == 1:
			if err := r.noteField(keys[0], start, end); refusal == nil {
				refusal = err
			}
		case len(keys) == 2 && keys[1] == nil:
			if f != Embeddings && string(keyName(keys[0])) == fieldNames[history] {
				r.History = append(r.History, Item{Raw: body[start:end]})
				ids := item.ids()
				r.Stored, r.extras.items = append(r.Stored, ids...), r.extras.items+int64(len(ids))
			}
			item = storedItem{}
			r.closeBlock(keys, start)
		case body[start] == '"':
			if f == Responses && len(keys) == 3 {
				item.note(keys[2], body[start:end])
			}
			r.noteString(keys, body[start:end], start)
		case body[start] == '{':
			r.closeBlock(keys, start)
		case is(keys[len(keys)-1], "max_uses"):
			r.extras.maxUses += gjson.ParseBytes(body[start:end]).Int()
		}
	})
	if err != nil {
		return nil, fmt.Errorf("the request has %w", err)
	}
	if refusal != nil {
		return nil, refusal
	}
	r.placeBareContent()
	if err := errors.Join(r.readOptions(), r.readCap()); err != nil {
		return nil, err
	}
	r.readDemand()
	return r, nil
}

func (r *Request) noteField(key []byte, start, end int) error {
	name := keyName(key)
	for i, known := range &fieldNames {
		// Folding can change a name's length only outside ASCII, where it grows.
		if len(name) < len(known) || !bytes.EqualFold(name, []byte(known)) {
			continue
		}
		if string(name) != known || r.fields[i].present() {
			return fmt.Errorf("the request must give %q once, in lower case", known)
		}
		r.fields[i] = span{key: cap(r.body) - cap(key), start: start, end: end}
		break
	}
	return nil
}

func (r *Request) raw(field int) []byte { return r.body[r.fields[field].start:r.fields[field].end] }

func (r *Request) get(field int) gjson.Result {
	if !r.fields[field].present() {
		return gjson.Result{}
	}
	return gjson.ParseBytes(r.raw(field))
}

func (r *Request) placeBareContent() {
	var system []byte
	switch r.Format {
	case Messages:
		system = r.raw(fieldSystem)
	case Responses:
		system = r.raw(fieldInstructions)
		if input := r.raw(fieldInput); len(input) > 0 && input[0] == '"' {
			r.History = append(r.History, Item{Raw: input, role: chat.User})
		}
	case Chat, Embeddings:
	}
	if len(system) == 0 || string(system) == "null" {
		r.History = r.History[1:]
		return
	}
	r.History[0] = Item{Raw: system, role: chat.System}
}

func (r *Request) readOptions() error {
	if r.Model = r.get(fieldModel).Str; r.Model == "" {
		return errors.New(`the request must be an object that names its "model"`)
	}
	for _, field := range [...]int{fieldStream, fieldBackground} {
		if value := r.get(field); value.Type != gjson.Null && !value.IsBool() {
			return fmt.Errorf("%q must be true or false", fieldNames[field])
		}
	}
	r.Stream = r.get(fieldStream).Bool()
	for _, field := range [...]int{fieldBackground, fieldModels, fieldFallbacks, fieldThread} {
		if value := r.get(field); value.Type != gjson.Null && value.Type != gjson.False && len(value.Array()) > 0 {
			r.Unmetered = fieldNames[field]
		}
	}
	if agents := r.get(fieldMultiAgent); agents.Type != gjson.Null && agents.Type != gjson.False && agents.Get("enabled").Type != gjson.False {
		r.Unmetered = fieldNames[fieldMultiAgent]
	}
	for _, budget := range thinkingBudgets {
		r.Thinks = r.Thinks || r.get(budget.field).Get(budget.name).Int() > 0
	}
	if container := r.get(fieldContainer).Str; container != "" {
		r.Stored = append(r.Stored, container)
	}
	if options := r.get(fieldStreamOptions); options.IsObject() {
		r.IncludeUsage = options.Get("include_usage").Type == gjson.True
	}
	if r.Service = r.get(fieldServiceTier).Str; r.get(fieldSpeed).Str == "fast" {
		r.Service = "fast"
	}
	r.PreviousResponse = r.get(fieldPrevious).Str
	conversation := r.get(fieldConversation)
	if conversation.IsObject() {
		conversation = conversation.Get("id")
	}
	r.Conversation = conversation.Str
	return nil
}

func (f Format) capFields() []int {
	return [...][]int{{fieldMaxCompletionTokens, fieldMaxTokens}, {fieldMaxOutputTokens}, {fieldMaxTokens}, nil}[f]
}

func (r *Request) readCap() error {
	// Of two caps a provider may obey either, so the larger is the bound.
	for _, field := range r.Format.capFields() {
		limit, err := r.count(field, maxCount)
		if err != nil {
			return err
		}
		r.Cap = max(r.Cap, limit)
	}
	n, err := r.count(fieldN, maxAnswers)
	r.N = max(1, n)
	return err
}

// CappedAs reports whether the caller gave a Chat cap under that name.
func (r *Request) CappedAs(name string) bool { return r.get(chatCapField(name)).Int() > 0 }

func chatCapField(name string) int {
	if name == MaxTokens {
		return fieldMaxTokens
	}
	return fieldMaxCompletionTokens
}

// count reads a whole number. Local servers take -1 for "no limit", so less than 1 reads as unset.
func (r *Request) count(field int, most int64) (int64, error) {
	value := r.get(field)
	if value.Type == gjson.Null {
		return 0, nil
	}
	if value.Type != gjson.Number || value.Num > float64(most) || value.Num != float64(value.Int()) {
		return 0, fmt.Errorf("%q must be a whole number up to %d", fieldNames[field], most)
	}
	return max(0, value.Int()), nil
}
