package gateway_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/tests/apptest"
)

const compactPath = responsesPath + "/compact"

func TestACompactionIsMeteredAndItsRunGoesOn(t *testing.T) {
	var sent []string
	app := apptest.Start(t, apptest.Options{Model: costing(100, 10, func(r sim.Request) sim.Reply {
		if sent = append(sent, string(r.Body)); r.Compacts {
			return sim.Say("Two pages were read.")
		}
		return pages(2)(r)
	}), Config: "gateway: {limits: {cost_usd: 0.5}}"})
	for _, how := range []string{"input", "previous_response_id"} {
		p := newProgram(responsesAPI, app.Client, "Read by "+how)
		p.tool = page
		last := p.finish().OK()
		compacted := app.Do(http.MethodPost, compactPath, object{"model": "m", how: object{"input": p.items, "previous_response_id": last.JSON("id").Str}[how]}).OK()
		require.NotContains(t, sent[len(sent)-1], "max_output_tokens", "the endpoint takes no cap, even where a budget would set one")

		p.items, _ = p.turn(compacted)
		p.items, p.runs = append(p.items, user("Now the next ones.")), append(p.runs, runOf(compacted))
		p.finish().OK()
		usage := app.Get(p.run(t)).Usage
		require.Equal(t, []money.Micros{7 * 450, 0}, []money.Micros{usage.Cost, usage.EstimatedCost})
		app.RequireReplay(p.run(t))
	}
}

func TestACompactionNeedsRoomInTheBudgetAndAModelThatIsOn(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: "gateway: {limits: {cost_usd: 0.01}}"})
	request := object{"model": "m", "input": "Hi."}
	app.Do(http.MethodPost, responsesPath, request).OK()
	requireRefused(t, app.Do(http.MethodPost, compactPath, request), "cost_budget")
	setSwitch(app, "stop", "model", "main/m")
	requireRefused(t, app.Do(http.MethodPost, compactPath, request), "kill_switch")
	require.Equal(t, 1, app.Provider.Calls())
}
