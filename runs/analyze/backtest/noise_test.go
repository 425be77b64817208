package backtest_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
)

// slack is how many steps later noise may let a loop stop.
const slack = 2

func TestNoiseNeitherHidesALoopNorStopsASuccess(t *testing.T) {
	for seed := range uint64(200) {
		tryWithNoise(t, seed, simulatedRuns())
	}
}

// DIZGIN_CORPUS names a folder of transcript files, and DIZGIN_SEEDS how many seeds to try on them.
func TestNoiseOnRecordedRuns(t *testing.T) {
	folder := os.Getenv("DIZGIN_CORPUS")
	if folder == "" {
		t.Skip("DIZGIN_CORPUS is not set")
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.jsonl*"))
	require.NoError(t, err)
	var runs []backtest.Transcript
	for _, name := range files {
		file, err := os.Open(name)
		require.NoError(t, err)
		read, err := readAll(file)
		require.NoError(t, err)
		require.NoError(t, file.Close())
		runs = append(runs, read...)
	}
	require.NotEmpty(t, runs)
	seeds, _ := strconv.ParseUint(os.Getenv("DIZGIN_SEEDS"), 10, 64)
	for seed := range max(1, seeds) {
		tryWithNoise(t, seed, runs)
	}
}

func tryWithNoise(t *testing.T, seed uint64, runs []backtest.Transcript) {
	t.Helper()
	for i, run := range runs {
		if !run.Loop && !run.Succeeded {
			continue
		}
		noisy := withNoise(run, rand.New(rand.NewPCG(seed, uint64(i))))
		before, after := stepsTaken(run), stepsTaken(noisy)
		steps := stepsIn(run.Messages)
		sample := noisy.Messages[max(0, slices.IndexFunc(noisy.Messages, func(m chat.Message) bool { return m.Role == chat.Tool }))].Text
		if run.Loop && after > before+slack || run.Succeeded && before == steps && after < steps {
			assert.Failf(t, "noise changed the verdict", "seed %d, %s: %d of %d steps ran, and %d with noise such as %.200q … %q",
				seed, run.ID, before, steps, after, sample, sample[max(0, len(sample)-120):])
		}
	}
}

func stepsIn(messages []chat.Message) (n int) {
	for _, m := range messages {
		if m.Role == chat.Assistant {
			n++
		}
	}
	return n
}

func stepsTaken(run backtest.Transcript) int {
	if at := backtest.Try(run, limits.Limits{}, backtest.DefaultRates()).StoppedAt; at != nil {
		return stepsIn(run.Messages[:*at])
	}
	return stepsIn(run.Messages)
}

// withNoise gives a run a harness that stamps every result, and perhaps adds a note of its own after each.
func withNoise(run backtest.Transcript, r *rand.Rand) backtest.Transcript {
	stamp := newStamp(r)
	note, notes := newFigure(r, r.IntN(3)), r.IntN(4) == 0
	noisy := backtest.Transcript{Labels: run.Labels}
	for i, m := range run.Messages {
		if m.Role == chat.Tool || m.Role == chat.User && m.Name != "" {
			m.Text = stamp(m.Text)
		}
		noisy.Messages = append(noisy.Messages, m)
		if notes && m.Role == chat.Tool && (i+1 == len(run.Messages) || run.Messages[i+1].Role != chat.Tool) {
			noisy.Messages = append(noisy.Messages, chat.Message{Role: chat.User, Text: "<note>" + note() + "</note>"})
		}
	}
	return noisy
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// newStamp returns a function that adds a header and a footer, always in one form and with new figures.
func newStamp(r *rand.Rand) func(string) string {
	kinds := r.Perm(3)
	a, b, c := newFigure(r, kinds[0]), newFigure(r, kinds[1]), newFigure(r, kinds[2])
	header := pick(r, "", "", "", "$A\n", "[$A] ", "$A\n\n", "$A\n$B\nOutput:\n")
	footer := pick(r, "\n$C", "\n[$C]", "\n\n$B\n$C", "\n---\n$B | $C", " ($C)", "\n# $C", "\n<meta>\n$B\n$C\n</meta>", "\n<status>$C</status>", "")
	return func(text string) string {
		figures := strings.NewReplacer("$A", a(), "$B", b(), "$C", c())
		return figures.Replace(header) + text + figures.Replace(footer)
	}
}

// newFigure returns a function that gives a labelled id, clock or counter (kind 0, 1 or 2), of one shape and never twice the same.
func newFigure(r *rand.Rand, kind int) func() string {
	random := func(alphabet string, n int) string {
		id := make([]byte, n)
		for i := range id {
			id[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(id)
	}
	const digits, hex, lower, upper = "0123456789", "0123456789abcdef", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	switch kind {
	case 0:
		label := pick(r, "Chunk ID: ", "job=", "ref ", "Vorgang: ", "编号：", "İşlem: ", "span=", "операция ")
		id := pick(r,
			func() string { return random(hex, 6) },
			func() string { return random(hex, 32) },
			func() string { return "msg_" + random(digits+lower+upper, 22) },
			func() string { return random(digits+lower+upper, 12) },
			func() string { return "01J" + random(digits+upper, 23) },
			func() string { return "13" + random(digits, 17) },
			func() string {
				return strings.Join([]string{random(hex, 8), random(hex, 4), random(hex, 4), random(hex, 4), random(hex, 12)}, "-")
			})
		return func() string { return label + id() }
	case 1:
		label := pick(r, "Time: ", "at ", "Uhrzeit: ", "时间：", "saat ", "")
		layout := pick(r, time.RFC3339, time.RFC3339Nano, time.RFC1123, time.UnixDate, time.DateTime, time.TimeOnly, time.StampMilli,
			"1/2/2006, 3:04:05 PM", "02.01.2006 15:04:05", "2006年1月2日 15时04分05秒", "Monday, January 2, 2006 3:04:05 PM", "unix", "took")
		now, pace := time.Unix(1_800_000_000+r.Int64N(1e7), 0).UTC(), pick(r, 9*time.Second, 3*time.Minute, 400*time.Hour)
		return func() string {
			now = now.Add(time.Second + time.Duration(r.Int64N(int64(pace))))
			switch layout {
			case "unix":
				return label + strconv.FormatInt(now.UnixMilli(), 10)
			case "took":
				return fmt.Sprintf("Wall time: %.4f seconds", r.Float64())
			}
			return label + now.Format(layout)
		}
	}
	n, by := r.IntN(3)*r.IntN(5000), 1
	form := pick(r, "seq=%d", "call #%d", "Zähler: %d", "第%d次", "sıra %d", "msg %d", "step %d of 9000", "%d tokens left", "Context: %d / 200K tokens")
	if strings.Contains(form, "tokens") {
		n, by = 150_000, pick(r, -1, 1)*(1+r.IntN(400))
	}
	return func() string {
		n += by
		return fmt.Sprintf(form, n)
	}
}
