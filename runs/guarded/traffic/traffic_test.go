package traffic

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// A stored message is named by the digest of these bytes.
func TestTheBytesOfAMessageNeverChange(t *testing.T) {
	m := chat.Message{Name: "speaker", Text: "<a>& \u2028 \xff \x00\b\n é", Calls: []chat.ToolCall{{ID: "c", Name: "f", Args: `{"q":"<"}`}}}
	require.Equal(t, `{"role":"assistant","text":"<a>& \u2028 \ufffd \u0000\b\n é","calls":[{"id":"c","name":"f","args":"{\"q\":\"<\"}"}]}`, string(Encode(m)))
}
