// Package monitor holds the rules of the built-in alerts, and counts the runs that two of them judge.
package monitor

import (
	"context"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/observe/alerts"
)

// Every is how often a node evaluates the alerts.
const Every = 3 * time.Second

// Monitor is one node's part in alerting.
type Monitor struct {
	runs  *runs.Service
	board alerts.Board
	// evaluating makes Evaluate see whatever was committed before it was called.
	evaluating sync.Mutex
	// looped has the tasks whose trip was counted, since shards trip together and an approved run may trip again.
	looped *lru.Cache[string, struct{}]

	mu      sync.Mutex
	unsaved map[bucket]figures
	// named has the gateway workflows of each tenant that were counted apart in namedMinute.
	named       map[string]map[[2]string]bool
	namedMinute int64
}

// New starts counting the service's runs.
func New(service *runs.Service, board alerts.Board) *Monitor {
	m := &Monitor{runs: service, board: board, unsaved: map[bucket]figures{}, named: map[string]map[[2]string]bool{}}
	m.looped, _ = lru.New[string, struct{}](rememberedTrips)
	service.OnCommit(m.count)
	return m
}

// Evaluate fires and clears alerts as of the service's clock.
func (m *Monitor) Evaluate(ctx context.Context) error {
	m.evaluating.Lock()
	defer m.evaluating.Unlock()
	return errors.Join(m.Save(ctx), m.board.Update(ctx, m.runs.Now(), m.judge))
}

func (m *Monitor) judge(ctx context.Context, now time.Time, firing map[alerts.Key]alerts.Alert) (all []alerts.Condition, err error) {
	for _, rule := range []alerts.Judge{m.loops, m.slowRuns, m.unknownEffects, m.overdueReviews, m.budgets} {
		found, err := rule(ctx, now, firing)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
