package web_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestTheWritesThatARestorePutInDoubtAreDecidedTogether(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: bankConfig, Tools: map[string]http.HandlerFunc{"pay": apptest.Answer(`{}`)}})
	ids := []string{app.Run(payoutWorkflow, `{"order":"A-1","amount":40}`).ID, app.Run(payoutWorkflow, `{"order":"A-2","amount":75}`).ID}
	require.NoError(t, app.DB.MarkRestored(t.Context()))
	app.Restart()
	b := bank{browserAs(t, app, colleague("desk"), "/reviews"), t, app}
	for _, id := range ids {
		b.open(id)
		b.Press("a")
		b.confirming()
		b.Press("y")
		apptest.Eventually(t, "the approved call is in doubt", func() bool { return app.Get(id).Reason == kernel.ReasonRestored })
		b.Wait(`document.querySelector("dialog[open]") === null`)
	}
	b.open(ids[0])
	b.WaitText("It was not made; make it now")
	b.Inspect("review-restored")

	b.Go(app.URL + "/reviews")
	b.Click(`[commandfor$="-bulk"]`)
	require.Contains(t, b.confirming(), "They were all made")
	b.Inspect("review-restored-bulk")
	b.Click(`dialog[open] [value=approve]`)
	b.WaitText("Decided 2 items.")
	for _, id := range ids {
		require.Equal(t, kernel.Succeeded, app.Await(id).Status)
	}
	require.Empty(t, app.Tools.Calls("pay"))
}
