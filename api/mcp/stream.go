package mcp

import (
	"net/http"
	"sync"
	"time"
)

// writeTimeout frees the request of a client that has stopped reading.
const writeTimeout = time.Minute

// stream is a response that the SDK writes events to. It lets comments in between them.
type stream struct {
	http.ResponseWriter
	mu     sync.Mutex
	closed bool
}

// Write sends its bytes at once.
func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, http.ErrHandlerTimeout
	}
	control := http.NewResponseController(s.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // It fails only if the client has gone.
	n, err := s.ResponseWriter.Write(p)
	if err == nil {
		err = control.Flush()
	}
	return n, err
}

// keepAlive keeps proxies and clients from cutting a request that has asked for no progress.
func (s *stream) keepAlive() { _, _ = s.Write([]byte(": waiting\n\n")) }

// close ends the response, which must not be written to once its handler has returned.
func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
