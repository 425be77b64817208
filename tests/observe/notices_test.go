package observe_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/observe/alerts"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	allEvents = "events: [alert, review.opened, review.closed, run.ended]"
	labelling = `
name: labelling
agents:
  labeller: {model: main/m, prompt: labeller, output: {type: object, properties: {label: {type: string}}}}
steps:
  - id: label
    fan_out: {over: input.records, id: id, batch: 1, agent: labeller}
    review_when: "true"
`
	secretInput = `{"order":"` + private + `"}`
)

// telling is a world whose alerts: has those entries. $R stands for the receiver, and $SLACK for its /slack.
func telling(r *receiver, location string, entries ...string) (apptest.Options, *clock) {
	options, c := world(r.alerts(entries...))
	options.Database, options.Env["HOOK_SECRET"], options.Env["SLACK"] = location, signingSecret, r.URL+"/slack"
	return options, c
}

func (r *receiver) alerts(entries ...string) string {
	return strings.ReplaceAll("alerts: [{"+strings.Join(entries, "}, {")+"}]\n", "$R", r.URL)
}

// told lists the values at a path of the notices that were accepted.
func (r *receiver) told(hook, path string) []string {
	values := []string{}
	for _, one := range r.got(hook, true) {
		var parts []string
		for _, part := range gjson.GetBytes(one.body, "["+path+"]").Array() {
			parts = append(parts, part.String())
		}
		values = append(values, strings.Join(parts, " "))
	}
	return values
}

func (r *receiver) requireNothingPrivate(t *testing.T) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, one := range r.requests {
		require.NotContains(t, string(one.body), private)
	}
}

// ask starts a run that waits on one item.
func ask(t *testing.T, app *apptest.App, tenant, workflow string) (run, item string) {
	t.Helper()
	run = app.BeginFor(tenant, workflow, secretInput)
	app.Await(run)
	return run, strings.TrimPrefix(itemPath(t, app, run), "/reviews/")
}

func answer(c apptest.Client, item, action string) {
	c.Do("POST", "/api/v1/reviews/"+item+"/"+action, map[string]any{"version": 1, "reason": private}).OK()
}

func records(count int) string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf(`{"id":"%s-%d"}`, private, i)
	}
	return `{"records":[` + strings.Join(all, ",") + `]}`
}

// endBursts gathers them without waiting for them to go quiet, and waits for every notice.
func endBursts(t *testing.T, app *apptest.App) {
	t.Helper()
	for _, to := range alerts.Destinations(app.Server.Config.Alerts) {
		require.NoError(t, alerts.NewOutbox(app.DB).Gather(t.Context(), to, time.Now().Add(time.Minute)))
	}
	awaitEmptyOutbox(t, app)
}

func TestEveryWayThatAnItemClosesIsToldAfterItsOpening(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		r := newReceiver(t)
		r.down.Store(true)
		options, c := telling(r, location, "webhook: $R/hook, secret_env: HOOK_SECRET, events: [review.opened, review.closed, run.ended]")
		app := apptest.Start(t, options)
		app.Publish(signOff)
		app.Publish(payment)
		want := map[string][]string{}
		for _, way := range []struct {
			workflow, item, run string
			close               func(run, item string)
		}{
			{"sign-off", "approved", "succeeded", func(_, item string) { answer(app.Client, item, "approve") }},
			{"sign-off", "rejected", "stopped", func(_, item string) { answer(app.Client, item, "reject") }},
			{"payment", "approved", "succeeded", func(_, item string) { answer(app.Client, item, "approve") }},
			{"sign-off", "withdrawn", "cancelled", func(run, _ string) {
				app.Do("POST", "/api/v1/runs/"+run+"/cancel", map[string]string{"reason": private}).OK()
			}},
			{"sign-off", "expired", "stopped", func(string, string) {
				c.advance(25 * time.Hour)
				require.NoError(t, app.Runs.Reviews.Expire(t.Context(), c.Now()))
			}},
		} {
			run, item := ask(t, app, "acme", way.workflow)
			way.close(run, item)
			app.Await(run)
			want[item], want[run] = []string{"review.opened open", "review.closed " + way.item}, []string{"run.ended " + way.run}
		}
		apptest.Eventually(t, "a refused attempt", func() bool { return len(r.got("/hook", false)) > 0 })
		app.Restart()
		r.down.Store(false)
		awaitEmptyOutbox(t, app)

		verifier, err := webhooks.NewWebhook(signingSecret)
		require.NoError(t, err)
		got, ids := map[string][]string{}, map[string]bool{}
		for _, hook := range r.got("/hook", true) {
			require.NoError(t, verifier.Verify(hook.body, hook.header))
			data := gjson.GetBytes(hook.body, "data")
			id := data.Get("id").Str
			got[id], ids[hook.header.Get("Webhook-Id")] = append(got[id], gjson.GetBytes(hook.body, "type").Str+" "+data.Get("status").Str), true
			require.Equal(t, app.PublicURL+data.Get("link").Str, data.Get("url").Str)
			require.True(t, strings.HasSuffix(data.Get("link").Str, "/"+id))
			require.Equal(t, http.StatusOK, app.Do("GET", data.Get("link").Str, nil).Status)
		}
		require.Equal(t, want, got)
		require.Len(t, ids, 15)
		for _, refused := range r.got("/hook", false) {
			require.True(t, ids[refused.header.Get("Webhook-Id")], "a retry keeps its id")
			require.NotEqual(t, "review.closed", gjson.GetBytes(refused.body, "type").Str)
		}
		r.requireNothingPrivate(t)
	})
}

