package web_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// reloads waits until something has replaced the page.
func (b bank) reloads(script string) {
	b.t.Helper()
	browsertest.Eval[bool](b.Browser, `window.before = true; setTimeout(() => {`+script+`}); true`)
	b.Wait(`!window.before`)
}

func (b bank) openTrace() {
	b.t.Helper()
	b.Press("o")
	b.Wait(`location.pathname.startsWith("/runs/")`)
}

func (b bank) switchEditor(field string) {
	b.t.Helper()
	b.Click("#decision .more")
	b.WaitFor("[name='" + field + "']")
}

func TestAnEditIsKeptUntilItIsSent(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	b.AllowErrors("status of 401")
	for name, leave := range map[string]func(){
		"the trace and back": func() {
			b.openTrace()
			b.reloads(`history.back()`)
		},
		"the trace and back, when the browser keeps no copy of the page": func() {
			browsertest.Eval[bool](b.Browser, `fetch(location.href).then(answer => answer.ok)`) // as a live refresh does
			b.openTrace()
			b.reloads(`history.back()`)
		},
		"back to a copy that is older than the edit": func() {
			b.Type("[name='value/amount']", "400"+browsertest.Escape)
			address := browsertest.Eval[string](b.Browser, `location.href`)
			b.openTrace()
			b.Go(address)
			b.WaitFor("#review[data-armed]")
			b.Type("[name='value/amount']", "50")
			b.reloads(`history.go(-2)`)
			b.Wait(`document.querySelector("[name='value/amount']").value === "50"`)
		},
		"a reload": func() { b.reloads(`location.reload()`) },
		"JSON and back": func() {
			b.switchEditor("json")
			require.JSONEq(t, `{"amount":50,"order":"A","speed":"fast"}`, b.field("json"))
			b.switchEditor("value/amount")
		},
		"another item and back": func() {
			other := b.app.Await(b.app.Begin("payout", refund))
			b.Press("n")
			b.WaitFor(`#review[data-armed] a[href="/runs/` + other.ID + `"]`)
			require.Equal(t, "500", b.field("value/amount"), "an edit belongs to its own item")
			_, err := b.app.Runs.Commands.Cancel(t.Context(), apptest.Admin, other.ID, "")
			require.NoError(t, err)
			b.Press(browsertest.Left)
		},
		"a session that ended": func() {
			path := browsertest.Eval[string](b.Browser, `fetch("/signout", {method: "POST"}).then(() => location.pathname)`)
			b.Go(signInLink(t, b.app, colleague("desk")) + "&next=" + path)
		},
	} {
		t.Log(name)
		item := b.ask(refund)
		b.Type("[name='value/amount']", "50")
		b.Press(browsertest.Escape + "2cA tenth" + browsertest.Escape)
		leave()
		awaitItem(b.Browser, item)
		require.Equal(t, []string{"50", "A tenth"}, []string{b.field("value/amount"), b.field("reason")})
		b.PressCtrl(browsertest.Enter)
		const edited = `{"amount":50,"order":"A","speed":"fast"}`
		require.JSONEq(t, edited, b.listed())
		require.Equal(t, edited, b.confirm(item))
		require.Zero(t, browsertest.Eval[int](b.Browser, `sessionStorage.length`), "a decision ends its draft")
	}
}

func TestAnEditThatTheFormCannotHoldStaysJSON(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	item := b.ask(refund)
	b.Type("[name='value/amount']", "5,0")
	b.Click("#decision .more")
	b.WaitText("Write a number")
	require.Equal(t, "5,0", b.field("value/amount"))

	b.Type("[name='value/amount']", "50")
	b.switchEditor("json")
	const edited = `{"amount":50,"order":"A","split":[1,2]}`
	b.Type("[name=json]", edited)
	b.Click("#decision .more")
	b.WaitText("The form has no place for this edit")
	b.Go(b.app.URL + "/reviews/" + item.ID)
	awaitItem(b.Browser, item)
	require.Equal(t, edited, b.field("json"))
	b.PressCtrl(browsertest.Enter)
	require.JSONEq(t, edited, b.listed())
	require.Equal(t, edited, b.confirm(item))
}

func TestAnEditThatCannotBeBroughtBackHoldsTheDecision(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	b.AllowErrors("status of 413")
	item := b.ask(refund)
	// Pasted text can make a form too large for the server to take.
	browsertest.Eval[bool](b.Browser, `(field => (field.value = "x".repeat(1 << 20), field.dispatchEvent(new Event("input", {bubbles: true}))))(
		document.querySelector("[name=reason]"))`)
	b.reloads(`location.reload()`)
	b.WaitText("could not be brought back")
	b.Press("ay")
	require.False(t, browsertest.Eval[bool](b.Browser, `document.querySelector("#decision").checkVisibility()`))
	b.Inspect("review-draft-lost")
	require.Empty(t, b.app.Tools.Calls("pay"))

	b.Click("#draft-lost [data-discards]")
	awaitItem(b.Browser, item)
	b.Press("a")
	require.Equal(t, refund, b.confirm(item))
}

func TestAnEditIsNotLeftForTheNextPerson(t *testing.T) {
	b := newBank(t, apptest.Answer(`{}`))
	item := b.ask(refund)
	b.Type("[name='value/amount']", "50")
	b.Go(signInLink(t, b.app, colleague("other")) + "&next=/reviews/" + item.ID)
	awaitItem(b.Browser, item)
	require.Equal(t, "500", b.field("value/amount"))

	b.Click(".who button")
	b.Wait(`location.pathname === "/signin"`)
	require.Zero(t, browsertest.Eval[int](b.Browser, `sessionStorage.length`))
}
