package cli_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

var keyOnPage = regexp.MustCompile(`dzg_\w{32}`)

// bill makes a model call in a tenant's name.
func bill(c apptest.Client, tenant string) apptest.Response {
	return c.Do("POST", "/gateway/main/v1/chat/completions", `{"model": "m", "messages": [{"role": "user", "content": "Hello."}]}`, "X-Dizgin-Tenant", tenant)
}

func TestAKeyDoesNotReachTenantsThatAreAddedLaterUnlessThatWasAskedFor(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		s := newShell(t, apptest.Options{Database: location})
		typed := func(s shell, flags ...string) string {
			return strings.TrimSpace(s.ok(append([]string{"keys", "create", "agent"}, flags...)...).stdout)
		}
		s.Serve().Kill()
		confined := map[string]string{"the database": typed(s, "--role", "runner")}
		node := s.Serve()
		remote := s.at(node.Client)
		submitted := func(page, fields string) string { return string(keyOnPage.Find(node.Submit(page, fields).OK().Body)) }
		confined["Connect"] = submitted("/connect", "name=agent&tenant=")
		confined["Settings"] = submitted("/settings", "name=agent&role=runner&tenant=")
		confined["Settings, for a person"] = submitted("/settings", "name=ayse&role=reviewer&tenant=")
		confined["the command"] = typed(remote, "--role", "runner")
		confined["the API"] = node.Do("POST", "/api/v1/keys", `{"name": "agent", "role": "runner"}`).OK().JSON("key").Str
		owner, publisher, scraper := typed(remote, "--role", "admin"), typed(remote, "--role", "operator"), typed(remote, "--role", "viewer")
		node.Kill()

		s.Configure("tenants: {acme: {}}")
		node = s.Serve()
		remote = s.at(node.Client)
		run := bill(node.Client, "acme").OK().Header.Get("X-Dizgin-Run-Id")
		for madeBy, key := range confined {
			holder := node.With(key)
			assert.Equal(t, "default", holder.Do("GET", "/api/v1/whoami", nil).OK().JSON("tenant").Str, madeBy)
			assert.Equal(t, http.StatusNotFound, holder.Do("GET", "/api/v1/runs/"+run, nil).Status, madeBy)
			assert.Equal(t, http.StatusForbidden, bill(holder, "acme").Status, madeBy)
		}
		bill(node.With(confined["Connect"]), "").OK()

		node.With(owner).Do("POST", "/api/v1/keys", `{"name": "agent", "role": "runner", "tenant": "acme"}`).OK()
		node.With(publisher).Do("POST", "/api/v1/workflows", askWorkflow).OK()
		node.With(scraper).Do("GET", "/metrics", nil).OK()
		bill(node.With(typed(remote, "--role", "runner", "--all-tenants")), "acme").OK()
		bill(node.With(submitted("/settings", "name=agent&role=runner&tenant=*")), "acme").OK()
		remote.exits(2, "keys", "create", "agent", "--role", "runner", "--all-tenants", "--tenant", "acme")
		require.Empty(t, remote.ok("keys").stderr, "no key needs a warning")

		acmes := s.at(node.With(typed(remote, "--role", "admin", "--tenant", "acme")))
		require.Equal(t, "acme", acmes.ok("keys", "create", "agent", "--role", "runner", "--json").json("tenant").Str)
		acmes.exits(1, "keys", "create", "agent", "--role", "runner", "--all-tenants")
	})
}

func TestAdminsAreToldOfAStoredKeyThatReachesEveryTenantUnasked(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		s := newShell(t, apptest.Options{Database: location, Config: "tenants: {acme: {}}"})
		s.Serve().Kill()
		stray := s.ok("keys", "create", "stray", "--role", "runner", "--json")
		meant := s.ok("keys", "create", "meant", "--role", "runner", "--all-tenants", "--json")
		d, id := dbtest.Open(t, location), stray.json("id").Str
		require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error {
			_, err := tx.Exec(t.Context(), `UPDATE api_keys SET tenant = '' WHERE id = $1`, id)
			return err
		}))
		require.NoError(t, d.Close())

		node := s.Serve()
		remote := s.at(node.Client)
		awaitOutput(t, node, id)
		require.NotContains(t, node.Output(), meant.json("id").Str)
		require.Contains(t, remote.ok("keys").stderr, id)
		require.NotContains(t, remote.ok("keys").stderr, meant.json("id").Str)
		const warning = "was never given a tenant"
		require.Contains(t, string(node.Do("GET", "/settings", nil).OK().Body), warning)
		acmes := node.With(remote.ok("keys", "create", "owner", "--role", "admin", "--tenant", "acme", "--json").json("key").Str)
		require.NotContains(t, string(acmes.Do("GET", "/settings", nil).OK().Body), warning)
		bill(node.With(stray.json("key").Str), "acme").OK()

		remote.ok("keys", "revoke", id)
		require.Empty(t, remote.ok("keys").stderr)
		require.NotContains(t, string(node.Do("GET", "/settings", nil).OK().Body), warning)
	})
}
