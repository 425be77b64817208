package guard_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

func textOf(t *testing.T, m guard.Memory) string {
	t.Helper()
	text, err := m.MarshalText()
	require.NoError(t, err)
	return string(text)
}

// busy returns the memory of a run that has used every rule for that many rounds.
func busy(rounds int) (m guard.Memory) {
	d, l := newDice(), limits.Guarded()
	for i := range rounds {
		tell(&m, d.words(5))
		m.Project(i, fmt.Append(nil, i), l)
		m.Observe(say("writer", d.words(80)), l)
		m.Observe(call(fmt.Sprint("search", i), d.words(39), "[]"), l)
	}
	for i := range rounds {
		m.Handoff(i, strings.Repeat("s", 99), fmt.Sprint(i, strings.Repeat("t", 99)), []byte(d.words(39)), l)
	}
	return m
}

func TestStoredFormIsSmallAndBounded(t *testing.T) {
	var m guard.Memory
	require.Less(t, len(textOf(t, m)), 40)
	d := newDice()
	for i := range 10 {
		m.Observe(call("fetch", fmt.Sprintf(`{"page":%d}`, i), d.hex(1024)), limits.Guarded())
	}
	require.Less(t, len(textOf(t, m)), 100)
	require.Less(t, len(textOf(t, busy(1000))), 9000)
}

// A run that waited through an upgrade reads its memory back, so hashes may change only with the version.
func TestStoredFormIsStable(t *testing.T) {
	var m guard.Memory
	m.Observe(call("search", `{"q":"İade policy 政策"}`, `{"hits":[],"took":3}`), limits.Guarded())
	m.Observe(say("", "Nothing found."), limits.Guarded())
	require.Equal(t, "AgK5sFotAATgE/S0AAJFW4EQAAAIF/fUJEwcoZQAAAAAAnlC0noCAgAAAAAAAAAAAniHqs0AAAAAAAAAAAA", textOf(t, m))
}

func TestACopyIsIndependent(t *testing.T) {
	m := busy(5)
	before, fork := textOf(t, m), m
	for i := range 5 {
		fork.Observe(call("search4", "some words", "[]"), limits.Guarded())
		fork.Observe(say("writer", draft), limits.Guarded())
		fork.Handoff(i, "a", "b", nil, limits.Guarded())
	}
	require.Equal(t, before, textOf(t, m))
}

func TestDamagedMemoryIsRefused(t *testing.T) {
	whole, err := base64.RawStdEncoding.DecodeString(textOf(t, busy(3)))
	require.NoError(t, err)
	var m guard.Memory
	for size := 1; size < len(whole); size++ {
		require.Error(t, m.UnmarshalText(base64.RawStdEncoding.AppendEncode(nil, whole[:size])), "cut to %d bytes", size)
	}
	require.ErrorContains(t, m.UnmarshalText([]byte("CQ")), "version 9")
	require.Error(t, m.UnmarshalText([]byte("!")))
}

func TestForgiveRestartsTheStreakAndKeepsWhatWasSeen(t *testing.T) {
	var m guard.Memory
	observe := func() guard.Judgement { return m.Observe(call("read", "{}", "text"), limits.Guarded()) }
	observe()
	observe()
	require.NotNil(t, observe().Trip)
	require.Equal(t, 2, m.Streak())

	m.Forgive()
	require.Zero(t, m.Streak())
	require.Equal(t, guard.Judgement{}, observe())
	require.Equal(t, guard.Judgement{}, observe())
	require.NotNil(t, observe().Trip)
}

