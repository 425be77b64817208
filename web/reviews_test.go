package web_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func colleague(name string) auth.Principal {
	return auth.Principal{ID: name, Name: name, Role: auth.Reviewer}
}

func reviewItems(t *testing.T, app *apptest.App, status string) []*review.Item {
	t.Helper()
	page, err := app.Runs.Reviews.List(t.Context(), apptest.Admin, review.Query{Status: status, Paging: listing.Paging{Limit: listing.MaxLimit}})
	require.NoError(t, err)
	return page.Items
}

// awaitItem waits until the page shows an item and takes a decision on it.
func awaitItem(b *browsertest.Browser, item *review.Item) {
	b.WaitFor(fmt.Sprintf(`#review[data-item=%q][data-armed]`, item.ID))
}

func TestWithdrawalsAreClearedByKeyboardAlone(t *testing.T) {
	app := demoServer(t)
	run := app.Await(tell(t, app, "withdrawals", 0).ID)
	items := reviewItems(t, app, "open")
	require.Len(t, items, 5)

	b := browserAs(t, app, apptest.Admin, "/")
	b.WaitText("1 on a person")
	b.Press("gv")
	b.WaitText("5 items to decide")
	b.Press("n")
	awaitItem(b, items[0])
	b.Inspect("review-record")
	b.Press("?")
	b.Wait(`document.querySelector("#key-help").innerText.includes("Mark it rejected")`)
	b.Press(browsertest.Escape)
	browsertest.Eval[bool](b, `window.samePage = true`)

	b.Press("a")
	awaitItem(b, items[1])
	b.Press(browsertest.Left)
	b.WaitText("Approved: “Keep this answer”")
	b.Press(browsertest.Right)
	awaitItem(b, items[1])
	b.Press(browsertest.Down + browsertest.Down)
	require.Equal(t, "value/reason", browsertest.Eval[string](b, `document.activeElement.name`))
	b.Press(browsertest.Escape)
	b.Press("2e")
	b.PressCtrl("a")
	b.Press("The card was reported stolen.")
	b.PressCtrl(browsertest.Enter)
	awaitItem(b, items[2])
	b.Press("cNot ours" + browsertest.Enter + browsertest.Escape + "r")
	awaitItem(b, items[3])

	// The second press lands the moment that the next item appears.
	browsertest.Eval[bool](b, `document.addEventListener("dizgin:content", function again() {
		if (document.querySelector("#review").dataset.armed === "") return;
		document.removeEventListener("dizgin:content", again);
		setTimeout(() => document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "a", bubbles: true})));
	}) ?? true`)
	b.Press("a")
	b.WaitText("only just appeared")
	awaitItem(b, items[4])
	browsertest.Eval[bool](b, `document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "r", repeat: true, bubbles: true}))`)
	require.True(t, browsertest.Eval[bool](b, `window.samePage`))
	require.Len(t, reviewItems(t, app, "open"), 1)
	b.Press("a")
	b.WaitText("The queue is clear")

	run = app.Await(run.ID)
	require.Equal(t, kernel.Succeeded, run.Status)
	record := func(item *review.Item) gjson.Result {
		return gjson.GetBytes(run.Output, fmt.Sprintf(`records.#(id==%q)`, item.Subject))
	}
	for i, mark := range []string{"approved", "edited", "rejected", "approved", "approved"} {
		require.Equal(t, mark, record(items[i]).Get("review").Str)
	}
	require.Equal(t, "limit_exceeded", record(items[1]).Get("label").Str)
	require.Equal(t, "The card was reported stolen.", record(items[1]).Get("reason").Str)

	require.Regexp(t, `label: limit_exceeded.*?Edited`, visitorAs(t, app, auth.Reviewer, "").get("/reviews?status=closed").HTML)

	b.Press("ga")
	b.WaitText("“Not ours”")
	require.Contains(t, b.Text("#audit .changes"), `"limit_exceeded"`)
	require.Equal(t, 3, browsertest.Eval[int](b, `document.querySelector("#audit").innerText.split("review.approve").length - 1`))
	b.Inspect("audit")
	export := browsertest.Eval[string](b, `fetch(document.querySelector("a[href*=csv]").href).then(r => r.text())`)
	require.Contains(t, export, "The card was reported stolen.")
}

const markup = `<img src=x onerror=alert(1)></textarea><script>alert(2)</script>`

