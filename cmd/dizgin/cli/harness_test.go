package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

// shell types commands to the built binary, in a world's folder.
type shell struct {
	*apptest.World
	t     *testing.T
	dir   string
	env   []string
	stdin string
}

func newShell(t *testing.T, o apptest.Options) shell {
	w := apptest.NewWorld(t, o)
	return shell{World: w, t: t, dir: filepath.Dir(w.ConfigFile)}
}

// with gives the shell with more variables, each NAME=VALUE.
func (s shell) with(env ...string) shell {
	s.env = append(env, s.env...)
	return s
}

// at gives the shell pointed at a server.
func (s shell) at(c apptest.Client) shell { return s.with("DIZGIN_URL="+c.Base, "DIZGIN_KEY="+c.Key) }

// elsewhere gives the shell in an empty folder, with no config.
func (s shell) elsewhere() shell {
	s.dir = s.t.TempDir()
	return s
}

func (s shell) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s shell) read(name string) string {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	require.NoError(s.t, err)
	return string(text)
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := s.Command(args...)
	cmd.Dir, cmd.Env, cmd.Stdin = s.dir, append(cmd.Env, s.env...), strings.NewReader(s.stdin)
	return cmd
}

// job is a command that has been started.
type job struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr lockedBuffer
}

func (s shell) start(args ...string) *job {
	j := &job{Cmd: s.command(args...), t: s.t}
	j.Stdout, j.Stderr = &j.stdout, &j.stderr
	require.NoError(s.t, j.Start())
	s.t.Cleanup(func() { _ = j.Process.Kill() })
	return j
}

func (j *job) await(said string) {
	j.t.Helper()
	apptest.Eventually(j.t, "the command says "+said, func() bool { return strings.Contains(j.stderr.String(), said) })
}

// exit waits for the command, and fails unless it has that status.
func (j *job) exit(status int) printed {
	j.t.Helper()
	_ = j.Wait()
	p := printed{j.stdout.String(), j.stderr.String()}
	require.Equal(j.t, status, j.ProcessState.ExitCode(), "%v\n%s%s", j.Args[1:], p.stdout, p.stderr)
	return p
}

func (s shell) exits(status int, args ...string) printed {
	s.t.Helper()
	return s.start(args...).exit(status)
}

func (s shell) ok(args ...string) printed {
	s.t.Helper()
	return s.exits(0, args...)
}

type printed struct{ stdout, stderr string }

func (p printed) json(path string) gjson.Result { return gjson.Get(p.stdout, path) }

var traceLine = regexp.MustCompile(`Trace: http://\S+/runs/(\w+)`)

// run is the id of the run that the command followed.
func (p printed) run() string { return traceLine.FindStringSubmatch(p.stderr)[1] }

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

const (
	askWorkflow = `name: ask
on_trip: stop
agents:
  helper: {model: main/m, prompt: Help.}
steps:
  - {id: ask, agent: helper}
`
	labelWorkflow = `name: label
on_trip: stop
agents:
  labeller:
    model: main/m
    prompt: Label each record.
    max_output_tokens: 2000
    output: {type: object, required: [label], properties: {label: {enum: [cash, other]}}}
steps:
  - id: label
    fan_out: {over: input.records, id: id, fields: [text], batch: 2, concurrency: 1, agent: labeller}
`
	reviewedWorkflow = labelWorkflow + "    review_when: item.label == \"cash\"\n"
	cleanTable       = "id,text\n007,No cash came out\n8,\"Çağrı's card, lost\"\n9,Hello\n"
)

// labelling answers each record of a shard with the fields that answer gives, or leaves it out for nil.
func labelling(answer func(record gjson.Result) map[string]any) sim.Script {
	return func(r sim.Request) sim.Reply {
		records := []map[string]any{}
		for _, record := range gjson.Get(r.Input(), "records").Array() {
			if fields := answer(record); fields != nil {
				fields["id"] = json.RawMessage(record.Get("id").Raw)
				records = append(records, fields)
			}
		}
		return sim.Say(map[string]any{"records": records})
	}
}

func cashOrOther(record gjson.Result) map[string]any {
	if strings.Contains(record.Get("text").Str, "cash") {
		return map[string]any{"label": "cash"}
	}
	return map[string]any{"label": "other"}
}

// labelShell has workflow.yaml and clean.csv.
func labelShell(t *testing.T, workflow string) shell {
	s := newShell(t, apptest.Options{Model: labelling(cashOrOther)})
	s.write("workflow.yaml", workflow)
	s.write("clean.csv", cleanTable)
	return s
}

func approveOnly(t *testing.T, c apptest.Client, run string) {
	t.Helper()
	items := c.Do("GET", "/api/v1/reviews?run="+run, nil).OK().JSON("items").Array()
	require.Len(t, items, 1)
	c.Do("POST", "/api/v1/reviews/"+items[0].Get("id").Str+"/approve", map[string]any{"version": items[0].Get("version").Value(), "reason": "Right."}).OK()
}
