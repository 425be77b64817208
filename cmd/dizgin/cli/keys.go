package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/auth/access"
)

func keysCommand(a *app) *cobra.Command {
	return withList(a, "keys", "List, create and revoke API keys", listKeys, createKey(a), revokeKey(a))
}

func listKeys(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List keys, newest first", Args: cobra.NoArgs,
		RunE: a.usingAPI(reading, func(ctx context.Context, api *client.Client, _ []string) error {
			keys, err := client.List[access.Key](ctx, api, "/keys", nil, 0)
			if err != nil {
				return err
			}
			defer warnOfStrayKeys(a, keys)
			header := []string{"ID", "NAME", "ROLE", "TENANT", "STARTS WITH", "CREATED", "LAST USED", "REVOKED"}
			return printList(a, keys, "No keys. `dizgin keys create NAME --role ROLE` makes one.", header, func(k access.Key) []string {
				return []string{k.ID, k.Name, string(k.Role), cmp.Or(k.Tenant, "all"), k.Hint, moment(k.CreatedAt), moment(k.LastUsedAt), moment(k.RevokedAt)}
			})
		}),
	}
}

func warnOfStrayKeys(a *app, keys []access.Key) {
	for _, key := range keys {
		if key.Stray {
			a.sayf("Warning: the %s key %s (%s) was never given a tenant, so it reaches every one. %s", key.Role, key.ID, key.Name, access.StrayAdvice)
		}
	}
}

func createKey(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a key, and print it this once", Args: cobra.ExactArgs(1),
		Long: "Make a key. Its secret is all that goes to stdout, and cannot be read again.\n\n" +
			"Unless you choose, a runner or reviewer key belongs to the tenant `default`, and any other sees all tenants.\n\n" +
			"With no DIZGIN_URL this opens the config's database and needs no key, which is the way back in after\n" +
			"losing the last admin key. On SQLite, stop the server first.",
		Example: "  export DIZGIN_KEY=$(dizgin keys create owner --role admin)",
	}
	var role choice
	role.addFlag(cmd, "role", "", "what it may do", asStrings(auth.Roles())...)
	_ = cmd.MarkFlagRequired("role") // The flag exists.
	tenant := cmd.Flags().String("tenant", "", "the only tenant that it sees")
	all := cmd.Flags().Bool("all-tenants", false, "let it see every tenant, those added later too")
	cmd.MarkFlagsMutuallyExclusive("tenant", "all-tenants")
	cmd.RunE = a.usingAPI(reading, func(ctx context.Context, api *client.Client, args []string) error {
		if *all {
			*tenant = access.AllTenants
		}
		var made struct {
			access.Key
			Secret string `json:"key"`
		}
		if err := api.Post(ctx, "/keys", map[string]string{"name": args[0], "role": role.value, "tenant": *tenant}, &made); err != nil {
			return err
		}
		a.sayf("Made the %s key %s, for %s. Keep it now: it is not shown again.", made.Role, made.ID, made.Reach())
		return a.printf(made, "%s", made.Secret)
	})
	return cmd
}

func revokeKey(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID", Short: "Revoke a key, and end its sessions", Args: cobra.ExactArgs(1)}
	reason := reasonFlag(cmd)
	cmd.RunE = a.usingAPI(reading, func(ctx context.Context, api *client.Client, args []string) error {
		var key access.Key
		if err := api.Delete(ctx, client.Path("/keys/%s", args[0]), *reason, &key); err != nil {
			return err
		}
		return a.printf(key, "Revoked %s (%s).", key.ID, key.Name)
	})
	return cmd
}
