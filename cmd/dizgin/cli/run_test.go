package cli_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/examples"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestALargeTableComesBackWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	const rows = 3080
	var withheld atomic.Int64
	var leaked atomic.Bool
	label := labelling(func(record gjson.Result) map[string]any {
		if record.Get("id").Int() == withheld.Load() {
			return nil
		}
		return map[string]any{"label": []string{"other", "cash_withdrawal_charge"}[record.Get("id").Int()%2]}
	})
	s := newShell(t, apptest.Options{Config: "prices:\n  main/gpt-5-mini: {input: 0.25, output: 2}", Model: func(r sim.Request) sim.Reply {
		if body := string(r.Body); strings.Contains(body, "category") || strings.Contains(body, "hidden_answer") {
			leaked.Store(true)
		}
		return label(r)
	}})
	triage, err := fs.ReadFile(examples.Files, "triage/workflow.yaml")
	require.NoError(t, err)
	s.write("triage.yaml", string(triage))
	var table strings.Builder
	table.WriteString("text,category\n")
	for i := range rows {
		fmt.Fprintf(&table, "\"Query %d, about a card\",hidden_answer_%d\n", i+1, i%77)
	}
	s.write("queries.csv", table.String())
	args := []string{"run", "triage.yaml", "--input", "queries.csv"}

	first := s.ok(args...)
	records := first.json("records").Array()
	require.Len(t, records, rows)
	for i, record := range records {
		require.EqualValues(t, i+1, record.Get("id").Int())
		require.Equal(t, fmt.Sprintf("Query %d, about a card", i+1), record.Get("text").Str)
		require.Equal(t, i%2 == 1, record.Get("label").Str == "other")
	}
	require.Equal(t, first.stdout, s.ok(args...).stdout)
	require.False(t, leaked.Load())

	withheld.Store(217)
	failed := s.exits(1, args...)
	require.Empty(t, failed.stdout)
	require.Contains(t, failed.stderr, "merge_mismatch")
	require.Regexp(t, `\b217\b`, failed.stderr)
}

func TestATableAsExcelSavesItGivesTheSameOutput(t *testing.T) {
	t.Parallel()
	s := labelShell(t, labelWorkflow)
	s.write("excel.csv", "\ufeffMarch queries;\r\n;\r\nID;Text\r\n007;No cash came out\r\n;\r\n8;Çağrı's card, lost\r\n9;Hello\r\n;\r\n")
	clean := s.ok("run", "workflow.yaml", "--input", "clean.csv")
	require.Equal(t, "cash", clean.json(`records.#(id=="007").label`).Str)
	require.Equal(t, clean.stdout, s.ok("run", "workflow.yaml", "--input", "excel.csv").stdout)

	s.stdin = cleanTable
	rows := s.ok("run", "workflow.yaml", "--input", "-", "--format", "csv").stdout
	require.Equal(t, "\ufeffid,text,label\r\n007,No cash came out,cash\r\n8,\"Çağrı's card, lost\",other\r\n9,Hello,other\r\n", rows)
}

func TestBadFilesAreRefusedBeforeAnyCall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, text, says string }{
		"unknown key":    {"workflow.yaml", strings.Replace(labelWorkflow, "prompt:", "promt:", 1), `workflow.yaml:6: .*"prompt"`},
		"unpriced model": {"workflow.yaml", strings.Replace(labelWorkflow, "main/m", "main/new", 1), `workflow.yaml:5: .*main/new: \{input`},
		"unknown tool":   {"workflow.yaml", strings.Replace(labelWorkflow, "max_output_tokens: 2000", "tools: [lookup]", 1), `workflow.yaml:7: .*no tool "lookup"`},
		"config":         {"dizgin.yaml", "\nlistn: 127.0.0.1:0\n", `dizgin.yaml:2: .*"listen"`},
		"missing column": {"clean.csv", "id,message\n1,Hello\n", `clean.csv:1: .*text`},
		"open quote":     {"clean.csv", "id,text\n1,Hello\n2,\"Bye\n", `clean.csv:3: `},
		"repeated id":    {"clean.csv", "id,text\n41,Hello\n41,Bye\n", `\b41\b`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := labelShell(t, labelWorkflow)
			s.write(c.file, c.text)
			for _, command := range []string{"check", "run"} {
				refused := s.exits(1, command, "workflow.yaml", "--input", "clean.csv")
				require.Regexp(t, c.says, refused.stderr)
				require.Empty(t, refused.stdout)
			}
			require.Zero(t, s.Provider.Calls())
		})
	}
}

