package cli

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/runs/analyze"
)

func replayCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "replay RUN", Short: "Decide a run again from its record, calling nothing", Args: cobra.ExactArgs(1),
		Long: "Decide a run again from its record, calling no model and no tool. Exits 1 at the first difference.",
		RunE: a.usingAPI(reading, func(ctx context.Context, api *client.Client, args []string) error {
			var replay analyze.Replay
			if err := api.Post(ctx, client.Path("/runs/%s/replay", args[0]), nil, &replay); err != nil {
				return err
			}
			if replay.Identical {
				return a.printf(replay, "Identical: %s", replay.Message)
			}
			var err error
			if d := replay.Difference; d != nil {
				recorded, _ := json.Marshal(d.Recorded) // Both have just been decoded from JSON.
				replayed, _ := json.Marshal(d.Replayed)
				err = a.printFields(replay, "Recorded", string(recorded), "Replayed", string(replayed))
			} else if a.asJSON {
				err = a.printJSON(replay)
			}
			return errors.Join(err, errors.New(replay.Message))
		}),
	}
}
