package api

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/dizgin/dizgin/internal/problem"
)

const (
	// A client is dropped if it takes no data for writeTimeout, or answers no ping for pongTimeout.
	writeTimeout = 10 * time.Second
	pongTimeout  = 3 * pingEvery
	closeTimeout = time.Second
	// Clients have nothing to say; what they send is ignored, up to this size.
	maxClientMessage = 1 << 10
)

// errSocket marks a failure of the connection, which is the client's business and not the log's.
var errSocket = errors.New("the websocket ended")

// socket is a websocket that only sends.
type socket struct {
	ws   *websocket.Conn
	conn *batchingConn
}

// openSocket gives neither a socket nor an error if the client left during the handshake. The caller has checked the origin.
func openSocket(w http.ResponseWriter, r *http.Request) (_ *socket, refusal error) {
	upgrader := websocket.Upgrader{
		HandshakeTimeout: writeTimeout, ReadBufferSize: 256, WriteBufferSize: 1 << 10,
		CheckOrigin: func(*http.Request) bool { return true },
		Error: func(_ http.ResponseWriter, _ *http.Request, _ int, cause error) {
			refusal = problem.New(http.StatusBadRequest, "not_a_websocket", "This route takes a websocket over HTTP/1.1 (%v).", cause)
		},
	}
	conn := &batchingConn{}
	ws, err := upgrader.Upgrade(hijacker{w, conn}, r, nil)
	if err != nil {
		return nil, refusal
	}
	return &socket{ws, conn}, nil
}

func failed(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(errSocket, err)
}

// listen answers pings and closes until the client goes or falls silent.
func (s *socket) listen() error {
	heard := func(string) error { return s.ws.SetReadDeadline(time.Now().Add(pongTimeout)) }
	s.ws.SetReadLimit(maxClientMessage)
	s.ws.SetPongHandler(heard)
	err := heard("")
	for err == nil {
		_, _, err = s.ws.NextReader()
	}
	return failed(err)
}

func (s *socket) send(messages [][]byte) error {
	s.conn.hold()
	var err error
	for i := 0; i < len(messages) && err == nil; i++ {
		err = s.ws.WriteMessage(websocket.TextMessage, messages[i])
	}
	return failed(errors.Join(err, s.conn.release()))
}

func (s *socket) ping() error {
	return failed(s.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(writeTimeout)))
}

// cutSoon frees a send that a stalled client holds up, leaving a healthy one time to be told why.
func (s *socket) cutSoon() { time.AfterFunc(closeTimeout, func() { s.conn.Close() }) }

func (s *socket) close(code int, reason string) {
	_ = s.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(closeTimeout)) // The client may be gone.
	s.conn.Close()
}

// batchingConn makes one write of the frames between hold and release. With many viewers, the system calls are most of the cost.
type batchingConn struct {
	net.Conn
	mu   sync.Mutex
	held *bytes.Buffer
	// broken is set once a write has failed, perhaps within a frame, after which no other may follow.
	broken error
}

var heldFrames = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (c *batchingConn) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = heldFrames.Get().(*bytes.Buffer)
}

func (c *batchingConn) Write(frame []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held != nil {
		return c.held.Write(frame)
	}
	return len(frame), c.write(frame)
}

func (c *batchingConn) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held
	c.held = nil
	err := errors.Join(c.SetWriteDeadline(time.Now().Add(writeTimeout)), c.write(held.Bytes()))
	held.Reset()
	heldFrames.Put(held)
	return err
}

func (c *batchingConn) write(frames []byte) error {
	if c.broken == nil {
		_, c.broken = c.Conn.Write(frames)
	}
	return c.broken
}

// hijacker hands the websocket library a batchingConn in place of the connection.
type hijacker struct {
	http.ResponseWriter
	conn *batchingConn
}

func (h hijacker) Hijack() (_ net.Conn, buffered *bufio.ReadWriter, err error) {
	h.conn.Conn, buffered, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return h.conn, buffered, err
}
