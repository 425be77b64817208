package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// maxToolName is the longest name that every provider takes, of letters, digits, "_" and "-".
const maxToolName = 64

// ToolNames maps the names that providers would refuse, such as MCP's "files.read", to those that are sent.
type ToolNames map[string]string

// NameTools gives each such tool a name that no other in the list has. It is nil if none needs one.
func NameTools(tools []chat.ToolSpec) ToolNames {
	var names ToolNames
	for _, tool := range tools {
		sent := identifier(tool.Name)
		if sent == tool.Name {
			continue
		}
		if names.Original(sent) != sent || slices.ContainsFunc(tools, func(other chat.ToolSpec) bool { return other.Name == sent }) {
			sent = withDigest(sent, tool.Name)
		}
		if names == nil {
			names = ToolNames{}
		}
		names[tool.Name] = sent
	}
	return names
}

// Original is the name of the tool that a model called as sent.
func (n ToolNames) Original(sent string) string {
	for original, name := range n {
		if name == sent {
			return original
		}
	}
	return sent
}

// sent also covers a history's calls of tools that do not exist.
func (n ToolNames) sent(original string) string {
	if name, ok := n[original]; ok {
		return name
	}
	return identifier(original)
}

func identifier(name string) string {
	valid := strings.Map(func(c rune) rune {
		if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '-' {
			return c
		}
		return '_'
	}, name)
	if valid == "" || len(valid) > maxToolName {
		return withDigest(valid, name)
	}
	return valid
}

func withDigest(valid, original string) string {
	suffix := fmt.Sprintf("_%08x", xxh3.HashString(original)>>32)
	return valid[:min(len(valid), maxToolName-len(suffix))] + suffix
}

// qualified names a tool that belongs to a namespace or an MCP server. Plain tools are in the namespace "functions".
func qualified(namespace, name string) string {
	if namespace == "" || namespace == "functions" {
		return name
	}
	return namespace + "." + name
}
