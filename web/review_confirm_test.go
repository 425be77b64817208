package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/tests/apptest"
)

const bankConfig = `
tools:
  pay:
    description: Pays.
    url: $TOOLS/pay
    effect: irreversible
    input:
      type: object
      properties: {order: {type: string}, amount: {type: number, maximum: 10000}, speed: {enum: [slow, fast]}}
`

const payoutWorkflow = "name: payout\nsteps: [{id: pay, tool: pay, args: input}]"

// bank is a server with one irreversible tool, and a reviewer's browser.
type bank struct {
	*browsertest.Browser
	t   *testing.T
	app *apptest.App
}

func newBank(t *testing.T, pay http.HandlerFunc) bank {
	app := apptest.Start(t, apptest.Options{Config: bankConfig, Tools: map[string]http.HandlerFunc{"pay": pay}})
	app.Publish(payoutWorkflow)
	b := bank{browserAs(t, app, colleague("desk"), "/reviews"), t, app}
	b.AllowErrors("status of 422")
	return b
}

// ask starts a payment, and opens its approval.
func (b bank) ask(args string) *review.Item {
	b.t.Helper()
	return b.open(b.app.Begin("payout", args))
}

func (b bank) open(run string) *review.Item {
	b.t.Helper()
	b.app.Await(run)
	page, err := b.app.Runs.Reviews.List(b.t.Context(), apptest.Admin, review.Query{Filter: review.Filter{Run: run}})
	require.NoError(b.t, err)
	require.Len(b.t, page.Items, 1)
	b.Go(b.app.URL + "/reviews/" + page.Items[0].ID)
	awaitItem(b.Browser, page.Items[0])
	return page.Items[0]
}

func (b bank) field(name string) string {
	b.t.Helper()
	return browsertest.Eval[string](b.Browser, fmt.Sprintf(`new FormData(document.querySelector("#decision")).get(%q)`, name))
}

// confirming gives the open dialog's text. It fails if a part of the dialog is cut off or scrolls by itself, at either width.
func (b bank) confirming() string {
	b.t.Helper()
	b.WaitFor("dialog[open]")
	for _, width := range []browsertest.Width{browsertest.Phone, browsertest.Desktop} {
		b.Viewport(width)
		require.Empty(b.t, browsertest.Eval[[]string](b.Browser, `[...document.querySelectorAll("dialog[open], dialog[open] *")]
			.filter(e => e.scrollWidth > e.clientWidth + 1 || !e.matches("dialog") && e.scrollHeight > e.clientHeight + 1)
			.filter(e => e.clientWidth > 0).map(e => e.outerHTML.slice(0, 100))`))
	}
	return b.Text("dialog[open]")
}

// listed gives the names and values of the dialog's first list as a JSON object.
func (b bank) listed() string {
	b.t.Helper()
	b.confirming()
	return "{" + browsertest.Eval[string](b.Browser, `[...document.querySelector("dialog[open] dl").children].map(row =>
		row.querySelector("dt code").innerText.replace(/^[^"].*/, '"$&"') + ":" + row.querySelector("dd pre").innerText).join()`) + "}"
}

// confirm presses y, and gives what the tool then received.
func (b bank) confirm(item *review.Item) string {
	b.t.Helper()
	before := len(b.app.Tools.Calls("pay"))
	b.Press("y")
	b.Wait(fmt.Sprintf(`!document.querySelector('#review[data-item=%q]')`, item.ID))
	b.app.Await(item.Task)
	calls := b.app.Tools.Calls("pay")
	require.Len(b.t, calls, before+1)
	return calls[before].Args
}

const refund = `{"amount":500,"order":"A","speed":"slow"}`

func TestAnEditThatChangesNothingPaysNothing(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	for _, typed := range []struct{ field, text string }{{"reason", "only 50"}, {"value/amount", "500.00"}, {"value/amount", "5e2 "}} {
		item := b.ask(refund)
		b.Type(fmt.Sprintf("[name=%q]", typed.field), typed.text)
		b.PressCtrl(browsertest.Enter)
		b.Wait(`document.querySelector("dialog[open], #review [role=alert]")`)
		b.Press("y")
		b.WaitText("changes nothing")
		require.Equal(t, typed.text, b.field(typed.field))
		require.Empty(t, reviewItems(t, b.app, "edited"))

		awaitItem(b.Browser, item)
		b.Press("a")
		require.JSONEq(t, refund, b.listed())
		require.Equal(t, refund, b.confirm(item))
	}
}

func TestApprovingDoesNotIgnoreAnUnsentEdit(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	item := b.ask(refund)
	b.Type("[name='value/amount']", "50")
	b.Go(b.app.URL + "/reviews/" + item.ID)
	awaitItem(b.Browser, item)
	b.Press("ay")
	b.WaitText("would ignore that")
	require.Equal(t, "50", b.field("value/amount"))
	require.Empty(t, reviewItems(t, b.app, "closed"))

	b.Press("u")
	b.Wait(`document.querySelector("[name='value/amount']").value === "500"`)
	awaitItem(b.Browser, item)
	b.Press("a")
	require.Equal(t, refund, b.confirm(item))
}

