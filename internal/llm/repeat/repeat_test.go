package repeat_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/repeat"
)

// cutAt writes a text in chunks of random sizes, and gives the place where it was cut, or 0.
func cutAt(w repeat.Watcher, text string, seed uint64) int {
	random := rand.New(rand.NewPCG(seed, 7))
	for at := 0; at < len(text); {
		end := min(len(text), at+1+random.IntN(40))
		if w.Write(text[at:end]) != nil {
			return end
		}
		at = end
	}
	return 0
}

// forms gives a text after openings of several lengths, plain and as a tool's arguments.
func forms(text string) (all []string) {
	for seed := range uint64(6) {
		opened := prose(seed, int(seed*seed)*211) + "\n" + text
		args, _ := json.Marshal(map[string]string{"content": opened})
		all = append(all, opened, string(args))
	}
	return all
}

func prose(seed uint64, size int) string {
	random, words := rand.New(rand.NewPCG(seed, 1)), strings.Fields("the a refund policy, says that we can not check it again. Then file order was sent; perhaps wrong")
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(words[random.IntN(len(words))] + " ")
	}
	return text.String()
}

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(format, "#", fmt.Sprint(i+1)))
	}
	return text.String()
}

func TestAPassageThatRepeatsOnAndOnIsCut(t *testing.T) {
	for _, passage := range []string{
		"!", "a", " ", "\n", "的", "🙂", "ha", "the ", "very, ", "... ", "Wait. ", "I apologize for the confusion. ", "Let me check the file again.\n\n",
		"- I need to look at this again\n", "I will now call the tool\n", "Wait, 2 + 2 = 4, so `f(x)` holds. ", "1. Open the file.\n2. Read it again.\n",
		"Actually, I'll say \"done\", and then stop. ", "Thought: I should search again.\n", "Now let me fix the test in the file:\n\n", "It costs 1,200 dollars. ",
		"我需要再检查一下。", "让我再想一想\n", "好的,我再看看,马上就好。\n", "もう一度確認します。\n", "Давайте проверим ещё раз. ", "دعني أتحقق مرة أخرى. ", "मैं फिर से जाँच करता हूँ।\n", "ขอตรวจสอบอีกครั้ง ",
		prose(1, 300) + ".\n", prose(2, 1500), prose(3, 3500) + ".\n\n```go\nx := f(1,2)\n```\n", prose(4, 7000),
	} {
		for i, text := range forms(strings.Repeat(passage, 100_000/len(passage))) {
			at := cutAt(repeat.Watcher{}, text, uint64(i))
			require.Positive(t, at, "form %d of %.60q", i, passage)
			repeated := at - (len(text) - 100_000)
			require.Less(t, repeated, max(20<<10, 7*len(passage)), "form %d of %.60q", i, passage)
		}
	}
}

