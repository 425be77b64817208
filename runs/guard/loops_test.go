package guard_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

func TestSyntheticRepeatsTripAtTheThirdOccurrence(t *testing.T) {
	d := newDice()
	again := func(result func(i int) string) []guard.Step {
		return times(3, func(i int) guard.Step { return call("status", `{"job":"j1"}`, result(i)) })
	}
	counting := func(format string) []guard.Step {
		return again(func(i int) string { return fmt.Sprintf(format, 10+i) })
	}
	for name, steps := range map[string][]guard.Step{
		"identical":                 again(func(int) string { return "pending" }),
		"ISO timestamps":            counting(`{"state":"pending","as_of":"2027-01-02T09:00:%d.120+03:00"}`),
		"clock times":               counting(`[09:%d:00] still pending`),
		"Unix times":                counting(`{"state":"pending","timestamp":17987654%[1]d.%[1]d,"created":17987654%[1]d}`),
		"durations in fields":       counting(`{"state":"pending","elapsed_ms":%[1]d,"took":0.%[1]d}`),
		"durations in prose":        counting(`1 failed, 3 passed in 0.%[1]ds (setup %[1]d ms, total 1m%[1]ds)`),
		"durations in Chinese":      counting(`未找到结果，耗时%d毫秒。`),
		"durations in Turkish":      counting(`Sonuç bulunamadı (%d saniye)`),
		"request ids":               counting(`{"state":"pending","requestId":"%d"}`),
		"request ids in prose":      counting(`Busy. Request ID: zq%d`),
		"request ids in a string":   counting(`{"body":"{\"state\":\"pending\",\"request_id\":\"r%d\"}"}`),
		"attempt counters":          counting(`Connection failed (attempt %d)`),
		"UUIDs":                     again(func(int) string { return `{"state":"pending","id":"` + d.uuid() + `"}` }),
		"hex ids in an error":       again(func(int) string { return "Error: upstream is down [" + d.hex(16) + "]" }),
		"members in another order":  again(func(i int) string { return []string{`{"a":1,"b":2}`, `{"b": 2, "a": 1}`}[i%2] }),
		"request ids in arguments":  each("status", `{"job":"j1","request_id":%q}`, "pending", d.uuid(), d.uuid(), d.uuid()),
		"keys in another order":     each("status", `%s`, "pending", `{"a":1,"b":"x"}`, `{"b":"x","a":1}`, `{ "a": 1, "b": "X" }`),
		"arguments that are broken": each("status", `{"job": %s`, "Error: bad JSON", "j1", "j1", "j1"),
		"reordered words":           each("search", `{"q":%q}`, "[]", "refund policy 2027", "2027 Refund  policy", "policy, refund 2027"),
		"reordered keywords":        each("search", `{"q":[%s]}`, "[]", `"refund","policy"`, `"policy","refund"`, `"refund","policy"`),
		"reordered Turkish":         each("ara", `{"q":%q}`, "sonuç yok", "ılık iade işlemi", "İADE İŞLEMİ ILIK", "işlemi ılık iade"),
		"reordered Chinese":         each("搜索", `{"q":%q}`, "未找到", "提款失败原因", "失败原因 提款", "原因，提款失败"),
		"one write":                 times(3, func(int) guard.Step { return writing(call("memo", `{"text":"call back"}`, "")) }),
		"one turn with a clock": times(3, func(i int) guard.Step {
			return say("a", fmt.Sprintf("At 09:00:1%d I am still waiting, attempt %[1]d.", i))
		}),
		"one turn reordered": {say("a", "请你先检查这份报告"), say("a", "这份报告，请你先检查"), say("a", "请你先检查这份报告。")},
	} {
		t.Run(name, func(t *testing.T) {
			at, trip := firstTrip(play(t, limits.Guarded(), steps))
			require.Equal(t, 3, at)
			require.Equal(t, guard.RepeatedAction, trip.Reason)
			require.Equal(t, []int{1, 2, 3}, trip.Steps)
		})
	}
}

func TestSyntheticRewordedQueriesTripAtTheFifthCall(t *testing.T) {
	english := []string{
		"why was the withdrawal rejected", "withdrawal rejection reasons", "reasons a withdrawal gets declined",
		"declined withdrawals explained", "What causes rejected withdrawals in 2027?",
	}
	for name, steps := range map[string][]guard.Step{
		"an empty result":    each("search", `{"query":%q,"limit":5}`, `{"ok":true,"results":[]}`, english...),
		"one error":          each("ask", `{"question":%q}`, `Error: the index is offline`, english...),
		"the same documents": each("search", `{"query":%q}`, draft, english...),
		"a result that quotes the query": times(5, func(i int) guard.Step {
			return call("search", fmt.Sprintf(`{"query":%q}`, english[i]), fmt.Sprintf("No results for %q (%d ms)", english[i], i))
		}),
		"a search that is declared a write": times(5, func(i int) guard.Step {
			return writing(call("docs.search", fmt.Sprintf(`{"query":%q}`, english[i]), "[]"))
		}),
		"new reasoning each time": times(5, func(i int) guard.Step {
			return saying(newDice().words(20 * (i + 1))[100*i:], call("search", fmt.Sprintf(`{"query":%q}`, english[i]), "[]"))
		}),
		"one word swapped": each("search", `{"query":"refund policy %s"}`, `[]`, "details", "overview", "rules", "summary", "guide"),
		"SQL against one error": each("sql", `{"sql":%q}`, "Error: permission denied",
			"SELECT * FROM orders", "select id from orders", "SELECT id, total FROM orders", "SELECT count(*) FROM orders", "SELECT * FROM orders LIMIT 10"),
		"Turkish": each("ara", `{"sorgu":%q}`, "Sonuç bulunamadı",
			"para çekme neden reddedildi", "reddedilen para çekme işlemi", "çekme işleminin ret nedeni", "para çekme reddi nedenleri", "işlem neden reddediliyor"),
		"Chinese": each("搜索", `{"q":%q}`, "未找到", "提款为什么被拒绝", "提款被拒的原因", "拒绝提款的理由", "提款失败原因", "为何提款失败"),
	} {
		t.Run(name, func(t *testing.T) {
			verdicts := play(t, limits.Guarded(), steps)
			for i, verdict := range verdicts {
				require.Equal(t, i == 0, verdict.Progress, "step %d", i+1)
			}
			at, trip := firstTrip(verdicts)
			require.Equal(t, 5, at)
			require.Equal(t, guard.NoProgress, trip.Reason)
			require.Equal(t, []int{2, 3, 4, 5}, trip.Steps)
		})
	}
}

