package guard

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
)

const (
	// realWaitMs is the time from an answer to the next request from which the program has waited.
	realWaitMs = 3000
	// heartbeatMs is that time after an answer without calls, which another agent's turn may also fill.
	heartbeatMs = 60_000
	// shortestSleep is the least that a command must sleep, in seconds.
	shortestSleep = 0.1
	// maxPolls is how often a run may wait with nothing new between.
	maxPolls = 150
	// checksPerWait is how many steps after a wait may check on what it was for.
	checksPerWait = 3
	// longestCheck is the size of the longest command that is searched for a wait or a write. Longer ones do much else.
	longestCheck = 1024
)

// waiting is what is known of a run's waits.
type waiting struct {
	// polls counts the waits since the last progress, and checks the steps that the latest still covers.
	polls, checks int
}

// pass counts a step, and reports whether it follows a wait.
func (w *waiting) pass() bool {
	follows := w.checks > 0
	w.checks = max(0, w.checks-1)
	return follows
}

// polled counts a step that waited, or that checked again after a wait. That is neither progress nor a stall.
func (m *Memory) polled(step Step, waited bool, l limits.Limits) Judgement {
	if m.stall.kinds&sameWrite == 0 {
		m.stall, m.handoffs = stall{}, nil
	}
	if waited {
		m.waiting.polls++
	}
	if l.NoProgress == 0 || m.waiting.polls < maxPolls {
		return Judgement{Polled: true}
	}
	tool := ""
	if len(step.Calls) > 0 {
		tool = step.Calls[len(step.Calls)-1].Name
	}
	return Judgement{Trip: pollTrip(tool, step.Number, m.waiting.polls)}
}

// namesWait reports whether a tool or an argument of that name waits.
func namesWait(name string) bool {
	for word := range wordsOfName(name) {
		l := labelOf(word)
		switch string(l.bytes()) {
		case "no", "max":
			return false
		case "wait", "await", "sleep", "delay", "poll", "yield", "bekle", "warten", "esperar", "attendre":
			return true
		}
	}
	return name == "block" || strings.Contains(name, "等待") || strings.Contains(name, "待機")
}

var (
	// sleeps finds the length of a sleep in a shell or a program, or of a wait that a program asks a tool for. It is empty if a variable holds it.
	sleeps = regexp.MustCompile(`(?i)(?:sleep(?:[ ",]+(?:-\w+ )?|\()|timeout /t |wait_?for_?timeout\(|setTimeout\([^,]{1,40}, ?|[({,] *"?(?:wait|delay|sleep|yield)\w*"? ?[=:] ?)(?:([\d.]+)|\$|\b[a-z_][\w.]*[)(*])`)
	// blocks finds a command, a flag or a method that returns when something is ready.
	blocks = regexp.MustCompile(`(?:^|[;&|\n] *)(?:timeout \w+ )?(?:[\w./-]+ ){0,3}?(?:wait|watch)(?:$|[ ;])| --(?:wait|watch)(?:$|[ =])|\bwait\w*\(`)
	// quotes finds a command that only prints or searches for its words.
	quotes = regexp.MustCompile(`\b(?:grep|rg|echo|man|sed) [^;&|\n]*`)
)

// asksWait reports whether a call asks for a wait. Beside a command, a time is only its limit.
func (a *action) asksWait(tool string) bool {
	if namesWait(tool) {
		return !a.instant
	}
	if a.program == "" && a.pause {
		return !a.filled || verbOf(tool) != drives
	}
	program := a.program
	if program == "" && (a.code || strings.HasPrefix(a.phrase, "sleep ")) && !a.question {
		program = a.phrase
	}
	// Most commands are spared the slower search.
	if len(program) > longestCheck || !containsAny(program, "leep", "SLEEP", "wait", "watch", "imeout", "delay", "yield") {
		return false
	}
	program = quotes.ReplaceAllString(program, "")
	for _, sleep := range sleeps.FindAllStringSubmatch(program, -1) {
		if length, err := strconv.ParseFloat(sleep[1], 64); sleep[1] == "" || err == nil && length >= shortestSleep {
			return true
		}
	}
	return blocks.MatchString(program)
}
