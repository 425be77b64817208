package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
)

const (
	ssoPrefix       = "oidc:"
	providerTimeout = 10 * time.Second
)

// OIDCConfig is the `oidc:` block.
type OIDCConfig struct {
	Issuer          string      `yaml:"issuer" required:"true" doc:"The identity provider's issuer URL."`
	ClientID        string      `yaml:"client_id" required:"true" doc:"Dizgin's client id at the provider."`
	ClientSecretEnv string      `yaml:"client_secret_env" doc:"The environment variable that holds the client secret. Leave it out for a public client."`
	Scopes          []string    `yaml:"scopes" doc:"Scopes to ask for beside openid. Default: profile and email, and groups if the provider lists it."`
	GroupsClaim     string      `yaml:"groups_claim" doc:"The claim that lists a person's groups, or a path such as realm_access.roles. Default: groups."`
	Groups          []GroupRule `yaml:"groups" doc:"The first rule whose group a person is in gives their role. Anyone else is refused."`
}

// GroupRule gives the members of a group a role.
type GroupRule struct {
	Group  string    `yaml:"group" required:"true" doc:"A group, as the provider spells it."`
	Role   auth.Role `yaml:"role" required:"true" enum:"admin,operator,reviewer,viewer,runner" doc:"What its members may do."`
	Tenant string    `yaml:"tenant" doc:"The only tenant that its members see. Default: all."`
}

type sso struct {
	config OIDCConfig
	secret string
	rules  string // changes whenever the same person could get other access
	client *http.Client
	// provider is discovered at the first sign-in, so that its outage cannot keep the server down.
	provider atomic.Pointer[oidc.Provider]
}

func newSSO(c OIDCConfig, getenv func(string) string) (*sso, error) {
	c.GroupsClaim = cmp.Or(c.GroupsClaim, "groups")
	o := &sso{
		config: c,
		rules:  fmt.Sprintf("%q %q %q %q", c.Issuer, c.ClientID, c.GroupsClaim, c.Groups),
		client: &http.Client{
			Timeout: providerTimeout,
			// A redirect would carry the client's secret elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if c.ClientSecretEnv != "" {
		if o.secret = getenv(c.ClientSecretEnv); o.secret == "" {
			return nil, fmt.Errorf("oidc.client_secret_env names %s, which is not set", c.ClientSecretEnv)
		}
	}
	return o, nil
}

// HasSSO reports whether people can sign in through an identity provider.
func (s *Service) HasSSO() bool { return s.sso != nil }

// BeginSSO returns the provider's page to send a browser to. The browser keeps attempt, in a
// short-lived cookie, until the provider sends it back to callbackURL.
func (s *Service) BeginSSO(ctx context.Context, callbackURL string) (providerURL, attempt string, err error) {
	_, client, err := s.sso.discover(ctx, callbackURL)
	if err != nil {
		return "", "", err
	}
	attempt = rand.Text()
	state, nonce, verifier := attemptSecrets(attempt)
	return client.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), attempt, nil
}

// attemptSecrets derives the three secrets of a sign-in from its attempt, so that any node can finish it with nothing stored.
func attemptSecrets(attempt string) (state, nonce, verifier string) {
	return digest("state " + attempt), digest("nonce " + attempt), digest("verifier " + attempt)
}

// FinishSSO takes the browser's attempt and the callback's state and code parameters.
func (s *Service) FinishSSO(ctx context.Context, callbackURL, attempt, state, code string) (Session, error) {
	provider, client, err := s.sso.discover(ctx, callbackURL)
	if err != nil {
		return Session{}, err
	}
	if want, _, _ := attemptSecrets(attempt); attempt == "" || !equalSecrets(state, want) {
		return Session{}, problem.New(problem.Unauthorized, "sso_expired", "This sign-in took too long or began in another browser. Start again.")
	}
	if code == "" {
		return Session{}, problem.New(problem.Unauthorized, "sso_refused", "The identity provider did not sign you in.")
	}
	who, err := s.sso.identify(oidc.ClientContext(ctx, s.sso.client), provider, client, attempt, code)
	if err != nil {
		slog.Warn("single sign-on failed", "cause", err)
		return Session{}, problem.New(problem.Unauthorized, "sso_failed",
			"The identity provider's answer could not be verified. Start again; the server's log has the cause.")
	}
	for _, rule := range s.sso.config.Groups {
		if slices.Contains(who.groups, rule.Group) {
			return s.signIn(ctx, auth.Principal{ID: ssoPrefix + who.subject, Name: who.name, Role: rule.Role, Tenant: rule.Tenant}, ssoLife)
		}
	}
	return Session{}, problem.New(problem.Forbidden, "no_role",
		"%s is in no group that has a role here (the claim %q lists %d). An admin can add one under `oidc.groups`.",
		who.name, s.sso.config.GroupsClaim, len(who.groups))
}

