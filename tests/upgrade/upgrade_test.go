package upgrade

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

const databaseFile, surveyFile = "dizgin.db.gz", "survey.json"

var storedAt = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// world plays each run's story. Once it is not troubled, every story finishes.
func world(troubled bool) apptest.Options {
	return apptest.Options{
		Config: `
tools:
  look: {url: "$TOOLS/look", effect: read}
  pay: {url: "$TOOLS/pay", effect: write}
  refund: {url: "$TOOLS/refund", effect: irreversible}`,
		Tools: map[string]http.HandlerFunc{"look": apptest.Answer(`[]`), "pay": apptest.Drop, "refund": apptest.Answer(`"refunded"`)},
		Model: func(r sim.Request) sim.Reply {
			input := gjson.Parse(r.Input())
			if id := input.Get("records.0.id"); id.Exists() {
				return sim.Say(map[string]any{"records": []any{map[string]any{"id": id.Int(), "sure": id.Int() == 1}}})
			}
			reply, known := map[string]sim.Reply{
				"fail": {Status: http.StatusBadRequest}, "loop": sim.Call("look", `{}`), "refund": sim.Call("refund", `{}`), "pay": sim.Call("pay", `{}`),
				"busy": {Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"60"}}}, "hang": {Delay: time.Hour},
			}[input.Str]
			if !troubled || !known {
				return sim.Say("Done.")
			}
			return reply
		},
	}
}

// survey is what the API says of everything stored, in the fields that a later release must keep.
func survey(c apptest.Client) map[string]json.RawMessage {
	said := map[string]json.RawMessage{}
	note := func(path, fields string) gjson.Result {
		value := c.Do("GET", "/api/v1"+path, nil).OK().JSON(fields)
		said[path] = json.RawMessage(value.Raw)
		return value
	}
	for _, id := range note("/runs", "items.#.id").Array() {
		note("/runs/"+id.Str, "{workflow,version,tenant,status,reason,state_version,output,usage.steps,usage.input_tokens,usage.cost_micros,usage.reserved_micros}")
		note("/runs/"+id.Str+"/events", `items.#.type|@tostr`)
	}
	note("/reviews", "items.#.{id,kind,version,value}")
	note("/effects", "items.#.{id,status}")
	note("/killswitches", "items.#.{id,action}")
	note("/audit", "items.#.action")
	note("/workflows", "items.#.{name,version}")
	note("/costs?group_by=workflow&from=2027-01-01&to=2027-01-04", "items.#.{workflow,tasks,cost_micros,wasted_tokens}")
	return said
}

func unpack(t *testing.T, folder string) string {
	packed, err := os.Open(filepath.Join(folder, databaseFile))
	require.NoError(t, err)
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	require.NoError(t, err)
	database, err := io.ReadAll(reader)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "dizgin.db")
	require.NoError(t, os.WriteFile(path, database, 0o600))
	return path
}

func TestAStoredDatabaseOpensWholeAndItsRunsGoOn(t *testing.T) {
	folders, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var skipped atomic.Int64
			o := world(false)
			o.Database, o.Idle = unpack(t, folder), true
			o.Now = func() time.Time {
				return storedAt.Add(11*time.Minute + time.Duration(skipped.Add(int64(time.Millisecond))))
			}
			app := apptest.Start(t, o)
			want, err := os.ReadFile(filepath.Join(folder, surveyFile))
			require.NoError(t, err)
			got, err := json.Marshal(survey(app.Client))
			require.NoError(t, err)
			require.JSONEq(t, string(want), string(got))

			app.World.Idle = false
			app.Restart()
			lift := app.Do("GET", "/api/v1/killswitches", nil).JSON("items.0.id").Str
			app.Do("DELETE", "/api/v1/killswitches/"+lift, nil).OK()
			var statuses map[string]int
			apptest.Eventually(t, "every run is over", func() bool {
				require.NoError(t, app.Engine.Sweep(context.Background()))
				for _, item := range app.Do("GET", "/api/v1/reviews", nil).OK().JSON("items").Array() {
					app.Do("POST", "/api/v1/reviews/"+item.Get("id").Str+"/approve", map[string]any{"version": item.Get("version").Int()}).OK()
				}
				statuses = map[string]int{}
				for _, status := range app.Do("GET", "/api/v1/runs", nil).OK().JSON("items.#.status").Array() {
					statuses[status.Str]++
				}
				return statuses["queued"]+statuses["running"]+statuses["waiting"] == 0
			})
			require.Equal(t, map[string]int{"succeeded": 9, "stopped": 1, "failed": 1, "cancelled": 1, "ended": 1}, statuses)
			require.Empty(t, app.Tools.Calls("pay"), "the payment whose reply was lost is not made again")
			require.Len(t, app.Tools.Calls("refund"), 1)
			for _, id := range app.Do("GET", "/api/v1/runs", nil).JSON("items.#.id").Array() {
				replay := app.Do("POST", "/api/v1/runs/"+id.Str+"/replay", nil).OK()
				require.True(t, replay.JSON("identical").Bool() || replay.JSON("incomparable").Bool(), "%s", replay.Body)
			}
		})
	}
}
