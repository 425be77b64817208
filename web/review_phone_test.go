package web_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// heldProgram is an outside program whose refund the gateway holds, and the Slack channel that hears of it.
type heldProgram struct {
	*apptest.App
	t        *testing.T
	messages []map[string]any
	answers  chan apptest.Response
	slack    chan []byte
}

func newHeldProgram(t *testing.T, args string) *heldProgram {
	p := &heldProgram{t: t, answers: make(chan apptest.Response, 1), slack: make(chan []byte, 10)}
	slack := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.slack <- body
	}))
	t.Cleanup(slack.Close)
	p.App = apptest.Start(t, apptest.Options{
		Config: "tools: {refund: {effect: irreversible}}\nalerts: [{slack_url_env: SLACK, events: review.opened}]",
		Env:    map[string]string{"SLACK": slack.URL},
		Model: func(sim.Request) sim.Reply {
			return sim.Say("The mug came broken, so I will refund it.").And("refund", args)
		},
	})
	p.messages = []map[string]any{{"role": "user", "content": "My mug came <b>broken</b>. Please refund order A-7."}}
	return p
}

// link sends the conversation, and gives the address in the message that Slack gets.
func (p *heldProgram) link() string {
	go func() {
		answer, _ := p.Try("POST", "/gateway/main/v1/chat/completions", map[string]any{"model": "m", "messages": p.messages}, "X-Dizgin-Run", "support")
		p.answers <- answer
	}()
	apptest.Eventually(p.t, "Slack is told", func() bool { return len(p.slack) > 0 })
	message := <-p.slack
	require.NotContains(p.t, string(message), "A-7")
	link, _, _ := strings.Cut(gjson.GetBytes(message, "blocks.1.text.text").Str[1:], "|")
	return link
}

// onPhone follows a link in a browser that is not signed in.
func (p *heldProgram) onPhone(link string) *browsertest.Browser {
	b := browsertest.New(p.t)
	b.Viewport(browsertest.Phone)
	b.Go(link)
	b.Screenshot("phone-sign-in")
	b.Type("[name=key]", p.As(auth.Reviewer, "default").Key)
	b.Click("form button")
	b.WaitURL(link)
	b.WaitFor("#review[data-armed]")
	return b
}

func (p *heldProgram) released() string {
	return (<-p.answers).OK().JSON("choices.0.message.tool_calls.0.function.arguments").Str
}

func TestAReviewerFollowsANoticeOnAPhoneAndDecides(t *testing.T) {
	const args = `{"amount":30,"order":"A-7"}`
	p := newHeldProgram(t, args)
	for i := range 8 {
		id := fmt.Sprint("call_", i)
		p.messages = append(p.messages,
			map[string]any{"role": "assistant", "tool_calls": []any{map[string]any{
				"id": id, "type": "function", "function": map[string]string{"name": "find_order", "arguments": fmt.Sprintf(`{"page":%d}`, i)},
			}}},
			map[string]any{"role": "tool", "tool_call_id": id, "content": fmt.Sprintf("Page %d:\u202e ", i) + strings.Repeat("one mug, paid by card; ", 40) + "the end"})
	}
	b := p.onPhone(p.link())

	shown := b.Text("#conversation")
	for _, part := range []string{"My mug came <b>broken</b>.", "4 messages left out", "Result of find_order", `Page 7:\u202e`, "so I will refund it", "Calls refund"} {
		require.Contains(t, shown, part)
	}
	require.NotContains(t, shown, "Page 3")
	require.NotContains(t, shown, "the end")
	b.Inspect("review-conversation")
	b.Viewport(browsertest.Phone)
	b.Click("#conversation summary")
	b.WaitText("Page 3")
	require.False(t, browsertest.Eval[bool](b, `!!document.querySelector("#decide-retry")`))

	b.Click("#decide-approve")
	b.WaitFor("dialog[open]")
	b.Screenshot("phone-confirm")
	b.Click("dialog[open] [name=action]")
	b.WaitText("Decided: “Call refund as shown”")
	b.Screenshot("phone-decided")
	require.JSONEq(t, args, p.released())

	b.Go(p.Base + "/runs/" + p.Do("GET", "/api/v1/runs", nil).JSON("items.0.id").Str)
	b.WaitText("Answer handed to the program")
	require.NotContains(t, b.Text("main"), "role: assistant")
	b.Inspect("trace-released")
}

func TestAValueThatIsOneTextIsShownAndEditedAsLines(t *testing.T) {
	const code = "order = \"A-7\"\nif broken(order):\n    pay(order, 30)"
	p := newHeldProgram(t, code)
	b := p.onPhone(p.link())
	require.Equal(t, code, browsertest.Eval[string](b, `document.querySelector("textarea[name=value]").value`))
	b.Inspect("review-text")
	b.Viewport(browsertest.Phone)

	edited := strings.Replace(code, "30", "12", 1)
	b.Type("textarea[name=value]", edited)
	b.Click("#decide-edit")
	b.WaitFor("dialog[open]")
	require.Equal(t, edited, b.Text("dialog[open] pre"))
	b.Screenshot("phone-confirm-text")
	b.Click("dialog[open] [name=action]")
	require.Equal(t, edited, p.released())
}
