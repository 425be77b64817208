package lab

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// AdminKey is that of every server started here.
const AdminKey = "bench-admin-key-0123456789"

// Dizgin is the built binary, serving.
type Dizgin struct {
	*Server
	// Client has an admin key.
	*Client
	Folder string
}

// Everything is at its default but the budget, which a benchmark would pass in seconds.
const dizginConfig = `
providers:
  main: {api: openai, base_url: $MOCK/v1}
prices:
  main/bench: {input: 3, output: 15}
tenants:
  default: {budget_usd_per_day: 100000000}
tools:
  step: {url: $MOCK/step, effect: read}
`

// StartDizgin serves a database, or with "" a new SQLite file. more is YAML that follows the entry of the tool `step`.
func (l *Lab) StartDizgin(database, more string) (*Dizgin, error) {
	return l.StartConfigured(database, dizginConfig+more)
}

// StartConfigured is StartDizgin with a config of the caller's, less listen and database. The wrapper goes before the command.
func (l *Lab) StartConfigured(database, config string, wrapper ...string) (*Dizgin, error) {
	folder, err := l.Folder()
	if err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	config = fmt.Sprintf("listen: %s\ndatabase: '%s'\n%s", address, cmp.Or(database, "dizgin.db"), strings.ReplaceAll(config, "$MOCK", l.Mock.URL))
	if err := os.WriteFile(filepath.Join(folder, "dizgin.yaml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	server, err := Serve(l.Command(folder, []string{"DIZGIN_ADMIN_KEY=" + AdminKey}, slices.Concat(l.SlowDisk(database), wrapper, []string{l.Binary, "serve"})...), address, "/readyz")
	if err != nil {
		return nil, err
	}
	d := &Dizgin{Server: server, Client: NewClient(address), Folder: folder}
	d.Headers["Authorization"] = "Bearer " + AdminKey
	return d, nil
}

// Remove stops the server and deletes its folder.
func (d *Dizgin) Remove() {
	d.Stop()
	os.RemoveAll(d.Folder)
}

// PublishSteps publishes the workflow that RunSteps runs.
func (d *Dizgin) PublishSteps() error {
	source := "name: steps\nsteps:\n"
	for n := 1; n <= StepsPerRun; n++ {
		source += fmt.Sprintf("  - {id: s%d, tool: step, args: \"{'n': %d}\"}\n", n, n)
	}
	_, err := d.Do("POST", "/api/v1/workflows", []byte(source))
	return err
}

// RunSteps starts one run through the API, waits for it and checks it.
func (d *Dizgin) RunSteps() error {
	run, err := d.Do("POST", "/api/v1/runs", []byte(`{"workflow":"steps","input":{}}`))
	if err != nil {
		return err
	}
	if run, err = d.Do("GET", "/api/v1/runs/"+gjson.GetBytes(run, "id").Str+"?wait=60s", nil); err != nil {
		return err
	}
	if gjson.GetBytes(run, "status").Str != "succeeded" {
		return fmt.Errorf("a run did not succeed: %s", run)
	}
	return CheckLastStep(gjson.GetBytes(run, "output").Raw)
}

// CheckLastStep checks a run's result.
func CheckLastStep(result string) error {
	if gjson.Get(result, "n").Int() != StepsPerRun || len(gjson.Get(result, "data").Str) != ResultBytes {
		return fmt.Errorf("a run gave the wrong result: %.200s", result)
	}
	return nil
}