func TestADestinationGetsOnlyItsEventsTenantAndRisk(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	options, c := telling(r, "", "webhook: $R/default", "webhook: $R/acme, tenant: acme, "+allEvents, "webhook: $R/low, events: review.opened, risk: low",
		"webhook: $R/both, events: review.opened, risk: [medium, high], tenant: globex", "webhook: $R/both, events: run.ended, tenant: globex")
	app := apptest.Start(t, options)
	app.Publish(signOff)
	var items []string
	for _, tenant := range []string{"acme", "globex"} {
		_, item := ask(t, app, tenant, "sign-off")
		items = append(items, item)
	}
	c.advance(2 * time.Hour)
	require.Len(t, firing(t, app), 2)
	for _, item := range items {
		answer(app.Client, item, "approve")
	}
	require.Empty(t, firing(t, app))
	awaitEmptyOutbox(t, app)
	for hook, want := range map[string][]string{
		"/default": {"alert.firing acme", "alert.firing globex", "alert.cleared acme", "alert.cleared globex"},
		"/acme":    {"review.opened acme", "alert.firing acme", "review.closed acme", "run.ended acme", "alert.cleared acme"},
		"/both":    {"review.opened globex", "run.ended globex"},
		"/low":     {},
	} {
		require.ElementsMatch(t, want, r.told(hook, "type,data.tenant"), hook)
	}
}

func TestATenantNeverHearsFiguresThatCountAnother(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	options, c := telling(r, "", "webhook: $R/all", "webhook: $R/acme, tenant: acme", "webhook: $R/globex, tenant: globex")
	app := apptest.Start(t, options)
	app.Publish(research)
	play(t, app, "acme", "loop", 5)
	own := only(t, app, alerts.NoProgress)
	play(t, app, "globex", "loop", 2)
	require.Empty(t, only(t, app, alerts.NoProgress).Tenant)
	c.advance(time.Hour)
	require.Empty(t, firing(t, app))
	awaitEmptyOutbox(t, app)
	require.Equal(t, []string{"alert.firing", "alert.cleared"}, r.told("/all", "type"))
	require.Equal(t, []string{"alert.firing " + own.Message, "alert.cleared " + own.Message}, r.told("/acme", "type,data.message"))
	require.Empty(t, r.told("/globex", "type"))
}

func TestABurstOfRecordsIsOneMessageAndAnApprovalDoesNotWaitForIt(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		r := newReceiver(t)
		const reviews = "events: [review.opened, review.closed]"
		options, _ := telling(r, location, "webhook: $R/hook, "+reviews, "slack_url_env: SLACK, "+reviews)
		app := apptest.Start(t, options)
		app.Publish(labelling)
		app.Publish(signOff)
		run := app.BeginFor("acme", "labelling", records(50))
		app.Await(run)
		endBursts(t, app)
		require.Equal(t, []string{"review.opened 50 " + run}, r.told("/hook", "type,data.count,data.run"))
		require.Contains(t, string(app.Do("GET", r.told("/hook", "data.link")[0], nil).OK().Body), "50 items to decide under this filter")

		// Each record closes in a commit of its own, and opens again in another.
		app.Do("POST", "/api/v1/reviews/bulk", map[string]string{"action": "retry", "cause": "review", "reason": private}).OK()
		apptest.Eventually(t, "the new answers", func() bool { return app.Do("GET", "/api/v1/reviews/causes", nil).JSON("items.0.count").Int() == 50 })
		app.Do("POST", "/api/v1/runs/"+run+"/finish-now", map[string]string{}).OK()
		_, approval := ask(t, app, "acme", "sign-off")
		awaitEmptyOutbox(t, app)

		opened := `review.opened 50 {"open":50}`
		require.Equal(t, []string{opened, "review.opened 1", opened, `review.closed 100 {"retried":50,"withdrawn":50}`}, r.told("/hook", "type,data.count,data.statuses"))
		require.Equal(t, approval, r.told("/hook", "data.id")[1])
		require.Equal(t, []string{
			"50 records wait for review", "To decide: Is this value right for step ask?", "50 records wait for review", "100 records were closed: 50 retried, 50 withdrawn",
		}, r.told("/slack", "text"))
		r.requireNothingPrivate(t)
	})
}