func (o *sso) discover(ctx context.Context, callbackURL string) (_ *oidc.Provider, _ *oauth2.Config, err error) {
	if o == nil {
		return nil, nil, problem.New(problem.NotFound, "no_sso", "Single sign-on is not set up. Sign in with a key.")
	}
	provider := o.provider.Load()
	if provider == nil {
		if provider, err = oidc.NewProvider(oidc.ClientContext(ctx, o.client), o.config.Issuer); err != nil {
			slog.Warn("the identity provider could not be discovered", "issuer", o.config.Issuer, "cause", err)
			return nil, nil, problem.New(problem.Unavailable, "sso_unavailable",
				"The identity provider cannot be reached; the server's log has the cause. Keys still work.")
		}
		o.provider.Store(provider)
	}
	scopes := o.config.Scopes
	if len(scopes) == 0 {
		scopes = []string{"profile", "email"}
		// Some providers list groups only if asked, and others refuse a scope that they do not know.
		var offers struct {
			Scopes []string `json:"scopes_supported"`
		}
		if provider.Claims(&offers) == nil && slices.Contains(offers.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	others := slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return scope == oidc.ScopeOpenID })
	return provider, &oauth2.Config{
		ClientID: o.config.ClientID, ClientSecret: o.secret, Endpoint: provider.Endpoint(),
		RedirectURL: callbackURL, Scopes: append([]string{oidc.ScopeOpenID}, others...),
	}, nil
}

type person struct {
	subject, name string
	groups        []string
}

func (o *sso) identify(ctx context.Context, provider *oidc.Provider, client *oauth2.Config, attempt, code string) (person, error) {
	_, nonce, verifier := attemptSecrets(attempt)
	token, err := client.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its description may quote the client's secret.
		return person{}, fmt.Errorf("the token endpoint answered %s %s", refusal.Response.Status, refusal.ErrorCode)
	}
	if err != nil {
		return person{}, err
	}
	signed, _ := token.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: o.config.ClientID}).Verify(ctx, signed)
	if err != nil {
		return person{}, err
	}
	if !equalSecrets(id.Nonce, nonce) || id.Subject == "" {
		return person{}, errors.New("the ID token has no subject, or the nonce of another sign-in")
	}
	who := person{subject: id.Subject}
	if err := o.read(&who, id.Claims); err != nil {
		return person{}, err
	}
	// A provider may leave the claims out of the ID token and serve them on request.
	if len(who.groups) == 0 && provider.UserInfoEndpoint() != "" {
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err != nil {
			return person{}, err
		}
		if info.Subject == id.Subject {
			if err := o.read(&who, info.Claims); err != nil {
				return person{}, err
			}
		}
	}
	who.name = cmp.Or(who.name, who.subject)
	return who, nil
}

func (o *sso) read(who *person, decode func(any) error) error {
	var text json.RawMessage
	if err := decode(&text); err != nil {
		return err
	}
	claims := gjson.ParseBytes(text)
	who.name = cmp.Or(who.name, claims.Get("email").String(), claims.Get("preferred_username").String())
	groups := claims.Get(gjson.Escape(o.config.GroupsClaim)) // a claim's name may be a URL, with dots
	if !groups.Exists() {
		groups = claims.Get(o.config.GroupsClaim)
	}
	for _, group := range groups.Array() {
		who.groups = append(who.groups, group.String())
	}
	return nil
}
