package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

// steady keeps up hosted runs, gateway calls, page loads and viewers that come and go, at a fixed modest rate.
// Gateway runs end after five quiet minutes, so the second half has those endings too.
func (b *bench) steady() error {
	return b.with("", nil, func(n *node) error {
		if err := n.PublishSteps(); err != nil {
			return err
		}
		stops := []func() error{
			beside(4, 200*time.Millisecond, n.RunSteps),
			beside(4, 100*time.Millisecond, func() error { return chatOnce(n) }),
			beside(1, time.Second, func() error { return glance(n) }),
		}
		stepsBefore, chatsBefore := b.Mock.Steps.Load(), b.Mock.Chats.Load()
		const samples = 100
		var memory, goroutines, log []float64
		var err error
		for tick := time.Tick(time.Duration(b.scaled(6000)) * time.Millisecond); len(memory) < samples && err == nil; {
			<-tick
			resident, memoryErr := n.memory("VmRSS")
			count, countErr := n.gauge("go_goroutines")
			wal, walErr := os.Stat(filepath.Join(n.Folder, "dizgin.db-wal"))
			if err = errors.Join(memoryErr, countErr, walErr); err == nil {
				memory, goroutines, log = append(memory, resident), append(goroutines, count), append(log, float64(wal.Size())/mib)
			}
		}
		for _, stop := range stops {
			err = errors.Join(err, stop())
		}
		if err != nil {
			return err
		}
		b.note(float64(b.Mock.Steps.Load()-stepsBefore), "steps", "hosted work")
		b.note(float64(b.Mock.Chats.Load()-chatsBefore), "calls", "gateway work")
		b.flat("memory", "MiB", memory)
		b.flat("goroutines", "", goroutines)
		b.flat("write-ahead log", "MiB", log)
		return nil
	})
}

// flat compares the last fifth of the time with the middle one, by when the caches are full.
func (b *bench) flat(what, unit string, samples []float64) {
	var fifths []float64
	for fifth := range slices.Chunk(samples, len(samples)/5) {
		fifths = append(fifths, lab.Percentile(fifth, 50))
	}
	b.under(10, 100*(fifths[4]/fifths[2]-1), "%", "%s, growth; medians of each fifth are %.0f %s", what, fifths, unit)
}

func chatOnce(n *node) error {
	answer, err := n.Do("POST", "/gateway/main/v1/chat/completions",
		fmt.Appendf(nil, `{"model":"bench","stream":true,"messages":[{"role":"user","content":"%s"}]}`, lab.Fresh(4096)))
	if err == nil && !strings.Contains(string(answer), lab.Answer) {
		err = fmt.Errorf("the gateway answered %.300s", answer)
	}
	return err
}

// glance is someone who looks at the overview and the newest run, and leaves.
func glance(n *node) error {
	conn, err := n.dial("")
	if err != nil {
		return err
	}
	defer conn.Close()
	newest, err := n.get("/runs?limit=1")
	if err != nil {
		return err
	}
	for _, path := range []string{"/", strings.TrimSuffix("/runs/"+newest.Get("items.0.id").Str, "/")} {
		if _, err := n.Do("GET", path, nil); err != nil {
			return err
		}
	}
	return nil
}
