package main

import (
	"fmt"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

// aged compares a database with a history to a new one, in turns.
func (b *bench) aged() error {
	rateOn := func(database string) (rate float64, err error) {
		err = b.with(database, nil, func(n *node) (err error) {
			if err = n.PublishSteps(); err == nil {
				rate, err = n.stepRate(b.period(3 * time.Second))
			}
			return err
		})
		return rate, err
	}
	for _, count := range b.sizes(1_000_000) {
		database, err := b.stored(count)
		if err != nil {
			return err
		}
		if err := b.startUp(database, fmt.Sprintf("%d runs", count)); err != nil {
			return err
		}
		var losses []float64
		for range 3 {
			fresh, err := rateOn("")
			if err != nil {
				return err
			}
			full, err := rateOn(database)
			if err != nil {
				return err
			}
			losses = append(losses, slower(fresh, full))
		}
		b.under(25, lab.Percentile(losses, 50), "%", "%d runs stored, steps slower than on a new database by", count)
	}
	return nil
}