func TestSyntheticCyclesTrip(t *testing.T) {
	d := newDice()
	turns := times(6, func(i int) guard.Step { return say(fmt.Sprint("agent", i), d.words(30)) })
	for length := 2; length <= 6; length++ {
		for name, step := range map[string]func(i int) guard.Step{
			"calls": func(i int) guard.Step {
				return call(fmt.Sprint("tool", i%length), `{}`, fmt.Sprintf(`{"n":%d,"request_id":%q}`, i%length*10, d.uuid()))
			},
			"turns": func(i int) guard.Step { return turns[i%length] },
		} {
			t.Run(fmt.Sprint(length, " ", name), func(t *testing.T) {
				verdicts := play(t, limits.Guarded(), times(30, step))
				at, _ := firstTrip(verdicts)
				want := length + 4
				if name == "turns" && length > 2 {
					want++ // a team's lap is longer
				}
				require.Equal(t, want, at)
				for _, verdict := range verdicts[at:] {
					require.NotNil(t, verdict.Trip, "the trip lasts as long as the stall")
				}
			})
		}
	}
}

func TestSyntheticEndlessRevisionTrips(t *testing.T) {
	d := newDice()
	at, trip := firstTrip(play(t, limits.Guarded(), times(30, func(int) guard.Step { return say("writer", draft+" "+d.words(1)) })))
	require.Equal(t, 15, at, "the draft, eight revisions, two free restatements and four stale turns")
	require.Contains(t, trip.Message, "turns mostly repeated earlier ones")
}

func TestGoingBackIsNotProgress(t *testing.T) {
	a, b := writing(call("flag", `{"on":true}`, "on")), writing(call("flag", `{"on":false}`, "off"))
	require.Equal(t, []guard.Judgement{advanced, advanced, {}}, play(t, limits.Guarded(), []guard.Step{a, b, a}))
}

func TestWhatDelaysRepeatedAction(t *testing.T) {
	d := newDice()
	same, other := call("read", `{"id":1}`, "text"), call("read", `{"id":2}`, "more")
	repeats := slices.Repeat([]guard.Step{same}, 9)
	for name, c := range map[string]struct {
		limits limits.Limits
		steps  []guard.Step
		at     int
		reason guard.Reason
	}{
		"the same reasoning does not": {limits.Guarded(), times(9, func(int) guard.Step { return saying(draft, same) }), 3, guard.RepeatedAction},
		"new reasoning":               {limits.Guarded(), times(9, func(int) guard.Step { return saying(d.words(20), same) }), 5, guard.NoProgress},
		"an earlier recovery":         {limits.Guarded(), append([]guard.Step{other, other}, repeats...), 6, guard.RepeatedAction},
		"a higher limit":              {limits.Limits{RepeatedAction: 7}, repeats, 7, guard.RepeatedAction},
		"no limit":                    {limits.Limits{NoProgress: 8}, repeats, 9, guard.NoProgress},
	} {
		t.Run(name, func(t *testing.T) {
			at, trip := firstTrip(play(t, c.limits, c.steps))
			require.Equal(t, c.at, at)
			require.Equal(t, c.reason, trip.Reason)
		})
	}
}

func TestTripsExplainThemselvesWithoutPayloads(t *testing.T) {
	_, trip := firstTrip(play(t, limits.Guarded(), each("look\x1b[2Jup", `{"card":%q}`, "secret", "4111", "4111", "4111")))
	require.Equal(t, "look [2Jup was called with the same arguments and gave the same result at steps 1, 2 and 3, with no progress between.", trip.Message)

	_, trip = firstTrip(play(t, limits.Guarded(), each("search", `{"q":"secret plan %s"}`, "[]", "now", "today", "soon", "later", "then")))
	require.Equal(t, "4 steps in a row brought nothing new (steps 2, 3, 4 and 5): a query was reworded and gave the same result. The last call was to search.", trip.Message)
}

func TestSyntheticProgramThatOnlySaysContinueIsNoUser(t *testing.T) {
	var m guard.Memory
	var trip *guard.Trip
	turns := 0
	for ; trip == nil && turns < 100; turns++ {
		tell(&m, "continue")
		trip = m.Observe(say("", "I have nothing to add."), limits.Guarded()).Trip
	}
	require.Equal(t, 5, turns)
}
