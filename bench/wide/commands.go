package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

// A command is timed on inputs of two sizes. prepare gives its arguments, and what it must print.
type command struct {
	what    string
	large   int
	prepare func(n *node, size int) (args []string, prints string, err error)
}

func (b *bench) commands() error {
	if err := b.startUp("", "a new database"); err != nil {
		return err
	}
	return b.with("", []string{longWorkflow}, func(n *node) error {
		for _, c := range []command{
			{"replay of %d events", 20_000, replayOf},
			{"backtest of %d transcripts", 10_000, func(n *node, size int) ([]string, string, error) { return backtestOf(n, size, 20) }},
			{"backtest of a transcript of %d turns", 20_000, func(n *node, size int) ([]string, string, error) { return backtestOf(n, 1, size) }},
			{"check of %d steps", 1000, checkOf},
			{"check with %d records", 100_000, estimateOf},
		} {
			var perUnit []float64
			for _, size := range b.sizes(c.large) {
				took, err := b.timeCommand(n, c, size)
				if err != nil {
					return err
				}
				b.note(ms(took), "ms", c.what, size)
				perUnit = append(perUnit, took.Seconds()/float64(size))
			}
			b.under(inProportion, perUnit[1]/perUnit[0], "×", "    time for each at ten times the size")
		}
		return nil
	})
}

// startUp times from exec to the first 200 of /readyz.
func (b *bench) startUp(database, what string) error {
	var times []time.Duration
	for range 5 {
		if err := b.with(database, nil, func(n *node) error {
			times = append(times, n.Ready)
			return nil
		}); err != nil {
			return err
		}
	}
	b.under(300, ms(lab.Percentile(times, 50)), "ms", "start to ready on %s, median of 5", what)
	return nil
}

func (b *bench) timeCommand(n *node, c command, size int) (time.Duration, error) {
	args, prints, err := c.prepare(n, size)
	if err != nil {
		return 0, err
	}
	var times []time.Duration
	for range 3 {
		began := time.Now()
		output, err := b.Command(n.Folder, n.clientEnv(), append([]string{b.Binary}, args...)...).CombinedOutput()
		if err != nil || !bytes.Contains(output, []byte(prints)) {
			return 0, errors.Join(err, fmt.Errorf("dizgin %s did not print %q:\n%.600s", args[0], prints, output))
		}
		times = append(times, time.Since(began))
	}
	return lab.Percentile(times, 50), nil
}

func (n *node) clientEnv() []string {
	return []string{"DIZGIN_URL=http://" + n.Address, "DIZGIN_KEY=" + lab.AdminKey}
}

func (n *node) save(name, text string) error {
	return os.WriteFile(filepath.Join(n.Folder, name), []byte(text), 0o600)
}

func replayOf(n *node, events int) ([]string, string, error) {
	id, err := longRun(n, events, 100)
	return []string{"replay", id, "--json"}, `"identical": true`, err
}

// backtestOf makes transcripts that are healthy for that many turns and then loop, which only reading all of them can find.
func backtestOf(n *node, transcripts, turns int) ([]string, string, error) {
	var text strings.Builder
	for i := range transcripts {
		fmt.Fprintf(&text, `{"id":"t%d","messages":[{"role":"user","content":"Find the order."}`, i)
		for turn := range turns + 5 {
			result := []byte("Nothing found.")
			if turn < turns {
				result = lab.Fresh(400)
			}
			fmt.Fprintf(&text, `,{"role":"assistant","tool_calls":[{"id":"c%d","type":"function","function":{"name":"search","arguments":"{\"page\":%d}"}}]}`+
				`,{"role":"tool","tool_call_id":"c%[1]d","content":"%[3]s"}`, turn, min(turn, turns), result)
		}
		text.WriteString("]}\n")
	}
	return []string{"backtest", "runs.jsonl", "--limits", "limits.yaml", "--json"},
		fmt.Sprintf(`{"id":"t%d","stopped_at":%d,"reason":"repeated_action"`, transcripts-1, 2*(turns+3)+1),
		errors.Join(n.save("runs.jsonl", text.String()), n.save("limits.yaml", "steps: 1000000\ncost_usd: 100000000\n"))
}

func checkOf(n *node, steps int) ([]string, string, error) {
	source := "name: many\nsteps:\n  - {id: s0, tool: step}\n"
	for i := 1; i < steps; i++ {
		source += fmt.Sprintf("  - {id: s%d, tool: step, args: \"{'n': steps.s%d.n + 1}\", next: [{when: steps.s%[1]d.n < 0, to: s0}]}\n", i, i-1)
	}
	return []string{"check", "many.yaml"}, "valid", n.save("many.yaml", source)
}

func estimateOf(n *node, count int) ([]string, string, error) {
	return []string{"check", "fan.yaml", "--input", "records.json"}, "shards",
		errors.Join(n.save("fan.yaml", fanOutWorkflow), n.save("records.json", records(count)))
}
