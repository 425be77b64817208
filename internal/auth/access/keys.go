package access

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
)

const (
	keyPrefix  = "dzg_"
	maxKeyName = 100
)

// Key describes a key. Its secret cannot be read back.
type Key struct {
	ID     string    `json:"id"`
	Name   string    `json:"name"`
	Role   auth.Role `json:"role"`
	Tenant string    `json:"tenant,omitempty"`
	// Hint is the start of the secret, by which its holder can recognise it.
	Hint      string    `json:"hint"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	// LastUsedAt is right to about a minute.
	LastUsedAt time.Time `json:"last_used_at,omitzero"`
	RevokedAt  time.Time `json:"revoked_at,omitzero"`
	Stray      bool      `json:"stray,omitempty" doc:"A live runner or reviewer key that reaches every tenant, though nobody asked for that. Replace it."`
}

const keyColumns = `id, name, role, tenant, all_tenants, hint, created_at, created_by, last_used_at, revoked_at`

func scanKey(row db.Scanner) (k Key, err error) {
	var allTenants bool
	err = row.Scan(&k.ID, &k.Name, &k.Role, &k.Tenant, &allTenants, &k.Hint, db.Time(&k.CreatedAt), &k.CreatedBy, db.Time(&k.LastUsedAt), db.Time(&k.RevokedAt))
	k.Stray = k.Tenant == "" && !allTenants && servesOneTenant(k.Role) && k.RevokedAt.IsZero()
	return k, err
}

// CreateKey returns a new key and its secret. asked is a tenant, AllTenants, or "" for the usual one of the role.
// A tenant's admin makes keys of that tenant only.
func (s *Service) CreateKey(ctx context.Context, by auth.Principal, name string, role auth.Role, asked string) (_ Key, secret string, err error) {
	if err := by.Require(auth.ManageKeys); err != nil {
		return Key{}, "", err
	}
	tenant, err := s.tenantOfNewKey(by, role, asked)
	if err != nil {
		return Key{}, "", err
	}
	// 26 characters of base32 are 130 bits; the hint gives away characters beyond those.
	hint := keyPrefix + strings.ToLower(rand.Text()[:6])
	secret = hint + strings.ToLower(rand.Text())
	key := Key{
		ID: "key_" + xid.New().String(), Name: strings.TrimSpace(name), Role: role, Tenant: tenant, Hint: hint,
		CreatedAt: s.now().UTC().Truncate(time.Millisecond), CreatedBy: by.Name,
	}
	if err := s.checkKey(key); err != nil {
		return Key{}, "", err
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO api_keys (digest, `+keyColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL, NULL)`,
			digest(secret), key.ID, key.Name, key.Role, key.Tenant, asked == AllTenants, key.Hint, key.CreatedAt.UnixMilli(), key.CreatedBy)
		if err != nil {
			return err
		}
		return audit.Record(ctx, tx, audit.Entry{At: key.CreatedAt, By: by, Tenant: tenant, Action: "key.create", Subject: key.ID, After: key})
	})
	if err != nil {
		return Key{}, "", err
	}
	return key, secret, nil
}

func (s *Service) checkKey(k Key) error {
	if k.Name == "" || utf8.RuneCountInString(k.Name) > maxKeyName || strings.ContainsFunc(k.Name, unicode.IsControl) {
		return problem.New(problem.Invalid, "invalid_name",
			"A key needs a name of 1 to %d characters, on one line, that says who or what uses it.", maxKeyName)
	}
	if k.Tenant != "" && !s.hasTenant(k.Tenant) {
		return problem.New(problem.Invalid, "unknown_tenant", "There is no tenant %q. Add it under `tenants:` in dizgin.yaml.", k.Tenant)
	}
	return k.Role.Check()
}

// Keys returns a page of the keys that by manages, newest first, revoked ones included.
func (s *Service) Keys(ctx context.Context, by auth.Principal, paging listing.Paging) (listing.Page[Key], error) {
	if err := by.Require(auth.ManageKeys); err != nil {
		return listing.Page[Key]{}, err
	}
	var q listing.Query
	q.Given("tenant = ?", by.Tenant)
	q.Given("id < ?", paging.After)
	keys, err := db.All(ctx, s.db, scanKey, `SELECT `+keyColumns+` FROM api_keys`+q.Page("id DESC", paging), q.Args()...)
	return listing.Of(keys, paging, func(k Key) string { return k.ID }), err
}

// RevokeKey ends a key and its browser sessions. Revoking it again changes nothing.
func (s *Service) RevokeKey(ctx context.Context, by auth.Principal, id, reason string) (key Key, err error) {
	if err := by.Require(auth.ManageKeys); err != nil {
		return Key{}, err
	}
	err = s.db.Write(ctx, func(tx *db.Tx) error {
		before, err := scanKey(tx.QueryRow(ctx, `SELECT `+keyColumns+` FROM api_keys WHERE id = $1`+tx.ForUpdate(), id))
		if errors.Is(err, sql.ErrNoRows) || err == nil && !by.Sees(before.Tenant) {
			return problem.New(problem.NotFound, "not_found", "There is no key with that id.")
		}
		tx.AfterCommit(s.forgetKeys)
		if key = before; err != nil || !key.RevokedAt.IsZero() {
			return err
		}
		key.RevokedAt, key.Stray = s.now().UTC().Truncate(time.Millisecond), false
		if _, err := tx.Exec(ctx, `UPDATE api_keys SET revoked_at = $2 WHERE id = $1`, id, key.RevokedAt.UnixMilli()); err != nil {
			return err
		}
		if key.EndsSetUp() {
			if err := endSetUp(ctx, tx); err != nil {
				return err
			}
		}
		return audit.Record(ctx, tx, audit.Entry{
			At: key.RevokedAt, By: by, Tenant: key.Tenant, Action: "key.revoke", Subject: id, Reason: reason, Before: before, After: key,
		})
	})
	return key, err
}

// AllTenants is the tenant to ask for when a key is to serve every tenant, those added later too.
const AllTenants = "*"

// StrayAdvice says what to do about a stray key.
const StrayAdvice = "Replace it with a key of one tenant, or with one made for all tenants, and revoke it."

// servesOneTenant reports whether a role's keys belong to a tenant unless their maker says otherwise.
// Each other role has a job that takes a key without one: making keys, publishing workflows or scraping metrics.
func servesOneTenant(role auth.Role) bool { return role == auth.Runner || role == auth.Reviewer }

// tenantOfNewKey gives "" for a key that sees every tenant.
func (s *Service) tenantOfNewKey(by auth.Principal, role auth.Role, asked string) (string, error) {
	tenant, err := by.Scope(asked)
	switch {
	case tenant == AllTenants:
		return "", nil
	case tenant == "" && servesOneTenant(role):
		return s.defaultTenant, err
	}
	return tenant, err
}

// Reach says in words which tenants a key sees.
func (k Key) Reach() string {
	if k.Tenant == "" {
		return "all tenants"
	}
	return `the tenant "` + k.Tenant + `"`
}

// StrayKeys lists the stray keys that by manages, newest first.
func (s *Service) StrayKeys(ctx context.Context, by auth.Principal) ([]Key, error) {
	if err := by.Require(auth.ManageKeys); err != nil || by.Tenant != "" {
		return nil, err
	}
	keys, err := db.All(ctx, s.db, scanKey, `SELECT `+keyColumns+` FROM api_keys WHERE tenant = '' ORDER BY id DESC`)
	return slices.DeleteFunc(keys, func(k Key) bool { return !k.Stray }), err
}
