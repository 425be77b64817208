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

// Destination is one entry of the config's alerts.
type Destination struct {
	// id names it in the outbox, and place in the log. Neither gives away its address.
	id, place string
	address   string
	slack     bool
	signer    *webhooks.Webhook
	publicURL string
}

// Destinations reads the entries' secrets. Links in notices start with publicURL.
func Destinations(entries []config.Alert, publicURL string, getenv func(string) string) (all []*Destination, err error) {
	for i, entry := range entries {
		// A Slack entry is known by its variable, so that its waiting notices follow a rotated URL.
		digest := sha256.Sum256([]byte(entry.Webhook + entry.SlackURLEnv))
		d := &Destination{id: fmt.Sprintf("%x", digest[:12]), place: fmt.Sprintf("alerts[%d]", i), address: entry.Webhook, publicURL: publicURL}
		if slices.ContainsFunc(all, func(other *Destination) bool { return other.id == d.id }) {
			return nil, fmt.Errorf("the config's %s repeats an earlier entry; remove one of them", d.place)
		}
		if entry.SlackURLEnv != "" {
			d.slack, d.address = true, strings.TrimSpace(getenv(entry.SlackURLEnv))
			if u, err := url.Parse(d.address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
				return nil, fmt.Errorf("the config's %s.slack_url_env: set %s to the URL of a Slack incoming webhook", d.place, entry.SlackURLEnv)
			}
		}
		if entry.SecretEnv != "" {
			if d.signer, err = webhooks.NewWebhook(strings.TrimSpace(getenv(entry.SecretEnv))); err != nil {
				return nil, fmt.Errorf("the config's %s.secret_env: set %s to whsec_ and a base64 key, such as that of `openssl rand -base64 32`", d.place, entry.SecretEnv)
			}
		}
		all = append(all, d)
	}
	return all, nil
}

func (d *Destination) send(ctx context.Context, alert Alert) error {
	header, link := http.Header{"Content-Type": {"application/json"}}, d.publicURL+alert.Link
	if d.slack {
		body, err := json.Marshal(slackMessage(alert, link))
		if err == nil {
			_, err = outbound.Post(ctx, d.address, header, body)
		}
		return err
	}
	body, err := json.Marshal(webhookEvent(alert, link))
	if err != nil {
		return err
	}
	id, now := "msg_"+alert.ID+"_"+alert.Status, time.Now()
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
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

func webhookEvent(alert Alert, link string) object {
	at := alert.FiredAt
	if alert.Status == Cleared {
		at = alert.ClearedAt
	}
	return object{"type": "alert." + alert.Status, "timestamp": at, "data": struct {
		Alert
		URL string `json:"url"`
	}{alert, link}}
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackMessage keeps names in plain text, since gateway callers choose some: only Dizgin's own link is markup.
func slackMessage(alert Alert, link string) object {
	headline, detail := "Firing: "+alert.Title, alert.Message
	if alert.Status == Cleared {
		headline, detail = "Cleared: "+alert.Title, "While it fired: "+alert.Message
	}
	return object{"text": slackEscaper.Replace(headline), "mrkdwn": false, "unfurl_links": false, "blocks": []object{
		{"type": "section", "text": object{"type": "plain_text", "emoji": false, "text": slackEscaper.Replace(headline + "\n" + detail)}},
		{"type": "section", "text": object{"type": "mrkdwn", "verbatim": true, "text": "<" + slackEscaper.Replace(link) + "|Open in Dizgin>"}},
	}}
}
