// Package protocol owns the providers' formats: Chat Completions, Responses, Anthropic Messages and
// embeddings. It reads and patches a caller's request (ReadRequest), writes Dizgin's own (Encode),
// splits a stream (Stream), gathers an answer (Answer) and shapes errors. It opens no connection.
package protocol

import "errors"

// Format is one API's shape of requests, answers and errors.
type Format uint8

// The formats that can be metered.
const (
	Chat Format = iota
	Responses
	Messages // Anthropic's
	Embeddings
)

// Path is the format's endpoint, below the API's version.
func (f Format) Path() string {
	return [...]string{"/chat/completions", "/responses", "/messages", "/embeddings"}[f]
}

// The two names of the output cap in Chat Completions. Messages also uses MaxTokens.
const (
	MaxTokens           = "max_tokens"
	MaxCompletionTokens = "max_completion_tokens"
	maxOutputTokens     = "max_output_tokens"
)

// Limits on what is read.
const (
	// MaxEvent bounds one event of a stream, and the content gathered from all of them.
	MaxEvent = 32 << 20
	// MaxDepth bounds the nesting of JSON.
	MaxDepth = 256
	// maxParts bounds the tool calls and content blocks of one answer.
	maxParts = 4096
	// maxCount bounds a token count, so that no product of counts and rates overflows.
	maxCount = 1 << 30
)

// The errors of reading an answer.
var (
	ErrMalformed = errors.New("the answer is not in the API's format")
	ErrTooLarge  = errors.New("the answer is larger than 32 MiB or has more than 4096 parts")
	ErrOverrun   = errors.New("the answer went on past its cap, and past what was reserved for it")
)
