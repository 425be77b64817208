package web

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/llm/protocol"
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

	setup connectSetup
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
		return s.drawConnect(v, connection{form: form, keyID: v.who.ID, since: time.Now()})
	}
	return s.drawConnect(v, connection{form: form, keyID: form.made.ID, since: form.made.CreatedAt})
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
	c.setup = s.connectSetup(c.form.secret)
	again := pathWith(string(ui.Connect), "key", c.keyID, "since", strconv.FormatInt(c.since.Unix(), 10))
	return v.page(ui.Frame{Title: "Connect your agent", Section: ui.Connect, Live: ui.Live{URL: again}}, connectPage(c))
}

// connectSetup is the text to paste. sdk/python's tests take it from the page and run it.
type connectSetup struct {
	// variables is empty when the server has no provider.
	variables string
	recipes   []recipe
}

// recipe is how one kind of program attaches.
type recipe struct {
	ui.Option
	install, code, note string
}

const (
	adapterInstall = "pip install ./sdk/python  # in a checkout of Dizgin"
	adapterNote    = "Put your own tools in the two lists. An irreversible one waits for a person's approval; one that is not listed counts as a write."
	sdkNote        = "The variables are all that it needs. To name runs and have tools approved, see docs/python.md."

	adapterCode = `import dizgin.%[1]s
%[3]s
dizgin.%[1]s.attach(read=[search], irreversible=[refund])

with dizgin.run("support"):
    %[2]s
`
)

func (s setUpPages) connectSetup(secret string) connectSetup {
	byAPI := map[string][]string{}
	for _, provider := range s.settings.Providers() {
		byAPI[provider.API] = append(byAPI[provider.API], provider.Name)
	}
	if len(byAPI) == 0 {
		return connectSetup{}
	}
	adapter := func(module, label, imports, invoke string) recipe {
		return recipe{ui.Option{Value: module, Label: label}, adapterInstall, fmt.Sprintf(adapterCode, module, invoke, imports), adapterNote}
	}
	setup := connectSetup{
		variables: "export DIZGIN_URL=" + shellQuoted(s.PublicURL) + "\nexport DIZGIN_KEY=" + cmp.Or(secret, "YOUR_KEY") + "\n",
		recipes: []recipe{
			adapter("langgraph", "LangGraph", "", `graph.invoke({"messages": [("user", "Refund order 7.")]})`),
			adapter("crewai", "CrewAI", "", "crew.kickoff()"),
			adapter("openai_agents", "OpenAI Agents SDK", "from agents import Runner\n", `Runner.run_sync(agent, "Refund order 7.")`),
		},
	}
	for _, api := range protocol.APIs() {
		sdk, names, prefix := api.SDK, byAPI[api.Name], "export "+strings.ToUpper(api.Name)
		if len(names) == 0 {
			continue
		}
		setup.variables += prefix + "_API_KEY=$DIZGIN_KEY\n" +
			prefix + "_BASE_URL=$DIZGIN_URL/gateway/" + names[0] + sdk.Path + "\n"
		for _, other := range names[1:] {
			setup.variables += "# or: $DIZGIN_URL/gateway/" + other + sdk.Path + "\n"
		}
		setup.variables += sdk.Variables
		code := fmt.Sprintf(sdk.Example, cmp.Or(s.pricedModel(names[0]), sdk.Model))
		setup.recipes = append(setup.recipes, recipe{ui.Option{Value: api.Name, Label: sdk.Label}, "pip install " + api.Name, code, sdkNote})
	}
	return setup
}

// pricedModel is a model that the config names for that provider, or "".
func (s setUpPages) pricedModel(providerName string) string {
	for _, name := range s.settings.PricedModels() {
		if model, ok := strings.CutPrefix(name, providerName+"/"); ok {
			return model
		}
	}
	return ""
}

func shellQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (c connectSetup) options() (options []ui.Option) {
	for _, r := range c.recipes {
		options = append(options, r.Option)
	}
	return options
}
