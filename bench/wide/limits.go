package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const mib = 1 << 20

// memoryCap makes the kernel refuse a process more than 512 MiB of writable memory, at which Go ends it.
func memoryCap() []string { return []string{"prlimit", fmt.Sprintf("--data=%d", 512*mib)} }

// An excess is an input ten times past a stated limit. try gives the refusal, which must match says.
type excess struct {
	what, says string
	try        func(*node) (refusal string, err error)
}

const floodWorkflow = `
name: flood-%[1]s
on_trip: stop
agents:
  reader: {model: flood/bench, prompt: "%[1]s %[2]d", max_output_tokens: 1000}
steps:
  - {id: read, agent: reader}
`

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// aliasBomb is a few hundred bytes that expand to ten million values.
func aliasBomb() string {
	text := "name: bomb\nrecord:\n  a0: {initial: &a0 [x, x, x, x, x, x, x, x, x, x]}\n"
	for i := 1; i < 7; i++ {
		text += fmt.Sprintf("  a%d: {initial: &a%[1]d [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

func (b *bench) excesses() []excess {
	const chat, message = "/gateway/main/v1/chat/completions", `{"model":"bench","messages":[{"role":"user","content":`
	text := func(s string) io.Reader { return strings.NewReader(s) }
	relayed := func(prompt string, stream bool) func(*node) (string, error) {
		return answerTo("/gateway/flood/v1/chat/completions", text(fmt.Sprintf(`%s%q}],"stream":%t}`, message, prompt, stream)))
	}
	return []excess{
		{"a run's input of 640 MiB", "64 MiB", posting("/api/v1/runs", padded(`{"workflow":"fan","input":"`, "x", 640*mib, `"}`))},
		{"a run's input 640 levels deep", "the most is 64", posting("/api/v1/runs", text(`{"workflow":"long","input":`+nested(640)+`}`))},
		{"a fan-out of 10,000,000 records", "at most 1000000", posting("/api/v1/runs", padded(`{"workflow":"plain","input":[`, "0,", 20_000_000, `0]}`))},
		{"the same, with an input schema", "input|at most", posting("/api/v1/runs", padded(`{"workflow":"fan","input":{"records":[`, "{},", 30_000_000, `{}]}}`))},
		{"a workflow of 10 MiB", "1.0 MiB", posting("/api/v1/workflows", padded("name: large\n", "# note\n", 10*mib, ""))},
		{"a workflow 640 levels deep", "deep|nest", posting("/api/v1/workflows", text("name: deep\ninput: "+nested(640)))},
		{"a workflow whose aliases make 10,000,000 values", "alias|expand|values", posting("/api/v1/workflows", text(aliasBomb()))},
		{"an expression of 82,000 characters", "8192", posting("/api/v1/workflows", padded("name: wordy\nsteps:\n  - {id: a, review: ", "1+", 82_000, "1}\n"))},
		{"a command of 10 MiB", "too_large", posting("/api/v1/killswitches", padded(`{"reason":"`, "x", 10*mib, `"}`))},
		{"an adapter's report of 160 MiB", "too_large", posting("/api/v1/runs/none/finish", padded(`{"output":"`, "x", 160*mib, `"}`))},
		{"a gateway request of 640 MiB", "64 MiB", posting(chat, padded(message+`"`, "x", 640*mib, `"}]}`))},
		{"a gateway request 2,560 levels deep", "256", posting(chat, text(message+nested(2560)+`}]}`))},
		{"a tool's result of 80 MiB", "too.large|larger|more than", failing("long", fmt.Sprintf(`{"bytes":%d,"turns":1,"pause_ms":0}`, 80*mib))},
		{"a model's event of 320 MiB, hosted", "too.large|larger|longer|more than", failing("flood-event", "{}")},
		{"a model's stream of 2.5 GiB, hosted", "too.large|larger|longer|more than", failing("flood-stream", "{}")},
		{"a model's event of 320 MiB, relayed", `"error"`, relayed(fmt.Sprint("event ", 320*mib), true)},
		{"a model's stream of 2.5 GiB, relayed", `"error"`, relayed(fmt.Sprint("stream ", 2560*mib), true)},
		{"a model's answer of 2.5 GiB, relayed", `"error"`, relayed(fmt.Sprint("body ", 2560*mib), false)},
		{"a table of 2.5 GiB", "MiB", b.piping(padded("id,message\n", "1,declined\n", 2560*mib, ""), "check", "fan.yaml", "--input", "-")},
		{"a table of 20,000 columns", "2000|2,000", b.piping(padded("", "name,", 100_000, "last\n1\n"), "check", "fan.yaml", "--input", "-")},
		{"a transcript of 640 MiB", "64 MiB", b.piping(padded(`{"id":"`, "x", 640*mib, "\"}\n"), "backtest", "-")},
	}
}

// limits gives each excess to a new server, which must refuse it, name the cause and go on working.
func (b *bench) limits() (failures error) {
	workflows := []string{
		fanOutWorkflow, longWorkflow, fmt.Sprintf(floodWorkflow, "event", 320*mib), fmt.Sprintf(floodWorkflow, "stream", 2560*mib),
		"name: plain\nagents:\n  a: {model: labels/bench, prompt: Label., output: {type: object, properties: {label: {enum: [a, b]}}}}\nsteps:\n  - {id: a, fan_out: {over: input, agent: a}}\n",
	}
	for _, e := range b.excesses() {
		if err := b.with("", workflows, func(n *node) error {
			began := time.Now()
			refusal, err := e.try(n)
			took := time.Since(began)
			if err != nil {
				return err
			}
			if !regexp.MustCompile(e.says).MatchString(refusal) {
				return fmt.Errorf("the refusal does not say %q: %.600s", e.says, refusal)
			}
			if _, err := n.run("long", `{"bytes":100,"turns":1,"pause_ms":0}`, "succeeded"); err != nil {
				return err
			}
			peak, err := n.memory("VmHWM")
			b.under(512, max(peak, n.commandPeak), "MiB", "%s, refused in %.0f ms", e.what, ms(took))
			return err
		}, memoryCap()...); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", e.what, err))
		}
	}
	return failures
}

// posting sends a body of undeclared length, so that the server has to read it to know.
func posting(path string, body io.Reader) func(*node) (string, error) {
	return func(n *node) (string, error) {
		response, err := n.send(path, body)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		refusal, err := io.ReadAll(response.Body)
		if response.StatusCode < http.StatusBadRequest || response.StatusCode >= http.StatusInternalServerError {
			err = fmt.Errorf("the status is %s: %.300s", response.Status, refusal)
		}
		return string(refusal), err
	}
}

// answerTo gives the end of an answer, which is where a stream has its error.
func answerTo(path string, body io.Reader) func(*node) (string, error) {
	return func(n *node) (string, error) {
		response, err := n.send(path, body)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		var end ending
		if _, err = io.Copy(&end, response.Body); errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil // A refused stream is broken off, so that no client takes it for whole.
		}
		return string(end), err
	}
}

// ending keeps the last of what is written to it.
type ending []byte

func (e *ending) Write(p []byte) (int, error) {
	const kept = 600
	*e = append(*e, p[max(0, len(p)-kept):]...)
	*e = (*e)[max(0, len(*e)-kept):]
	return len(p), nil
}

func failing(workflow, input string) func(*node) (string, error) {
	return func(n *node) (string, error) {
		run, err := n.run(workflow, input, "failed")
		return run.Get("message").Str + " " + run.Get("detail").Str, err
	}
}

// piping gives a command its input on stdin, under the same cap.
func (b *bench) piping(input io.Reader, args ...string) func(*node) (string, error) {
	return func(n *node) (string, error) {
		if err := n.save("fan.yaml", fanOutWorkflow); err != nil {
			return "", err
		}
		var output bytes.Buffer
		cmd := b.Command(n.Folder, n.clientEnv(), append(append(memoryCap(), b.Binary), args...)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &output, &output
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 {
			return "", errors.Join(err, fmt.Errorf("it did not exit with 1: %.300s", &output))
		}
		n.commandPeak = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
		return output.String(), nil
	}
}
