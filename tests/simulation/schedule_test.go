package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

var (
	ctx      = context.Background()
	operator = auth.Principal{ID: "operator", Name: "operator", Role: auth.Operator}
	errDisk  = errors.New("the commit failed")
)

// schedule is one seed's world: two nodes on one database, two tasks, and a person.
// It runs on one goroutine, so the seed alone decides what happens.
type schedule struct {
	*rig
	outside
	seed   uint64
	nodes  [2]*node
	lives  int
	racing bool
	tasks  []string
	items  []item
	// approved holds the irreversible calls that the person accepted.
	approved map[string]bool
	// taken has the items that are being decided, unless something else has closed them meanwhile.
	taken []item
	// backupAt and restoreAt are the turns of those, in a schedule that has a database of its own.
	backupAt, restoreAt int
	backup              backup
}

type item struct {
	kernel.Item
	task string
}

// node is one life of a process. What it has in hand is lost with it.
type node struct {
	store.SingleNode
	*runs.Core
	schedule *schedule
	id       string
	hand     []*call
}

type call struct {
	kernel.Call
	task   string
	made   bool
	result kernel.Result
	output []byte
}

func (n *node) ID() string { return n.id }

func (n *node) Gone(id string) bool {
	return !slices.ContainsFunc(n.schedule.nodes[:], func(other *node) bool { return other.id == id })
}

// boot starts a node in a place, which is a crash of the one that was there.
func (s *schedule) boot(place int) {
	if old := s.nodes[place]; old != nil {
		s.crash(old)
	}
	s.lives++
	n := &node{schedule: s, id: fmt.Sprint("life-", s.seed, "-", s.lives)}
	options := s.options
	options.Node, options.Jitter = n, s.random.Float64
	n.Core = runs.New(options)
	n.Store.OnStale(func(what store.Stale) { s.faults["stale "+string(what)]++ })
	n.Store.OnCommit(func(c *store.Commit) {
		for _, admitted := range c.Calls {
			require.True(s.t, admitted.Tool != "pay" || s.approved[c.ID+string(kernel.Digest(admitted.Args))], "a payment without approval")
			n.hand = append(n.hand, &call{Call: admitted, task: c.ID})
		}
		for _, opened := range c.Opened {
			s.items = append(s.items, item{opened, c.ID})
		}
		closed := func(i item) bool {
			return i.task == c.ID && (slices.Contains(c.Closed, i.Number) || i.Kind == kernel.RecordItem && slices.Contains(c.Unreviewed, i.Run))
		}
		s.items, s.taken = slices.DeleteFunc(s.items, closed), slices.DeleteFunc(s.taken, closed)
	})
	s.nodes[place] = n
}

// crash ends a node. What it had committed may have left just before, and may arrive after its lease has ended.
func (s *schedule) crash(n *node) {
	n.Store.Close()
	for _, c := range n.hand {
		switch fate := s.random.IntN(3); {
		case c.made || fate == 0:
		case fate == 1 && isWrite(c.Call):
			s.faults["delayed past a lease"]++
			s.delay(c.Call, *s.now)
		default:
			s.answer(c.Call)
		}
	}
	s.faults["crash"]++
}

func (s *schedule) skipTo(at time.Time) {
	*s.now = at
	s.catchUp(at)
}

func (s *schedule) anyNode() *node { return s.nodes[s.random.IntN(len(s.nodes))] }

func (s *schedule) play() {
	s.boot(0)
	s.boot(1)
	for i := range 2 {
		name := []string{"clerk", "team", "sorter"}[s.random.IntN(3)]
		input := fmt.Sprintf(`{"job":"%d-%d","shared":"%d","records":[{},{},{},{},{}]}`, s.seed, i, s.seed)
		run, err := s.anyNode().Commands.Start(ctx, operator, runs.StartRequest{Workflow: name, Input: []byte(input)})
		require.NoError(s.t, err)
		s.tasks = append(s.tasks, run.ID)
	}
	for turn := 1; ; turn++ {
		require.Less(s.t, turn, 3000, "the schedule does not come to rest")
		s.faulty = turn < 150
		switch turn {
		case s.backupAt:
			s.backUp()
		case s.restoreAt:
			s.restore()
		}
		if s.chance(0.04) {
			s.boot(s.random.IntN(len(s.nodes)))
		}
		if s.chance(0.02) {
			s.interfere()
		}
		if !s.act(s.anyNode()) && !s.wait() && turn >= s.restoreAt {
			return
		}
	}
}

// act does one thing that a node or the person could do now, and reports false if nobody has anything.
func (s *schedule) act(n *node) bool {
	choice := s.random.IntN(len(n.hand) + len(s.items) + 1)
	switch {
	case choice < len(n.hand) && !n.hand[choice].made:
		c := n.hand[choice]
		c.result, c.output = s.answer(c.Call)
		c.made = true
	case choice < len(n.hand):
		s.deliver(n, n.hand[choice])
	case choice < len(n.hand)+len(s.items):
		s.decide(n, s.items[choice-len(n.hand)])
	default:
		s.skipTo(s.now.Add(time.Duration(s.random.IntN(2000)) * time.Millisecond))
		s.sweep(n)
	}
	return len(s.items)+len(s.nodes[0].hand)+len(s.nodes[1].hand) > 0
}

func (s *schedule) sweep(n *node) {
	due, err := n.Store.Due(ctx, 100)
	require.NoError(s.t, err)
	slices.SortFunc(due, func(a, b string) int { return slices.Index(s.tasks, a) - slices.Index(s.tasks, b) })
	for _, task := range due {
		require.NoError(s.t, n.Store.Wake(ctx, task))
	}
}

