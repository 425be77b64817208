package api

import (
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAClientThatTakesNoDataIsDropped(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*socket)
		after     time.Duration
		cause     error
	}{
		"by the write deadline": {func(*socket) {}, writeTimeout, os.ErrDeadlineExceeded},
		"sooner at shutdown":    {(*socket).cutSoon, closeTimeout, io.ErrClosedPipe},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // Its clock is simulated.
				server, _ := net.Pipe()
				s, began := &socket{conn: &batchingConn{Conn: server}}, time.Now()
				c.meanwhile(s)
				s.conn.hold()
				_, err := s.conn.Write([]byte("a frame"))
				require.NoError(t, err)
				require.ErrorIs(t, s.conn.release(), c.cause)
				require.Equal(t, c.after, time.Since(began))
				_, err = s.conn.Write([]byte("a close frame"))
				require.ErrorIs(t, err, c.cause)
			})
		})
	}
}
