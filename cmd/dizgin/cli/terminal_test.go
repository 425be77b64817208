package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSafeWriterIsNotFooledByWhereWritesAreCut(t *testing.T) {
	const text = "ğ\u009b界\x1b\xff\t🙂\n"
	for cut := range len(text) {
		var out strings.Builder
		w := &safeWriter{to: &out}
		for _, part := range []string{text[:cut], text[cut:]} {
			_, err := w.Write([]byte(part))
			require.NoError(t, err)
		}
		require.Equal(t, "ğ\\u009b界\\u001b\ufffd\t🙂\n", out.String())
	}
}

func TestOtherOutputClearsTheStatusLine(t *testing.T) {
	var out strings.Builder
	status := &statusLine{to: &out, live: true}
	status.show("running")
	_, err := status.Write([]byte("Done.\n"))
	require.NoError(t, err)
	require.Equal(t, "\r\rrunning\r       \rDone.\n", out.String())
}
