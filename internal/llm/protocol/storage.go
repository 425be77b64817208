package protocol

import (
	"net/http"
	"regexp"
)

// Storage is a request that reads or changes a conversation or a response that OpenAI keeps. It runs no model.
type Storage struct {
	// One of Conversation and Response is set, unless the request makes a conversation.
	Conversation, Response string
	// Adds is set if its body may hold items for a conversation. Read that as Items.
	Adds bool
}

// Creates reports whether the request makes a conversation.
func (s Storage) Creates() bool { return s.Conversation == "" && s.Response == "" }

// These match a method and a path. An id has no character that a server could take for more of a path.
var (
	conversationPath = regexp.MustCompile(`^(?:(?:GET|POST|DELETE) /conversations/([\w=-]+)|(?:GET|POST) /conversations/([\w=-]+)/items|(?:GET|DELETE) /conversations/([\w=-]+)/items/[\w=-]+|POST /conversations)$`)
	responsePath     = regexp.MustCompile(`^(?:(?:GET|DELETE) /responses/([\w=-]+)|GET /responses/([\w=-]+)/input_items)$`)
)

// ForStorage reports whether a request is of that kind, and what it names.
func ForStorage(method, path string) (Storage, bool) {
	if ids := conversationPath.FindStringSubmatch(method + " " + path); ids != nil {
		return Storage{Conversation: ids[1] + ids[2] + ids[3], Adds: method == http.MethodPost}, true
	}
	if ids := responsePath.FindStringSubmatch(method + " " + path); ids != nil {
		return Storage{Response: ids[1] + ids[2]}, true
	}
	return Storage{}, false
}

// Items reads the items that a request adds to a conversation, as its History.
var Items Protocol = &itemsProtocol{responsesProtocol{openAIBase{base{Traits{API: openAI, history: "items", KeepsAnswers: true}}}}}

type itemsProtocol struct{ responsesProtocol }

func (*itemsProtocol) Serves(string) (served, free bool) { return true, true }
