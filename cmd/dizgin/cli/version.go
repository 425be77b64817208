package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// versionOf falls back on the module's version, which `go install` records.
func versionOf(stamp string) string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		stamp = cmp.Or(stamp, info.Main.Version)
	}
	return cmp.Or(stamp, "dev")
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.printf(map[string]string{"version": a.version, "go": runtime.Version(), "platform": platform},
				"dizgin %s (%s, %s)", a.version, runtime.Version(), platform)
		},
	}
}
