package main

import (
	"errors"
	"fmt"
	"time"
)

const askWorkflow = `
name: ask
steps:
  - {id: ask, review: input}
`

// waiting parks runs on a person, and then leaves the server alone.
func (b *bench) waiting() error {
	for _, count := range b.sizes(100_000) {
		if err := b.with("", []string{askWorkflow}, func(n *node) error {
			began := time.Now()
			if err := each(count, 100, func(i int) error {
				run, err := n.post("/runs", `{"workflow":"ask","tenant":%q,"input":{"order":%d}}`, tenantName(i%historyTenants), i)
				if err == nil && run.Get("waits_on").Str != "person" {
					err = fmt.Errorf("a run does not wait: %s", run.Raw)
				}
				return err
			}); err != nil {
				return err
			}
			b.note(float64(count)/time.Since(began).Seconds(), "runs/s", "%d runs, parked at", count)
			if err := b.idle(n, count); err != nil {
				return err
			}
			if err := b.timeViews(n, 100, fmt.Sprintf("%d waiting runs", count), queueViews()); err != nil {
				return err
			}
			return stillWaiting(n, count)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) idle(n *node, count int) error {
	time.Sleep(b.period(4 * time.Second))
	period := b.period(30 * time.Second)
	before, beforeErr := n.cpu()
	time.Sleep(period)
	after, afterErr := n.cpu()
	resident, err := n.memory("VmRSS")
	b.under(1, 100*(after-before).Seconds()/period.Seconds(), "%", "%d waiting runs, idle share of one core", count)
	b.under(500, resident, "MiB", "%d waiting runs, memory", count)
	return errors.Join(beforeErr, afterErr, err)
}

func queueViews() []view {
	return []view{
		{path: "/", has: "A person"}, {path: "/runs?status=waiting", has: "ask"}, {path: "/reviews", has: "ask"}, {path: "/metrics", has: "dizgin_"},
		listed("/reviews"), listed("/reviews?tenant=" + tenantName(3)), unlisted("/reviews?kind=effect"), listed("/reviews/causes"), listed("/runs?waits_on=person"),
	}
}

func openItems(n *node) (open int, _ error) {
	causes, err := n.get("/reviews/causes")
	for _, cause := range causes.Get("items").ForEach {
		open += int(cause.Get("count").Int())
	}
	return open, err
}

// stillWaiting checks that all are in the queue, and that one goes on when it is approved.
func stillWaiting(n *node, count int) error {
	open, err := openItems(n)
	if err != nil {
		return err
	}
	if open != count {
		return fmt.Errorf("%d of %d items are open", open, count)
	}
	first, err := n.get("/reviews?limit=1")
	if err != nil {
		return err
	}
	return approve(n, first.Get("items.0.run").Str)
}

func approve(n *node, run string) error {
	items, err := n.get("/reviews?run=" + run)
	if err != nil {
		return err
	}
	if _, err := n.post("/reviews/"+items.Get("items.0.id").Str+"/approve", `{"version":1,"reason":"It is in order."}`); err != nil {
		return err
	}
	_, err = n.await(run, "succeeded")
	return err
}
