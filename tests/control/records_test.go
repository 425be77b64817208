package control_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func column(run view.Run, name string) string {
	return gjson.GetBytes(run.Output, "records.#."+name).Raw
}

func subjects(items []*review.Item) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.Subject)
	}
	return ids
}

func TestTheReportShowsEachOfTheFourDecisions(t *testing.T) {
	apptest.Each(t, shop(doubtful), func(t *testing.T, app *apptest.App) {
		run := app.Run(labels, records(4))
		open := asked(t, app, run.ID, 4)
		require.JSONEq(t, `{"label":"other","confidence":"low"}`, string(open[0].Value))
		require.Equal(t, "private text", gjson.GetBytes(open[0].Evidence, "note").String())
		require.JSONEq(t, `["kyc","limit","other"]`, gjson.GetBytes(open[0].Schema, "properties.label.enum").Raw)

		_, err := app.Runs.Reviews.Decide(t.Context(), first, open[1].ID, command(open[1], kernel.Edit, `{"label":"new","confidence":"high"}`))
		requireProblem(t, err, problem.Invalid, "invalid_value")
		decide(t, app, open[3], kernel.Retry, "")
		decide(t, app, open[1], kernel.Edit, `{"label":"kyc","confidence":"high"}`)
		decide(t, app, open[0], kernel.Approve, "")
		decide(t, app, open[2], kernel.Reject, "")

		run = reaches(t, app, run.ID, kernel.Succeeded, "")
		require.Equal(t, `["approved","edited","rejected","relabelled"]`, column(run, "review"))
		require.Equal(t, `["other","kyc","other","limit"]`, column(run, "label"))
		require.Equal(t, []string{"w02"}, subjects(items(t, app, review.Query{Status: "edited"})))
		require.Len(t, items(t, app, review.Query{Status: "closed", Paging: listing.Paging{Limit: 1}}), 4)
		app.RequireReplay(run.ID)
	})
}

func TestRecordsThatNobodyReachedAreMarkedUnreviewed(t *testing.T) {
	o := shop(doubtful)
	o.Config += "review: {low: {quota: 3}}"
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		for status, giveUp := range map[review.Status]func(id string) error{
			review.Withdrawn: func(id string) error {
				_, err := app.Runs.Commands.FinishNow(t.Context(), first, id, "the report is due")
				return err
			},
			review.Expired: func(string) error { return app.Runs.Reviews.Expire(t.Context(), time.Now().AddDate(0, 0, 4)) },
		} {
			run := app.Run(labels, records(4))
			open := asked(t, app, run.ID, 3)
			decide(t, app, open[0], kernel.Approve, "")
			require.NoError(t, giveUp(run.ID))
			run = reaches(t, app, run.ID, kernel.Stopped, kernel.ReasonUnreviewed)
			require.Equal(t, `["approved","unreviewed","unreviewed","unreviewed"]`, column(run, "review"))

			_, err := app.Runs.Reviews.Decide(t.Context(), first, open[1].ID, command(open[1], kernel.Approve, ""))
			require.Equal(t, status, current(t, err).Status)

			_, err = app.Runs.Commands.Resume(t.Context(), admin, run.ID, "", nil)
			require.NoError(t, err)
			for _, item := range asked(t, app, run.ID, 3) {
				decide(t, app, item, kernel.Approve, "")
			}
			succeed(t, app, run.ID)
			app.RequireReplay(run.ID)
		}
		require.Len(t, audited(t, app, audit.Filter{Action: "run.finish_now"}), 1)
	})
}

