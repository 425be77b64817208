package textcall

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

const space, actionWord = " \t\r\n", "Action"

var (
	actionLabel = regexp.MustCompile(`^Action[ \d*]{0,8}(:|$)`)
	inputLabel  = regexp.MustCompile(`Action[ \d]{0,6}Input[ \d*]{0,8}:`)
	nextLabel   = regexp.MustCompile(`\n[ *]*(?:Observation|Thought|Action|Final Answer)[ \d*]{0,8}:`)
)

// longestName bounds the wait for the end of a tool's name.
const longestName = 200

// readAction reads ReAct's "Action:", with its input on a line of its own, in brackets, or as JSON.
func (s *scanner) readAction(at int) reading {
	label := actionLabel.FindString(s.text[at:])
	switch {
	case strings.HasPrefix(actionWord, s.text[at:]), label != "" && !strings.HasSuffix(label, ":"):
		return s.undecided()
	case label == "":
		return reading{}
	}
	start := len(s.text) - len(strings.TrimLeft(s.text[at+len(label):], decoration))
	if object := strings.TrimLeft(strings.TrimPrefix(s.text[start:], "json"), space); object == "" {
		return s.undecided()
	} else if object[0] == '{' {
		return s.readObject(len(s.text)-len(object), true)
	}
	line, _, whole := strings.Cut(s.text[start:min(len(s.text), start+longestName)], "\n")
	if input := inputLabel.FindStringIndex(line); input != nil {
		line, whole = line[:input[0]], true
	}
	name := line
	if bracket := strings.IndexAny(line, "[("); bracket >= 0 {
		name, whole = line[:bracket], true
	}
	call := Found{ToolCall: chat.ToolCall{Name: strings.Trim(name, decoration+`"'`)}, Start: len(strings.TrimRight(s.text[:at], "*"))}
	switch {
	case !s.ended:
		return reading{open: !whole && len(line) < longestName || s.matters(call.Name)}
	case call.Name == "" || s.answerAt < at || s.spare < 0 && !s.matters(call.Name):
		return reading{}
	}
	return s.readActionInput(call, start+len(name), start+len(line))
}

func (s *scanner) readActionInput(call Found, nameEnd, lineEnd int) reading {
	call.End = len(s.text)
	if next := nextLabel.FindStringIndex(s.text[lineEnd:]); next != nil {
		call.End = lineEnd + next[0]
	}
	if input := inputLabel.FindStringIndex(s.text[lineEnd:call.End]); input != nil {
		call.ArgsStart, call.ArgsEnd = s.trimmed(lineEnd+input[1], call.End, decoration)
		if strings.HasPrefix(s.text[call.ArgsStart:call.ArgsEnd], "json\n") {
			call.ArgsStart += len("json\n")
		}
		call.Ending = finalLine
	} else {
		_, end := s.trimmed(nameEnd, call.End, decoration)
		if end-nameEnd < len("()") || !inlineCall.MatchString(call.Name+s.text[nameEnd:end]) || s.text[nameEnd-1] == ' ' {
			return s.passOver(call)
		}
		if call.ArgsStart, call.ArgsEnd, call.Ending = nameEnd+1, end-1, finalLine; s.text[nameEnd] == '[' {
			call.Ending = finishAction
		}
	}
	call.Args = s.text[call.ArgsStart:call.ArgsEnd]
	return found(call)
}

// The members of an object that is a call.
var (
	nameKeys  = []string{"name", "action", "tool", "tool_name"}
	argsKeys  = []string{"arguments", "action_input", "args", "parameters", "input", "tool_input"}
	otherKeys = []string{"id", "type", "thought"}
)

// objectName reads an object as far as its tool's name. It gives up at a member that no call has, so ordinary JSON is not held.
func objectName(text string) (key, name string, err error) {
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err = decoder.ReadToken()
	for err == nil {
		var token jsontext.Token
		if token, err = decoder.ReadToken(); err != nil || token.Kind() != '"' {
			break
		}
		switch key = token.String(); {
		case slices.Contains(nameKeys, key):
			if token, err = decoder.ReadToken(); err != nil || token.Kind() != '"' {
				return "", "", err
			}
			return key, token.String(), nil
		case slices.Contains(argsKeys, key), slices.Contains(otherKeys, key):
			err = skipValue(decoder)
		default:
			return "", "", nil
		}
	}
	return "", "", err
}