// Whatever the bytes, a repeat is recognised as one and the memory can be stored.
func FuzzRepeatIsNeverProgress(f *testing.F) {
	for _, seed := range []string{
		"", "\xff\xfe", `{"a":[{"b":"c d"},1,null]}`, "ts:", "2027-01-02T09:0", "1m", `"error":`, "Ann's 政", "commit message, commit 9f3a2c1",
		strings.Repeat("[", 100_000), strings.Repeat("1.", 100_000), strings.Repeat("ts:", 100_000),
		strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000), strings.Repeat("word ", 39) + "two more",
	} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, args, result string) {
		var m guard.Memory
		l := limits.Guarded()
		for _, judge := range []func() guard.Judgement{
			func() guard.Judgement { return m.Observe(call("tool", args, result), l) },
			func() guard.Judgement { return m.Observe(guard.Step{Text: args, Feedback: result}, l) },
			func() guard.Judgement { return m.Handoff(1, result, args, []byte(args), l) },
			func() guard.Judgement { return m.Project(1, []byte(args), l) },
		} {
			judge()
			m = stored(t, m)
			require.False(t, judge().Progress)
		}
	})
}

func TestCanonical(t *testing.T) {
	got, err := guard.Canonical([]byte(` {"b": [2, 1.50, 12345678901234567890], "a": {"z": "\u00e9<", "y": "pay A from B"}} `))
	require.NoError(t, err)
	require.Equal(t, `{"a":{"y":"pay A from B","z":"é<"},"b":[2,1.50,12345678901234567890]}`, string(got))

	for _, invalid := range []string{``, `{"a":1,"\u0061":2}`, `{"a":{"b":1,"b":1}}`, `{"a":1} x`, `{"a":`, "\"\xff\""} {
		_, err := guard.Canonical([]byte(invalid))
		require.Error(t, err, invalid)
	}
}

func TestMemoryOfVersion1GoesOn(t *testing.T) {
	// The release wrote this after a user's message, a projection, a handoff, the draft, and one search twice.
	const released = "AQp8zlt3kthcV52r98g+QVwaFLAdewILDh9vQGv81zkPt0IMNLqBx9fxXmLb5DPzUm9nyobUZ0u01YegtJBSUzB29kL+895zVwZEIIKthgjLPiV6itasXH/9OAQCQGv81zkPt0IMNLqBx9fxXmLb5DPzUm9nyobUZ0u01YegtJBSUzB29kL+895zVwZEIIKthgjLPiV6itasXH/9OAQEiEX9qQAABJlf5xwAliHaDAAABGMrM5UAAAACCAIUsB17BAQGCAAAAAIAAgA"
	var m guard.Memory
	require.NoError(t, m.UnmarshalText([]byte(released)))
	m, l := stored(t, m), limits.Guarded()
	require.Equal(t, 1, m.Streak())
	require.False(t, m.Project(5, []byte(`["a"]`), l).Progress)
	require.False(t, m.Observe(say("", draft), l).Progress)
	require.Equal(t, advanced, m.Observe(call("read", "{}", "text"), l))

	require.NoError(t, m.UnmarshalText([]byte(released)))
	verdicts := make([]guard.Judgement, 4)
	for i := range verdicts {
		verdicts[i] = m.Observe(call("search", `{"q":"refund status"}`, "[]"), l)
	}
	_, trip := firstTrip(verdicts)
	require.NotNil(t, trip, "its loop still stops")
}

// Whatever the bytes, a turn that comes again is no person's and no advance.
func FuzzRepeatedTurn(f *testing.F) {
	for _, seed := range []string{
		"", "\xff\xe3", "<a", "<a_b><c>", "[(", "12:", "3時", "\n</", "Action: a[", "Calling tools:\n[{'a\\", "```", "a\n\n# 1\n<b>\n(2%)\n</b>",
		strings.Repeat("<a>", 50_000), strings.Repeat("<a_b><c></c></a_b>", 20_000), strings.Repeat("(1 ", 50_000), strings.Repeat("1:00 ", 50_000),
		strings.Repeat("n 1\n", 50_000), strings.Repeat("a1,", 50_000), strings.Repeat("```a\nb\n", 20_000), strings.Repeat("\n", 100_000) + "1",
	} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, answer, reply string) {
		for _, turn := range []guard.Turn{exchange(answer, reply), calling("tool", answer, reply, user(reply))} {
			th := &thread{t: t}
			th.judge(turn)
			th.judge(turn)
			judgement := th.judge(turn)
			require.False(t, judgement.Person || judgement.Advanced)
		}
	})
}