func TestListsGoByDeadlineAndBulkDecisionsByCause(t *testing.T) {
	apptest.Each(t, shop(doubtful), func(t *testing.T, app *apptest.App) {
		early := app.Run(labels, records(12))
		gate := app.Run("name: gate\nsteps: [{id: sign, review: input}]", order)

		all := items(t, app, review.Query{Paging: listing.Paging{Limit: 5}})
		require.Equal(t, gate.ID, all[0].Task, "an hour's SLA comes before eight")
		require.IsIncreasing(t, subjects(all))
		require.Len(t, all, 13)
		require.Len(t, items(t, app, review.Query{Filter: review.Filter{Risk: "low", Kind: "record", Workflow: "labels"}}), 12)
		_, err := app.Runs.Reviews.List(t.Context(), first, review.Query{Filter: review.Filter{Kind: "records"}})
		requireProblem(t, err, problem.Invalid, "invalid_filter")

		causes, err := app.Runs.Reviews.Causes(t.Context(), first, review.Filter{})
		require.NoError(t, err)
		require.Len(t, causes, 2)
		require.Equal(t, []any{"review", 1, 0}, []any{causes[0].Cause, causes[0].Count, len(causes[0].Options)})
		require.Equal(t, []any{"review", 12, 0}, []any{causes[1].Cause, causes[1].Count, causes[1].Overdue})

		apptest.Eventually(t, "the clock moves on", func() bool { return time.Since(causes[1].NewestAt) > time.Millisecond })
		unseen := app.Run(labels, records(2))
		result, err := app.Runs.Reviews.DecideAll(t.Context(), first,
			review.Bulk{Filter: review.Filter{Cause: "review"}, Action: kernel.Approve, OpenedUntil: causes[1].NewestAt})
		require.NoError(t, err)
		require.Equal(t, runs.BulkResult{Decided: 12}, result)
		reaches(t, app, early.ID, kernel.Succeeded, "")
		require.Len(t, audited(t, app, audit.Filter{Action: "review.approve"}), 12)

		result, err = app.Runs.Reviews.DecideAll(t.Context(), first, review.Bulk{Filter: review.Filter{Cause: "review"}, Action: kernel.Reject})
		require.NoError(t, err)
		require.Equal(t, runs.BulkResult{Decided: 2}, result)
		require.Equal(t, `["rejected","rejected"]`, column(reaches(t, app, unseen.ID, kernel.Succeeded, ""), "review"))
		asked(t, app, gate.ID, 1)
	})
}

func TestReviewersWhoAskTogetherGetDifferentItems(t *testing.T) {
	var ahead atomic.Int64
	o := shop(doubtful)
	o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		ahead.Store(0)
		open := asked(t, app, app.Run(labels, records(8)).ID, 8)
		next := func(who auth.Principal, after string) *review.Item {
			item, err := app.Runs.Reviews.Next(t.Context(), who, review.Next{After: after})
			require.NoError(t, err)
			return item
		}
		require.Equal(t, "w01", next(first, "").Subject)
		require.Equal(t, "w01", next(first, "").Subject, "asking again keeps the item")
		taken, err := app.Runs.Reviews.Claim(t.Context(), second, open[0].ID)
		require.NoError(t, err)
		require.Equal(t, []any{first.Name, false}, []any{taken.Claim.By, taken.Claim.Mine})
		require.Equal(t, "w02", next(first, open[0].ID).Subject)

		got, errs := make([]*review.Item, 7), make([]error, 7)
		var desks sync.WaitGroup
		for i := range got {
			desks.Go(func() {
				got[i], errs[i] = app.Runs.Reviews.Next(t.Context(), auth.Principal{ID: fmt.Sprint("desk", i), Role: auth.Reviewer}, review.Next{})
			})
		}
		desks.Wait()
		require.Equal(t, make([]error, 7), errs)
		require.ElementsMatch(t, []string{"w01", "w03", "w04", "w05", "w06", "w07", "w08"}, subjects(got), "a skipped item is free again")
		require.Nil(t, next(second, ""))

		ahead.Store(int64(6 * time.Minute))
		lapsed := next(second, "")
		require.Equal(t, []any{"w01", true}, []any{lapsed.Subject, lapsed.Claim.Mine})
	})
}