var errTooDeep = errors.New("the value is nested too deeply for a call's arguments")

// skipValue has a limit, since each object within the value is read again as a call of its own.
func skipValue(decoder *jsontext.Decoder) error {
	const deepest = 32
	for {
		switch _, err := decoder.ReadToken(); {
		case err != nil, decoder.StackDepth() == 1:
			return err
		case decoder.StackDepth() > deepest:
			return errTooDeep
		}
	}
}

// readObject reads a call that is JSON. sure is set if what came before it says that it is one.
func (s *scanner) readObject(at int, sure bool) reading {
	key, name, err := objectName(s.text[at:])
	switch wanted := name != "" && s.matters(name); {
	case errors.Is(err, io.ErrUnexpectedEOF), wanted && !s.ended:
		return s.undecided()
	case !wanted && (!sure || !s.ended || name == ""):
		return reading{}
	}
	// Harnesses repair JSON, so the rest is read as leniently as it can be.
	object := gjson.Get("["+s.text[at:], "0")
	call := Found{ToolCall: chat.ToolCall{Name: name, Args: "{}"}, Start: at, End: min(len(s.text), at+len(object.Raw)), Ending: finalObject}
	if key == "action" {
		call.Ending = finalAction
	}
	for _, key := range argsKeys {
		if args := gjson.Get(object.Raw, key); args.Exists() {
			call.Args, call.ArgsStart, call.ArgsEnd = args.String(), at+args.Index, at+args.Index+len(args.Raw)
			if args.Type == gjson.String {
				call.Spelling = quoted
			}
			break
		}
	}
	if !sure && (call.ArgsEnd == 0 || object.Get("description").Exists() || !s.isMeant(at, call.End)) {
		return s.passOver(call)
	}
	return found(call)
}

// readList reads a list in the form that smolagents gives its copies of an answer, which models imitate.
func (s *scanner) readList(at int) (r reading) {
	list, listed := strings.CutPrefix(s.text[at:], callList)
	if !s.ended {
		return reading{open: listed || strings.HasPrefix(callList, list)}
	}
	if listed {
		start := at + len(callList)
		end, _, _ := s.until(start, callList)
		for _, call := range parseList(s.text[start:end]) {
			r.calls, r.next = append(r.calls, Found{ToolCall: call, Start: at, End: end}), end
		}
	}
	return r
}

var openTag = regexp.MustCompile(`^<(?:[\pL_][^<>\n]*)?$`)

func (s *scanner) readTag(at int) reading {
	head := s.text[at:min(len(s.text), at+longestTag)]
	parts := openingTag.FindStringSubmatch(head)
	if parts == nil {
		return reading{open: !s.ended && len(head) < longestTag && openTag.MatchString(head)}
	}
	e, start := element{tag: parts[1], name: parts[2] + parts[3]}, at+len(parts[0])
	if e.tag != "function" && e.tag != "invoke" && e.tag != "tool" {
		e.name = ""
	}
	isCode, isWrapper := e.tag == "code" && !s.Native, isWrapperTag(e.tag) && !s.wrapped
	wanted := s.matters(e.tag) || e.name != "" && s.matters(e.name)
	if !isCode && !isWrapper && !wanted && (!s.ended || s.spare < 0 || e.name == "" && !strings.Contains(e.tag, "_")) {
		return reading{}
	}
	end, next, closed := s.until(start, "</"+e.tag+">")
	switch {
	case !s.ended && (wanted || !closed):
		return s.undecided()
	case isCode:
		return s.readCode(Found{Start: at, End: next, Ending: finalCode}, start, end, true)
	case isWrapper:
		return s.readWrapper(at, start, end, next)
	}
	e.body, e.after = s.text[start:end], s.text[next:]
	call := Found{ToolCall: e.call(), Start: at, End: next, ArgsStart: start, ArgsEnd: end}
	if call.Args != strings.TrimSpace(e.body) {
		call.Spelling = tagged
	}
	lead := strings.TrimRight(s.text[:at], " \t")
	opensLine := lead == "" || strings.HasSuffix(lead, "\n") || call.Spelling == tagged && e.body != ""
	if _, sure := e.calls(); !sure && (!wanted || !opensLine || !s.isMeant(at, next)) {
		return s.passOver(call)
	}
	return found(call)
}

