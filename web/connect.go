package web

import (
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/web/ui"
)

// connection is what the "connect your agent" page shows.
type connection struct {
	who     auth.Principal
	tenants []string
	form    keyForm

	// keyID is the key whose first run, since that time, the page waits for.
	keyID string
	since time.Time
	run   *view.Run

	setup  connectSetup
	guards guards
	// recipe is the one that was chosen when the key was made.
	recipe string
}

func (c connection) chosenRecipe() string {
	chosen := slices.IndexFunc(c.setup.recipes, func(r recipe) bool { return r.Value == c.recipe })
	return c.setup.recipes[max(chosen, 0)].Value
}

func (s setUpPages) showConnect(v *visit) error {
	c := connection{form: keyForm{name: "my-agent"}, keyID: v.who.ID, since: time.Now()}
	if seconds, err := strconv.ParseInt(v.query("since"), 10, 64); err == nil && v.query("key") != "" {
		c.keyID, c.since = v.query("key"), time.Unix(seconds, 0)
	}
	return s.drawConnect(v, c)
}

func (s setUpPages) makeRunnerKey(v *visit, typed url.Values) error {
	form, err := s.makeKey(v, typed, auth.Runner)
	if err != nil {
		return err
	}
	if form.failure != "" {
		return s.drawConnect(v, connection{form: form, recipe: typed.Get("recipe"), keyID: v.who.ID, since: time.Now()})
	}
	return s.drawConnect(v, connection{form: form, recipe: typed.Get("recipe"), keyID: form.made.ID, since: form.made.CreatedAt})
}

func (s setUpPages) drawConnect(v *visit, c connection) error {
	c.who, c.tenants = v.who, s.settings.TenantNames(v.who)
	found, err := s.reader.List(v.ctx, v.who, query.Filter{StartedBy: c.keyID, Kind: kernel.Guarded, From: c.since, Paging: listing.Paging{Limit: 1}})
	if err != nil {
		return err
	}
	if len(found.Items) > 0 {
		c.run = &found.Items[0]
	}
	tenant := c.form.tenant
	if c.form.secret != "" {
		tenant = c.form.made.Tenant
	}
	if c.guards, err = s.guardsOf(v, tenant); err != nil {
		return err
	}
	c.setup = s.connectSetup(c.form.secret, len(c.guards.served) > 0)
	again := pathWith(string(ui.Connect), "key", c.keyID, "since", strconv.FormatInt(c.since.Unix(), 10))
	return v.page(ui.Frame{Title: "Connect your agent", Section: ui.Connect, Live: ui.Live{URL: again}}, connectPage(c))
}
