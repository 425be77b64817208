package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/runs/query"
)

func TestCheckShowsTheGateThatAnMCPToolTakesFromItsName(t *testing.T) {
	c, err := config.Parse("dizgin.yaml", []byte(`
tools: {refund: {effect: irreversible}}
mcp: {billing: {url: "http://127.0.0.1:9/mcp", tools: {refund: {timeout: 5s}}}}`), func(string) string { return "" })
	require.NoError(t, err)
	served := checkedTools(c)[0]
	require.Equal(t, []any{"billing.refund", query.Always}, []any{served.Name, served.Gate})
}
