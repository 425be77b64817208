package guard

import (
	"slices"
	"strings"
)

// wrote reports whether a call may have changed something. Gateway traffic declares no effects, and an
// MCP tool is a write unless configured otherwise, so the tool's name and its result have a say too.
func wrote(call Call, kind outcome) bool {
	v := verbOf(call.Name)
	switch {
	case kind == failed:
		return false
	case v == reads:
		return call.Write && kind != foundNothing
	}
	return call.Write || v == writes || kind == acknowledged
}

// countsAsQuery reports whether rewording the call to get the same result counts as repeating it. It does not
// for a command, which can do something new in silence, or for a short answer such as "passed".
func (a *action) countsAsQuery(tool, result string, kind outcome) bool {
	if kind >= foundNothing || a.code {
		return kind >= foundNothing
	}
	return verbOf(tool) == reads || a.question || len(result) > briefResult || isBlank(result)
}

// stanceOf says what a call makes of the figures in its result.
func (a *action) stanceOf(call Call) stance {
	switch v := verbOf(call.Name); {
	case call.Poll || v != writes && namesWait(call.Name):
		return neutral
	case v != writes && (hasHint(call.Name, ofPlan) || len(call.Args) <= briefResult && a.program == "" && hasHint(a.phrase, ofPlan) && (v == reads || a.question)):
		return wantsNext
	case v != reads && a.programWrites():
		return maybeWrite
	case v == reads || v == drives || a.program != "" && v != writes:
		return neutral
	case v == writes, call.Write && a.count > 0 && looksLikeReceipt(call):
		return sureWrite
	case v == mayWrite || a.handsOver && !a.question:
		return maybeWrite
	case !a.question && !a.code && strings.Count(a.phrase, " ") >= 2 || len(a.phrase) >= 3*shortestCopy && a.phrase[0] >= 0xe0 && !a.question:
		return maybeWrite // A tool that is given a sentence and no question most often sends or saves it.
	}
	return neutral
}

// looksLikeReceipt reports whether a declared write's result bears that out. An MCP tool is a write by default, a job's status too.
func looksLikeReceipt(call Call) bool {
	result := string(call.Result[:min(len(call.Result), briefResult+1)])
	return len(result) <= briefResult && !strings.Contains(result, "%") && !hasHint(result, ofWork) && !hasHint(call.Name, ofWork)
}

// programWrites reports whether a short command says that it changes something.
func (a *action) programWrites() bool {
	return len(a.program) <= longestCheck && (strings.Contains(a.program, ">>") || strings.Contains(a.program, "cat >") || slices.Contains([]verb{writes, mayWrite}, firstVerb(a.program, true)))
}

// verb is what a word in a tool's name or in a command says that it does.
type verb uint8

const (
	noVerb verb = iota
	reads
	writes
	// mayWrite is a word that names a thing as often as it does a write, or part of a foreign verb.
	mayWrite
	// drives works a terminal or a screen, where the same keys bring another answer each time.
	drives
)

// verbOf says what the first verb in a tool's name does.
func verbOf(tool string) verb {
	for word := range wordsOfName(tool) {
		l := labelOf(word)
		switch string(l.bytes()) {
		case "stdin", "keys", "press", "input", "command", "click", "scroll":
			return drives
		}
	}
	return firstVerb(tool, false)
}

func firstVerb(text string, inProgram bool) verb {
	found, first := noVerb, true
	for word := range wordsOfName(text) {
		l := labelOf(word)
		switch string(l.bytes()) {
		case "get", "search", "find", "read", "list", "lookup", "query", "fetch", "select", "status", "state", "check", "tail", "view", "show", "describe":
			return reads
		case "write", "save", "send", "append", "add", "create", "update", "post", "put", "insert",
			"edit", "delete", "remove", "notify", "pay", "publish":
			return writes
		case "book", "refund", "transfer", "charge", "submit", "reply", "comment", "schedule":
			if first && !inProgram || word == "comment" {
				found = mayWrite
			}
		case "log", "set", "record", "store": // These are as often nouns.
			if first && !inProgram {
				return writes
			}
		}
		if !inProgram && containsAny(word, "senden", "envia", "envoy", "gonder", "gönder", "transferi", "отправ", "发送", "送信") {
			found = mayWrite
		}
		first = false
	}
	return found
}
