// Package runs is the service behind every door. It turns a command into a kernel input, commits
// the decision in one transaction with the ledger and the review queue, and answers reads.
// Its methods take the caller's Principal and do the authorisation.
package runs

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

// Options are a Service's parts. Now and Jitter default to the real ones.
type Options struct {
	DB        *db.DB
	Config    *config.Config
	Providers *llm.Providers
	Tools     *tools.Set
	Switches  *killswitch.Board
	Node      Node
	Now       func() time.Time
	Jitter    func() float64
}

// Service runs the commands and reads of one node.
type Service struct {
	Options
	Ledger *cost.Ledger
	Queue  *review.Queue

	batcher  *db.Batcher[*Commit]
	live     liveTasks
	versions *lru.Cache[versionKey, *workflow.Workflow]
	// suited has the versions that checkTools has passed. A tool never changes once this process knows it.
	suited *lru.Cache[versionKey, struct{}]
	// active has each workflow's active version by its name, which spares a start its read.
	// It is only a guess: the commit checks it, so an activation on any node holds at once.
	active    sync.Map
	latencies latencies
	habits    habits
	spenders  spenders
	watchers  watchers
	// contenders wakes the gateway's callers that wait for a budget.
	contenders contenders
	observers  []func(*Commit)
	onStale    func(Stale)
	stop       []func()
	// wakeWaiters takes the channels that FollowSwitches closes after its next pass.
	wakeWaiters chan chan struct{}
	draining    atomic.Bool
	// queued is the runs that no node had taken up at the last count, and those that this node has added since.
	queued census
}

// cachedVersions is how many compiled workflow versions stay in memory.
const cachedVersions = 256

// New makes a Service. Register its observers before the first command.
func New(o Options) *Service {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Jitter == nil {
		o.Jitter = rand.Float64
	}
	s := &Service{Options: o, onStale: func(Stale) {}, wakeWaiters: make(chan chan struct{})}
	s.Ledger = cost.NewLedger(o.DB, func(name string) cost.Budget {
		tenant, _ := o.Config.Tenant(name)
		return cost.Budget{PerDay: tenant.BudgetPerDay, PerMonth: tenant.BudgetPerMonth}
	})
	s.Queue = review.NewQueue(o.DB, func(name string, risk kernel.Risk) config.ReviewPolicy {
		tenant, _ := o.Config.Tenant(name)
		return tenant.Review[string(risk)]
	})
	s.versions, _ = lru.New[versionKey, *workflow.Workflow](cachedVersions)
	s.suited, _ = lru.New[versionKey, struct{}](cachedVersions)
	s.batcher = db.NewBatcher(o.DB, s.store)
	s.batcher.Callers = s.AtWork
	s.stop = append(s.stop, o.DB.Listen(changesTopic, s.watchers.hear), s.batcher.Close)
	return s
}

// Drain stops this node from starting calls. Results are still recorded, and what they make possible is left due.
func (s *Service) Drain() { s.draining.Store(true) }

// Calling reports whether this node may start calls now.
func (s *Service) Calling() bool {
	return !s.draining.Load() && s.Node.ID() != "" && s.Switches.View().Fresh() && s.DB.Healthy()
}

// Close commits what is queued and refuses what comes later.
func (s *Service) Close() {
	for _, stop := range s.stop {
		stop()
	}
}

// OnCommit adds an observer of this node's transitions. Those of one task arrive in order. It must not block.
func (s *Service) OnCommit(observe func(*Commit)) { s.observers = append(s.observers, observe) }

// Stale is a kind of work that arrived too late.
type Stale string

// What can be stale.
const (
	StaleDecision Stale = "decision" // it lost a race and was made again
	StaleResult   Stale = "result"   // its call was already settled
)

// OnStale sets the function that counts stale work.
func (s *Service) OnStale(count func(Stale)) { s.onStale = count }
