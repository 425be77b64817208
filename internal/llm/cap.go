package llm

import (
	"cmp"

	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// Chat Completions has two names for the output cap. OpenAI's reasoning models refuse the older; Ollama and others silently ignore the newer.

func (m *model) capName() string {
	if m.wantsNewerCap.Load() {
		return cmp.Or(m.provider.CapField, protocol.MaxCompletionTokens)
	}
	return cmp.Or(m.provider.CapField, protocol.MaxTokens)
}

// Cap says how a caller's request must be changed so that its server obeys the caller's own cap, or the limit if that is not zero.
func (s *Providers) Cap(name string, request *protocol.Request, limit int64) protocol.Cap {
	m, err := s.model(name)
	if err != nil || request.Format != protocol.Chat {
		return protocol.Cap{Limit: limit}
	}
	configured := m.provider.CapField != ""
	// An unknown server may be the rare one that obeys the newer name alone, so the caller's spelling stays.
	c := protocol.Cap{Limit: limit, Name: m.capName(), Beside: !configured && !m.provider.known}
	if !configured && request.CappedAs(protocol.MaxTokens) {
		c.Name = protocol.MaxTokens // a server may refuse it, but none is known to ignore it
	}
	if limit == 0 && !request.CappedAs(c.Name) {
		c.Limit = request.Cap
	}
	return c
}

// UseNewerCap notes that a model's server refused max_tokens, and took the same request with max_completion_tokens.
func (s *Providers) UseNewerCap(name string) {
	if m, err := s.model(name); err == nil {
		m.wantsNewerCap.Store(true)
	}
}