// mcpWrapper is how Cline and its like call a tool of an MCP server.
const mcpWrapper = "use_mcp_tool"

func isWrapperTag(tag string) bool { return tag == mcpWrapper || slices.Contains(wrappers, tag) }

// readWrapper reads the calls within a tag such as <tool_call>, which spans text[at:next] and holds text[start:end].
func (s *scanner) readWrapper(at, start, end, next int) reading {
	inner := scanner{Search: s.Search, text: s.text[:end], ended: true, wrapped: true}
	var calls []Found
	if nameAt, nameEnd, named := inner.child(start, "tool_name"); named {
		call := Found{ToolCall: chat.ToolCall{Name: s.text[nameAt:nameEnd], Args: "{}"}}
		if argsAt, argsEnd, given := inner.child(start, "arguments"); given {
			call.Args, call.ArgsStart, call.ArgsEnd = s.text[argsAt:argsEnd], argsAt, argsEnd
		}
		calls = []Found{call}
	} else {
		calls = inner.all(start)
	}
	if len(calls) == 1 {
		calls[0].Start, calls[0].End, calls[0].Ending = at, next, plain
	}
	if !s.ended && !slices.ContainsFunc(calls, func(call Found) bool { return s.Wanted(call.Name) || len(Named(call.ToolCall, s.Wanted)) > 0 }) {
		calls = nil
	}
	return reading{calls: calls, next: next}
}

// child finds the content of the first element with that tag.
func (s *scanner) child(from int, tag string) (start, end int, ok bool) {
	_, start, ok = s.until(from, "<"+tag+">")
	end, _, _ = s.until(start, "</"+tag+">")
	start, end = s.trimmed(start, end, space)
	return start, end, ok
}

var fenceLine = regexp.MustCompile("^(?:``?$|```(\\w{0,12})[ \r]{0,4}(\n|$))")

// readFence reads a block of Python or shell. What is in any other block is read like the text around it.
func (s *scanner) readFence(at int) reading {
	if s.Native {
		return reading{}
	}
	parts := fenceLine.FindStringSubmatch(s.text[at:])
	if parts == nil {
		return reading{}
	} else if parts[2] == "" {
		return s.undecided()
	}
	tool, start := codeCall(parts[1], "").Name, at+len(parts[0])
	if tool != python && (tool != shell || !s.Wanted(shell)) {
		return reading{}
	}
	end, next, closed := s.until(start, "\n"+fence)
	harness := s.isHarness(at)
	switch last := strings.TrimSpace(strings.TrimPrefix(s.text[next:], "<end_code>")) == ""; {
	case !s.ended && !closed && !harness && !s.Wanted(tool):
		return reading{open: true, shown: start}
	case !s.ended && !closed:
		return s.undecided()
	case !harness && !last:
		return reading{next: next}
	case tool == shell:
		return found(Found{ToolCall: codeCall(parts[1], s.text[start:end]), Start: at, End: next, ArgsStart: start, ArgsEnd: end, Spelling: asCode})
	}
	r := s.readCode(Found{Start: at, End: next, Ending: finalBlock}, start, end, harness)
	if !s.ended && !harness && len(r.calls) > 0 {
		return s.undecided() // words may follow, which make it an example
	}
	return r
}

// readCode takes the Python in text[start:end] for a call if it names a wanted tool. Unless it is surely run, a name that it defines is its own.
func (s *scanner) readCode(call Found, start, end int, sure bool) reading {
	code := s.text[start:end]
	if !s.Wanted(python) && len(namedIn(code, true, sure, s.Wanted)) == 0 {
		return reading{next: call.End}
	}
	call.ToolCall, call.Spelling = codeCall("python", code), asCode
	call.ArgsStart, call.ArgsEnd = s.trimmed(start, end, space)
	return found(call)
}
