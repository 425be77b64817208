// Package python_test runs sdk/python's pytest suites against the built binary. The simulated provider
// speaks the wire formats, and asks the running Python test what the model says.
package python_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/testenv"
	"github.com/dizgin/dizgin/tests/apptest"
)

// The provider "raw" lets a test write a Responses answer that the simulator has no form for.
const config = `
providers:
  main: {api: openai, base_url: "$MODEL/v1", api_key_env: PROVIDER_KEY}
  claude: {api: anthropic, base_url: "$MODEL", api_key_env: PROVIDER_KEY}
  raw: {api: openai, base_url: "$TOOLS/raw", api_key_env: PROVIDER_KEY}
prices:
  main/m: {input: 3, output: 15}
  claude/m: {input: 3, output: 15}
  raw/m: {input: 3, output: 15}
  main/gpt-m: {input: 3, output: 15} # the Agents SDK compacts only with a model of such a name
tenants:
  broke: {budget_usd_per_day: 0.000001}
  acme: {}
tools:
  wire_money: {description: Sends money., url: "$TOOLS/unused", effect: irreversible}
  wire_funds: {effect: irreversible}
  credit: {effect: irreversible}
  void: {effect: irreversible, key: args.order}
  open_file: {effect: read, approve_when: 'args.of == "ada"'}
gateway: {hold: 100ms}
`

// CrewAI pins an older openai than the others need, so it has an environment of its own.
func TestLangGraphAgentsAndSDKs(t *testing.T) { pytest(t, "main") }

func TestCrewAI(t *testing.T) { pytest(t, "crewai") }

// pytest runs one suite. PYTEST_ADDOPTS passes it options, such as -k.
func pytest(t *testing.T, suite string) {
	t.Parallel()
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	python := testenv.Program(t, "the Python environment (make python)", filepath.Join(root, ".cache/python", suite, "bin/python"))
	dependOn(t, root, "sdk/python", "examples", "docs")

	home := t.TempDir()
	scriptFile := filepath.Join(home, "script-url")
	world := apptest.NewWorld(t, apptest.Options{
		Config: config, Model: scriptAt(scriptFile),
		Tools: map[string]http.HandlerFunc{"raw/responses": rawAt(scriptFile)},
	})
	node := world.Serve()

	cmd := exec.CommandContext(t.Context(), python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/"+suite)
	cmd.Dir = filepath.Join(root, "sdk/python")
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "PYTEST_ADDOPTS=" + os.Getenv("PYTEST_ADDOPTS"),
		"DIZGIN_URL=" + node.Base, "TEST_ADMIN_KEY=" + apptest.AdminKey,
		"TEST_PROVIDER_URL=" + world.Provider.URL, "TEST_SCRIPT_FILE=" + scriptFile,
	}
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
}

// dependOn looks at the files that pytest will read, so that go test's cache notices when they change.
func dependOn(t *testing.T, root string, folders ...string) {
	for _, folder := range folders {
		require.NoError(t, filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			if err == nil && (strings.HasSuffix(path, ".py") || strings.HasSuffix(path, ".md")) {
				_, err = os.Stat(path)
			}
			return err
		}))
	}
}

// rawAt sends each request on, as it is, to the URL that pytest has written to that file.
func rawAt(file string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		address, err := os.ReadFile(file)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		target := &url.URL{Scheme: "http", Host: strings.TrimPrefix(string(address), "http://")}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}
}

// scriptAt posts each request to the URL that pytest has written to that file.
func scriptAt(file string) sim.Script {
	ask := func(request sim.Request, reply *sim.Reply) error {
		address, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for i, tool := range request.Tools {
			if len(tool.Input) == 0 {
				request.Tools[i].Input = nil // a hosted tool has no schema, and empty JSON cannot be encoded
			}
		}
		body, err := json.Marshal(request)
		if err != nil {
			return err
		}
		response, err := http.Post(string(address), "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return json.NewDecoder(response.Body).Decode(reply)
	}
	return func(request sim.Request) (reply sim.Reply) {
		if err := ask(request, &reply); err != nil {
			return sim.Reply{Status: http.StatusBadRequest, Text: "The test's script failed: " + err.Error()}
		}
		return reply
	}
}