func TestMistakesInTheCommandSayWhatToDo(t *testing.T) {
	t.Parallel()
	s := labelShell(t, labelWorkflow)
	require.Contains(t, s.exits(1, "run", "workflow.yaml").stderr, "--input FILE")
	require.Contains(t, s.exits(1, "run", "workflow.yml").stderr, "Did you mean workflow.yaml?")
	require.Contains(t, s.exits(2, "run", "workflow.yaml", "--format", "xml").stderr, "json or csv")
	require.Contains(t, s.exits(2, "run").stderr, "dizgin run WORKFLOW.yaml")
	require.Contains(t, s.exits(2, "serv").stderr, "serve")
	require.Contains(t, s.exits(1, "runs").stderr, "There is no database")
	require.NoFileExists(t, s.Database)
	require.Contains(t, s.with("DIZGIN_URL=localhost:7420").exits(1, "runs").stderr, "such as http://")

	node := s.Serve()
	require.Contains(t, s.exits(1, "run", "workflow.yaml", "--input", "clean.csv").stderr, "export DIZGIN_URL=")
	require.Contains(t, s.with("DIZGIN_URL="+node.Base).exits(1, "runs").stderr, "DIZGIN_KEY is not")
	require.Contains(t, s.with("DIZGIN_URL="+node.Base, "DIZGIN_KEY=wrong").exits(1, "runs").stderr, "Check DIZGIN_KEY")
	require.Contains(t, s.with("DIZGIN_URL="+s.Tools.URL, "DIZGIN_KEY=any").exits(1, "runs").stderr, "not as Dizgin's API would")
	node.Kill()
	require.Contains(t, s.at(node.Client).exits(1, "runs").stderr, "Start it with `dizgin serve`")
}

func TestRunOnAServerLeavesTheActiveVersionAlone(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{})
	s = s.at(s.Serve().Client).elsewhere()
	s.write("old.yaml", askWorkflow)
	s.write("new.yaml", askWorkflow+"# changed\n")
	active := s.ok("workflows", "publish", "old.yaml", "--json").json("version").Str

	ran := s.ok("run", "new.yaml")
	require.Equal(t, "\"Done.\"\n", ran.stdout)
	require.NotEqual(t, active, s.ok("runs", "show", ran.run(), "--json").json("version").Str)
	require.Equal(t, active, s.ok("workflows", "--json").json("items.0.version").Str)

	runner := s
	runner.env = append(runner.env, "DIZGIN_KEY="+strings.TrimSpace(s.ok("keys", "create", "ci", "--role", "runner").stdout))
	runner.ok("run", "new.yaml")
	s.write("new.yaml", askWorkflow+"# never published\n")
	require.Contains(t, runner.exits(1, "run", "new.yaml").stderr, "may not publish")
}

func TestAStoppedRunGivesItsReasonAndPartialOutputAndResumes(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	down.Store(true)
	s := newShell(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		if down.Load() && strings.Contains(r.Input(), "Hello") {
			return sim.Reply{Status: 400, Text: "The model is retired."}
		}
		return labelling(cashOrOther)(r)
	}})
	s.write("workflow.yaml", labelWorkflow)
	s.write("clean.csv", cleanTable)

	failed := s.exits(1, "run", "workflow.yaml", "--input", "clean.csv")
	id := failed.run()
	require.Len(t, failed.json("records").Array(), 2)
	for _, said := range []string{"model_failed", "The model is retired.", "partial", "dizgin runs resume " + id} {
		require.Contains(t, failed.stderr, said)
	}

	down.Store(false)
	require.Contains(t, s.exits(1, "runs", "resume", id, "--limit", "cost=4").stderr, "cost_usd")
	resumed := s.ok("runs", "resume", id, "--limit", "cost_usd=4", "--limit", "deadline=1m", "--json")
	require.EqualValues(t, 4, resumed.json("limits.cost_usd").Num)
	require.Contains(t, s.ok("runs").stdout, id)
	require.Equal(t, 2, s.Provider.Calls(), "a command that does not wait for a run spends nothing")
	require.Len(t, s.ok("runs", "wait", id).json("records").Array(), 3)
	require.Equal(t, 3, s.Provider.Calls())
}

func TestARunThatWaitsOnAPerson(t *testing.T) {
	t.Parallel()
	s := labelShell(t, reviewedWorkflow)
	waiting := s.exits(3, "run", "workflow.yaml", "--input", "clean.csv")
	require.Len(t, waiting.json("records").Array(), 3)
	require.Contains(t, waiting.stderr, "provisional")
	require.Contains(t, waiting.stderr, "dizgin runs wait "+waiting.run())
	require.NotContains(t, waiting.stderr, "token=")

	node := s.Serve()
	patient := s.at(node.Client).start("runs", "wait", waiting.run(), "--wait")
	patient.await("Decide at")
	approveOnly(t, node.Client, waiting.run())
	require.Len(t, patient.exit(0).json("records").Array(), 3)
}

