package kernel

import (
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// The loop rules say whether a message in the user's role is a person's. This file asks them, and acts on the answer.

// isPersons reports whether a person says something new to that thread in a request. The thread does not remember it.
func (d *decider) isPersons(t *Thread, q *ModelRequest) bool {
	memory, said := t.Loop.Memory, d.userMessages(q)
	return len(said) > 0 && memory.Judge(guard.Turn{Messages: said}, d.task.Limits).Person
}

func (d *decider) userMessages(q *ModelRequest) (said []chat.Message) {
	for _, sent := range afterLastTurn(q.Messages) {
		if sent.Role == chat.User {
			said = append(said, d.message(sent))
		}
	}
	return said
}

// listen judges only the user's messages that follow an exchange, and reports whether a person said something new.
func (d *decider) listen(at place, x *Exchange, q *ModelRequest) bool {
	said := d.userMessages(q)
	spoke := len(said) > 0 && at.thread.Loop.Memory.Judge(guard.Turn{Messages: said}, d.task.Limits).Person
	if spoke {
		d.hearPerson(at, x)
	}
	return spoke
}

// listenAgain judges the message before an answer once more, without the context that hid whether it was a person's.
func (d *decider) listenAgain(at place, x *Exchange, q *ModelRequest) {
	if q.Tie == nil || q.Tie.Asked == "" || x.ByPerson {
		return
	}
	memory, asked := at.thread.Loop.Memory, chat.Message{Role: chat.User, Text: string(d.payloads.Get(q.Tie.Asked))}
	if memory.Judge(guard.Turn{Messages: []chat.Message{asked}}, d.task.Limits).Person {
		at.thread.Loop.Memory = memory
		d.hearPerson(at, x)
		at.ByPerson = false // That was the request before this one.
	}
}

// hearPerson acts on a person's new message after that exchange. After a finished turn of a
// top-level thread it begins a new piece of work, and the default limits count from there.
func (d *decider) hearPerson(at place, x *Exchange) {
	at.ByPerson, at.thread.Loop.PendingTrip = true, nil
	d.task.Session.forgiveSamples()
	if at.run.parent == nil && x.finishedTurn() {
		at.thread.Steps, d.task.Session.CostBefore = 0, at.run.Usage.Cost
	}
}