func TestTheDialogShowsAllThatTheToolReceives(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	var many []string
	for n := range 60 {
		many = append(many, fmt.Sprintf(`"line_%02d":%d`, n, n))
	}
	for name, c := range map[string]struct {
		args  string
		shows []string
	}{
		"seven": {`{"account_holder":"Northwind Trading Company Limited","bank":"First Example Bank of the North","country":"GB","currency":"GBP",` +
			`"iban":"GB33BUKB20201555555555","memo":"Invoice 2291, second half","total":98000}`, []string{"98000"}},
		"nested": {`{"id":12345678901234567890123,"to":{"accounts":[{"iban":"` + strings.Repeat("7", 300) + `","share":0.10},null],"bank":{}}}`,
			[]string{"12345678901234567890123", "0.10"}},
		"many":   {"{" + strings.Join(many, ",") + "}", []string{"line_59"}},
		"long":   {`{"memo":"` + strings.Repeat("word ", 20_000) + `the end","total":7}`, []string{"the end"}},
		"markup": {fmt.Sprintf(`{%[1]q:%[1]q,"memo":"x\"\ntotal: 5"}`, markup), []string{markup}},
		"unseen": {"{\"holder\":\"Ayşe Yılmaz\",\"memo\":\"\u202e0001\u202c a\u200bb\u00a0\U000e0041 א 100 200\",\"to\":\"p\u0430ypal\",\"to\u2060\":1}",
			[]string{`\u202e0001\u202c a\u200bb\u00a0\udb40\udc41`, `"to\u2060"`, "Cyrillic \u0430 U+0430"}},
	} {
		t.Log(name)
		item := b.ask(c.args)
		b.Press("a")
		for _, part := range c.shows {
			require.Contains(t, b.confirming(), part)
		}
		require.JSONEq(t, c.args, b.listed())
		require.Zero(t, browsertest.Eval[int](b.Browser, `document.querySelectorAll("main img, main script").length`))
		if name != "long" && name != "markup" {
			b.Inspect("review-confirm-" + name)
		}
		require.Equal(t, c.args, b.confirm(item))
	}
}

func TestTheDialogOfAnEditShowsTheEditedArguments(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	item := b.ask(`{"amount":500,"order":"A","speed":"slow","unlisted":{"id":12345678901234567890123}}`)
	b.Type("[name='value/amount']", "5000")
	b.PressCtrl(browsertest.Enter)
	require.Contains(t, b.confirming(), "5000")
	b.Press(browsertest.Escape)

	b.Type("[name='value/amount']", "50000")
	b.PressCtrl(browsertest.Enter)
	require.Contains(t, b.confirming(), "50000")
	b.Press("y")
	b.WaitText("The value is not accepted")
	awaitItem(b.Browser, item)

	b.Type("[name='value/amount']", " 50.10")
	b.Press(browsertest.Escape + "3")
	b.PressCtrl(browsertest.Enter)
	const edited = `{"amount":50.10,"order":"A","unlisted":{"id":12345678901234567890123}}`
	require.Equal(t, edited, strings.Join(strings.Fields(b.listed()), ""))
	require.Regexp(t, `(?s)amount\s+changed.*Left out: speed`, b.confirming())
	b.Inspect("review-confirm-edit")
	require.Equal(t, edited, b.confirm(item))
}

func TestSendingAnUnknownEffectAgainShowsItsArgumentsAndKey(t *testing.T) {
	b := newBank(t, apptest.Drop)
	args := `{"memo":"` + strings.Repeat("Invoice 2291. ", 20) + `","total":98000}`
	approval := b.ask(args)
	b.Press("a")
	b.confirm(approval)
	item := b.open(approval.Task)

	b.Type("[name=value]", `{"receipt": 7}`)
	b.PressCtrl(browsertest.Enter)
	require.JSONEq(t, args, b.listed())
	require.Regexp(t, `receipt\s+7`, b.confirming())
	b.Inspect("review-confirm-result")
	b.Press(browsertest.Escape + "t")
	b.WaitText("would ignore that")
	b.Press("u")
	b.Wait(`document.querySelector("[name=value]").value === ""`)
	awaitItem(b.Browser, item)

	b.Press("t")
	require.JSONEq(t, args, b.listed())
	require.Contains(t, b.confirming(), b.app.Tools.Calls("pay")[0].Header.Get("Idempotency-Key"))
	b.Inspect("review-confirm-again")
	require.Equal(t, args, b.confirm(item))
}

func TestAskingForADialogDecidesNothingWithoutScriptsEither(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: bankConfig, Tools: map[string]http.HandlerFunc{"pay": apptest.Answer(`{}`)}})
	run := app.Run(payoutWorkflow, refund)
	path, v := "/reviews/"+reviewItems(t, app, "open")[0].ID, visitorAs(t, app, auth.Reviewer, "")
	send := func(name, action, amount string) answer {
		return v.post(path, url.Values{name: {action}, "version": {"1"}, "value/amount": {amount}})
	}
	require.Contains(t, send("action", "edit", "500").HTML, "changes nothing")
	require.Contains(t, send("action", "approve", "50").HTML, "would ignore that")
	require.Regexp(t, `id="confirm-edit"[^>]* data-open>.*?<pre>50</pre>`, send("ask", "edit", "50").HTML)
	require.Empty(t, reviewItems(t, app, "closed"))

	send("action", "edit", "50")
	app.Await(run.ID)
	require.Equal(t, `{"amount":50,"order":"A","speed":"slow"}`, app.Tools.Calls("pay")[0].Args)
	late := send("ask", "edit", "60")
	require.Equal(t, http.StatusConflict, late.Status)
	require.NotContains(t, late.HTML, "confirm-edit")
}