func TestTwoNodesTellEachThingOnce(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	options, _ := telling(r, dbtest.Postgres(t), "webhook: $R/hook, "+allEvents)
	shared := apptest.NewWorld(t, options)
	nodes := []*apptest.App{shared.Start(), shared.Start()}
	nodes[0].Publish(labelling)
	nodes[0].Publish(signOff)
	var want []string
	for i := range 30 {
		run, item := ask(t, nodes[i%2], "acme", "sign-off")
		answer(nodes[1-i%2].Client, item, "approve")
		want = append(want, "review.opened "+item, "review.closed "+item, "run.ended "+run)
	}
	awaitEmptyOutbox(t, nodes[0])
	require.ElementsMatch(t, want, r.told("/hook", "type,data.id"))

	for _, node := range nodes {
		node.Await(node.BeginFor("acme", "labelling", records(3)))
	}
	awaitEmptyOutbox(t, nodes[0])
	require.Equal(t, []string{"6 /reviews?cause=review&kind=record&tenant=acme&workflow=labelling"}, r.told("/hook", "data.count,data.link")[len(want):])
}

func TestSlackGetsTheEndsOfRunsTogetherAndTheirNamesAsText(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	options, _ := telling(r, "", "slack_url_env: SLACK, events: run.ended")
	app := apptest.Start(t, options)
	app.Publish(research)
	play(t, app, "acme", "answer", 40)
	run := chat(app, "X-Dizgin-Workflow", "<!channel>", "X-Dizgin-Run", private, "X-Dizgin-Agent", private).Header.Get("X-Dizgin-Run-Id")
	app.Do("POST", "/api/v1/runs/"+run+"/cancel", map[string]string{"reason": private}).OK()
	endBursts(t, app)
	require.ElementsMatch(t, []string{
		"40 runs succeeded <" + app.PublicURL + "/runs?kind=hosted&amp;status=succeeded&amp;tenant=acme&amp;workflow=research|Open in Dizgin>",
		"A run of &lt;!channel&gt; got cancelled <" + app.PublicURL + "/runs/" + run + "|Open in Dizgin>",
	}, r.told("/slack", "text,blocks.1.text.text"))
	r.requireNothingPrivate(t)
}

func TestNoticesOutliveAKillAndGoOnlyToTheEntryThatTheyWereFor(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	r.down.Store(true)
	const opened = ", events: [review.opened, review.closed]"
	options, _ := telling(r, "", "webhook: $R/removed"+opened, "webhook: $R/kept"+opened, "slack_url_env: SLACK, tenant: default"+opened)
	options.Now = nil
	w := apptest.NewWorld(t, options)
	server := w.Serve()
	server.Do("POST", "/api/v1/workflows", signOff).OK()
	run := server.Do("POST", "/api/v1/runs?wait=30s", map[string]any{"workflow": "sign-off", "input": map[string]string{}}).OK().JSON("id").Str
	item := server.Do("GET", "/api/v1/reviews?run="+run, nil).OK().JSON("items.0.id").Str
	server.Kill()

	// With no server, the command makes a node of its own, which sends nothing.
	output, err := w.Command("reviews", "reject", item).CombinedOutput()
	require.NoError(t, err, string(output))
	w.Configure(baseConfig + r.alerts("webhook: $R/added"+opened, "slack_url_env: SLACK, tenant: globex"+opened, "webhook: $R/kept"+opened))
	r.down.Store(false)
	app := w.Start()
	apptest.Eventually(t, "all that can be sent", func() bool { return scrape(t, app)["dizgin_alert_notices_unsent"] == 4 })
	require.Equal(t, []string{"review.opened " + item, "review.closed " + item}, r.told("/kept", "type,data.id"))
	for _, other := range []string{"/removed", "/added", "/slack"} {
		require.Empty(t, r.got(other, true))
	}

	require.NoError(t, alerts.NewOutbox(app.DB).DropStale(t.Context(), time.Now().Add(73*time.Hour), alerts.MostEnds, app.Log))
	require.Zero(t, scrape(t, app)["dizgin_alert_notices_unsent"])
}

func TestABacklogOfEndsIsBoundedAndHoldsUpNoApproval(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		r := newReceiver(t)
		r.refuses.Store(new("run.ended"))
		options, _ := telling(r, location, "webhook: $R/hook, "+allEvents)
		app := apptest.Start(t, options)
		app.Publish(research)
		app.Publish(signOff)
		play(t, app, "globex", "answer", 100)
		play(t, app, "acme", "answer", 30)
		_, item := ask(t, app, "acme", "sign-off")
		apptest.Eventually(t, "the approval", func() bool { return len(r.got("/hook", true)) > 0 })
		require.Equal(t, []string{item}, r.told("/hook", "data.id"))

		outbox := alerts.NewOutbox(app.DB, alerts.Destinations(app.Server.Config.Alerts)...)
		require.NoError(t, outbox.DropStale(t.Context(), time.Now(), 30, app.Log))
		app.Restart() // so that no round has a dropped notice in hand
		r.refuses.Store(nil)
		awaitEmptyOutbox(t, app)
		require.Equal(t, slices.Repeat([]string{"run.ended acme"}, 30), r.told("/hook", "type,data.tenant")[1:])
	})
}
