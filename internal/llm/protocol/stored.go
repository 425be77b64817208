package protocol

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
)

// noteString looks at a string below the top level, which begins at that place. It may be
// an attachment or the type of one, or name something that the provider keeps.
func (r *Request) noteString(keys []string, value []byte, at int) {
	key, parent := keys[len(keys)-1], keys[len(keys)-2]
	if key == element {
		key = parent
	}
	switch key {
	case "type":
		r.noteType(keys, value)
	case "text":
		r.mends = r.mends || bytes.HasPrefix(value[len(`"`):], []byte(lateNote))
	case "data", "file_data", "url", "image_url", "file_url", "audio_url", "result":
		r.extras.source, r.extras.sourceAt = value, at
		if len(keys) == 3 && keys[0] == "mcp_servers" {
			r.noteTunnel(value)
		}
	case "ttl":
		r.Demand.CachesLong = r.Demand.CachesLong || bytes.HasSuffix(value, []byte(`h"`)) && !inOwnData(keys)
	case "model":
		if len(keys) == 3 && keys[0] == "tools" {
			r.Painter = unquote(value)
		}
	case "file_id", "video_id":
		r.extras.source, r.extras.sourceAt = value, at
		r.noteStored(keys, value)
	case "file_ids", "vector_store_ids", "container_id", "tunnel_id", "approval_request_id", "comparison_response_id", "previous_message_id", "cached_content":
		r.noteStored(keys, value)
	case "skill_id":
		// The providers' own skills, such as pdf, are everyone's.
		if strings.HasPrefix(unquote(value), "skill_") {
			r.noteStored(keys, value)
		}
	case "container":
		if definesTool(keys) && unquote(value) != "auto" {
			r.noteStored(keys, value)
		}
	case "id":
		if parent == "audio" || len(keys) == 2 && (parent == "container" || parent == "prompt") {
			r.noteStored(keys, value)
		}
	case "connector_id": // these name public services
	default:
		// Providers keep adding kinds of thing that a tool can point at.
		if (strings.HasSuffix(key, "_id") || strings.HasSuffix(key, "_ids")) && keys[0] == "tools" {
			r.noteStored(keys, value)
		}
	}
}

// noteTunnel keeps the tunnel of an MCP server that Anthropic reaches through one. Its hosts are below the tunnel's own domain.
func (r *Request) noteTunnel(value []byte) {
	if address, err := url.Parse(unquote(value)); err == nil {
		const tunnels = ".tunnel.anthropic.com"
		if host, ok := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(address.Hostname()), "."), tunnels); ok {
			r.Stored = append(r.Stored, host[strings.LastIndexByte(host, '.')+1:]+tunnels)
		}
	}
}

// definesTool reports whether a value is a member of a tool's definition: in a list of tools, or added within the history.
func definesTool(keys []string) bool {
	return len(keys) >= 3 && (keys[len(keys)-3] == "tools" || keys[len(keys)-2] == "definition") && !inOwnData(keys)
}

// noteStored keeps an id, unless it stands in the caller's own data.
func (r *Request) noteStored(keys []string, value []byte) {
	if !inOwnData(keys) {
		r.Stored = append(r.Stored, unquote(value))
	}
}

// inOwnData is true within a schema, a tool call's arguments and the like, which mean nothing to the provider.
func inOwnData(keys []string) bool {
	// Below a stored prompt, the caller chooses the keys, and the values are content.
	if keys[0] == "prompt" {
		return false
	}
	for i, key := range keys {
		if i > 0 && key == "input" || slices.Contains(ownData, key) {
			return true
		}
	}
	return false
}

var ownData = []string{"metadata", "parameters", "input_schema", "output_schema", "input_examples", "schema", "headers", "filters"}

// storedIDs gives an item's ids if it is only a pointer, which the provider replaces with an item that it keeps.
func (h *itemHead) storedIDs() (ids []string) {
	for _, id := range h.ids {
		// Frameworks fill in one made-up id for the reasoning of servers that give none.
		if h.isReference() || h.reasons && !h.encrypted && strings.HasPrefix(id, "rs_") {
			ids = append(ids, id)
		}
	}
	return ids
}
