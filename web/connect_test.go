package web_test

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/clients"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestConnectMakesAKeyAndLightsUpAtItsFirstCall(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: "tenants: {acme: {}}"})
	hello := func(key string) string {
		client := app.Client
		client.Key = key
		request := map[string]any{"model": "m", "messages": []any{map[string]string{"role": "user", "content": "Hello!"}}}
		return client.Do(http.MethodPost, "/gateway/main/v1/chat/completions", request).OK().Header.Get("X-Dizgin-Run-Id")
	}
	b := browserAs(t, app, apptest.Admin, "/connect")
	b.Inspect("connect")

	b.Click(`form[action="/connect"] button`)
	b.WaitText("shown only this once")
	variables := b.Text("#variables code")
	require.Contains(t, variables, "DIZGIN_URL='"+app.URL+"'")
	key := regexp.MustCompile(`DIZGIN_KEY=(\S+)`).FindStringSubmatch(variables)[1]
	who, err := app.Access.Authenticate(t.Context(), key)
	require.NoError(t, err)
	require.Equal(t, auth.Runner, who.Role)

	b.Click(`[name=recipe][value=crewai]`)
	b.WaitText("crew.kickoff()")
	run := hello(key)
	hello(apptest.AdminKey)
	b.WaitText("has made 1 model call")
	require.Equal(t, variables, b.Text("#variables code"))
	b.WaitFor(`#first-call a[href="/runs/` + run + `"]`)
	b.Inspect("connect-done")
}

func TestConnectShowsEachClientsLines(t *testing.T) {
	t.Parallel()
	b := browserAs(t, apptest.Start(t, apptest.Options{}), apptest.Admin, "/connect")
	for _, client := range clients.All() {
		b.Click(`[name=recipe][value=` + client.ID + `]`)
		b.WaitText(cmp.Or(client.Command, client.Model))
		require.Equal(t, cmp.Or(client.Command, client.Model), b.Text("#recipe-"+client.ID+" code"))
		if client == clients.Codex || client == clients.CrewAI {
			b.Inspect("connect-" + client.ID)
		}
	}
}

func TestConnectOffersOnlyWhatAProviderCanServe(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: "providers: {claude: {api: anthropic, base_url: $MODEL}}\nprices: {}"})
	page := visitorAs(t, app, auth.Admin, "").get("/connect").HTML
	require.Contains(t, page, "recipe-"+clients.ClaudeCode.ID)
	require.Contains(t, page, "crew.kickoff()")
	require.NotContains(t, page, "recipe-"+clients.Codex.ID)
	require.NotContains(t, page, "gpt-4.1")
}

func TestConnectSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{})
	operator := visitorAs(t, app, auth.Operator, "")
	require.Contains(t, operator.get("/connect").HTML, "Only an admin can make keys")
	require.Equal(t, http.StatusForbidden, operator.post("/connect", url.Values{"name": {"mine"}}).Status)
	require.Contains(t, visitorAs(t, app, auth.Admin, "").post("/connect", url.Values{"name": {" "}}).HTML, "A key needs a name")

	bare := apptest.Start(t, apptest.Options{Config: "providers: {}\nprices: {}"})
	require.Contains(t, visitorAs(t, bare, auth.Admin, "").get("/connect").HTML, "This server has no provider yet")
}
