package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/dizgin/dizgin/internal/suggest"
)

// Event is something that a destination can be told of.
type Event string

// The events.
const (
	AlertChanged Event = "alert"
	ReviewOpened Event = "review.opened"
	ReviewClosed Event = "review.closed"
	RunEnded     Event = "run.ended"
)

// Alert is one entry of `alerts:`, with either Webhook or SlackURLEnv.
type Alert struct {
	Webhook     string   `yaml:"webhook" doc:"A URL to which notices are POSTed as JSON."`
	SecretEnv   string   `yaml:"secret_env" doc:"The environment variable that holds the webhook's signing secret (Standard Webhooks, whsec_...)."`
	SlackURLEnv string   `yaml:"slack_url_env" doc:"Instead of webhook: the environment variable that holds a Slack incoming webhook's URL."`
	Events      []string `yaml:"events" doc:"What it is told of: any of alert, review.opened, review.closed and run.ended. Default: alert."`
	Tenant      string   `yaml:"tenant" doc:"Tell it only of this tenant. Default: every tenant."`
	Risk        []string `yaml:"risk" doc:"Tell it only of review items of these risks: any of low, medium and high. Default: every risk."`
}

// Takes reports whether the entry asks for an event, of some tenant and risk.
func (a Alert) Takes(event Event) bool {
	return slices.Contains(a.Events, string(event)) || len(a.Events) == 0 && event == AlertChanged
}

// Wants reports whether the entry asks for that very notice. risk is empty unless it is about a review item.
func (a Alert) Wants(event Event, tenant, risk string) bool {
	return a.Takes(event) && (a.Tenant == "" || a.Tenant == tenant) && (risk == "" || len(a.Risk) == 0 || slices.Contains(a.Risk, risk))
}

// Recipient is the same for the entries that share an address and a tenant, wherever they stand in the file.
// A Slack entry is known by its variable, so that its waiting notices follow a rotated URL.
func (a Alert) Recipient() string {
	if a.Tenant == "" {
		return a.Webhook + a.SlackURLEnv
	}
	return a.Webhook + a.SlackURLEnv + "\n" + a.Tenant
}

func (k *checker) alerts() {
	for i, alert := range k.Alerts {
		path := fmt.Sprintf("alerts[%d]", i)
		if (alert.Webhook == "") == (alert.SlackURLEnv == "") {
			k.fail(path, "needs either webhook or slack_url_env")
		}
		if alert.SecretEnv != "" && alert.Webhook == "" {
			k.fail(path+".secret_env", "signs only a webhook")
		}
		k.httpURL(path+".webhook", alert.Webhook)
		k.variable(path+".secret_env", alert.SecretEnv)
		k.variable(path+".slack_url_env", alert.SlackURLEnv)
		k.someOf(path+".events", alert.Events, string(AlertChanged), string(ReviewOpened), string(ReviewClosed), string(RunEnded))
		k.someOf(path+".risk", alert.Risk, "low", "medium", "high")
		if len(alert.Risk) > 0 && !alert.Takes(ReviewOpened) && !alert.Takes(ReviewClosed) {
			k.fail(path+".risk", "chooses among review items, so events must have review.opened or review.closed")
		}
		// A tenant that was left blank must not come to mean all of them.
		if k.file.Has(path+".tenant") || k.file.Blank(path+".tenant") {
			k.tenant(path+".tenant", alert.Tenant)
		}
		switch first := slices.IndexFunc(k.Alerts[:i], func(a Alert) bool { return a.Recipient() == alert.Recipient() }); {
		case first < 0:
		case reflect.DeepEqual(k.Alerts[first], alert):
			k.fail(path, "repeats alerts[%d]; remove one of them", first)
		case k.Alerts[first].SecretEnv != alert.SecretEnv:
			k.fail(path, "has the address and tenant of alerts[%d], so it needs the same secret_env", first)
		}
	}
}

// someOf checks a list of choices. An empty one is refused, because it could mean none or all.
func (k *checker) someOf(path string, given []string, known ...string) {
	if given != nil && len(given) == 0 {
		k.fail(path, "is empty; leave it out for the default, or choose from %s", suggest.List(known))
	}
	for i, value := range given {
		at := fmt.Sprintf("%s[%d]", path, i)
		if !k.file.Has(at) {
			at = path // A lone value stands for a list of one.
		}
		if !slices.Contains(known, value) {
			k.fail(at, "cannot be %.64q%s", value, suggest.Hint(value, known))
		}
	}
}
