package alerts_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/observe/alerts"
)

const secretPath = "/services/secret-token"

func finding(titles ...string) alerts.Judge {
	return func(context.Context, time.Time, map[alerts.Key]alerts.Alert) (found []alerts.Condition, _ error) {
		for _, title := range titles {
			found = append(found, alerts.Condition{Key: alerts.Key{Name: alerts.NoProgress, Subject: title}, Title: title, Link: "/runs?a=1&b=2"})
		}
		return found, nil
	}
}

// slack makes a board whose one destination is that handler.
func slack(t *testing.T, d *db.DB, receive http.HandlerFunc) (board *alerts.Board, deliver func() (logged string)) {
	server := httptest.NewServer(receive)
	t.Cleanup(server.Close)
	to := alerts.Destinations([]config.Alert{{SlackURLEnv: "SLACK"}})[0]
	require.NoError(t, to.Connect("https://dizgin.example", func(string) string { return server.URL + secretPath }))
	outbox := alerts.NewOutbox(d, to)
	board = alerts.NewBoard(outbox)
	return board, func() string {
		var log bytes.Buffer
		require.NoError(t, outbox.Deliver(t.Context(), to, alerts.Urgent, slog.New(slog.NewTextHandler(&log, nil))))
		return log.String()
	}
}

func history(t *testing.T, d *db.DB) []alerts.Alert {
	page, err := alerts.NewBoard(alerts.NewOutbox(d)).List(t.Context(), auth.Principal{Role: auth.Viewer}, alerts.Filter{Status: "all"})
	require.NoError(t, err)
	return page.Items
}

func TestANodeThatJudgedAnOlderStateChangesNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		board, now := alerts.NewBoard(alerts.NewOutbox(d)), time.Now()
		require.NoError(t, board.Update(t.Context(), now, func(ctx context.Context, at time.Time, firing map[alerts.Key]alerts.Alert) ([]alerts.Condition, error) {
			require.NoError(t, board.Update(ctx, now, finding("newer")))
			return finding("older")(ctx, at, firing)
		}))
		require.Len(t, history(t, d), 1)
		require.Equal(t, "newer", history(t, d)[0].Title)
	})
}

func TestALaggingClockDoesNotJudgeAnEarlierTime(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		board, due := alerts.NewBoard(alerts.NewOutbox(d)), time.Now().Truncate(time.Second)
		overdue := func(ctx context.Context, at time.Time, firing map[alerts.Key]alerts.Alert) ([]alerts.Condition, error) {
			if at.Before(due) {
				return nil, nil
			}
			return finding("overdue")(ctx, at, firing)
		}
		require.NoError(t, board.Update(t.Context(), due, overdue))
		require.NoError(t, board.Update(t.Context(), due.Add(-10*time.Second), overdue))
		require.Equal(t, alerts.Firing, history(t, d)[0].Status)
	})
}

func TestSlackGetsNamesAsText(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		bodies := make(chan []byte, 1)
		board, deliver := slack(t, d, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- body
		})
		require.NoError(t, board.Update(t.Context(), time.Now(), finding("<!channel> R&D")))
		require.Empty(t, deliver())
		message := gjson.ParseBytes(<-bodies)
		require.Equal(t, "Firing: &lt;!channel&gt; R&amp;D", message.Get("text").String())
		require.Equal(t, "plain_text", message.Get("blocks.0.text.type").String())
		require.NotContains(t, message.Get("blocks.0.text.text").String(), "<")
		require.Equal(t, "<https://dizgin.example/runs?a=1&amp;b=2|Open in Dizgin>", message.Get("blocks.1.text.text").String())
	})
}

func TestAFailureIsLoggedWithoutTheURLAndHoldsUpNoOtherAlert(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"a broken connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			dbtest.Each(t, func(t *testing.T, d *db.DB) {
				var accepted atomic.Int64
				board, deliver := slack(t, d, func(w http.ResponseWriter, r *http.Request) {
					if body, _ := io.ReadAll(r.Body); r.URL.Path == secretPath && strings.Contains(string(body), "stuck") {
						fail(w, r)
					} else {
						accepted.Add(1)
					}
				})
				require.NoError(t, board.Update(t.Context(), time.Now(), finding("stuck")))
				require.NoError(t, board.Update(t.Context(), time.Now(), finding("stuck", "fine")))
				logged := deliver()
				require.Contains(t, logged, "alerts[0]")
				require.NotContains(t, logged, "secret-token")
				require.Zero(t, accepted.Load())

				deliver()
				require.EqualValues(t, 1, accepted.Load())
				var row string
				require.NoError(t, d.QueryRow(t.Context(), `SELECT destination || subject FROM notices`).Scan(&row))
				require.Regexp(t, `^[0-9a-f]+no_progressstuck$`, row)
			})
		})
	}
}

func TestAMissingOrMalformedSecretIsNamedAndNotQuoted(t *testing.T) {
	for _, value := range []string{"", "not a secret-token!"} {
		for _, entry := range []config.Alert{{SlackURLEnv: "VARIABLE"}, {Webhook: "http://127.0.0.1/hook", SecretEnv: "VARIABLE"}} {
			err := alerts.Destinations([]config.Alert{entry})[0].Connect("", func(string) string { return value })
			require.ErrorContains(t, err, "set VARIABLE to")
			require.NotContains(t, err.Error(), "secret-token")
		}
	}
}
