package llm

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// capName chooses between the two names that Chat Completions has for the output cap, and is "" for any other protocol.
// OpenAI's reasoning models refuse the older; Ollama and others silently ignore the newer.
func (m *model) capName(p protocol.Protocol) string {
	switch {
	case !slices.Contains(p.Traits().CapNames, protocol.MaxCompletionTokens):
		return ""
	case m.wantsNewerCap.Load():
		return cmp.Or(m.provider.CapField, protocol.MaxCompletionTokens)
	}
	return cmp.Or(m.provider.CapField, protocol.MaxTokens)
}

// capFor says how a caller's request must be changed so that its server obeys the caller's own cap, or the limit if that is not zero.
func (m *model) capFor(request *protocol.Request, limit int64) protocol.Cap {
	configured := m.provider.CapField != ""
	// An unknown server may be the rare one that obeys the newer name alone, so the caller's spelling stays.
	c := protocol.Cap{Limit: limit, Name: m.capName(request.Protocol), Beside: !configured && !m.provider.known}
	if c.Name == "" {
		return c
	}
	if !configured && request.CappedAs(protocol.MaxTokens) {
		c.Name = protocol.MaxTokens // a server may refuse it, but none is known to ignore it
	}
	if limit == 0 && !request.CappedAs(c.Name) {
		c.Limit = request.Cap
	}
	return c
}
