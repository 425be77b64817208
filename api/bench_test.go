package api_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/tests/apptest"
)

// BenchmarkThousandViewers has 1,000 sockets follow a run that takes a step every 10 ms, one of them stalled.
// A delay runs from the event's decision, before its commit, to its arrival. The clients share the process.
func BenchmarkThousandViewers(b *testing.B) {
	const viewers, steps = 1000, 200
	world, held := newWorld(b, "", "")
	app := world.Start()
	app.Publish("limits: {steps: 1000, tool_calls: 1000, handoffs: 1000}\n" + heldWorkflow(steps))
	var mu sync.Mutex
	var delays []time.Duration
	for b.Loop() {
		run := start(app.Client, "held", `{}`)
		var reading sync.WaitGroup
		for i := range viewers {
			conn, _, err := dial(app.Client, "run="+run)
			require.NoError(b, err)
			b.Cleanup(func() { conn.Close() })
			if i == 0 {
				continue
			}
			reading.Go(func() {
				var own []time.Duration
				for kind := ""; kind != "run_ended"; {
					_, message, err := conn.ReadMessage()
					if !assert.NoError(b, err) {
						return
					}
					if kind = gjson.GetBytes(message, "type").Str; kind == "tool_answered" {
						own = append(own, time.Since(gjson.GetBytes(message, "at").Time()))
					}
				}
				mu.Lock()
				defer mu.Unlock()
				delays = append(delays, own...)
			})
		}
		pace := time.Tick(10 * time.Millisecond)
		for range steps {
			<-pace
			held.pass(1)
		}
		reading.Wait()
	}
	slices.Sort(delays)
	b.ReportMetric(float64(delays[len(delays)/2].Milliseconds()), "p50-ms")
	b.ReportMetric(float64(delays[len(delays)*99/100].Milliseconds()), "p99-ms")
}

// BenchmarkStartAndWait is the two requests of a one-step run.
func BenchmarkStartAndWait(b *testing.B) {
	app := apptest.Start(b, apptest.Options{})
	app.Publish(talkWorkflow)
	for b.Loop() {
		finish(app.Client, start(app.Client, "talk", `{"n": 1}`))
	}
}
