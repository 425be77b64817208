package web_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/browsertest"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAKeyIsShownOnceAndRevoked(t *testing.T) {
	app := demoServer(t)
	b := browserAs(t, app, apptest.Admin, "/settings")
	b.WaitText("No keys yet")
	b.Press("n")
	b.Press(markup[:28] + browsertest.Enter)
	key := app.Client
	key.Key = regexp.MustCompile(`\S+`).FindString(b.Text("#new-secret pre"))
	key.Do(http.MethodGet, "/api/v1/runs", nil).OK()
	b.Inspect("settings")

	b.Go(app.URL + "/settings")
	b.WaitText(markup[:28])
	require.NotContains(t, browsertest.Eval[string](b, `document.documentElement.outerHTML`), key.Key)
	b.Click("[commandfor^=revoke-]")
	b.Click("dialog[open] .danger")
	b.WaitText("Revoked")
	require.Equal(t, http.StatusUnauthorized, key.Do(http.MethodGet, "/api/v1/runs", nil).Status)
}
