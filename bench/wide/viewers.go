package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/bench/lab"
)

// longWorkflow fetches a result of some size, and then takes that many turns with that pause.
const longWorkflow = `
name: long
limits: {steps: 100000, tool_calls: 100000, deadline: 1h}
steps:
  - {id: fetch, tool: blob, args: "{'bytes': input.bytes}"}
  - {id: turn, tool: turn, args: "{'pause_ms': input.pause_ms}", next: [{when: steps.turn.n < input.turns, to: turn}]}
`

const (
	watchedRuns = 10
	// A watched run takes five steps a second, which is quicker than any model.
	watchedPauseMs = 200
)

// viewers compares the step rate with and without them, in turns, and times each event's way to each of them.
func (b *bench) viewers() error {
	for _, count := range b.sizes(1000) {
		if err := b.with("", []string{longWorkflow}, func(n *node) error {
			if err := n.PublishSteps(); err != nil {
				return err
			}
			period := b.period(3 * time.Second)
			quiet, err := watch(n, count, func() error { time.Sleep(period); return nil })
			if err != nil {
				return err
			}
			var losses []float64
			var busy []time.Duration
			for range 7 {
				alone, err := n.stepRate(period)
				if err != nil {
					return err
				}
				delays, err := watch(n, count, func() error {
					watched, err := n.stepRate(period)
					losses = append(losses, slower(alone, watched))
					return err
				})
				if err != nil {
					return err
				}
				busy = append(busy, delays...)
			}
			b.under(50, ms(lab.Percentile(quiet, 99)), "ms", "%d viewers, p99 from a decision to its viewer", count)
			b.under(50, ms(lab.Percentile(busy, 99)), "ms", "%d viewers, the same with 100 other runs at full speed", count)
			b.under(20, lab.Percentile(losses, 50), "%", "%d viewers, those runs slower by", count)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) dial(query string) (*websocket.Conn, error) {
	conn, _, err := websocket.DefaultDialer.Dial("ws://"+n.Address+"/api/v1/stream"+query, http.Header{"Authorization": {"Bearer " + lab.AdminKey}})
	return conn, err
}

// watch has that many viewers follow a few runs during some work. One more asks for every run's changes and never reads.
func watch(n *node, count int, work func() error) ([]time.Duration, error) {
	stalled, err := n.dial("")
	if err != nil {
		return nil, err
	}
	defer stalled.Close()
	if err := stalled.NetConn().(*net.TCPConn).SetReadBuffer(1024); err != nil {
		return nil, err
	}
	ids := make([]string, watchedRuns)
	for i := range ids {
		if ids[i], err = n.start("long", fmt.Sprintf(`{"bytes":100,"turns":10000,"pause_ms":%d}`, watchedPauseMs)); err != nil {
			return nil, err
		}
		time.Sleep(watchedPauseMs * time.Millisecond / watchedRuns)
	}
	delays := make([][]time.Duration, count)
	var viewers errgroup.Group
	if err := each(count, 20, func(i int) error {
		conn, err := n.dial("?run=" + ids[i%watchedRuns])
		if err == nil {
			viewers.Go(func() (err error) {
				delays[i], err = follow(conn, time.Now())
				return err
			})
		}
		return err
	}); err != nil {
		return nil, err
	}
	err = work()
	for _, id := range ids {
		_, cancelErr := n.post("/runs/"+id+"/cancel", `{"reason":"Seen enough."}`)
		err = errors.Join(err, cancelErr)
	}
	err = errors.Join(err, viewers.Wait())
	return slices.Concat(delays...), err
}

// follow checks that every event comes once and in order, up to the run's end, and times those that happen after it joined.
func follow(conn *websocket.Conn, joined time.Time) (delays []time.Duration, _ error) {
	defer conn.Close()
	if err := conn.SetReadDeadline(joined.Add(2 * time.Minute)); err != nil {
		return nil, err
	}
	for seq := int64(1); ; seq++ {
		_, event, err := conn.ReadMessage()
		if err != nil {
			return nil, err
		}
		if gjson.GetBytes(event, "seq").Int() != seq {
			return nil, fmt.Errorf("event %d is %s", seq, event)
		}
		if at := gjson.GetBytes(event, "at").Time(); at.After(joined) {
			delays = append(delays, time.Since(at))
		}
		if gjson.GetBytes(event, "type").Str == "run_ended" {
			return delays, nil
		}
	}
}
