package guard

// wrote reports whether a call may have changed something. Gateway traffic declares no effects, and an
// MCP tool is a write unless configured otherwise, so the tool's name and its result have a say too.
func wrote(call Call, kind outcome) bool {
	reads, writes := verbOf(call.Name)
	switch {
	case kind == failed:
		return false
	case reads:
		return call.Write && kind != foundNothing
	}
	return call.Write || writes || kind == acknowledged
}

// countsAsQuery reports whether rewording the call to get the same result counts as repeating it. It does not
// for a command, which can do something new in silence, or for a short answer such as "passed".
func (a *action) countsAsQuery(tool, result string, kind outcome) bool {
	if kind >= foundNothing || a.code {
		return kind >= foundNothing
	}
	reads, _ := verbOf(tool)
	return reads || a.question || len(result) > briefResult || isBlank(result)
}

// verbOf says what the first verb in a tool's name does.
func verbOf(tool string) (reads, writes bool) {
	start := 0
	for at := 1; at <= len(tool); at++ {
		if at < len(tool) && 'a' <= tool[at] && tool[at] <= 'z' {
			continue
		}
		l := labelOf(tool[start:at])
		switch string(l.bytes()) {
		case "get", "search", "find", "read", "list", "lookup", "query", "fetch":
			return true, false
		case "write", "save", "send", "append", "add", "create", "update", "set", "post", "put", "insert",
			"log", "record", "store", "edit", "delete", "remove", "notify", "pay":
			return false, true
		}
		start = at
	}
	return false, false
}
