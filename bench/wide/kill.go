package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

// kill stops a model whose streams are open, half hosted and half through the gateway, while other runs keep the server busy.
func (b *bench) kill() error {
	for _, count := range b.sizes(1000) {
		if err := b.with("", []string{thinkWorkflow}, func(n *node) error {
			if err := n.PublishSteps(); err != nil {
				return err
			}
			var cuts []time.Duration
			for range 5 {
				cut, err := b.cutStreams(n, count)
				if err != nil {
					return err
				}
				cuts = append(cuts, cut)
			}
			b.note(ms(lab.Percentile(cuts, 50)), "ms", "%d streams, from sending the switch to the last cut, median of 5", count)
			b.under(100, ms(lab.Percentile(cuts, 100)), "ms", "%d streams, the same, worst of 5", count)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) cutStreams(n *node, count int) (_ time.Duration, err error) {
	ended, err := b.openStreams(n, count, doors()...)
	if err != nil {
		return 0, err
	}
	stop := beside(100, 0, n.RunSteps)
	defer func() { err = errors.Join(err, stop()) }()
	time.Sleep(500 * time.Millisecond)

	sent := time.Now()
	set, err := n.post("/killswitches", `{"model":"held/slow","action":"stop","reason":"A drill."}`)
	if err != nil {
		return 0, err
	}
	if err := b.refusedAtEachDoor(n); err != nil {
		return 0, err
	}
	if err := until("every stream was cut", func() bool { return b.world.held.Load() == 0 }); err != nil {
		return 0, err
	}
	took := time.Unix(0, b.world.lastCut.Load()).Sub(sent)
	if err := ended("kill_switch"); err != nil {
		return 0, err
	}
	_, err = n.Do("DELETE", "/api/v1/killswitches/"+set.Get("id").Str, nil)
	return took, err
}

func (b *bench) refusedAtEachDoor(n *node) error {
	calls := b.world.heldCalls.Load()
	for _, d := range doors() {
		outcome, err := d.open(n)
		if err != nil {
			return err
		}
		if text, err := outcome(); err != nil || !strings.Contains(text, "kill_switch") {
			return errors.Join(err, fmt.Errorf("a %s call after the switch was not refused: %.300s", d.name, text))
		}
	}
	if late := b.world.heldCalls.Load() - calls; late > 0 {
		return fmt.Errorf("%d calls reached the provider after the switch", late)
	}
	return nil
}
