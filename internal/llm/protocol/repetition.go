package protocol

import "github.com/dizgin/dizgin/internal/llm/repeat"

// A channel is one kind of text within an answer. Each is watched apart, since a stream may interleave them.
type channel uint8

const (
	spoken channel = iota
	reasoned
	argued
	channels
)

// repetition watches an answer for a passage that repeats on and on.
type repetition struct {
	// watchers has the channels of each choice in turn.
	watchers []*repeat.Watcher
	run      *repeat.Run
}

func (r *repetition) watch(choice int64, c channel, text string) {
	if text == "" || r.run != nil || choice < 0 || choice >= maxAnswers {
		return
	}
	i := int(choice)*int(channels) + int(c)
	if i >= len(r.watchers) {
		r.watchers = append(r.watchers, make([]*repeat.Watcher, i+1-len(r.watchers))...)
	}
	if r.watchers[i] == nil {
		r.watchers[i] = &repeat.Watcher{Reasoning: c == reasoned}
	}
	r.run = r.watchers[i].Write(text)
}

// watchWhole takes a text that came in one piece. A short one needs no watcher.
func (r *repetition) watchWhole(choice int64, c channel, text string) {
	if len(text) >= repeat.LeastBytes {
		r.watch(choice, c, text)
	}
}

// hear takes the next piece of output.
func (a *Answer) hear(choice int64, c channel, text string) {
	if a.show(text); a.whole {
		a.watchWhole(choice, c, text)
	} else {
		a.watch(choice, c, text)
	}
}
