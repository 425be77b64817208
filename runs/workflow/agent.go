package workflow

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/format/schema"
)

// Agent is a model with its instructions, its tools and its contract.
type Agent struct {
	Name, Description, Prompt string
	// Models is the model, then its fallbacks.
	Models                                           []string
	Tools, Reads, Writes, Cites, Handoffs, Delegates []string
	// Input and Output are nil when not declared.
	Input, Output *schema.Schema
	DoneWhen      *expr.Expr
	MaxRounds     int
	// MaxOutputTokens is 0 when not set.
	MaxOutputTokens int64

	call *schema.Schema
}

const taskSchema = `{"type":"object","required":["task"],"properties":{"task":{"type":"string","description":"What to do, with all that is needed to do it."}},"additionalProperties":false}`

// CallSchema is what the arguments of a handoff or delegation to this agent must fit.
func (a *Agent) CallSchema() *schema.Schema { return a.call }

// Answer turns the agent's final message into JSON: checked by Output, or else the text as a string.
func (a *Agent) Answer(text string) ([]byte, error) {
	if a.Output == nil {
		return rawjson.AppendString(nil, text), nil
	}
	answer := unfenced(text)
	if err := a.Output.Check(answer); err != nil {
		return nil, err
	}
	return rawjson.Compact(answer)
}

// unfenced takes JSON out of the one Markdown code block that models like to put it in.
func unfenced(text string) []byte {
	text = strings.TrimSpace(strings.ToValidUTF8(text, "\ufffd"))
	const fence = "```"
	start, end := strings.Index(text, fence), strings.LastIndex(text, fence)
	if end < start+len(fence) || strings.ContainsAny(text[:1], `{["`) {
		return []byte(text)
	}
	block := text[start+len(fence) : end]
	return []byte(strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(block, "json"), "JSON")))
}

// Cited lists, sorted, the ids in the `cites` fields of a checked answer, or of each record in a shard's.
func (a *Agent) Cited(answer []byte) []string {
	if len(a.Cites) == 0 {
		return nil
	}
	root := gjson.ParseBytes(answer)
	var ids []string
	for _, field := range a.Cites {
		path := strings.Split(field, ".")
		if !expr.Member(root, path[0]).Exists() {
			path = slices.Insert(path, 0, "records")
		}
		ids = appendCited(ids, root, path)
	}
	return sortedSet(ids)
}

func appendCited(ids []string, value gjson.Result, path []string) []string {
	switch {
	case value.IsArray():
		for _, element := range value.ForEach {
			ids = appendCited(ids, element, path)
		}
	case len(path) > 0:
		return appendCited(ids, expr.Member(value, path[0]), path[1:])
	case value.IsObject():
		return appendCited(ids, value, []string{idField})
	case idText(value) != "":
		return append(ids, idText(value))
	}
	return ids
}

func (a *Agent) path() string { return "agents." + a.Name }

func (a *Agent) modelPath(i int) string {
	if i == 0 {
		return a.path() + ".model"
	}
	return item(a.path()+".fallback", i-1)
}
