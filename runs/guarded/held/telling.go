package held

import (
	"net/http"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/runs/guard/textcall"
)

// Telling is one connection that waits for the rest of an answer. It is small, and points into neither the answer nor the request.
type Telling struct {
	// Streamed is set if the connection takes events. Otherwise it takes one body.
	Streamed bool

	live, usage bool
	protocol    protocol.Protocol
	at          protocol.Position
	keepAlive   []byte
}

// Telling prepares a connection. With live it is the one that had the forwarded events, and opening is empty. Otherwise
// the request has come again, in either form, and opening is the events before the first call, to be sent before any other.
func (a *Answer) Telling(request *protocol.Request, userAgent string, live bool) (t *Telling, opening []byte) {
	t = &Telling{Streamed: request.Stream, live: live, usage: request.IncludeUsage, protocol: a.kept.Protocol()}
	if live {
		t.Streamed = a.streamed
	}
	opening, sent := t.opening(a)
	const enough = 32 // to tell the program by
	if t.at = sent.Position(strings.Clone(a.ID), strings.Clone(userAgent[:min(len(userAgent), enough)])); t.Streamed {
		t.keepAlive = a.kept.KeepAlive(sent)
	}
	return t, opening
}

func (t *Telling) opening(a *Answer) ([]byte, protocol.Progress) {
	switch {
	case !t.Streamed:
		return nil, protocol.Progress{}
	case t.live:
		return nil, a.sent
	}
	return a.kept.Opening(len(a.written) == 0)
}

// KeepAlive is an event that adds nothing to the answer, or nil if the connection takes a body.
func (t *Telling) KeepAlive() []byte { return t.keepAlive }

// ErrorEvent ends the stream so that every SDK raises. After a 403, Claude Code and Codex show the message
// and give up. After any other status they send the request again.
func (t *Telling) ErrorEvent(status int, code, message string) []byte {
	return t.at.ErrorEvent(t.protocol, status, code, message)
}

// Ruling changes a call. Args replaces its arguments, and is the text as the model would have
// written it. A Note leaves the call out, and is a sentence to say in its place.
type Ruling = protocol.Ruling

// Told is an answer as its program gets it.
type Told struct {
	// Body is the rest of the stream, or the whole body.
	Body []byte
	// Reply is what the program will show in its next history, and ID the provider's name for the answer.
	Reply chat.Reply
	ID    string
	// Owed is for llm.Relayed.Owed, in the next request that names this answer or its conversation. Several are joined with commas.
	Owed string
}

// Rest ends the answer. rulings is keyed by the places of Calls, and a call without one is handed on as it is.
func (t *Telling) Rest(a *Answer, rulings map[int]Ruling) Told {
	_, sent := t.opening(a)
	changes, broken := a.changes(rulings, sent)
	told, kept := Told{ID: a.ID}, a.kept
	if len(changes) > 0 {
		kept, told.Owed = a.kept.Changed(changes, sent), a.kept.Owed(changes, !a.Private)
	}
	switch {
	case broken:
		told.Body = t.ErrorEvent(http.StatusServiceUnavailable, "call_changed", "Dizgin: call_changed: A call in this answer has been changed. Send the request again.")
	case !t.Streamed:
		told.Body = kept.Body
	case t.live && len(changes) == 0:
		told.Body = a.tail
	default:
		told.Body = kept.Rest(sent, t.usage)
	}
	told.Reply = kept.Reply()
	told.Reply.Usage = a.Usage
	return told
}

const notEditable = "This call was not run: a reviewer changed its arguments, and they cannot be changed in a call of this kind."

// changes reports as broken a connection that has had the start of a call that is changed. That takes a provider that renames a call on its way.
func (a *Answer) changes(rulings map[int]Ruling, sent protocol.Progress) (changes protocol.Changes, broken bool) {
	changes, inText := protocol.Changes{}, map[int64]map[int]textcall.Change{}
	for place, c := range a.calls {
		ruling := rulings[place]
		switch {
		case ruling.Note == "" && (ruling.Args == "" || ruling.Args == c.Args):
			continue
		case ruling.Note == "" && c.fixed:
			ruling.Note = notEditable
		}
		if _, begun := changes[c.choice]; !begun {
			changes[c.choice], inText[c.choice] = protocol.Change{Calls: map[int]Ruling{}}, map[int]textcall.Change{}
		}
		if c.inText {
			inText[c.choice][c.nth] = textcall.Change(ruling)
		} else {
			changes[c.choice].Calls[c.nth], broken = ruling, broken || c.nth < sent.Called(c.choice)
		}
	}
	for _, choice := range a.choices {
		if len(inText[choice.Index]) > 0 {
			said := min(sent.Said(choice.Index), len(choice.Text))
			changes[choice.Index] = protocol.Change{Text: textcall.Changed(choice.Text, a.written[choice.Index], inText[choice.Index], said)}
		}
	}
	return changes, broken
}

// OwedIfDropped is as Told.Owed, for an answer that is never handed out.
func (a *Answer) OwedIfDropped() string {
	rulings := map[int]Ruling{}
	for place := range a.calls {
		rulings[place] = Ruling{Note: "This call was not run: the answer that made it was never given to the program."}
	}
	changes, _ := a.changes(rulings, protocol.Progress{})
	return a.kept.Owed(changes, false)
}
