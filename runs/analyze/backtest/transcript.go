package backtest

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/problem"
)

// MaxTranscript is the size of the largest transcript, one line of a file after decompression.
// A file may hold any number of them.
const MaxTranscript = 64 << 20

// Transcript is one recorded conversation.
type Transcript struct {
	Labels
	Messages []chat.Message
}

// Labels say which run this is and, where that is known, how it went. The guard never sees them.
type Labels struct {
	ID        string
	Source    string
	Succeeded bool
	Loop      bool
}

// Read streams the transcripts in JSON Lines text, gzipped or not. It ends at the first error,
// which is a *problem.Problem that gives name and the line.
func Read(name string, r io.Reader) iter.Seq2[Transcript, error] {
	return func(yield func(Transcript, error) bool) {
		fail := func(line int, kind problem.Kind, cause error) {
			yield(Transcript{}, problem.New(kind, "invalid_transcript", "%s:%d: %v", name, line, cause))
		}
		text, err := decompressed(r)
		if err != nil {
			fail(1, problem.Invalid, unreadable(err))
			return
		}
		lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, MaxTranscript)
		lines.Split(splitLines())
		number := 1
		for ; lines.Scan() && lines.Err() == nil; number++ {
			if len(bytes.TrimSpace(lines.Bytes())) == 0 {
				continue
			}
			t, err := parse(lines.Bytes())
			if err != nil {
				fail(number, problem.Invalid, err)
				return
			}
			t.ID = cmp.Or(t.ID, fmt.Sprintf("%s:%d", name, number))
			if !yield(t, nil) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			fail(number, problem.TooLarge, fmt.Errorf("the line is over %d MiB; write one run a line", MaxTranscript>>20))
		} else if err != nil {
			fail(number, problem.Invalid, unreadable(err))
		}
	}
}

// splitLines is bufio.ScanLines without searching a long line again each time that more of it arrives.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func unreadable(err error) error {
	return fmt.Errorf("the file is cut short or cannot be read: %w", err)
}

func decompressed(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

// transcriptLine is a line of a transcript file, with its messages in OpenAI's chat format.
type transcriptLine struct {
	ID       stringOrJSON `json:"id"`
	Source   string       `json:"source"`
	Outcome  string       `json:"outcome"`
	Loop     bool         `json:"loop"`
	Messages []struct {
		Role      string       `json:"role"`
		Name      string       `json:"name"`
		Content   content      `json:"content"`
		CallID    stringOrJSON `json:"tool_call_id"`
		ToolCalls []struct {
			ID       stringOrJSON `json:"id"`
			Function struct {
				Name      string       `json:"name"`
				Arguments stringOrJSON `json:"arguments"`
			} `json:"function"`
		} `json:"tool_calls"`
	} `json:"messages"`
}

const shapeHint = `each line must be one run, such as {"id": "a", "messages": [...]}`

func parse(line []byte) (Transcript, error) {
	if !utf8.Valid(line) {
		return Transcript{}, errors.New("this is not UTF-8 text; save the file as UTF-8")
	}
	var r transcriptLine
	if err := json.Unmarshal(line, &r); err != nil {
		if errors.Is(err, errAnthropicFormat) {
			return Transcript{}, err
		}
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return Transcript{}, fmt.Errorf("%s cannot be a JSON %s; %s", cmp.Or(mismatch.Field, "the line"), mismatch.Value, shapeHint)
		}
		return Transcript{}, fmt.Errorf("not valid JSON (%w); %s", err, shapeHint)
	}
	if r.Messages == nil {
		return Transcript{}, errors.New(`no "messages"; ` + shapeHint)
	}
	t := Transcript{
		Labels:   Labels{ID: string(r.ID), Source: r.Source, Succeeded: strings.EqualFold(r.Outcome, "success") || strings.EqualFold(r.Outcome, "succeeded"), Loop: r.Loop},
		Messages: make([]chat.Message, len(r.Messages)),
	}
	for i, m := range r.Messages {
		message := chat.Message{Role: chat.Role(m.Role), Name: m.Name, Text: string(m.Content), CallID: string(m.CallID)}
		switch message.Role {
		case chat.System, chat.User, chat.Assistant, chat.Tool:
		case "developer":
			message.Role = chat.System
		default:
			return Transcript{}, fmt.Errorf("messages[%d] has the role %.40q; use system, developer, user, assistant or tool", i, m.Role)
		}
		for j, call := range m.ToolCalls {
			if call.Function.Name == "" {
				return Transcript{}, fmt.Errorf("messages[%d].tool_calls[%d] has no function.name; write calls in OpenAI's chat format", i, j)
			}
			message.Calls = append(message.Calls, chat.ToolCall{ID: string(call.ID), Name: call.Function.Name, Args: string(call.Function.Arguments)})
		}
		t.Messages[i] = message
	}
	return t, nil
}

// stringOrJSON is a string, or the JSON text of any other value: loggers write ids as numbers and arguments as objects.
type stringOrJSON string

func (l *stringOrJSON) UnmarshalJSON(value []byte) error {
	if value[0] == '"' || value[0] == 'n' {
		return json.Unmarshal(value, (*string)(l))
	}
	*l = stringOrJSON(value)
	return nil
}

// content is a message's text. A part that is not text stays as JSON, so that two images differ.
type content string

func (c *content) UnmarshalJSON(value []byte) error {
	if value[0] != '[' {
		return (*stringOrJSON)(c).UnmarshalJSON(value)
	}
	var parts []json.RawMessage
	if err := json.Unmarshal(value, &parts); err != nil {
		return err
	}
	texts := make([]string, len(parts))
	for i, raw := range parts {
		var part struct{ Type, Text string }
		if texts[i] = string(raw); json.Unmarshal(raw, &part) != nil {
			continue
		}
		switch part.Type {
		case "text", "input_text", "output_text":
			texts[i] = part.Text
		case "tool_use", "tool_result":
			return fmt.Errorf("%w a %s block", errAnthropicFormat, part.Type)
		}
	}
	*c = content(strings.Join(texts, "\n"))
	return nil
}

// errAnthropicFormat refuses what would otherwise be misread: results would pass for the end user's messages.
var errAnthropicFormat = errors.New("calls must be in OpenAI's chat format (tool_calls, and the role tool), but the content has")
