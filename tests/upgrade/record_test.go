package upgrade

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

var record = flag.String("record", "", "the name of a new folder of testdata to store a database in")

const (
	clerk = `
name: clerk
record: {notes: {initial: [], reducer: append}}
agents: {clerk: {model: main/m, prompt: Settle it., tools: [look, pay, refund], reads: [notes], max_output_tokens: 200}}
steps: [{id: settle, agent: clerk}]
`
	sorter = `
name: sorter
agents: {sorter: {model: main/m, prompt: Sort them., output: {type: object, required: [sure], properties: {sure: {type: boolean}}}}}
steps: [{id: sort, fan_out: {over: input.records, batch: 1, agent: sorter}, review_when: "!item.sure"}]
`
)

func TestRecord(t *testing.T) {
	if *record == "" {
		folders, err := os.ReadDir("testdata")
		require.NoError(t, err)
		require.Len(t, folders, kernel.Format, "each format needs a stored database; see the package comment")
		return
	}
	var skipped atomic.Int64
	o := world(true)
	o.Now = func() time.Time { return storedAt.Add(time.Duration(skipped.Load())) }
	app, ctx := apptest.Start(t, o), context.Background()
	app.Publish(clerk)
	app.Publish(sorter)
	app.Publish("name: paused\nsteps: [{id: look, tool: look}]")
	begin := func(story string) string { return app.Begin("clerk", `"`+story+`"`) }

	app.Do("POST", "/gateway/main/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"\"finish\""}]}`).OK()
	skipped.Store(int64(10 * time.Minute))
	require.NoError(t, app.Engine.Sweep(ctx))
	for _, story := range []string{"finish", "fail", "loop", "refund", "pay"} {
		app.Await(begin(story))
	}
	app.Await(app.Begin("sorter", `{"records":[{"text":"a"},{"text":"b"}]}`))
	stopped := app.Await(begin("loop")).ID
	item := app.Do("GET", "/api/v1/reviews?run="+stopped, nil).JSON("items.0")
	app.Do("POST", "/api/v1/reviews/"+item.Get("id").Str+"/reject", map[string]any{"version": item.Get("version").Int()}).OK()
	app.Do("POST", "/api/v1/runs/"+app.Await(begin("refund")).ID+"/cancel", nil).OK()
	app.Do("POST", "/api/v1/killswitches", `{"workflow":"paused","action":"pause","reason":"simulated"}`).OK()
	app.Begin("paused", `{}`)
	busy := begin("busy")
	begin("hang")
	apptest.Eventually(t, "one waits to retry and one is in a call", func() bool { return app.Get(busy).WaitsOn == kernel.OnRetry && app.Provider.Open() == 1 })
	app.Runs.Store.Drain()
	begin("finish")

	// Not a backup, which would be opened as a restore.
	folder, copied, server := filepath.Join("testdata", *record), filepath.Join(t.TempDir(), "copy.db"), dbtest.Postgres(t)
	require.NoError(t, os.Mkdir(folder, 0o750))
	_, err := app.DB.Pool().ExecContext(ctx, `VACUUM INTO $1`, copied)
	require.NoError(t, err)
	database, err := os.ReadFile(copied)
	require.NoError(t, err)
	pack(t, filepath.Join(folder, databaseFile), database)
	_, err = db.Move(ctx, copied, server)
	require.NoError(t, err)
	pack(t, dumpOf(folder), dbtest.Dump(t, server))
	said, err := json.MarshalIndent(survey(app.Client), "", "  ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, surveyFile), append(said, '\n'), 0o600))
}

func pack(t *testing.T, path string, content []byte) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(content)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))
}
