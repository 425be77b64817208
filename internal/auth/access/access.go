// Package access finds out who is asking. It owns keys, browser sessions, one-time sign-in links
// and single sign-on, and knows nothing of HTTP requests or cookies. No secret is stored, only
// its digest.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"database/sql"
	"encoding/hex"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
)

// AdminKeyVariable names the environment variable whose value is accepted as an admin key.
const AdminKeyVariable = "DIZGIN_ADMIN_KEY"

const (
	// A node trusts the keys that it knows for trustFor after it last looked for revocations.
	trustFor        = time.Second
	revocationCheck = 250 * time.Millisecond
	// useResolution is how stale a key's time of last use may be.
	useResolution = time.Minute

	adminKeyID = "admin-key"
)

// Options configures a Service.
type Options struct {
	// Getenv reads AdminKeyVariable and the OIDC client's secret.
	Getenv func(string) string
	// HasTenant reports whether a tenant is configured.
	HasTenant func(string) bool
	// DefaultTenant gets the keys that need a tenant and were given none.
	DefaultTenant string
	// OIDC is nil without single sign-on.
	OIDC *OIDCConfig
	// Now is time.Now by default.
	Now func() time.Time
}

// Service checks keys and sessions, and makes and revokes them. A node has one.
type Service struct {
	db            *db.DB
	hasTenant     func(string) bool
	defaultTenant string
	now           func() time.Time
	adminKey      string // its digest, or ""
	sso           *sso
	// processSecret is known to no other process, and to no later one.
	processSecret string

	// known maps digests to *knownKey. A revocation replaces the whole map, so a lookup that
	// raced with it can only have added to the old one.
	known        atomic.Pointer[sync.Map]
	trustedUntil atomic.Pointer[time.Time]
	uses         chan use

	stop       context.CancelFunc
	background sync.WaitGroup
}

type knownKey struct {
	principal auth.Principal
	notedAt   atomic.Int64
}

type use struct {
	key string
	at  int64
}

// New starts a Service. It does not wait for the identity provider.
func New(d *db.DB, o Options) (_ *Service, err error) {
	s := &Service{db: d, hasTenant: o.HasTenant, defaultTenant: o.DefaultTenant, now: o.Now, processSecret: rand.Text(), uses: make(chan use, 1024)}
	if s.now == nil {
		s.now = time.Now
	}
	if key := strings.TrimSpace(o.Getenv(AdminKeyVariable)); key != "" {
		s.adminKey = digest(key)
		if len(key) < 16 {
			slog.Warn(AdminKeyVariable + " is short enough to guess; use 16 random characters or more")
		}
	}
	if o.OIDC != nil {
		if s.sso, err = newSSO(*o.OIDC, o.Getenv); err != nil {
			return nil, err
		}
	}
	s.forgetKeys()
	s.trustedUntil.Store(&time.Time{})
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.background.Go(func() { s.recordUses(ctx) })
	if d.Shared() {
		s.background.Go(func() { s.watchRevocations(ctx) })
	}
	return s, nil
}

// Close stops the Service's background work.
func (s *Service) Close() {
	s.stop()
	s.background.Wait()
}

func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func equalSecrets(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Authenticate returns the holder of a key. A key that was used before costs no query, yet its
// revocation holds at once on the node that made it and within a second on the others.
func (s *Service) Authenticate(ctx context.Context, key string) (auth.Principal, error) {
	if key = strings.TrimSpace(key); key == "" {
		return auth.Principal{}, problem.New(problem.Unauthorized, "missing_key",
			"This needs a Dizgin key. Send it as \"Authorization: Bearer KEY\".")
	}
	sum := digest(key)
	if equalSecrets(sum, s.adminKey) {
		return auth.Principal{ID: adminKeyID, Name: AdminKeyVariable, Role: auth.Admin}, nil
	}
	if !strings.HasPrefix(key, keyPrefix) {
		return auth.Principal{}, invalidKey()
	}
	known := s.known.Load()
	entry, ok := known.Load(sum)
	if !ok || s.db.Shared() && time.Now().After(*s.trustedUntil.Load()) {
		principal, err := s.findKey(ctx, sum)
		if err != nil {
			return auth.Principal{}, err
		}
		entry, _ = known.LoadOrStore(sum, &knownKey{principal: principal})
	}
	found := entry.(*knownKey)
	s.noteUse(found)
	return found.principal, nil
}

func invalidKey() error {
	return problem.New(problem.Unauthorized, "invalid_key",
		"This is not a valid Dizgin key, or it has been revoked. An admin can make one with `dizgin keys` or under Settings.")
}

func (s *Service) findKey(ctx context.Context, sum string) (p auth.Principal, err error) {
	err = s.db.QueryRow(ctx, `SELECT id, name, role, tenant FROM api_keys WHERE digest = $1 AND revoked_at IS NULL`, sum).
		Scan(&p.ID, &p.Name, &p.Role, &p.Tenant)
	if errors.Is(err, sql.ErrNoRows) {
		return p, invalidKey()
	}
	return p, cannotCheck(err)
}

// cannotCheck keeps an outage from looking like a wrong key, which a client would not retry.
func cannotCheck(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(problem.New(problem.Unavailable, "database_unavailable",
		"Access cannot be checked while the database is out of reach. Try again shortly."), err)
}

func (s *Service) forgetKeys() { s.known.Store(&sync.Map{}) }

// watchRevocations counts revoked keys. They are never deleted, so any revocation changes the count.
func (s *Service) watchRevocations(ctx context.Context) {
	tick := time.NewTicker(revocationCheck)
	defer tick.Stop()
	for seen := -1; ; {
		until, revoked := time.Now().Add(trustFor), 0
		if s.db.QueryRow(ctx, `SELECT count(*) FROM api_keys WHERE revoked_at IS NOT NULL`).Scan(&revoked) == nil {
			if revoked != seen {
				seen = revoked
				s.forgetKeys()
			}
			s.trustedUntil.Store(&until)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func (s *Service) noteUse(key *knownKey) {
	now, noted := s.now().UnixMilli(), key.notedAt.Load()
	if now-noted < useResolution.Milliseconds() || !key.notedAt.CompareAndSwap(noted, now) {
		return
	}
	select {
	case s.uses <- use{key.principal.ID, now}:
	default: // no request waits for this; the next minute's use will be noted
	}
}

func (s *Service) recordUses(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case u := <-s.uses:
			_, err := s.db.Exec(ctx, `UPDATE api_keys SET last_used_at = $2 WHERE id = $1`, u.key, u.at)
			if err != nil && ctx.Err() == nil {
				slog.Debug("a key's use was not recorded", "key", u.key, "cause", err)
			}
		}
	}
}
