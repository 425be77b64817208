package docs

import (
	"encoding/csv"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/workflow"
	"github.com/dizgin/dizgin/tests/apptest"
)

func pages(t *testing.T) map[string]string {
	found := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			found[path] = string(text)
		}
	}
	require.Contains(t, found, "../../README.md")
	return found
}

func blocks(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		found = append(found, match[1])
	}
	return found
}

// commands gives the arguments of each line of shell that starts with dizgin.
func commands(page string) (found [][]string) {
	for _, block := range blocks(page, "sh") {
		for _, match := range regexp.MustCompile(`(?m)^dizgin ([^#>|&\n\\]*)`).FindAllStringSubmatch(block, -1) {
			found = append(found, regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`).FindAllString(match[1], -1))
		}
	}
	return found
}

// anchors are the names that a page's headings get on GitHub.
func anchors(page string) (found []string) {
	for _, match := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(match[1]), "")
		found = append(found, strings.ReplaceAll(words, " ", "-"))
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, page := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, path)
			if link[2] != "" {
				require.Contains(t, anchors(all[target]), link[2], "%s links to %s", path, target)
			}
		}
	}
}

func TestEveryYAMLExampleIsAValidWorkflowOrConfig(t *testing.T) {
	anySecret := func(name string) string {
		if strings.Contains(name, "DATABASE") {
			return "postgres://localhost/dizgin"
		} else if strings.HasSuffix(name, "BASE_URL") {
			return ""
		}
		return "a-secret-0123456789"
	}
	for path, page := range pages(t) {
		for _, block := range blocks(page, "yaml") {
			var err error
			switch {
			case strings.HasPrefix(block, "scrape_configs:"):
			case strings.HasPrefix(block, "name:"):
				_, err = workflow.Parse(path, []byte(block))
			default:
				_, err = config.Parse(path, []byte(block), anySecret)
			}
			require.NoError(t, err, block)
		}
	}
}

func TestEveryCommandShownExistsWithItsFlags(t *testing.T) {
	for path, page := range pages(t) {
		for _, args := range commands(page) {
			help, err := exec.Command(apptest.Binary(t), append(args, "--help")...).CombinedOutput()
			require.NoError(t, err, "%s: dizgin %v\n%s", path, args, help)
			require.Contains(t, string(help), "dizgin "+args[0], path)
		}
	}
}

// labelEachRecord gives every field the first value that its schema allows.
func labelEachRecord(r sim.Request) sim.Reply {
	var records []map[string]any
	for _, id := range gjson.Get(r.Input(), "records.#.id").Array() {
		record := map[string]any{}
		for name, field := range gjson.GetBytes(r.Schema, "properties.records.items.properties").Map() {
			record[name] = field.Get("enum.0").Str
		}
		record["id"] = id.Value()
		records = append(records, record)
	}
	return sim.Say(map[string]any{"records": records})
}

func TestTheReadmeLabelsACSV(t *testing.T) {
	w := apptest.NewWorld(t, apptest.Options{Model: labelEachRecord})
	folder := t.TempDir()
	var output []byte
	for _, args := range commands(pages(t)["../../README.md"]) {
		if args[0] == "init" {
			args = append(args, "--base-url", w.Provider.URL+"/v1", "--model", "local")
		}
		cmd := w.Command(args...)
		cmd.Dir, cmd.Stderr = folder, t.Output()
		var err error
		output, err = cmd.Output()
		require.NoError(t, err, args)
	}
	sample, err := os.ReadFile(filepath.Join(folder, "simulated.csv"))
	require.NoError(t, err)
	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(string(output), "\ufeff"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, strings.Count(string(sample), "\n"))
	require.Contains(t, rows[0], "label")
}

// The snippets themselves run in sdk/python/tests, which takes them from these pages.
func TestEveryPythonSnippetIsOneThatTheSDKsTestsRun(t *testing.T) {
	all, counts := pages(t), map[string]int{}
	for path, page := range all {
		if n := len(blocks(page, "python")); n > 0 {
			counts[filepath.Base(path)] = n
		}
	}
	require.Equal(t, map[string]int{"api.md": 1, "mcp.md": 1, "python.md": 5}, counts, "a new snippet needs a test that runs it")

	readme, err := os.ReadFile("../../sdk/python/README.md")
	require.NoError(t, err)
	for _, block := range blocks(string(readme), "python") {
		require.Contains(t, blocks(all["../../docs/python.md"], "python"), regexp.MustCompile(`  #.*`).ReplaceAllString(block, ""))
	}
}
