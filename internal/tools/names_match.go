package tools

import "strings"

// readings are the names that a program may have meant by the one that it showed its model.
func readings(called string) [4]string {
	return [...]string{called, strings.TrimPrefix(called, mcpPrefix), BareName(called), strings.TrimPrefix(called, ServerName+"_")}
}

// IsCalled reports whether a model that called a tool under that name has called the one named, by the rules of Set.Resolve.
func IsCalled(name, called string) bool {
	if called == "" {
		return false
	}
	name = loose(name)
	for _, reading := range readings(called) {
		if loose(reading) == name {
			return true
		}
	}
	return false
}

// IsServedHere reports whether a name says that its tool is reached through Dizgin's own MCP server.
func IsServedHere(called string) bool {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(called, mcpPrefix), ServerName)
	return ok && rest != "" && (rest[0] == '_' || rest[0] == '.')
}