// wait skips to the next time that a task is due, and reports false if none ever is.
func (s *schedule) wait() bool {
	var next, owned int64
	require.NoError(s.t, s.options.DB.QueryRow(ctx, `
		SELECT COALESCE(MIN(NULLIF(available_at, 0)), 0), COUNT(NULLIF(owner, '')) FROM tasks WHERE id IN ($1, $2)`, s.tasks[0], s.tasks[1]).Scan(&next, &owned))
	if next > s.now.UnixMilli() {
		s.skipTo(time.UnixMilli(next))
	}
	s.sweep(s.anyNode())
	return next+owned > 0
}

func (s *schedule) apply(n *node, task string, input func(kernel.Payloads) kernel.Input) error {
	_, err := s.commit(n, store.Change{Task: task, Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input { return input(p) }})
	return err
}

// commit applies a change, with the faults that can come between a decision and its commit.
func (s *schedule) commit(n *node, change store.Change) (*store.Commit, error) {
	if s.chance(0.05) {
		s.faults["failed commit"]++
		change.With = func(context.Context, *db.Tx) error { return errDisk }
	} else if race := s.chance(0.3); race && !s.racing {
		// The other node gets in between this one's decision and its commit.
		change.Check = func(*kernel.Task, *kernel.Decision) error {
			if other := s.nodes[1-slices.Index(s.nodes[:], n)]; race {
				s.racing, race = true, false
				s.act(other)
				s.racing = false
			}
			return nil
		}
	}
	return n.Store.Apply(ctx, change)
}

func (s *schedule) deliver(n *node, c *call) {
	input := func(p kernel.Payloads) kernel.Input {
		if c.result.Fault == nil {
			c.result.Output = p.Put(c.output)
		}
		return kernel.Input{Result: &c.result}
	}
	err := s.apply(n, c.task, input)
	if errors.Is(err, errDisk) {
		return
	}
	require.NoError(s.t, err)
	n.hand = slices.DeleteFunc(n.hand, func(other *call) bool { return other == c })
	if s.chance(0.05) {
		_, err := n.Store.Apply(ctx, store.ResultChange(c.task, new(c.result), c.output))
		require.ErrorIs(s.t, err, kernel.ErrStale, "a result settles once")
	}
}

// decide is the person, who knows whether a write has arrived so far and is otherwise whimsical.
func (s *schedule) decide(n *node, i item) {
	if s.now.Before(s.backup.restored.Add(longestDelay)) {
		return // nobody reaches the queue that soon after a restore
	}
	action, edited := kernel.Approve, []byte(nil)
	switch {
	case i.Kind == kernel.EffectItem:
		if !s.keys[i.Subject] {
			action = []kernel.Action{kernel.Reject, kernel.Retry}[s.random.IntN(2)]
		}
	case i.Kind == kernel.BreakerItem && (!s.faulty || i.Extension != limits.Limits{}):
		action = kernel.Reject
	case strings.Contains(i.Why.Message, "already made"):
		action = kernel.Reject
	case s.chance(0.2):
		action = []kernel.Action{kernel.Reject, kernel.Expire}[s.random.IntN(2)]
	case i.Kind == kernel.RecordItem && s.chance(0.3):
		action = kernel.Retry
	case i.Tool == "pay" && i.Step == "" && s.chance(0.3): // It is an outside program's.
		action, edited = kernel.Edit, fmt.Appendf(nil, `{"instead":"%s-%d"}`, i.task, i.Number)
		s.approved[i.task+string(kernel.Digest(edited))] = true
	}
	if action == kernel.Approve && i.Kind == kernel.ApprovalItem {
		s.approved[i.task+string(i.Value)] = true
	}
	// The queue lets one decision through, so the item is nobody else's meanwhile.
	same := func(other item) bool { return other.task == i.task && other.Number == i.Number }
	s.items, s.taken = slices.DeleteFunc(s.items, same), append(s.taken, i)
	defer func() { s.taken = slices.DeleteFunc(s.taken, same) }()
	err := s.apply(n, i.task, func(p kernel.Payloads) kernel.Input {
		verdict := &kernel.Verdict{Action: action, Item: i.Number, Kind: i.Kind, Run: i.Run, Subject: i.Subject}
		if edited != nil {
			verdict.Value = p.Put(edited)
		}
		return kernel.Input{Verdict: verdict}
	})
	if err != nil {
		require.True(s.t, errors.Is(err, errDisk) || problem.Is(err, problem.Conflict) || problem.Is(err, problem.Invalid), err)
		if slices.ContainsFunc(s.taken, same) {
			s.items = append(s.items, i)
		}
		if p, ok := errors.AsType[*problem.Problem](err); ok && p.Code == "may_still_arrive" {
			s.faults["a person's no came too early"]++
		}
	}
}

func (s *schedule) interfere() {
	n, task := s.anyNode(), s.tasks[s.random.IntN(len(s.tasks))]
	_, err := n.Commands.Resume(ctx, operator, task, "", nil)
	if err == nil {
		s.faults["resume"]++
	} else if s.random.IntN(4) == 0 {
		if _, err = n.Commands.Cancel(ctx, operator, task, ""); err == nil {
			s.faults["cancel"]++
		}
	}
	require.True(s.t, err == nil || problem.Is(err, problem.Conflict), err)
}
