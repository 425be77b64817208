package textcall

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// interpreters are the tools that run a model's code with the other tools in its reach. Each is true if its language is Python.
var interpreters = map[string]bool{
	"exec": false, "js": false, "js_repl": false, "codemode": false, "execute_typescript": false,
	python: true, "run_code": true, "execute_code": true,
}

// RunsCode reports whether a tool of that name can call others.
func RunsCode(tool string) bool {
	_, runs := interpreters[tool]
	return runs
}

// Named lists the wanted tools that the code of a call names. A word in a string or a comment, such as a shell command, names none.
func Named(call chat.ToolCall, wanted func(name string) bool) []string {
	code, isPython := codeOf(call)
	return namedIn(code, isPython, true, wanted)
}

// codeOf is empty for a call that runs none.
func codeOf(call chat.ToolCall) (code string, isPython bool) {
	isPython, runs := interpreters[call.Name]
	if !runs {
		return "", false
	}
	code = call.Args
	if args := gjson.Parse(code); args.IsObject() && gjson.Valid(code) {
		code = cmp.Or(args.Get("code").Str, args.Get("script").Str, args.Get("source").Str, args.Get("input").Str)
	}
	return code, isPython
}

var (
	identifier = regexp.MustCompile(`[\pL_$][\pL\d_$]*`)
	// A quote that is not closed, such as one in a regular expression, matches only as a sign, so the code after it is still read.
	lineStrings = `"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`
	pythonToken = regexp.MustCompile(`(?s)#[^\n]*|[A-Za-z]{0,2}(?:""".*?"""|'''.*?'''|` + lineStrings + `)|` + identifier.String() + `|==|\n|\S`)
	scriptToken = regexp.MustCompile(`(?s)\\.|//[^\n]*|/\*.*?\*/|` + "`(?:\\\\.|[^`\\\\])*`|" + lineStrings + `|` + identifier.String() + `|==|\?\.|\S`)
	// pythonField and scriptField are code within a string.
	pythonField, scriptField = regexp.MustCompile(`\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}?`), regexp.MustCompile(`\$\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}?`)
)

// tokensOf splits code into names, signs and strings. It leaves out comments, and adds the code that strings hold.
func tokensOf(code string, isPython bool) (tokens []string) {
	token, field := scriptToken, scriptField
	if isPython {
		token, field = pythonToken, pythonField
	}
	for _, t := range token.FindAllString(code, -1) {
		if t[0] == '#' && isPython || strings.HasPrefix(t, "//") || strings.HasPrefix(t, "/*") {
			continue
		}
		tokens = append(tokens, t)
		if quote := strings.IndexAny(t, "\"'`"); quote >= 0 && (t[0] == '`' || strings.ContainsAny(t[:quote], "fF")) {
			for _, inner := range field.FindAllString(t, -1) {
				tokens = append(tokens, token.FindAllString(inner[strings.IndexByte(inner, '{')+1:], -1)...)
			}
		}
	}
	return tokens
}

// namedIn lists the wanted tools that code calls or passes around. With sure, a call counts even if the code defines that name.
func namedIn(code string, isPython, sure bool, wanted func(string) bool) (names []string) {
	tokens := tokensOf(code, isPython)
	at := func(i int) string {
		if i < 0 || i >= len(tokens) {
			return ""
		}
		return tokens[i]
	}
	bound, indirect := bindings(tokens)
	root := ""
	for i, token := range tokens {
		isMember := at(i-1) == "." || at(i-1) == "?."
		name := strings.Trim(token, "\"'`")
		isWord := name == token
		if isWord && !isMember && token != "." && token != "?." {
			root = token
		}
		if !mayNameTool(name) || !wanted(name) || slices.Contains(names, name) {
			continue
		}
		var named bool
		switch {
		case indirect:
			named = true
		case !isWord:
			named = at(i-1) == "[" && at(i-2) == toolbox
		case isMember:
			named = root == toolbox
		case at(i+1) == "(":
			named = sure || !bound[name]
		default:
			named = !bound[name] && at(i+1) != ":" && at(i+1) != "=" && strings.TrimSpace(code) != name
		}
		if named {
			names = append(names, name)
		}
	}
	return names
}

func mayNameTool(text string) bool {
	return len(text) <= longestName && identifier.MatchString(text) && !strings.ContainsAny(text, space)
}

// toolbox is the object that holds the tools in Codex's scripts.
const toolbox = "tools"

// bindings gives the names that code defines itself, and whether it reaches tools in a way that does not show which.
func bindings(tokens []string) (bound map[string]bool, indirect bool) {
	bound = map[string]bool{}
	tokens = slices.Concat([]string{"\n"}, tokens, []string{"", "", ""})
	inSignature := false
	for i := 1; i < len(tokens)-3; i++ {
		before, token, next := tokens[i-1], tokens[i], tokens[i+1]
		switch before {
		case "def", "lambda":
			inSignature = true
		case ":", "\n":
			inSignature = false
		case "for", "as", "class", "function", "const", "let", "var":
			bound[token] = true
		}
		if inSignature || next == "=" && (before == "\n" || before == ";") {
			bound[token] = true
		}
		switch token {
		case toolbox:
			literal := next == "[" && strings.ContainsAny(tokens[i+2], "\"'") && tokens[i+3] == "]"
			indirect = indirect || next != "." && next != "?." && next != ":" && next != "=" && !literal
		case "globals", "getattr", "globalThis":
			indirect = true
		}
	}
	return bound, indirect
}
