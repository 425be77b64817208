package cli_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

var printedLink = regexp.MustCompile(`(/signin/link\?token=\w+)\W`)

// unowned is a shell whose servers have no admin key.
func unowned(t *testing.T, database string) shell {
	return newShell(t, apptest.Options{Database: database, Env: map[string]string{"DIZGIN_ADMIN_KEY": ""}})
}

func serveForSetUp(s shell) (_ *apptest.Process, link string) {
	node := s.Serve()
	apptest.Eventually(s.t, "the node prints a link", func() bool { return printedLink.MatchString(node.Output()) })
	return node, printedLink.FindStringSubmatch(node.Output())[1]
}

func signIn(node apptest.Client, link string) apptest.Client {
	browser := node.Browser()
	browser.Submit(link, "").OK()
	return browser
}

// signedIn asks a node about a browser. Cookies know no ports, so a browser sends its own to any node on the host.
func signedIn(browser apptest.Client, node *apptest.Process) bool {
	browser.Base = node.Base
	return browser.Do("GET", "/api/v1/keys", nil).Status == http.StatusOK
}

func requireSpent(t *testing.T, node *apptest.Process, link string) {
	t.Helper()
	require.Equal(t, http.StatusUnauthorized, node.Browser().Submit(link, "").Status)
}

func TestTheFirstAdminKeyEndsEverySetUpLinkAndSessionForGood(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		s := unowned(t, location)
		var links []string
		for range 3 {
			node, link := serveForSetUp(s)
			links = append(links, link)
			node.Kill()
		}
		node := s.Serve()
		owner, other := signIn(node.Client, links[0]), signIn(node.Client, links[1])
		owner.Submit("/settings", "name=lead&role=admin&tenant=default").OK()
		require.True(t, signedIn(other, node), "one tenant's admin does not finish the set-up")

		key := string(keyOnPage.Find(owner.Submit("/settings", "name=owner&role=admin&tenant=").OK().Body))
		node.Kill()
		node = s.Serve()
		requireSpent(t, node, links[2])
		require.False(t, signedIn(other, node))
		require.True(t, signedIn(owner, node), "whoever made the key is signed in with it")

		id := node.With(key).Do("GET", "/api/v1/whoami", nil).OK().JSON("id").Str
		node.With(key).Do("DELETE", "/api/v1/keys/"+id, nil).OK()
		require.False(t, signedIn(owner, node))
		node.Kill()
		node, link := serveForSetUp(s)
		require.True(t, signedIn(signIn(node.Client, link), node), "with no admin left, a new link works")
	})
}

func TestSetUpIsSharedByNodesAndDoesNotReturnWhenTheAdminKeyIsRevoked(t *testing.T) {
	t.Parallel()
	s := unowned(t, dbtest.Postgres(t))
	a, fromA := serveForSetUp(s)
	b, fromB := serveForSetUp(s)
	s.ok("runs", "list")
	browser := signIn(b.Client, fromA)
	require.True(t, signedIn(browser, a))

	id := s.ok("keys", "create", "owner", "--role", "admin", "--json").json("id").Str
	requireOver := func() {
		for _, node := range []*apptest.Process{a, b} {
			require.False(t, signedIn(browser, node))
			requireSpent(t, node, fromB)
		}
	}
	requireOver()
	s.ok("keys", "revoke", id)
	requireOver()
}

func TestAnAdminFromTheConfigOrTheEnvironmentEndsSetUp(t *testing.T) {
	t.Parallel()
	for name, giveAdmin := range map[string]func(shell) shell{
		"DIZGIN_ADMIN_KEY": func(s shell) shell { return s.with("DIZGIN_ADMIN_KEY=" + apptest.AdminKey) },
		"single sign-on": func(s shell) shell {
			s.Configure("oidc: {issuer: $TOOLS, client_id: dizgin, groups: [{group: platform, role: admin}]}")
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := unowned(t, "")
			node, used := serveForSetUp(s)
			browser := signIn(node.Client, used)
			node.Kill()
			node, unused := serveForSetUp(s)
			node.Kill()

			node = s.Launch(giveAdmin(s).command("serve"))
			require.False(t, signedIn(browser, node))
			requireSpent(t, node, unused)
			terminate(t, node)
			require.NotContains(t, node.Output(), "token=")

			s.Configure("")
			node = s.Serve()
			require.False(t, signedIn(browser, node))
			requireSpent(t, node, unused)
		})
	}
}

func TestACommandsLinkAndSessionEndWithTheCommand(t *testing.T) {
	t.Parallel()
	dbtest.Locations(t, func(t *testing.T, location string) {
		s := unowned(t, location)
		s.write("workflow.yaml", "name: ask\nsteps: [{id: ask, review: input}]")
		begin := func() (_ *job, address, link string) {
			command := s.start("run", "workflow.yaml", "--wait")
			command.await("Decide at")
			said := command.stderr.String()
			return command, regexp.MustCompile(`http://[\d.:]+`).FindString(said), printedLink.FindStringSubmatch(said)[1]
		}
		end := func(command *job) {
			require.NoError(t, command.Process.Kill())
			command.exit(-1)
		}
		command, _, unused := begin()
		end(command)
		command, address, used := begin()
		browser := signIn(s.At(address), used)
		browser.Do("GET", "/api/v1/reviews", nil).OK()
		end(command)

		node := s.Serve()
		require.False(t, signedIn(browser, node))
		requireSpent(t, node, unused)
	})
}
