package engine_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/tests/apptest"
)

// replayAltered replays a run whose record has had a piece of one input replaced.
func replayAltered(t *testing.T, version int, was, now string) analyze.Replay {
	ctx := context.Background()
	app := apptest.Start(t, searching(apptest.Answer(`[]`), "", rewording))
	run := app.Run(solo("", "tools: [search]"), `{}`)
	calls := app.Provider.Calls()
	require.NoError(t, app.DB.Write(ctx, func(tx *db.Tx) error {
		var input []byte
		require.NoError(t, tx.QueryRow(ctx, `SELECT input FROM transitions WHERE state_version = $1`, version).Scan(&input))
		require.Contains(t, string(input), was)
		_, err := tx.Exec(ctx, `UPDATE transitions SET input = $1 WHERE state_version = $2`, bytes.Replace(input, []byte(was), []byte(now), 1), version)
		return err
	}))
	replay, err := app.Runs.Analyst.Replay(ctx, apptest.Admin, run.ID)
	require.NoError(t, err)
	require.False(t, replay.Identical)
	require.Equal(t, calls, app.Provider.Calls(), "a replay calls nothing")
	return replay
}

func TestAReplayShowsTheFirstEventThatDiffers(t *testing.T) {
	difference := replayAltered(t, 2, `"input":1000,`, `"input":2000,`).Difference
	require.EqualValues(t, 1000, difference.Recorded.Tokens.Input)
	require.EqualValues(t, 2000, difference.Replayed.Tokens.Input)
}

func TestARecordMadeUnderOtherRulesSaysSo(t *testing.T) {
	replay := replayAltered(t, 1, `"rules":`, `"rules":9`)
	require.True(t, replay.Incomparable)
	require.Nil(t, replay.Difference)
}
