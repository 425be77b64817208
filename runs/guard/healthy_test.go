package guard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

const draft = "Dear customer, we are sorry that your withdrawal was rejected on Monday. Our checks found that the " +
	"identity document on file has expired. Please upload a new one in the app, and we will review it within two days."

// revisions is the draft followed by five small edits, each on top of the last.
func revisions() []string {
	versions := []string{draft}
	for _, edit := range [][2]string{{"sorry", "very sorry"}, {"rejected", "declined"}, {"Monday", "Tuesday"}, {"upload", "send"}, {"two", "three"}} {
		versions = append(versions, strings.Replace(versions[len(versions)-1], edit[0], edit[1], 1))
	}
	return versions
}

func TestSyntheticHealthyRunsProgressAtEveryStep(t *testing.T) {
	d := newDice()
	names := []string{"Alice Smith", "Bob Smith", "Carol Smith", "Dan Jones", "Eve Jones", "Ayşe Yılmaz", "Ali Yılmaz", "Li Wei", "Li Na"}
	lower := strings.Split(strings.ToLower(strings.Join(names, ",")), ",")
	var ids, uuids []string
	for i := range 9 {
		ids, uuids = append(ids, fmt.Sprint("C-100", i)), append(uuids, d.uuid())
	}
	poll := func(result func(i int) string) []guard.Step {
		return times(20, func(i int) guard.Step { return call("job_status", `{"job":"j1"}`, result(i)) })
	}
	notes := []string{"the first note", "the second note", "the third note", "the fourth note", "the fifth note", "the sixth note"}

	for name, steps := range map[string][]guard.Step{
		"polls that advance by a number": poll(func(i int) string { return fmt.Sprintf(`{"progress": %d}`, 5*i) }),
		"polls that advance beside a clock": poll(func(i int) string {
			return fmt.Sprintf(`{"at":"2027-01-02T09:00:%02dZ","done":"%d%%","error":null}`, i, i)
		}),
		"polls that count bytes":        poll(func(i int) string { return fmt.Sprintf(`{"errors":[],"bytes":%d}`, 10_000_000+i) }),
		"polls that count created rows": poll(func(i int) string { return fmt.Sprintf(`{"created":%d}`, i) }),
		"polls whose counts swap":       poll(func(i int) string { return fmt.Sprintf(`{"done":%d,"left":%d}`, i, 19-i) }),
		"polls that draw a bar":         poll(func(i int) string { return "[" + strings.Repeat("#", i+1) + "]" }),
		"fresh hex":                     poll(func(int) string { return `{"data":"` + d.hex(1024) + `"}` }),
		"fresh base64":                  poll(func(int) string { return d.base64(1024) }),
		"fresh words":                   poll(func(int) string { return d.words(150) }),
		"fresh lists of UUIDs":          poll(func(int) string { return fmt.Sprint(d.uuid(), " ", d.uuid(), " ", d.uuid(), " ", d.uuid()) }),

		"30 pages": times(30, func(i int) guard.Step {
			return call("list_orders", fmt.Sprintf(`{"status":"all open orders","page":%d}`, i), fmt.Sprintf(`{"orders":[%d,%d]}`, 2*i, 2*i+1))
		}),
		"30 pages that a filter empties": times(30, func(i int) guard.Step {
			return call("list_orders", fmt.Sprintf(`{"status":"all open orders","page":%d}`, i), `{"orders":[]}`)
		}),

		"empty lookups by id":                 each("history", `{"customer":%q}`, `[]`, ids...),
		"empty lookups by UUID":               each("history", `{"customer":%q}`, `[]`, uuids...),
		"empty lookups by request id":         each("history", `{"request_id":%q}`, `[]`, uuids...),
		"empty lookups by name":               each("history", `{"who":%q}`, `[]`, names...),
		"empty lookups by lower-case name":    each("history", `{"name":%q}`, `[]`, lower...),
		"empty lookups by Chinese name":       each("history", `{"who":%q}`, `[]`, "张三", "张伟", "张伟明", "李伟明", "李四", "王四"),
		"empty lookups with an id in prose":   each("search", `{"query":"rejected withdrawals %s last month"}`, `no results`, ids...),
		"empty lookups with a name in prose":  each("search", `{"query":"withdrawals that %s made"}`, `no results`, names...),
		"empty lookups that fill one frame":   each("search", `{"query":"rejected withdrawals of %s"}`, `no results`, lower...),
		"empty lookups in SQL":                each("sql", `{"sql":"SELECT * FROM orders WHERE who = '%s'"}`, `[]`, "ann", "bob", "cem", "dov", "eda", "fay"),
		"lookups that are all not found":      each("history", `{"customer":%q}`, `{"error":"customer not found"}`, ids...),
		"empty searches on unrelated matters": each("search", `{"query":%q}`, `[]`, "refund policy", "office address", "holiday hours", "shipping cost", "card limits"),

		"one message to 20 recipients": times(20, func(i int) guard.Step {
			return call("mail", fmt.Sprintf(`{"to":"user%d@example.com","body":"We close early on Friday."}`, i), ``)
		}),
		"silent writes, declared":     times(6, func(i int) guard.Step { return writing(call("memo", fmt.Sprintf(`{"text":%q}`, notes[i]), ``)) }),
		"silent writes, by name":      each("appendNote", `{"text":%q}`, `null`, notes...),
		"writes that only say ok":     each("memo", `{"text":%q}`, `{"ok":true}`, notes...),
		"silent shell commands":       each("shell", `{"command":"echo %s >> notes"}`, ``, notes...),
		"like texts with one verdict": each("classify", `{"text":%q}`, `{"label":"neutral"}`, notes...),
		"a draft saved six times":     each("save_draft", `{"text":%q}`, ``, revisions()...),
		"a draft revised five times":  times(6, func(i int) guard.Step { return say("writer", revisions()[i]) }),
		"six reviewers who agree":     times(6, func(i int) guard.Step { return say(fmt.Sprint("reviewer", i), "Approved.") }),
		"a payment each way": {
			call("ledger", `{"payee":"A","payer":"B","memo":"rent due"}`, ``), call("ledger", `{"payee":"B","payer":"A","memo":"rent due"}`, ``),
			call("pay", `{"order":"pay Ann from Bob"}`, ``), call("pay", `{"order":"pay Bob from Ann"}`, ``),
		},
		"status reports that count up": times(30, func(i int) guard.Step {
			return say("worker", fmt.Sprintf("I have checked batch %d and found that all of its records are in order.", i))
		}),
		"one script with new output each time": times(20, func(i int) guard.Step {
			return guard.Step{Text: "Run the migration again.", Feedback: fmt.Sprint("migrated up to row ", i)}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			for i, verdict := range play(t, limits.Guarded(), steps) {
				require.Equal(t, advanced, verdict, "step %d", i+1)
			}
		})
	}
}

