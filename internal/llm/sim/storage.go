package sim

import (
	"crypto/rand"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// keptAnswers is how many of the latest responses can be read again.
const keptAnswers = 64

// storage is what OpenAI keeps: conversations and responses.
type storage struct {
	mu            sync.Mutex
	conversations map[string]*conversation
	answers       []*answer
}

type conversation struct {
	metadata any
	items    []object
}

func (s *storage) named(request []byte) *conversation {
	if len(s.conversations) == 0 {
		return nil
	}
	name := gjson.GetBytes(request, "conversation")
	return s.conversations[name.Str+name.Get("id").Str]
}

// history gives the messages of the conversation that a request names.
func (s *storage) history(request []byte) (messages []chat.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.named(request)
	if c == nil {
		return nil
	}
	held, err := protocol.ReadRequest(protocol.Items, "", []byte(text(object{"items": c.items})))
	if err != nil {
		return nil
	}
	for _, item := range held.History {
		messages = append(messages, held.Messages(item)...)
	}
	return messages
}

func (s *storage) keep(a *answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers = append(s.answers[max(0, len(s.answers)+1-keptAnswers):], a)
	if c := s.named(a.request); c != nil {
		c.items = slices.Concat(c.items, inputItems(a.request), responses{}.items(a))
	}
}

var storagePath = regexp.MustCompile(`/(conversations|responses)(?:/([^/]+)(?:/(items|input_items)(?:/([^/]+))?)?)?$`)

// serve answers a request about what is kept, and reports whether it was one.
func (s *storage) serve(w http.ResponseWriter, r *http.Request, body []byte) bool {
	parts := storagePath.FindStringSubmatch(r.URL.Path)
	if parts == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var found object
	switch id, listed := parts[2], parts[3] != ""; {
	case parts[1] == "responses":
		found = s.serveResponse(r, id, listed)
	case listed && s.conversations[id] != nil:
		found = s.conversations[id].serveItems(r, body, id, parts[4])
	case !listed:
		found = s.serveConversation(r, body, id)
	}
	if found == nil {
		refuse(w, responses{}, http.StatusNotFound, "Nothing is kept under that id.")
	} else {
		respond(w, http.StatusOK, found)
	}
	return true
}

func (s *storage) placeOfAnswer(id string) int {
	return slices.IndexFunc(s.answers, func(a *answer) bool { return "resp_"+a.id == id })
}

func placeOf(items []object, id any) int {
	return slices.IndexFunc(items, func(item object) bool { return item["id"] == id })
}

func (s *storage) serveResponse(r *http.Request, id string, listed bool) object {
	i := s.placeOfAnswer(id)
	switch {
	case i < 0:
		return nil
	case listed:
		return list(r, inputItems(s.answers[i].request))
	case r.Method == http.MethodDelete:
		s.answers = slices.Delete(s.answers, i, i+1)
		return object{"id": id, "object": "response", "deleted": true}
	}
	return responses{}.whole(s.answers[i])
}

func (s *storage) serveConversation(r *http.Request, body []byte, id string) object {
	if id == "" {
		if id = "conv_" + rand.Text(); s.conversations == nil {
			s.conversations = map[string]*conversation{}
		}
		s.conversations[id] = &conversation{items: storedItems(gjson.GetBytes(body, "items"))}
	}
	c := s.conversations[id]
	switch {
	case c == nil:
		return nil
	case r.Method == http.MethodDelete:
		delete(s.conversations, id)
		return object{"id": id, "object": "conversation.deleted", "deleted": true}
	case r.Method == http.MethodPost:
		c.metadata = gjson.GetBytes(body, "metadata").Value()
	}
	return c.described(id)
}

func (c *conversation) described(id string) object {
	return object{"id": id, "object": "conversation", "created_at": 0, "metadata": c.metadata}
}

func (c *conversation) serveItems(r *http.Request, body []byte, id, itemID string) object {
	i := placeOf(c.items, itemID)
	switch {
	case r.Method == http.MethodPost:
		added := storedItems(gjson.GetBytes(body, "items"))
		c.items = append(c.items, added...)
		return list(r, added)
	case itemID == "":
		return list(r, c.items)
	case i < 0:
		return nil
	case r.Method == http.MethodDelete:
		c.items = slices.Delete(c.items, i, i+1)
		return c.described(id)
	}
	return c.items[i]
}

// list is one page that holds everything. What is read comes newest first, unless the request says otherwise.
func list(r *http.Request, items []object) object {
	items = append([]object{}, items...)
	if r.Method == http.MethodGet && r.URL.Query().Get("order") != "asc" {
		slices.Reverse(items)
	}
	page := object{"object": "list", "data": items, "has_more": false, "first_id": nil, "last_id": nil}
	if len(items) > 0 {
		page["first_id"], page["last_id"] = items[0]["id"], items[len(items)-1]["id"]
	}
	return page
}

func storedItems(given gjson.Result) (items []object) {
	for _, value := range given.Array() {
		if item, ok := value.Value().(object); ok {
			items = append(items, storedItem(item))
		}
	}
	return items
}

// storedItem is an item as it is handed back: it has an id, and a message has its text in parts.
func storedItem(item object) object {
	if content, bare := item["content"].(string); bare && item["role"] == "assistant" {
		item["content"] = []object{textPart(content)}
	} else if bare {
		item["content"] = []object{{"type": "input_text", "text": content}}
	}
	return merged(object{"id": "item_" + rand.Text(), "type": "message", "status": "completed"}, item)
}
