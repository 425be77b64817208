package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/cmd/dizgin/server"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/auth/access"
	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
)

// nodeMode is how much a node does when a command starts one for itself, as it does without DIZGIN_URL.
type nodeMode int

const (
	// reading needs none of the tools' secrets and starts no MCP server. It must decide nothing about a run.
	reading nodeMode = iota
	// deciding takes commands, and leaves the calls that follow from them to a later node.
	deciding
	// continuing calls models and tools, for every unfinished run in the database.
	continuing
	// working also makes the database if there is none.
	working
)

// connect gives a client of the server at DIZGIN_URL, or else of a node in that mode on the config's database.
func (a *app) connect(ctx context.Context, mode nodeMode) (*client.Client, error) {
	if address := a.getenv(client.URLVariable); address != "" {
		return client.New(address, a.getenv(client.KeyVariable))
	}
	c, err := a.loadConfig()
	if err == nil && mode != working {
		err = requireDatabase(c.Database)
	}
	if err != nil {
		return nil, err
	}
	return a.startLocal(ctx, c, mode)
}

// requireDatabase keeps a command that was typed in the wrong folder from making an empty database there,
// and a backup from copying a damaged one.
func requireDatabase(location string) error {
	if db.IsPostgres(location) {
		return nil
	}
	switch err := db.CheckFile(context.Background(), location); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("There is no database at %s, and %s is not set.\nTo use a server, set %[2]s and %s. To use another folder's database, give its --config. `dizgin serve` makes a new one.",
			location, client.URLVariable, client.KeyVariable)
	case err != nil:
		return fmt.Errorf("open the database %s: %w", location, err)
	}
	return nil
}

// startLocal serves the API on a free loopback port, with a key that only this process knows.
func (a *app) startLocal(ctx context.Context, c *config.Config, mode nodeMode) (*client.Client, error) {
	a.servedAt = usualURL(c)
	c.Listen, c.PublicURL, c.TLS, c.OIDC = freePort, "", nil, nil
	if mode == reading {
		c.Tools, c.MCP = nil, nil
	}
	key := rand.Text()
	options := server.Options{
		Config: c, Getenv: a.getenvWith(access.AdminKeyVariable, key), Log: a.logger(slog.LevelWarn), Version: a.version, Idle: mode < continuing,
		LinksTo: a.servedAt,
	}
	if mode == working && !db.IsPostgres(c.Database) {
		options.BeforeWork = a.sayUnfinished
	}
	node, err := server.Start(ctx, options)
	if errors.Is(err, db.ErrInUse) {
		return nil, fmt.Errorf("Another Dizgin process holds %s. Stop it, or if it is `dizgin serve`, go through it:\n\n  export %s=%s %s=YOUR_KEY\n",
			c.Database, client.URLVariable, a.servedAt, client.KeyVariable)
	} else if err != nil {
		return nil, err
	}
	a.local = node
	a.onExit(func() {
		if err := shutDown(a, node, drainTime); err != nil {
			a.sayf("%v", err)
		}
	})
	api, err := client.New(node.URL, key)
	if err == nil {
		a.onExit(api.Close)
	}
	return api, err
}

// sayUnfinished names the earlier runs that this process's own node will spend on too.
// It must look before the node works, or a quick run would be over unannounced.
func (a *app) sayUnfinished(ctx context.Context, services runs.Services) error {
	const mostNamed = 5
	for _, filter := range []query.Filter{{Status: kernel.Queued}, {Status: kernel.Running}, {WaitsOn: kernel.OnRetry}} {
		filter.Kind, filter.Limit = kernel.Hosted, mostNamed
		unfinished, err := services.Reader.List(ctx, auth.Principal{Role: auth.Viewer}, filter)
		if err != nil {
			return err
		}
		for _, run := range unfinished.Items {
			a.sayf("The earlier run %s of %s was left unfinished, and goes on beside this one.", run.ID, run.Workflow)
		}
	}
	return nil
}

// usualURL is where `dizgin serve` would be found with this config.
func usualURL(c *config.Config) string {
	switch {
	case c.PublicURL != "":
		return c.PublicURL
	case c.TLS != nil:
		return "https://" + c.Listen
	}
	return "http://" + c.Listen
}

// getenvWith is the environment with one variable replaced.
func (a *app) getenvWith(variable, value string) func(string) string {
	return func(name string) string {
		if name == variable {
			return value
		}
		return a.getenv(name)
	}
}

// usingAPI makes a command's RunE from what it does with a client.
func (a *app) usingAPI(mode nodeMode, do func(ctx context.Context, api *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		api, err := a.connect(cmd.Context(), mode)
		if err != nil {
			return err
		}
		return do(cmd.Context(), api, args)
	}
}
