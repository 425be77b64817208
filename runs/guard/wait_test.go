package guard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

func inTurn(all ...guard.Turn) turns { return func(i int) guard.Turn { return all[i%len(all)] } }

func together(a, b guard.Turn) guard.Turn {
	calls := []chat.ToolCall{a.Messages[0].Calls[0], b.Messages[0].Calls[0]}
	calls[1].ID = "2"
	return guard.Turn{Messages: []chat.Message{{Role: chat.Assistant, Calls: calls}, a.Messages[1], {Role: chat.Tool, CallID: "2", Text: b.Messages[1].Text}}}
}

func TestWaitingIsNotLooping(t *testing.T) {
	check, pause := calling("build", `{"id":4}`, "building"), calling("sleep", `{"seconds":20}`, "")
	for name, wait := range map[string]turns{
		"a sleep before a check":   inTurn(shell("sleep 45 && ci view 4", "building")),
		"a sleep after a check":    inTurn(shell("ci view 4; sleep 2m", "building")),
		"a sleep by a variable":    inTurn(shell("sleep $PAUSE; ci view 4", "building")),
		"a server that is not up":  inTurn(shell("sleep 5; curl localhost:80", "Error: connection refused")),
		"PowerShell":               inTurn(shell("Start-Sleep -Seconds 30; Get-Job 4", "Running")),
		"a command that waits":     inTurn(shell("kubectl wait --for=condition=ready pod/web --timeout=60s", "error: timed out")),
		"a command as a list":      inTurn(calling("shell", `{"command":["bash","-lc","sleep 9; ci view 4"]}`, "building")),
		"a field of another name":  inTurn(calling("terminal", `{"input":"sleep 9 && ci view 4"}`, "building")),
		"Python":                   inTurn(calling("python", `{"code":"import time\ntime.sleep(10)\nprint(state(4))"}`, "building")),
		"Python written as text":   inTurn(exchange("<code>\ntime.sleep(10)\nprint(state(4))\n</code>", "Observation:\nbuilding")),
		"an argument in a program": inTurn(exchange("<code>\nprint(state(4, wait_seconds=5))\n</code>", "Observation:\nbuilding")),
		"a member in a program":    inTurn(calling("exec", `{"code":"text(await tools.status({id: 4, yield_time_ms: 1000}))"}`, "building")),
		"a tool that waits":        inTurn(calling("waitForBuild", `{"id":4}`, "not yet")),
		"an argument":              inTurn(calling("build", `{"id":4,"wait_seconds":30}`, "building")),
		"a read that blocks":       inTurn(calling("TaskOutput", `{"task_id":"b4","block":true,"timeout":30000}`, "building")),
		"an empty write to a tty":  inTurn(calling("write_stdin", `{"session_id":4,"chars":"","yield_time_ms":5000}`, "")),
		"a browser":                inTurn(calling("computer", `{"action":"wait","duration":5}`, "loading")),
		"a wait as its own step":   inTurn(check, pause),
		"a sleep as its own step":  inTurn(shell("ci view 4", "building"), shell("sleep 30", "")),
		"two checks for each wait": inTurn(check, calling("logs", `{}`, "compiling"), pause),
		"a wait beside the check":  inTurn(together(pause, check)),
		"a real wait":              inTurn(after(15_000, check)),
		"a heartbeat":              inTurn(after(60_000, exchange("Nothing needs attention.", "Anything to report"))),
	} {
		t.Run(name, func(t *testing.T) {
			th := newThread(t, "Tell me when the build is done.")
			for i := range 60 {
				if judgement := th.judge(wait(i)); i > 2 {
					require.Equal(t, guard.Judgement{Polled: true}, judgement, "step %d", i+1)
				}
			}
			_, trip := th.stop(400, wait)
			require.NotNil(t, trip, "a wait has an end")
			require.Contains(t, trip.Message, "Waiting 150 times in a row brought nothing new")
		})
	}
}

func TestADeclaredPollIsLeftToTheBudgets(t *testing.T) {
	declared := calling("build", `{"id":4}`, "building")
	declared.Polls = []string{"build"}
	requireNeverStops(t, 500, map[string]turns{"a declared poll": inTurn(declared)})
}

func TestProgressRenewsTheAllowanceForWaits(t *testing.T) {
	requireNeverStops(t, 500, map[string]turns{"five stages": func(i int) guard.Turn {
		return shell("sleep 5; ci view 4", fmt.Sprint("stage ", i/100))
	}})
}

func TestWhatOnlyLooksLikeWaitingHidesNoLoop(t *testing.T) {
	d := newDice()
	send := calling("send_mail", `{"to":"ann","text":"Ready."}`, "sent")
	requireStopsBy(t, 8, map[string]turns{
		"a slow failure":              inTurn(after(40_000, shell("make", "cc: fatal error: no input"))),
		"a slow exit code":            inTurn(after(40_000, shell("./derle", framed(d, 1, "derlenemedi")))),
		"a slow test suite":           inTurn(after(40_000, shell("go test", d.words(400)+"\nFAIL"))),
		"a timeout that is a limit":   inTurn(calling("bash", `{"command":"ci view 4","timeout":120000}`, "building")),
		"a yield that is a limit":     inTurn(calling("exec_command", `{"cmd":"ls","yield_time_ms":1000}`, "a.go")),
		"a timeout command":           inTurn(shell("timeout 60 ./check", "no")),
		"a sleep of nothing":          inTurn(shell("sleep 0; ci view 4", "building")),
		"a wait of nothing":           inTurn(calling("build", `{"id":4}`, "building"), calling("sleep", `{"seconds":0}`, "")),
		"a search for a sleep":        inTurn(shell("grep -rn 'sleep 5' src", "a.sh:sleep 5")),
		"a flag against waiting":      inTurn(shell("deploy --no-wait", "started")),
		"a short pause":               inTurn(after(900, calling("build", `{"id":4}`, "building"))),
		"a slow write":                inTurn(after(40_000, send)),
		"a write after each sleep":    inTurn(send, shell("sleep 30", "")),
		"a write beside a sleep":      inTurn(together(shell("sleep 30", ""), send)),
		"a command that also writes":  inTurn(shell("sleep 30; echo up >> status.txt", "")),
		"a file that holds a sleep":   inTurn(calling("write_file", `{"path":"a.py","code":"time.sleep(5)"}`, "ok")),
		"a heredoc that has a sleep":  inTurn(shell("cat > a.py <<EOF\ntime.sleep(5)\nEOF", "")),
		"a slow answer that is stuck": inTurn(after(5000, exchange("I have nothing to add.", "[ERROR] Use a tool."))),
	})
}
