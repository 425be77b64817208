package control_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

// nodes adds a second node where the database allows one, so that contenders do not share a lock in memory.
func nodes(app *apptest.App) []*apptest.App {
	if app.DB.Shared() {
		return []*apptest.App{app, app.World.Start()}
	}
	return []*apptest.App{app, app}
}

// runMany starts runs on the nodes in turn, and returns each once it is over or waits on a person.
func runMany(t *testing.T, on []*apptest.App, count int, request runs.StartRequest) []view.Run {
	settled := make([]view.Run, count)
	var group errgroup.Group
	group.SetLimit(200)
	for i := range settled {
		group.Go(func() (err error) {
			service := on[i%len(on)].Runs
			if settled[i], err = service.Commands.Start(t.Context(), admin, request); err == nil {
				settled[i], err = service.Reader.Await(t.Context(), admin, settled[i].ID, apptest.Patience)
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	return settled
}

func TestApproveRejectExpiryAndCancelHaveExactlyOneWinner(t *testing.T) {
	const rounds, racesEach, seed = 20, 50, 4
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		on, random, wins := nodes(app), rand.New(rand.NewPCG(seed, 0)), map[review.Status]int{}
		app.Publish("name: gate\nsteps: [{id: sign, review: input}]")
		for round := range rounds {
			runMany(t, on, racesEach, runs.StartRequest{Workflow: "gate", Input: []byte(order)})
			open := items(t, app, review.Query{})
			require.Len(t, open, racesEach)

			var contenders sync.WaitGroup
			enter := func(result *error, contend func(*runs.Core) error) {
				service, delay := on[random.IntN(2)].Runs, time.Duration(random.IntN(8000))*time.Microsecond
				contenders.Go(func() {
					time.Sleep(delay)
					*result = contend(service)
				})
			}
			verdict := func(who auth.Principal, item *review.Item, action kernel.Action) func(*runs.Core) error {
				return func(s *runs.Core) error {
					_, err := s.Reviews.Decide(t.Context(), who, item.ID, command(item, action, ""))
					return err
				}
			}
			var sweep error
			enter(&sweep, func(s *runs.Core) error { return s.Reviews.Expire(t.Context(), time.Now().AddDate(0, 0, 2)) })
			results := make([]struct{ approve, reject, cancel error }, racesEach)
			for i, item := range open {
				enter(&results[i].approve, verdict(first, item, kernel.Approve))
				enter(&results[i].reject, verdict(second, item, kernel.Reject))
				enter(&results[i].cancel, func(s *runs.Core) error {
					_, err := s.Commands.Cancel(t.Context(), admin, item.Task, "")
					return err
				})
			}
			contenders.Wait()
			require.NoError(t, sweep)

			for i, item := range open {
				race := fmt.Sprintf("seed %d, round %d, race %d", seed, round, i)
				closed, err := app.Runs.Reviews.Get(t.Context(), admin, item.ID)
				require.NoError(t, err)
				wins[closed.Status]++
				for status, err := range map[review.Status]error{review.Approved: results[i].approve, review.Rejected: results[i].reject, review.Withdrawn: results[i].cancel} {
					if status == closed.Status {
						require.NoError(t, err, race)
						continue
					}
					require.True(t, problem.Is(err, problem.Conflict), "%s: %s won, and %s got %v", race, closed.Status, status, err)
					if p, _ := errors.AsType[*problem.Problem](err); status != review.Withdrawn {
						require.Equal(t, closed, p.Current, race)
					}
				}
				run := app.Get(item.Task)
				require.Equal(t, map[review.Status]string{
					review.Approved: "succeeded ", review.Rejected: "stopped rejected", review.Expired: "stopped review_expired", review.Withdrawn: "cancelled cancelled",
				}[closed.Status], string(run.Status)+" "+run.Reason, race)
			}
		}
		t.Logf("winners: %v", wins)
		require.Len(t, audited(t, app, audit.Filter{Action: "review"}), rounds*racesEach-wins[review.Withdrawn])
		require.Len(t, audited(t, app, audit.Filter{Action: "run.cancel"}), wins[review.Withdrawn])
	})
}

func TestAStormOfTripsFillsOneTenantsQuotaExactly(t *testing.T) {
	const trips, quota = 10_000, 100
	apptest.Each(t, shop(sim.Turns(sim.Say("A first draft."))), func(t *testing.T, app *apptest.App) {
		app.Publish(twoSteps)
		waiting := 0
		for _, run := range runMany(t, nodes(app), trips, runs.StartRequest{Workflow: "two-steps", Tenant: "acme", Input: []byte(`{}`)}) {
			require.Equal(t, "step_limit", run.Reason, run.Message)
			require.Equal(t, `"A first draft."`, string(run.Output))
			if run.Status == kernel.Waiting {
				waiting++
			} else {
				require.Equal(t, kernel.Stopped, run.Status)
			}
		}
		require.Equal(t, quota, waiting)
		require.Len(t, items(t, app, review.Query{}), quota)

		room, err := app.Runs.Queue.Room(t.Context(), "globex", kernel.Medium)
		require.NoError(t, err)
		require.Equal(t, quota, room)
		asked(t, app, app.BeginFor("globex", "two-steps", `{}`), 1)

		result, err := app.Runs.Reviews.DecideAll(t.Context(), first, review.Bulk{Filter: review.Filter{Tenant: "acme", Cause: "step_limit"}, Action: kernel.Reject})
		require.NoError(t, err)
		require.Equal(t, runs.BulkResult{Decided: quota}, result)
		asked(t, app, app.BeginFor("acme", "two-steps", `{}`), 1)
		require.Len(t, items(t, app, review.Query{}), 2)
	})
}