func TestDataAndModerateRepetitionPass(t *testing.T) {
	zeros := base64.StdEncoding.EncodeToString(make([]byte, 30_000))
	texts := []string{
		zeros, strings.Repeat(zeros[:76]+"\n", 2000), base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\xff\x00\x10\xff", 8000))),
		strings.Repeat("0", 20_000), strings.Repeat("0, ", 10_000), strings.Repeat("["+strings.Repeat("0, ", 99)+"0],\n", 300),
		"```\n" + strings.Repeat("Connection refused. Trying again in a moment.\n", 2000),
		strings.Repeat("I will not talk in class.\n", 300), strings.Repeat("hello ", 500), strings.Repeat(prose(5, 2000), 5), strings.Repeat("=", 2000),
		numbered("Processed record # without any trouble.\n", 3000), numbered("# bottles of beer on the wall. ", 999), numbered("#, ", 30_000), numbered("| # | none |\n", 9000),
	}
	for _, record := range []string{
		"0,", "0.0, ", "null, ", "None, ", "true,", "0x00, ", "00 ", "ff ", `\x00`, `"n/a", `, `'unknown', `, "[0, 0], ", "(1, 2), ", "{}, ", "0\n", "pending\n", "not available\n", "无\n",
		`{"id": 0, "note": "Nothing was found for this customer."}, `, "  {\n    \"name\": \"Ada\",\n    \"note\": \"Nothing was found.\"\n  },\n",
		"| Ada Lovelace | has not paid yet | 0 |\n", "Ada Lovelace,London,has not paid yet\n", "Ada, London, 0, unpaid\n", "Ada;London;unpaid\n", "Ada Lovelace\tLondon town\tunpaid\n", "张三,北京,未付款\n",
		"<tr><td>Nothing was found.</td></tr>", "<li>Nothing was found here</li>\n", "- name: not yet known\n  state: open\n",
		"2027-01-04 16:00:00 Connection refused, trying again.\n", "WARN the connection was refused.\n", "[worker] Waiting for the next job...\n", "warning: this value is never used.\n",
		"level=info msg=\"waiting for a job\"\n", "    at com.example.Tree.walk(Tree.java:12)\n", "  File \"a.py\", line 2, in walk\n    return walk(node)\n",
		"INSERT INTO fees VALUES (0, 'none at all');\n", "total = total + step\n", "print(\"hello there, world\")\n", "x++; ", "#..........#\n", "/\\/\\/\\/\\\n\\/\\/\\/\\/\n", "░░▒▒▓▓\n", "o o o X o o o\n",
	} {
		texts = append(texts, strings.Repeat(record, 2000))
	}
	for _, text := range texts {
		for i, form := range forms(text) {
			require.Zero(t, cutAt(repeat.Watcher{}, form, uint64(i)), "form %d of %.80q", i, text)
		}
	}
}

func TestDataWithoutEndIsCutLater(t *testing.T) {
	for _, record := range []string{"0", "0, ", "| a | b |\n", `{"id": 0, "name": "Ada Lovelace"}, `} {
		require.InDelta(t, max(64<<10, 4096*len(record)), cutAt(repeat.Watcher{}, strings.Repeat(record, 100_000), 0), 1100, record)
	}
}

func TestACounterHidesNoRepetition(t *testing.T) {
	for _, passage := range []string{"Attempt #: let me check the file again. ", "Step # of 7000 failed, so I redo step #.\n", "第#次检查，还是不对。"} {
		text := numbered(passage, 6000)
		require.InDelta(t, 11<<10, cutAt(repeat.Watcher{Reasoning: true}, text, 0), 8<<10, passage)
		require.Greater(t, cutAt(repeat.Watcher{}, text, 0), len(text)*6/10, "it may have been asked for: %s", passage)
	}
	var sums strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&sums, "Adding %d gives %d. ", i*7%90, i*i)
	}
	require.Zero(t, cutAt(repeat.Watcher{Reasoning: true}, sums.String(), 0), "numbers that mean something are no counter")
}

func FuzzWatcher(f *testing.F) {
	f.Add("Step 1 of 2\\n\\u4e2d", "```12", uint16(900))
	f.Fuzz(func(t *testing.T, passage, opening string, copies uint16) {
		text := opening + strings.Repeat(passage[:min(len(passage), 100)], int(copies))
		if at := cutAt(repeat.Watcher{}, text, 0); at > 0 {
			require.GreaterOrEqual(t, at, 4<<10)
		}
	})
}

// One operation is a chunk of 16 bytes.
func BenchmarkWrite(b *testing.B) {
	for name, text := range map[string]string{"prose": prose(1, 1<<20), "rows": numbered("| # | Ada Lovelace | unpaid |\n", 40_000)} {
		b.Run(name, func(b *testing.B) {
			var w repeat.Watcher
			for at := 0; b.Loop(); at = (at + 16) % (1 << 19) {
				_ = w.Write(text[at : at+16])
			}
		})
	}
}
