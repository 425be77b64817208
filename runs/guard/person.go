package guard

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard/textcall"
)

// voice says whose a user-role message is.
type voice uint8

const (
	harness voice = iota
	// echo is a brief message, said before in the same words, which a person or a program may have sent.
	echo
	// report is a program's message that says something new, such as a tool's output.
	report
	person
)

const (
	// maxEchoes is how often an echo may come to no effect before it counts as a program's.
	// A question after which the agent looks again may come maxAskings times.
	maxEchoes, maxAskings = 2, 10
	// keptSentences is how many sentences of one message are remembered one by one, half from each end.
	keptSentences = 48
	// briefMessage is the most words of a message in which a number can be the point.
	briefMessage = 40
)

// hearing is what the user-role messages of a turn came to.
type hearing struct {
	voice voice
	asks  bool
	// numbered is set if a message follows an answer with figures of its own.
	numbered bool
}

func fromUser(m chat.Message) bool { return m.Role == chat.User && m.Name == "" }

// hear remembers the user-role messages that follow an answer. After calls, only new words can be a person's.
func (m *Memory) hear(messages []chat.Message, answer string, afterCalls bool) (h hearing) {
	for _, message := range messages {
		if fromUser(message) {
			text := strings.TrimSpace(message.Text)
			voice, numbered := m.voiceOf(text, strings.TrimSpace(answer), afterCalls)
			h.voice, h.numbered = max(h.voice, voice), h.numbered || numbered && !afterCalls
			h.asks = strings.HasSuffix(text, "?") || strings.HasSuffix(text, "？")
		}
	}
	return h
}

// heed adds what was said after a turn to the judgement of it. LookedFirst says that the answer came after calls.
func (m *Memory) heed(judgement Judgement, h hearing, lookedFirst bool) Judgement {
	m.numbered = h.numbered
	allowed := maxEchoes
	if h.asks && lookedFirst {
		allowed = maxAskings
	}
	switch {
	case h.voice >= report:
		m.echoes, m.waiting.polls, m.compaction.idle, m.compaction.fruitless = 0, 0, nil, false
	case h.voice == harness || m.echoes >= allowed || judgement.Polled || m.waiting.polls >= maxPolls || m.stall.tripped && judgement.Trip == nil:
		return judgement
	case !judgement.Progress:
		m.echoes++
	}
	// Only a first "again" is a reason to make all the same calls.
	m.stall, m.handoffs, m.laps, m.revisions = stall{changed: m.echoes < allowed}, nil, nil, 0
	return Judgement{Progress: true, Person: h.voice == person, Advanced: judgement.Advanced}
}

// voiceOf remembers a message, and compares it with the earlier ones sentence by sentence.
func (m *Memory) voiceOf(text, answer string, afterCalls bool) (_ voice, numbered bool) {
	relayed := m.repeatsAnswer(text, answer)
	if len(answer) >= summaryBytes {
		text = strings.Replace(text, answer, "\n", 1)
	}
	said := readMessage(text, m.heard)
	keys := said.keys()
	known := 0
	for _, key := range keys {
		if slices.Contains(m.heard, key) {
			known++
		}
	}
	wording, subject := uint32(mix(said.wording, 1)), uint32(mix(said.wording, said.subject+2))
	newWords := known < len(keys) && !slices.Contains(m.heard, wording)
	newSubject := said.subject != 0 && !slices.Contains(m.heard, subject)
	if keys = append(append(keys, said.stamps...), wording); said.subject != 0 {
		keys = append(keys, subject)
	}
	label, reports := textcall.ReportLabel(answer, text)
	reports = reports || said.words == 0 && !said.numbered && strings.HasPrefix(text, "<system")
	// A person may open one message with "Error:". A harness opens each with it.
	if key := uint32(mix(xxh3.HashString(label), 3)); label != "" {
		reports, keys = reports || slices.Contains(m.heard, key), append(keys, key)
	}
	// What is heard again moves to the end, so that a template outlasts the messages that it wraps.
	kept := slices.DeleteFunc(slices.Clone(m.heard), func(key uint32) bool { return slices.Contains(keys, key) })
	m.heard = appendBounded(kept, keptHeard, keys...)

	switch {
	case relayed, said.refused && (known > 0 || said.retries):
		return harness, false
	case reports && (newWords || newSubject):
		return report, said.numbered
	case newWords, newSubject && !afterCalls:
		return person, said.numbered
	case !afterCalls && !said.framed && said.words <= briefMessage:
		return echo, said.numbered
	}
	return harness, said.numbered
}

// repeatsAnswer reports whether a message is the latest answer, or one that an agent gave earlier.
func (m *Memory) repeatsAnswer(text, answer string) bool {
	if len(text) < summaryBytes {
		return false
	}
	return text == answer || len(m.seen) > 1 && slices.Contains(m.seen, uint32(mix(ofTurn, readFreeText(text, 1).bag)))
}

// isClockReading reports whether a piece of a message tells the present time, and not one that is asked about.
func isClockReading(text string, p piece) bool {
	if p.kind == calendar || p.kind == number {
		p, _ = clockBeside(text, p)
	}
	if p.kind != clock {
		return false
	}
	time := text[p.start:p.end]
	before, _ := wordsBeside(text, p)
	return !isRound(time) || before == "now" || strings.Count(time, ":") > 1 || hintBeside(text, p) == ofHarness
}
