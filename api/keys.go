package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/auth/access"
	"github.com/dizgin/dizgin/internal/listing"
)

// keyAPI makes and revokes keys.
type keyAPI struct{ access *access.Service }

func (a keyAPI) accessRoutes(to *API) {
	handle(to, op("GET /whoami", "whoami", "Say whose key this is"), whoami)
	handle(to, op("POST /keys", "create-key", "Make a key; its secret is shown this once"), a.createKey)
	handle(to, op("GET /keys", "list-keys", "List keys, newest first, revoked ones included"), a.listKeys)
	handle(to, op("DELETE /keys/{id}", "revoke-key", "Revoke a key, with its sessions and websockets"), a.revokeKey)
}

func whoami(_ context.Context, who auth.Principal, _ *none) (auth.Principal, error) { return who, nil }

type keyRequest struct {
	Name   string    `json:"name" doc:"Who or what uses it."`
	Role   auth.Role `json:"role" enum:"admin,operator,reviewer,viewer,runner"`
	Tenant string    `json:"tenant,omitempty" doc:"The only tenant that it sees, or * for all. Default: the caller's; else the tenant default for a runner or a reviewer, and all for the other roles."`
}

type newKey struct {
	access.Key
	Secret string `json:"key" doc:"It cannot be read again."`
}

func (a keyAPI) createKey(ctx context.Context, who auth.Principal, in *struct{ Body keyRequest }) (made newKey, err error) {
	made.Key, made.Secret, err = a.access.CreateKey(ctx, who, in.Body.Name, in.Body.Role, in.Body.Tenant)
	return made, err
}

func (a keyAPI) listKeys(ctx context.Context, who auth.Principal, in *Paging) (listing.Page[access.Key], error) {
	return a.access.Keys(ctx, who, in.paging())
}

type revokeInput struct {
	ID     string `path:"id" doc:"A key's id."`
	Reason string `query:"reason" doc:"Why, in up to 2,000 characters; kept in the audit log."`
}

func (a keyAPI) revokeKey(ctx context.Context, who auth.Principal, in *revokeInput) (access.Key, error) {
	return a.access.RevokeKey(ctx, who, in.ID, in.Reason)
}