func TestAStaleDecisionShowsWhatChangedAndMarkupStaysText(t *testing.T) {
	answer := fmt.Sprintf(`{"records":[{"id":"w1","note":%q,"account":12345678901234567890}]}`, markup)
	app := apptest.Start(t, apptest.Options{Model: sim.Turns(sim.Say(answer))})
	app.Run(`
name: notes
agents:
  noter:
    model: main/m
    prompt: Note each record.
    output: {type: object, required: [note], properties: {note: {type: string}, account: {type: integer}, urgent: {type: boolean}}}
steps:
  - {id: note, fan_out: {over: input.records, id: id, agent: noter}, review_when: "true"}
`, fmt.Sprintf(`{"records":[{"id":"w1",%[1]q:%[1]q}]}`, markup))
	item := reviewItems(t, app, "open")[0]

	b := browserAs(t, app, colleague("first"), "/reviews")
	b.AllowErrors("status of 409", "status of 422", "status of 400")
	b.WaitText("<img src=x")
	b.Press("j" + browsertest.Enter)
	awaitItem(b, item)
	b.WaitText(markup)
	require.Equal(t, markup, browsertest.Eval[string](b, `document.querySelector("[name='value/note']").value`))

	b.Type("[name='value/account']", "1,5")
	b.PressCtrl(browsertest.Enter)
	b.WaitText("Write a number")
	awaitItem(b, item)
	b.Type("[name='value/account']", "12345678901234567891")
	b.Press(browsertest.Escape + "a")
	b.WaitText("would ignore that")
	awaitItem(b, item)

	_, err := app.Runs.Reviews.Decide(t.Context(), colleague("second"), item.ID, review.Command{
		Action: kernel.Edit, Version: item.Version, Reason: markup, Value: []byte(`{"note":"Theirs","account":12345678901234567890}`),
	})
	require.NoError(t, err)
	b.PressCtrl(browsertest.Enter)
	b.WaitText("Your decision was not applied. second has already decided")
	require.Equal(t, `"Theirs"`, b.Text(".changes ins"))
	require.Equal(t, "12345678901234567891", browsertest.Eval[string](b, `document.querySelector("[name='value/account']").value`))
	require.Zero(t, browsertest.Eval[int](b, `document.querySelectorAll("main img, main script").length`))
	b.Inspect("review-stale")
}

func TestAHighRiskItemTakesTwoKeys(t *testing.T) {
	app := demoServer(t)
	for _, story := range []string{"approval", "lost-reply", "stalled-review", "withdrawals"} {
		app.Await(tell(t, app, story, 0).ID)
	}
	byKind := map[kernel.ItemKind]*review.Item{}
	for _, item := range reviewItems(t, app, "open") {
		byKind[item.Kind] = item
	}
	b := browserAs(t, app, colleague("desk"), "/reviews")
	b.WaitText("8 items to decide")
	b.Inspect("reviews")
	require.Equal(t, 2, browsertest.Eval[int](b, `document.querySelectorAll(".review-cause dialog").length`), "no bulk decision at high risk")
	for _, kind := range []kernel.ItemKind{kernel.BreakerItem, kernel.EffectItem, kernel.ApprovalItem} {
		b.Go(app.URL + "/reviews/" + byKind[kind].ID)
		awaitItem(b, byKind[kind])
		b.Inspect("review-" + string(kind))
	}

	require.Contains(t, b.Text("#review"), "It stopped working after a day.", "the run's input is part of the evidence")
	require.Contains(t, b.Text("#lookups"), "total_usd: "+gjson.GetBytes(byKind[kernel.ApprovalItem].Value, "amount_usd").Raw, "and so is the order that it looked up")
	b.Press("y" + "c" + browsertest.Enter + browsertest.Escape + "aa")
	b.WaitText("cannot be taken back")
	require.Empty(t, reviewItems(t, app, "closed"))
	b.Press("y")
	apptest.Eventually(t, "it is approved", func() bool { return len(reviewItems(t, app, "approved")) == 1 })
	require.Equal(t, kernel.Succeeded, app.Await(byKind[kernel.ApprovalItem].Task).Status)
}

func TestReviewersShareTheQueueAndDecideInBulk(t *testing.T) {
	app := demoServer(t)
	first, second := app.Await(tell(t, app, "withdrawals", 0).ID), app.Await(tell(t, app, "withdrawals", 1).ID)
	one, other := visitorAs(t, app, auth.Reviewer, ""), visitorAs(t, app, auth.Reviewer, "")
	items := reviewItems(t, app, "open")
	require.Equal(t, "/reviews/"+items[0].ID, one.post("/reviews/next", nil).URL)
	require.Equal(t, "/reviews/"+items[1].ID, other.post("/reviews/next", nil).URL)
	require.Contains(t, other.get("/reviews/"+items[0].ID).HTML, "has this item open")
	require.Equal(t, "/reviews/"+items[0].ID, one.post("/reviews/next?skipped="+items[9].ID, nil).URL, "skipping comes round")

	viewer := visitorAs(t, app, auth.Viewer, "")
	require.NotContains(t, viewer.get("/reviews").HTML+viewer.get("/reviews/"+items[0].ID).HTML, gjson.GetBytes(items[0].Value, "reason").Str[:20])
	require.Equal(t, http.StatusNotFound, visitorAs(t, app, auth.Reviewer, "support").get("/reviews/"+items[0].ID).Status)

	bulk := regexp.MustCompile(`action="(/reviews/bulk[^"]*)".*?name="opened_until" value="([^"]*)"`).FindStringSubmatch(one.get("/reviews?run=" + first.ID).HTML)
	done := one.post(html.UnescapeString(bulk[1]), url.Values{"action": {"approve"}, "opened_until": {bulk[2]}, "next": {"/reviews"}})
	require.Contains(t, done.HTML, "Decided 5 items.")
	require.Equal(t, kernel.Succeeded, app.Await(first.ID).Status)
	require.Len(t, reviewItems(t, app, "open"), 5)

	require.Equal(t, http.StatusOK, one.post("/reviews/finish", url.Values{"run": {second.ID}}).Status)
	require.Equal(t, kernel.ReasonUnreviewed, app.Get(second.ID).Reason)
}