func TestSyntheticHealthyRunsThatRepeatNeverTrip(t *testing.T) {
	var reviewed, edited, waiting []guard.Step
	for _, version := range revisions() {
		reviewed = append(reviewed, say("writer", version), say("critic", "Closer. Please polish it once more."))
	}
	checks := each("shell", `{"command":"test %s"}`, "passed", "a", "b", "c", "d", "e", "f")
	for i := range 10 {
		edited = append(edited, call("shell", fmt.Sprintf(`{"command":"sed -i s/x/y/ file%d"}`, i), ""), call("shell", `{"command":"make test"}`, "1 failed"))
		unchanged := call("job_status", `{}`, "running")
		unchanged.Calls[0].Poll = true
		waiting = append(waiting, unchanged, unchanged, call("sleep", `{}`, ""))
	}
	for name, steps := range map[string][]guard.Step{
		"a draft revised five times for a critic who says the same": reviewed,
		"one failing test after each edit":                          edited,
		"a poll tool that does not advance":                         waiting,
		"six checks made again after a write":                       slices.Concat(checks, each("write_file", `{"path":%q}`, "", "main.go"), checks),
	} {
		t.Run(name, func(t *testing.T) {
			_, trip := firstTrip(play(t, limits.Guarded(), steps))
			require.Nil(t, trip)
		})
	}
}

func TestSyntheticUserMayAskTheSameThingAgain(t *testing.T) {
	var m guard.Memory
	steps := append(each("history", `{"customer":%q}`, "[]", "a", "b", "c", "d", "e"), say("", "Nothing has arrived yet."))
	for range 8 {
		require.True(t, tell(&m, "Has my money arrived?").Progress)
		for _, step := range steps {
			require.Nil(t, m.Observe(step, limits.Guarded()).Trip)
		}
	}
}
