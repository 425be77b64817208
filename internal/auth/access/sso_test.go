package access_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/auth/access"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

const callback = "http://127.0.0.1:7420/callback"

// account is a user whose claims go into the ID token, or are served by the userinfo endpoint.
type account struct{ token, userinfo map[string]any }

func (account) ID() string { return "u1" }

func (a account) Userinfo([]string) ([]byte, error) { return json.Marshal(a.userinfo) }

func (a account) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	claims := jwt.MapClaims{"iss": base.Issuer, "sub": base.Subject, "aud": base.Audience, "exp": base.ExpiresAt, "nonce": base.Nonce}
	for name, value := range a.token {
		claims[name] = value
	}
	return claims, nil
}

func inGroups(groups ...string) account {
	return account{token: map[string]any{"email": "u1@example.com", "groups": groups}}
}

type ssoTest struct {
	node
	provider *mockoidc.MockOIDC
}

// visit plays the browser up to the callback.
func (s ssoTest) visit(t *testing.T, user account) (attempt, state, code string) {
	t.Helper()
	s.provider.QueueUser(user)
	page, attempt, err := s.BeginSSO(t.Context(), callback)
	require.NoError(t, err)
	require.Contains(t, page, "code_challenge_method=S256")
	require.NotContains(t, page, attempt)
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := browser.Get(page)
	require.NoError(t, err)
	defer response.Body.Close()
	back, err := url.Parse(response.Header.Get("Location"))
	require.NoError(t, err)
	return attempt, back.Query().Get("state"), back.Query().Get("code")
}

func (s ssoTest) signIn(t *testing.T, user account) (access.Session, error) {
	t.Helper()
	attempt, state, code := s.visit(t, user)
	return s.FinishSSO(t.Context(), callback, attempt, state, code)
}

func TestSingleSignOn(t *testing.T) {
	provider, err := mockoidc.Run()
	require.NoError(t, err)
	t.Cleanup(func() { _ = provider.Shutdown() })
	d := dbtest.Open(t, dbtest.SQLite(t))
	with := func(change func(*access.OIDCConfig)) ssoTest {
		config := &access.OIDCConfig{Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecretEnv: "SECRET", Groups: []access.GroupRule{
			{Group: "sre", Role: auth.Operator}, {Group: "acme-desk", Role: auth.Reviewer, Tenant: "acme"},
		}}
		change(config)
		return ssoTest{start(t, d, map[string]string{"SECRET": provider.ClientSecret}, config), provider}
	}
	s := with(func(*access.OIDCConfig) {})

	t.Run("the first matching rule gives the role", func(t *testing.T) {
		session, err := s.signIn(t, inGroups("staff", "acme-desk"))
		require.NoError(t, err)
		principal, err := s.Session(t.Context(), session.Token)
		require.NoError(t, err)
		require.Equal(t, auth.Principal{ID: "oidc:u1", Name: "u1@example.com", Role: auth.Reviewer, Tenant: "acme"}, principal)
		session, err = s.signIn(t, inGroups("acme-desk", "sre"))
		require.NoError(t, err)
		require.Equal(t, auth.Operator, session.Principal.Role)
		_, err = s.signIn(t, inGroups("staff"))
		requireCode(t, "no_role", err)

		_, err = with(func(c *access.OIDCConfig) { c.Groups[0].Role = auth.Viewer }).Session(t.Context(), session.Token)
		requireCode(t, "signed_out", err)
	})

	t.Run("groups are found where providers put them", func(t *testing.T) {
		for claim, user := range map[string]account{
			"groups":                    {userinfo: map[string]any{"sub": "u1", "groups": []string{"sre"}}},
			"realm_access.roles":        {token: map[string]any{"realm_access": map[string]any{"roles": []string{"sre"}}}},
			"https://example.com/roles": {token: map[string]any{"https://example.com/roles": "sre"}},
		} {
			session, err := with(func(c *access.OIDCConfig) { c.GroupsClaim = claim }).signIn(t, user)
			require.NoError(t, err, claim)
			require.Equal(t, auth.Operator, session.Principal.Role)
		}
		_, err := s.signIn(t, account{userinfo: map[string]any{"sub": "u2", "groups": []string{"sre"}}})
		requireCode(t, "no_role", err)
	})

	t.Run("a token for something else is refused", func(t *testing.T) {
		for claim, value := range map[string]any{"nonce": "other", "aud": "other", "iss": "http://127.0.0.1/other", "exp": 1} {
			user := inGroups("sre")
			user.token[claim] = value
			_, err := s.signIn(t, user)
			requireCode(t, "sso_failed", err)
		}
	})

	t.Run("a callback works only in its own browser, once", func(t *testing.T) {
		otherAttempt, otherState, _ := s.visit(t, inGroups("sre"))
		attempt, state, code := s.visit(t, inGroups("sre"))
		for _, wrong := range []string{"", otherAttempt} {
			_, err := s.FinishSSO(t.Context(), callback, wrong, state, code)
			requireCode(t, "sso_expired", err)
		}
		_, err := s.FinishSSO(t.Context(), callback, attempt, state, "")
		requireCode(t, "sso_refused", err)
		_, err = s.FinishSSO(t.Context(), callback, attempt, state, code)
		require.NoError(t, err)
		_, err = s.FinishSSO(t.Context(), callback, attempt, state, code)
		requireCode(t, "sso_failed", err)
		_, _, code = s.visit(t, inGroups("sre"))
		_, err = s.FinishSSO(t.Context(), callback, otherAttempt, otherState, code)
		requireCode(t, "sso_failed", err)
	})

	t.Run("a provider that is down does not stop the server", func(t *testing.T) {
		_, _, err := with(func(c *access.OIDCConfig) { c.Issuer += "/absent" }).BeginSSO(t.Context(), callback)
		requireCode(t, "sso_unavailable", err)
	})
}
