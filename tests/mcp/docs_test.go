package mcp

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/tests/apptest"
)

func TestTheManualsSnippetsWaitOnARefund(t *testing.T) {
	page, err := os.ReadFile("../../docs/mcp.md")
	require.NoError(t, err)
	for _, language := range []string{"python", "js"} {
		t.Run(language, func(t *testing.T) {
			app := apptest.Start(t, shop(""))
			_, snippet, _ := strings.Cut(string(page), "```"+language+"\n")
			snippet, _, _ = strings.Cut(snippet, "```")
			snippet = strings.ReplaceAll(snippet, "http://127.0.0.1:7420", app.URL)
			var cmd *exec.Cmd
			if language == "python" {
				cmd = exec.CommandContext(t.Context(), python(t, "main"), "-c", "import asyncio\nasync def main(key):\n    "+
					strings.ReplaceAll(snippet, "\n", "\n    ")+"print(result)\nasyncio.run(main('"+app.Key+"'))")
			} else {
				cmd = exec.CommandContext(t.Context(), node(t), "--input-type=module", "-e",
					"const key = '"+app.Key+"';\n"+snippet+"console.log(result); await client.close();")
			}
			var output strings.Builder
			cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "js", onlyPath(), &output, t.Output()
			require.NoError(t, cmd.Start())
			decide(t, app.Client, "approve", nil)
			require.NoError(t, cmd.Wait())
			require.Contains(t, output.String(), "A-70412")
			require.Len(t, refunds(app.Tools), 1)
		})
	}
}
