package traffic

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/kernel"
)

// This file finds which of a run's answers a request follows.

// answered is an exchange that has its answer, with its thread.
type answered struct {
	*kernel.Exchange
	thread *kernel.Thread
	run    *kernel.Run
}

// answersOf lists a task's answers, the latest first.
func answersOf(task *kernel.Task) (all []answered) {
	for run, thread := range task.Threads() {
		for _, x := range thread.Exchanges {
			if x.Answer != "" {
				all = append(all, answered{x, thread, run})
			}
		}
	}
	slices.SortFunc(all, func(a, b answered) int { return b.ID - a.ID })
	return all
}

// sequel is how a request follows an answer. Its new part is the items from first on, or else the rest of its one prompt.
type sequel struct {
	answered
	kernel.Tie
	first int
	rest  []chat.Message
}

// Follows reports whether a request that names no run follows one of the task's answers.
// It asks for more than Request does, since the request may be a stranger's.
func (c *Conversation) Follows(task *kernel.Task) bool {
	c.stranger = true
	defer func() { c.stranger = false }()
	return c.sequelIn(answersOf(task)) != nil
}

func (c *Conversation) sequelIn(answers []answered) (s *sequel) {
	all := answers
	answers = slices.DeleteFunc(slices.Clone(all), func(x answered) bool { return x.thread.Name != c.Thread })
	switch {
	case len(all) == 0:
	case len(answers) == 0 && c.Thread != "":
		s = c.caller(all)
	case c.stateful():
		kept := signOf("kept", cmp.Or(c.request.PreviousResponse, c.request.Conversation))
		if i := slices.IndexFunc(answers, func(x answered) bool { return kept.shared(signs(x.Marks.Signs)) > 0 || x.Marks.Said == "" }); i >= 0 {
			s = &sequel{answered: answers[i], Tie: kernel.Tie{Kind: kernel.CarriesOn}}
		}
	default:
		switch s = c.carriesOn(answers); {
		case s == nil:
			s = c.opensWith(answers, false)
		case s.Passed: // A sub-agent may be shown its caller's history, with its task added.
			s = cmp.Or(c.opensWith(answers, true), s)
		default:
			c.findSummary(s, answers)
		}
	}
	if s != nil {
		s.Tie.Exchange = s.ID
	}
	return s
}

// findSummary notes the answer that has replaced the history before a sequel's turn, if one has.
func (c *Conversation) findSummary(s *sequel, answers []answered) {
	turn := c.messages(s.first, min(s.first+2, len(c.items)))
	inTurn := len(turn) > 1 && turn[0].Summary && turn[1].Role == chat.Assistant
	if s.History == short(c.digests[s.first]) {
		if inTurn {
			s.Summary = s.ID // The provider summed up, and answered in the same breath.
		}
		return
	}
	const nearStart = 8
	head := c.messages(0, min(s.first+1, len(c.items), nearStart))
	var l letters
	for _, x := range answers {
		if x.Judged || x.Action != "" || x.ID == s.ID {
			continue
		}
		if l.text == nil {
			l = lettersOf(textOf(head))
		}
		own := slices.DeleteFunc(slices.Clone(x.Marks.Passages), func(p kernel.Passage) bool { return p.Copied && !s.thread.Context.Quotes })
		if len(l.find(own)) > 0 {
			s.Summary = x.ID
			return
		}
	}
}

// carriesOn finds the answer that is one of the history's last turns.
func (c *Conversation) carriesOn(answers []answered) *sequel {
	for back, readings := range c.Turns {
		for _, turn := range readings {
			if x, ok := c.bestFit(turn, answers, back > 0); ok && (back == 0 || !x.Passed) {
				return c.after(x, turn)
			}
		}
		if x, ok := c.rewritten(readings[len(readings)-1], answers); ok {
			return c.after(x, readings[len(readings)-1])
		}
	}
	return nil
}

func (c *Conversation) after(x answered, turn Shown) *sequel {
	s := &sequel{answered: x, Tie: kernel.Tie{Kind: kernel.CarriesOn}, first: turn.place}
	if x.History != turn.History && c.turnBefore(turn.place) < 0 {
		s.Kind = kernel.Shortened
	}
	if len(c.items[turn.place].Refers) > 0 {
		s.first++ // The copy is not whole, so the stored answer stands for it.
	}
	return s
}

// bestFit prefers an answer that nothing has followed yet, and then the one whose history fits best.
// A program that has added turns of its own may have rewritten all before them too.
func (c *Conversation) bestFit(turn Shown, answers []answered, added bool) (best answered, found bool) {
	bestRank, fits, byID := 0, c.Fits(turn), signOf("id", turn.Turn)
	for _, x := range answers {
		fit := 0
		switch {
		case x.Marks.Said == "" && x.History == turn.History: // It was stored before answers had marks.
			fit = Distinctive
		case turn.size >= 0 && x.History == c.history(): // A sample may well say what the turn before it did.
		// A client may send a call back with the arguments that it parsed, without some or with defaults added.
		case turn.Said == "" || turn.Said == x.Marks.Said || byID.shared(signs(x.Marks.Signs)) > 0 && x.History == turn.History:
			if fit = fits(x.Marks.Signs); added && turn.Said != "" && !x.Judged {
				fit = max(fit, Distinctive)
			}
		}
		rank := 2 * fit
		if fit > 0 && x.Prompt == c.promptMark() {
			rank++
		}
		if fit > 0 && !x.Passed {
			rank += 100
		}
		if rank > bestRank {
			best, bestRank = x, rank
		}
	}
	return best, bestRank > 0
}

// rewritten finds an answer of which a turn has kept one end, where a client has cut or added to its copy. Its history must fit.
func (c *Conversation) rewritten(turn Shown, answers []answered) (answered, bool) {
	fits := c.Fits(turn)
	var l letters
	for _, x := range answers {
		if x.Passed || len(x.Marks.Passages) == 0 || x.History == c.history() || fits(x.Marks.Signs) <= Distinctive {
			continue
		}
		if l.text == nil {
			l = lettersOf(c.text(turn.place))
		}
		if len(l.find(x.Marks.Passages)) > 0 {
			return x, true
		}
	}
	return answered{}, false
}
