package docs

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/testkit/testenv"
	"github.com/dizgin/dizgin/tests/apptest"
)

const triage = `
name: triage
agents:
  sorter: {model: main/m, prompt: Sort them., output: {type: object, required: [label], properties: {label: {type: string}}}}
steps:
  - {id: sort, fan_out: {over: input.records, agent: sorter}}
`

// curlExamples are the blocks of shell that use curl, by page.
func curlExamples(t *testing.T) map[string][]string {
	found := map[string][]string{}
	for path, page := range pages(t) {
		for _, block := range blocks(page, "sh") {
			if strings.Contains(block, "curl ") {
				found[filepath.Base(path)] = append(found[filepath.Base(path)], block)
			}
		}
	}
	return found
}

// paste starts a block in bash. The function that it returns waits for the JSON answers that the block prints.
func paste(t *testing.T, app *apptest.App, folder, block string) func() []gjson.Result {
	testenv.Program(t, "curl", "curl")
	testenv.Program(t, "jq", "jq")
	var printed strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "bash", "bash"), "-euo", "pipefail", "-c", block)
	cmd.Dir, cmd.Stdout, cmd.Stderr = folder, &printed, t.Output()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "DIZGIN_URL=" + app.Base, "DIZGIN_KEY=" + app.Key}
	require.NoError(t, cmd.Start())
	return func() (answers []gjson.Result) {
		require.NoError(t, cmd.Wait())
		for decoder := json.NewDecoder(strings.NewReader(printed.String())); decoder.More(); {
			var answer json.RawMessage
			require.NoError(t, decoder.Decode(&answer))
			require.False(t, gjson.GetBytes(answer, "code").Exists(), "%s", answer)
			answers = append(answers, gjson.ParseBytes(answer))
		}
		return answers
	}
}

func TestEveryCurlExampleDoesWhatItsPageSays(t *testing.T) {
	checks := map[string]func(*testing.T, string){"api.md": startsARunAndSavesItsReport, "adapters.md": getsARefundApproved}
	examples := curlExamples(t)
	require.Len(t, examples, len(checks), "each page with a curl example needs a check here")
	for page, check := range checks {
		require.Len(t, examples[page], 1, page)
		t.Run(page, func(t *testing.T) { check(t, examples[page][0]) })
	}
}

func startsARunAndSavesItsReport(t *testing.T, block string) {
	app, folder := apptest.Start(t, apptest.Options{Model: labelEachRecord}), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "workflow.yaml"), []byte(triage), 0o600))
	answers := paste(t, app, folder, block)()
	require.Equal(t, "succeeded", answers[len(answers)-1].Get("status").Str)
	report, err := os.ReadFile(filepath.Join(folder, "report.csv"))
	require.NoError(t, err)
	require.Contains(t, string(report), "Where is my card?")
}

func getsARefundApproved(t *testing.T, block string) {
	app := apptest.Start(t, apptest.Options{})
	finish := paste(t, app, t.TempDir(), block)
	var item gjson.Result
	apptest.Eventually(t, "the refund waits for a person", func() bool {
		item = app.Do("GET", "/api/v1/reviews", nil).OK().JSON("items.0")
		return item.Exists()
	})
	app.Do("POST", "/api/v1/reviews/"+item.Get("id").Str+"/approve", map[string]any{"version": item.Get("version").Value(), "reason": "checked"}).OK()
	answers := finish()
	require.Equal(t, "go", answers[0].Get("decision").Str)
	require.JSONEq(t, `{"order": 7}`, answers[0].Get("args").Raw)
	require.Equal(t, "succeeded", answers[len(answers)-1].Get("status").Str)
}
