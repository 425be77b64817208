package access

import (
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
)

// SetUp is whoever followed a link that a server printed for want of an admin. Such links, and
// the sessions made from them, work on every node until there is an admin, and never again.
func SetUp() auth.Principal {
	return auth.Principal{ID: "set-up", Name: "set-up link", Role: auth.Admin}
}

// BeginSetUp returns the token of a link for SetUp, or "" if there is an admin. A server calls it as it starts.
func (s *Service) BeginSetUp(ctx context.Context) (token string, err error) {
	switch has, err := s.hasAdmin(ctx); {
	case err != nil:
		return "", err
	case has:
		return "", s.db.Write(ctx, func(tx *db.Tx) error { return endSetUp(ctx, tx) })
	}
	return s.NewLink(ctx, SetUp())
}

// endSetUp keeps the links and sessions that an admin has ended from working again once that admin is gone.
func endSetUp(ctx context.Context, tx *db.Tx) error {
	_, err := tx.Exec(ctx, `DELETE FROM sessions WHERE principal_id = $1`, SetUp().ID)
	return err
}

// EndsSetUp reports whether the key can make any other key.
func (k Key) EndsSetUp() bool { return k.Role == auth.Admin && k.Tenant == "" }

// hasAdmin reports whether anyone can make any key: with a stored one, the environment's, or by single sign-on.
func (s *Service) hasAdmin(ctx context.Context) (has bool, err error) {
	givesAdmin := func(rule GroupRule) bool { return rule.Role == auth.Admin && rule.Tenant == "" }
	if s.adminKey != "" || s.sso != nil && slices.ContainsFunc(s.sso.config.Groups, givesAdmin) {
		return true, nil
	}
	err = s.db.QueryRow(ctx, `SELECT count(*) > 0 FROM api_keys WHERE tenant = '' AND role = $1 AND revoked_at IS NULL`, auth.Admin).Scan(&has)
	return has, err
}
