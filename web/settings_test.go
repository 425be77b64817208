package web_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAKeyIsShownOnceAndRevoked(t *testing.T) {
	app := demoServer(t)
	b := browserAs(t, app, apptest.Admin, "/settings")
	b.WaitText("No keys yet")
	b.Press("n")
	b.Inspect("settings-new-key")
	b.Press(markup[:28] + browsertest.Enter)
	key := app.Client
	key.Key = regexp.MustCompile(`\S+`).FindString(b.Text("#new-secret pre"))
	require.Equal(t, "default", key.Do(http.MethodGet, "/api/v1/whoami", nil).OK().JSON("tenant").Str)
	b.Inspect("settings")

	b.Go(app.URL + "/settings")
	b.WaitText(markup[:28])
	require.NotContains(t, browsertest.Eval[string](b, `document.documentElement.outerHTML`), key.Key)
	b.Click("[commandfor^=revoke-]")
	b.Click("dialog[open] .danger")
	b.WaitText("Revoked")
	require.Equal(t, http.StatusUnauthorized, key.Do(http.MethodGet, "/api/v1/runs", nil).Status)
}

func TestSettingsNamesTheKeysThatWereNeverGivenATenant(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	app.As(auth.Runner, "")
	app.As(auth.Reviewer, "")
	require.NoError(t, app.DB.Write(t.Context(), func(tx *db.Tx) error {
		_, err := tx.Exec(t.Context(), `UPDATE api_keys SET all_tenants = FALSE WHERE role = 'runner'`)
		return err
	}))
	b := browserAs(t, app, apptest.Admin, "/settings")
	require.Contains(t, b.Text("#key-list .callout"), "runner-key")
	require.NotContains(t, b.Text("#key-list .callout"), "reviewer-key")
	b.Inspect("settings-stray-key")
}
