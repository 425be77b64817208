package traffic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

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

// caller finds the answer that started a sub-agent which the program has given an id: the one that it quotes, or else the latest that could have.
func (c *Conversation) caller(answers []answered) *sequel {
	s := c.opensWith(answers, true)
	for _, x := range answers {
		if i := slices.IndexFunc(x.Marks.Passages, func(p kernel.Passage) bool {
			return delegates.MatchString(p.Tool) && !x.run.HasSubAgent(p.AskID)
		}); i >= 0 && s == nil {
			s = &sequel{answered: x, Tie: kernel.Tie{Kind: kernel.Delegated, AskID: x.Marks.Passages[i].AskID, Tool: x.Marks.Passages[i].Tool}}
		}
	}
	if i := slices.IndexFunc(answers, func(x answered) bool { return x.thread.Name == "" }); s == nil && i >= 0 {
		s = &sequel{answered: answers[i], Tie: kernel.Tie{Kind: kernel.Delegated}}
	}
	if s != nil {
		s.first = c.turnBefore(len(c.items)) + 1 // Any turns that it is shown are its caller's.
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
	bestRank, fits := 0, c.Fits(turn)
	for _, x := range answers {
		fit := 0
		switch {
		case x.Marks.Said == "" && x.History == turn.History: // It was stored before answers had marks.
			fit = Distinctive
		case turn.size >= 0 && x.History == c.history(): // A sample may well say what the turn before it did.
		case turn.Said == "" || turn.Said == x.Marks.Said:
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

// opensWith finds the answer, or the call, that the messages after the history's last turn quote.
func (c *Conversation) opensWith(answers []answered, onlyCalls bool) *sequel {
	var passages []kernel.Passage
	for _, x := range answers {
		passages = append(append(passages, x.Marks.Passages...), x.thread.Context.Task, x.Marks.Result)
	}
	text := bothEnds(c.opening(), longestSearched)
	l := lettersOf(text)
	found, fresh := l.find(passages), c.turnBefore(len(c.items)) < 0
	recounted := c.recounted(answers, text, found)
	var inSystem map[uint32]int
	for _, x := range answers {
		if fresh && !x.Passed && x.History != c.history() && opensLike(c.opening(), x.Marks.Opening) {
			if s := grown(x, text, l, found); s != nil {
				return s
			}
		}
		switch tie, ok := c.delegation(x, found, len(l.text)); {
		case !ok, tie.Kind != kernel.Delegated && onlyCalls:
		// The story of a thread has its calls' arguments too, but any sub-agent of those has already begun.
		case recounted == nil || tie.Kind != kernel.Delegated || delegates.MatchString(tie.Tool) && !x.run.HasSubAgent(tie.AskID):
			return &sequel{answered: x, Tie: tie}
		}
		if onlyCalls || x.Passed || recounted != nil && x.Action != "" {
			continue
		}
		// Some programs put a summary in the system prompt.
		if inSystem == nil && x.Prompt != c.promptMark() {
			inSystem = lettersOf(c.systemText()).find(passages)
		}
		least := shortestPassage
		if c.stranger && x.thread.Context.Role != c.role() {
			least = longPassage
		}
		if x.isQuoted(found, least) || x.Prompt != c.promptMark() && x.isQuoted(inSystem, longPassage) {
			return &sequel{answered: x, Tie: kernel.Tie{Kind: kernel.Quotes}}
		}
	}
	if onlyCalls {
		return nil
	}
	return recounted
}

// isQuoted reports whether an answer's own text is among the passages found: both its ends, or one
// if that is distinctive or the answer was asked for as a summary.
func (x answered) isQuoted(found map[uint32]int, least int) bool {
	ends, quoted := 0, 0
	for _, p := range x.Marks.Passages {
		if p.Tool != "" {
			continue
		}
		ends++
		if _, there := found[p.Sum]; there && p.Size >= least && (!p.Copied || x.thread.Context.Quotes) {
			if quoted++; p.Size >= distinctText || x.Interrupts || x.thread.Recounts != 0 {
				return true
			}
		}
	}
	return ends > 0 && quoted == ends
}

// recounted finds the thread whose work an opening tells: with its task and one of its results, or with the id of one of its calls.
func (c *Conversation) recounted(answers []answered, text string, found map[uint32]int) *sequel {
	var told *kernel.Thread
	for _, x := range answers {
		_, hasTask := found[x.thread.Context.Task.Sum]
		_, hasResult := found[x.Marks.Result.Sum]
		if told == nil && x.Action != "" && x.thread.Context.Role != c.role() && (hasTask && hasResult || looksRandom(x.AskID) && strings.Contains(text, x.AskID)) {
			told = x.thread
		}
	}
	for _, x := range answers {
		if x.thread == told || told == nil && c.Recounts && x.thread.Worked {
			return &sequel{answered: x, Tie: kernel.Tie{Kind: kernel.Recounts}}
		}
	}
	return nil
}

func opensLike(text string, earlier kernel.Passage) bool {
	return earlier.Size > 0 && earlier.Size < len(text) && uint32(xxh3.HashString(text[:earlier.Size])) == earlier.Sum
}

// grown reads a prompt that is the last one with its answer and more added, as a history that carries on.
func grown(x answered, text string, l letters, found map[uint32]int) *sequel {
	end := 0
	for _, p := range x.Marks.Passages {
		if at, ok := found[p.Sum]; ok && l.words[l.wordAt(at)].source >= min(x.Marks.Opening.Size, longestSearched/2) {
			end = max(end, at+p.Size)
		}
	}
	if end == 0 {
		return nil
	}
	rest := chat.Message{Role: chat.User}
	if x.Action != "" {
		rest.Role, rest.CallID, end = chat.Tool, x.AskID, l.lineEnd(end-1)
	}
	if i := l.wordAt(end); i < len(l.words) {
		rest.Text = text[l.words[i].source:]
	}
	return &sequel{answered: x, Tie: kernel.Tie{Kind: kernel.CarriesOn}, rest: []chat.Message{rest}}
}

// delegation finds the call of an answer whose argument an opening of that size quotes most of.
func (c *Conversation) delegation(x answered, found map[uint32]int, size int) (tie kernel.Tie, ok bool) {
	sameAgent, quoted, most := x.thread.Context.Role == c.role(), map[string]int{}, 0
	task := x.thread.Context.Task
	_, hasTask := found[task.Sum]
	for _, p := range x.Marks.Passages {
		if _, there := found[p.Sum]; !there || p.Tool == "" {
			continue
		}
		// An ordinary call has a sub-agent only while it runs, and a short argument of one is common enough to be found anywhere.
		if !delegates.MatchString(p.Tool) && (x.Judged || sameAgent && p.Copied || (p.Brief || sameAgent) && p.Size < min(longPassage, size)) {
			continue
		}
		// The argument may be just what another user asks the same agent.
		if c.stranger && sameAgent && (x.Judged || p.Copied || len(c.system) > 0 && !delegates.MatchString(p.Tool)) {
			continue
		}
		if quoted[p.AskID] += p.Size; quoted[p.AskID] > most {
			tie, most = kernel.Tie{Kind: kernel.Delegated, AskID: p.AskID, Tool: p.Tool}, quoted[p.AskID]
			if sameAgent && hasTask && task.Sum != p.Sum && !delegates.MatchString(p.Tool) {
				tie = kernel.Tie{Kind: kernel.Quotes} // The agent is told its task again, with what it has done so far.
			}
		}
	}
	return tie, most > 0
}

// longestTask is how much of an opening's end is read for its task.
const longestTask = 512

// context describes a history that may begin afresh.
func (c *Conversation) context() kernel.Context {
	context := kernel.Context{Role: c.role()}
	text := c.opening()
	l := lettersOf(text[max(0, len(text)-longestTask):])
	if ends := l.ends(1); len(ends) > 0 {
		task := ends[len(ends)-1]
		if task.from.at == 0 && len(text) > longestTask {
			task.from = l.words[min(1, len(l.words)-1)] // The first word may be half of one.
		}
		context.Task = passageOf(l.of(task))
	}
	return context
}

// otherAgent is the speaker of a user's message that passes on another thread's answer.
const otherAgent = "another agent"

// markRelayed names the speaker of such messages, since agents that talk to each other are no people.
func markRelayed(news []chat.Message, answers []answered, own *kernel.Thread) {
	var passages []kernel.Passage
	var said []string
	for _, x := range answers {
		if x.thread != own && x.Action == "" && x.Marks.Said != "" {
			said = append(said, x.Marks.Said)
			passages = append(passages, slices.DeleteFunc(slices.Clone(x.Marks.Passages), func(p kernel.Passage) bool {
				return p.Copied || p.Size < longPassage && x.run.Parent() == nil && !x.thread.Converses
			})...)
		}
	}
	for i, m := range news {
		if m.Role != chat.User || m.Name != "" || len(said) == 0 || strings.TrimSpace(m.Text) == "" {
			continue
		}
		if l := lettersOf(m.Text); slices.Contains(said, saidOf(l)) || len(l.find(passages)) > 0 {
			news[i].Name = otherAgent
		}
	}
}

// Relays gives the Said of the last message, if that is the user's and could be another agent's answer.
func (c *Conversation) Relays() string {
	last := c.messages(max(0, len(c.items)-1), len(c.items))
	if len(last) != 1 || last[0].Role != chat.User || last[0].Name != "" || len(last[0].Text) < shortestPassage || len(last[0].Text) > longestSearched {
		return ""
	}
	return c.shown(chat.Message{Text: last[0].Text}, len(c.items)).Said
}

// bareQuestion gives the user's message before a sequel's turn, if the history has been rewritten and that may have lost its context.
func (c *Conversation) bareQuestion(s *sequel) string {
	if s.ByPerson || s.first == 0 || s.first >= len(c.items) || s.History == short(c.digests[s.first]) {
		return ""
	}
	if asked := c.item(s.first - 1); len(asked) == 1 && asked[0].Role == chat.User && len(asked[0].Text) < len(c.text(len(c.items)-1)) {
		return asked[0].Text
	}
	return ""
}