func TestWaitingOutlastsARestartOfTheServer(t *testing.T) {
	t.Parallel()
	s := labelShell(t, reviewedWorkflow)
	node := s.Serve()
	patient := s.at(node.Client).start("run", "workflow.yaml", "--input", "clean.csv", "--wait")
	patient.await("Decide at")
	node.Kill()
	patient.await("The server is away")
	node = s.Launch(s.command("serve", "--listen", strings.TrimPrefix(node.Base, "http://")))
	approveOnly(t, node.Client, printed{stderr: patient.stderr.String()}.run())
	patient.exit(0)
}

func TestAnInterruptCancelsTheRun(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{Model: sim.Turns(sim.Reply{Delay: time.Hour})})
	s.write("workflow.yaml", askWorkflow)
	running := s.start("run", "workflow.yaml")
	apptest.Eventually(t, "the model is called", func() bool { return s.Provider.Open() == 1 })
	require.NoError(t, running.Process.Signal(os.Interrupt))
	run := s.ok("runs", "show", running.exit(130).run(), "--json")
	require.Equal(t, "cancelled", run.json("status").Str)
	require.Zero(t, run.json("usage.reserved_micros").Int())
}

func TestRunSaysWhenItAlsoCarriesOnAnEarlierRun(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	s := newShell(t, apptest.Options{Model: func(sim.Request) sim.Reply {
		if calls.Add(1) == 1 {
			return sim.Reply{Delay: time.Hour}
		}
		return sim.Say("Done.")
	}})
	s.write("workflow.yaml", askWorkflow)
	killed := s.start("run", "workflow.yaml")
	killed.await("Trace:")
	apptest.Eventually(t, "the model is called", func() bool { return calls.Load() == 1 })
	require.NoError(t, killed.Process.Kill())
	earlier := killed.exit(-1).run()
	require.Contains(t, s.ok("run", "workflow.yaml").stderr, earlier)
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b[2J\x1b]0;title\a\u009b31m\r\b\x7f\u202ez"
	var refuse atomic.Bool
	s := newShell(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		if refuse.Load() {
			return sim.Reply{Status: 400, Text: hostile + "\nSucceeded"}
		}
		return labelling(cashOrOther)(r)
	}})
	s = s.at(s.Serve().Client)
	s.write("workflow.yaml", labelWorkflow)
	records, err := json.Marshal([]map[string]string{{"id": "1", "text": hostile}})
	require.NoError(t, err)
	s.write("hostile.json", string(records))
	s.write("twice.csv", "id,text\n\""+hostile+"\",x\n\""+hostile+"\",y\n")

	done := s.ok("run", "workflow.yaml", "--input", "hostile.json")
	require.Equal(t, hostile, done.json("records.0.text").Str, "JSON keeps the value")
	refuse.Store(true)
	failed := s.exits(1, "run", "workflow.yaml", "--input", "hostile.json")
	require.Contains(t, failed.stderr, "title")
	require.NotContains(t, failed.stderr, "\nSucceeded")
	for _, p := range []printed{
		done, failed, s.ok("runs", "wait", done.run(), "--format", "csv"), s.ok("runs", "show", done.run()),
		s.ok("runs", "show", failed.run()), s.ok("runs", "events", failed.run()), s.ok("runs", "events", failed.run(), "--json"),
		s.exits(1, "run", "workflow.yaml", "--input", "twice.csv"), s.exits(1, "check", hostile), s.exits(2, "--"+hostile),
	} {
		require.NotRegexp(t, `[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{202e}]`, strings.ReplaceAll(p.stdout+p.stderr, "\r\n", "\n"))
	}
}

func TestATableInACodePageIsReadOnceItsEncodingIsNamed(t *testing.T) {
	t.Parallel()
	s := labelShell(t, labelWorkflow)
	s.write("excel.csv", "id;text\r\n1;I\xfe\xfdl \xc7a\xf0r\xfd\r\n")
	run := []string{"run", "workflow.yaml", "--input", "excel.csv"}
	require.Regexp(t, `excel.csv:2: this is not UTF-8 .* --encoding`, s.exits(1, run...).stderr)
	require.Contains(t, s.exits(1, append(run, "--encoding", "turkish")...).stderr, "such as windows-1254")
	require.Contains(t, s.exits(1, append(run, "--encoding", "utf-8")...).stderr, "excel.csv:2: this is not utf-8")
	require.Equal(t, "Işıl Çağrı", s.ok(append(run, "--encoding", "windows-1254")...).json("records.0.text").Str)
}
