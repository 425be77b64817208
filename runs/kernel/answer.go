package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/workflow"
)

// takeFinalAnswer checks an agent's final message. That ends the agent's work, unless it needs a repair or done_when is false.
func (d *decider) takeFinalAnswer(r *Run, text string) {
	agent := d.agent(r)
	d.trackProgress(r, r.Steps, r.Loop.Memory.Observe(guard.Step{Number: r.Steps, Agent: agent.Name, Text: text}, d.task.Limits))
	answer, err := d.checkAnswer(r, agent, text)
	if err != nil {
		reason := ReasonContract
		if _, ok := errors.AsType[*workflow.Mismatch](err); ok {
			reason = ReasonMergeMismatch
		}
		d.repair(r, reason, err.Error())
		return
	}
	r.Output, r.Conversation.Repaired = d.payloads.Put(answer), false
	var done *bool
	if agent.DoneWhen != nil && r.Kind != Shard {
		vars := d.vars(r)
		vars.Output = func() []byte { return answer }
		holds, err := agent.DoneWhen.Holds(vars)
		if err != nil {
			d.failExpression(r, "done_when of "+agent.Name, err)
			return
		}
		if done = &holds; !holds {
			d.anotherRound(r, agent)
			return
		}
	}
	if !d.writeFields(r, agent, answer) {
		return
	}
	r.Conversation = nil
	if r.Kind == Shard || r.Kind == Delegate {
		if r.Kind == Delegate {
			d.emit(r, Event{Type: Handoff, Step: r.Step, Input: r.Output, Edge: &Edge{
				Source: agent.Name, Target: r.parent.Conversation.Agent, Via: ViaReturn, Done: done,
			}})
		}
		d.succeed(r, r.Output)
		return
	}
	d.finishStep(r, r.Output, &Edge{Source: agent.Name, Done: done})
}

func (d *decider) checkAnswer(r *Run, agent *workflow.Agent, text string) ([]byte, error) {
	if r.Kind == Shard {
		return d.workflow.Step(r.Step).FanOut.Check(d.payloads.Get(r.Input), text)
	}
	answer, err := agent.Answer(text)
	if err != nil {
		return nil, err
	}
	unseen := slices.DeleteFunc(agent.Cited(answer), func(id string) bool { return d.wasShown(r.Conversation, id) })
	if len(unseen) > 0 {
		return nil, fmt.Errorf("it cites ids that you were not shown: %s", strings.Join(unseen, ", "))
	}
	return answer, nil
}

// wasShown looks for an id in what the agent was given. Its own words do not count, nor errors, which may only echo them.
func (d *decider) wasShown(conversation *Conversation, id string) bool {
	quoted := stored.MustPayload(id)
	return id != "" && slices.ContainsFunc(conversation.History, func(e Entry) bool {
		if e.Role == chat.Assistant || e.Role == chat.System || e.Note || e.IsError {
			return false
		}
		body := d.payloads.Get(e.Ref)
		return containsWord(body, []byte(id)) || bytes.Contains(body, quoted)
	})
}

// containsWord keeps "doc-1" from being found in "doc-12".
func containsWord(text, word []byte) bool {
	partOfID := func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) || c == '_' || c == '-' }
	for from := 0; ; from++ {
		i := bytes.Index(text[from:], word)
		if i < 0 {
			return false
		}
		from += i
		before, _ := utf8.DecodeLastRune(text[:from])
		after, _ := utf8.DecodeRune(text[from+len(word):])
		if !partOfID(before) && !partOfID(after) {
			return true
		}
	}
}

// repair gives an agent one more turn to fix its answer, and fails the run the second time.
func (d *decider) repair(r *Run, reason, flaw string) {
	conversation := r.Conversation
	d.emit(r, Event{Type: AnswerRejected, Step: r.Step, Agent: conversation.Agent, Reason: reason, Detail: clip(flaw)})
	switch {
	case !conversation.Repaired:
		conversation.Repaired = true
		d.addNote(r, "Your answer was not accepted: %s\nSend the whole answer again, corrected.", flaw)
	case reason == ReasonMergeMismatch:
		d.fail(r, reason, flaw, "The answer of %s for %s still had the wrong ids after a repair turn, so there is no report.", conversation.Agent, r.Label)
	default:
		d.fail(r, reason, flaw, "The answer of %s broke its contract, and again after a repair turn.", conversation.Agent)
	}
}

func (d *decider) anotherRound(r *Run, agent *workflow.Agent) {
	conversation := r.Conversation
	if conversation.Round >= agent.MaxRounds {
		r.Loop.PendingTrip = &guard.Trip{Reason: guard.RoundLimit, Message: fmt.Sprintf(
			"%s is not done after %d rounds (max_rounds is %d): %s is still false.", agent.Name, conversation.Round, agent.MaxRounds, agent.DoneWhen)}
	}
	conversation.Round++
	d.addNote(r, "You are not done: this condition on your answer is still false: %s\nGo on, then send the whole answer again.", agent.DoneWhen)
	r.CameBy = &Edge{Source: agent.Name, Via: ViaRound, Reason: agent.DoneWhen.String(), Done: new(false)}
	d.emitArrival(r, agent.Name, d.contextTokens(r), r.Output)
}
