package demo_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestEachStoryEndsAsItSays(t *testing.T) {
	endings := map[string]string{
		"briefing": "succeeded", "triage": "succeeded", "review": "succeeded", "suppliers": "succeeded",
		"credit": "succeeded", "rate-limit": "succeeded", "by-position": "succeeded",
		"withdrawals": "waiting:review", "approval": "waiting:approval", "lost-reply": "waiting:effect_unknown",
		"stalled-review": "waiting:no_progress", "reworded-loop": "stopped:repeated_action", "ping-pong": "stopped:repeated_handoff",
		"broken-schema": "failed:contract_violation", "budget": "stopped:token_budget", "bad-rollout": "stopped:repeated_action",
		"refused": "failed:model_failed", "lost-record": "failed:merge_mismatch",
	}
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	service, admin := apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL))}).Runs, apptest.Admin
	for n, story := range demo.Stories() {
		version, err := service.Workflows.Publish(t.Context(), admin, story.Name, story.Source, true)
		require.NoError(t, err)
		started, err := service.Commands.Start(t.Context(), admin, runs.StartRequest{Workflow: story.Workflow, Version: version.Version, Tenant: story.Tenant, Input: story.Input(n)})
		require.NoError(t, err)
		t.Run(story.Name, func(t *testing.T) {
			t.Parallel()
			run, err := service.Reader.Await(t.Context(), admin, started.ID, apptest.Patience)
			require.NoError(t, err)
			ending := string(run.Status)
			if run.Reason != "" {
				ending += ":" + run.Reason
			}
			require.Equal(t, endings[story.Name], ending, run.Message+" "+run.Detail)

			switch output := gjson.ParseBytes(run.Output); story.Name {
			case "withdrawals":
				require.Len(t, output.Get("records").Array(), 34)
				require.Len(t, output.Get(`records.#(confidence=="low")#`).Array(), 5)
				require.Zero(t, run.Usage.DuplicateCalls)
			case "by-position":
				require.Positive(t, run.Usage.DuplicateCalls)
			case "review":
				require.Len(t, output.Get("evidence").Array(), 3)
			case "credit":
				require.True(t, output.Get("refunded").Bool())
			case "reworded-loop":
				require.LessOrEqual(t, run.Usage.Steps, 5)
			}
		})
	}
}
