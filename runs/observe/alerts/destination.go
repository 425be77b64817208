package alerts

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/httpx/outbound"
)

// Destination is the entries of the config's alerts that share an address and a tenant.
type Destination struct {
	// id names it in the outbox, and place in the log. Neither gives away its address.
	id, place string
	entries   []config.Alert
	slack     bool

	address   string
	signer    *webhooks.Webhook
	publicURL string
}

// Destinations can have notices queued for them. To be sent any, each needs Connect.
func Destinations(entries []config.Alert) (all []*Destination) {
	for i, entry := range entries {
		digest := sha256.Sum256([]byte(entry.Recipient()))
		id := fmt.Sprintf("%x", digest[:12])
		if at := slices.IndexFunc(all, func(d *Destination) bool { return d.id == id }); at >= 0 {
			all[at].entries = append(all[at].entries, entry)
		} else {
			all = append(all, &Destination{id: id, place: fmt.Sprintf("alerts[%d]", i), entries: []config.Alert{entry}, slack: entry.SlackURLEnv != ""})
		}
	}
	return all
}

// Connect reads the destination's secrets. Links in its notices start with publicURL.
func (d *Destination) Connect(publicURL string, getenv func(string) string) (err error) {
	entry := d.entries[0]
	d.address, d.publicURL = entry.Webhook, publicURL
	if d.slack {
		d.address = strings.TrimSpace(getenv(entry.SlackURLEnv))
		if u, err := url.Parse(d.address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("the config's %s.slack_url_env: set %s to the URL of a Slack incoming webhook", d.place, entry.SlackURLEnv)
		}
	}
	if entry.SecretEnv != "" {
		if d.signer, err = webhooks.NewWebhook(strings.TrimSpace(getenv(entry.SecretEnv))); err != nil {
			return fmt.Errorf("the config's %s.secret_env: set %s to whsec_ and a base64 key, such as that of `openssl rand -base64 32`", d.place, entry.SecretEnv)
		}
	}
	return nil
}

func (d *Destination) wants(event config.Event, tenant, risk string) bool {
	return slices.ContainsFunc(d.entries, func(entry config.Alert) bool { return entry.Wants(event, tenant, risk) })
}

func (d *Destination) send(ctx context.Context, n notice) error {
	content, err := d.content(n)
	if err != nil {
		return err
	}
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	header, id, now := http.Header{"Content-Type": {"application/json"}}, "msg_"+n.id, time.Now()
	if !d.slack {
		header.Set(webhooks.HeaderWebhookID, id)
		header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	}
	if d.signer != nil {
		signature, err := d.signer.Sign(id, now, body)
		if err != nil {
			return err
		}
		header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	_, err = outbound.Post(ctx, d.address, header, body)
	return err
}

type object = map[string]any

func (d *Destination) content(n notice) (object, error) {
	if n.event == config.AlertChanged {
		var alert Alert
		err := json.Unmarshal(n.body, &alert)
		return d.alertContent(alert), err
	}
	var told news
	if err := json.Unmarshal(n.body, &told); err != nil {
		return nil, err
	}
	words := told.wording(n.event)
	if d.slack {
		return d.slackMessage(words), nil
	}
	return object{"type": n.event, "timestamp": told.At, "data": struct {
		news
		wording
		URL string `json:"url"`
	}{told, words, d.publicURL + words.Link}}, nil
}

func (d *Destination) alertContent(alert Alert) object {
	at, words := alert.FiredAt, wording{"Firing: " + alert.Title, alert.Message, alert.Link}
	if alert.Status == Cleared {
		at, words = alert.ClearedAt, wording{"Cleared: " + alert.Title, "While it fired: " + alert.Message, alert.Link}
	}
	if d.slack {
		return d.slackMessage(words)
	}
	return object{"type": "alert." + alert.Status, "timestamp": at, "data": struct {
		Alert
		URL string `json:"url"`
	}{alert, d.publicURL + alert.Link}}
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// mostSlackText is Slack's limit on the text of a section. A longer one would be refused at every attempt.
const mostSlackText = 3000

// slackMessage keeps names in plain text, since gateway callers choose some: only Dizgin's own link is markup.
func (d *Destination) slackMessage(words wording) object {
	text := fmt.Sprintf("%.*s", mostSlackText, slackEscaper.Replace(words.Title+"\n"+words.Message))
	return object{"text": slackEscaper.Replace(words.Title), "mrkdwn": false, "unfurl_links": false, "blocks": []object{
		{"type": "section", "text": object{"type": "plain_text", "emoji": false, "text": text}},
		{"type": "section", "text": object{"type": "mrkdwn", "verbatim": true, "text": "<" + slackEscaper.Replace(d.publicURL+words.Link) + "|Open in Dizgin>"}},
	}}
}
