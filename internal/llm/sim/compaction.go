package sim

import "github.com/tidwall/gjson"

// compaction is /responses/compact. Like OpenAI's, its answer keeps the user's messages and encrypts the summary.
type compaction struct{ responses }

func (compaction) whole(a *answer) object {
	output := []any{}
	for _, item := range inputItems(a.request) {
		if item["role"] == "user" {
			output = append(output, item)
		}
	}
	return object{
		"id": "resp_" + a.id, "object": "response.compaction", "created_at": a.created,
		"output": append(output, compactionItem(a.id, a.Text)), "usage": openAIUsage(a, "input_tokens", "output_tokens"),
	}
}

func inputItems(request []byte) []object {
	input := gjson.GetBytes(request, "input")
	if input.Type == gjson.String {
		return []object{storedItem(object{"role": "user", "content": input.Str})}
	}
	return storedItems(input)
}
