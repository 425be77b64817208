package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/observe/hub"
)

const (
	// recheckEvery bounds how long a socket outlives its key or session.
	recheckEvery = 2 * time.Second
	pingEvery    = 20 * time.Second
)

var errSignedOut = errors.New("the key was revoked, or the session has ended")

// streamAPI sends events over websockets.
type streamAPI struct {
	*API
	hub *hub.Hub
}

func (a streamAPI) streamRoutes(to *API) {
	o := op("GET /stream", "stream", "Follow a run's events, or changes to all runs, over a websocket")
	o.DefaultStatus = http.StatusSwitchingProtocols
	o.Description = "With `run`, each message is an Event; connect again with the last `seq` as `after` to get each once and in order. " +
		"Without it, each message is a root Run without `output` or `detail`, sent when its status changes and twice a second while its usage does."
	handleRaw(to, o, nil, nil, a.stream)
}

type streamInput struct {
	Run string `query:"run" doc:"A run's id. Default: all the runs that you see."`
	Cursor
}

func (a streamAPI) stream(w http.ResponseWriter, r *http.Request, who auth.Principal, in *streamInput) error {
	if err := a.door.SameOrigin(r); err != nil {
		return err
	}
	viewer, err := a.join(r.Context(), who, in)
	if err != nil {
		return err
	}
	defer viewer.Leave()
	s, err := openSocket(w, r)
	if s == nil {
		return err
	}

	live, stop := a.untilStopping(context.WithoutCancel(r.Context()))
	defer stop()
	live, end := context.WithCancelCause(live)
	defer end(nil)
	go func() { end(s.listen()) }()
	go func() { end(a.keep(s, r.WithContext(live))) }()
	context.AfterFunc(live, s.cutSoon)

	s.close(a.farewell(live, viewer.Follow(live, s.send)))
	return nil
}

func (a streamAPI) join(ctx context.Context, who auth.Principal, in *streamInput) (*hub.Viewer, error) {
	if in.Run == "" {
		return a.hub.Overview(who)
	}
	return a.hub.Trace(ctx, who, in.Run, in.After)
}

// keep pings a socket until its request ends, or its caller would no longer be let in.
func (a streamAPI) keep(s *socket, r *http.Request) error {
	recheck, ping := time.Tick(recheckEvery), time.Tick(pingEvery)
	for {
		select {
		case <-r.Context().Done():
			return nil
		case <-ping:
			if err := s.ping(); err != nil {
				return err
			}
		case <-recheck:
			if a.stillLetIn(r) != nil {
				return errSignedOut
			}
		}
	}
}

// farewell gives the close code and reason for what ended a stream.
func (a streamAPI) farewell(live context.Context, cause error) (code int, reason string) {
	switch {
	case a.stopping.Err() != nil:
		return websocket.CloseGoingAway, "the node is shutting down"
	case errors.Is(cause, errSignedOut):
		return websocket.ClosePolicyViolation, cause.Error()
	case errors.Is(cause, hub.ErrMissed):
		return websocket.CloseTryAgainLater, cause.Error()
	case errors.Is(cause, errSocket):
		return websocket.CloseNormalClosure, ""
	}
	return websocket.CloseInternalServerErr, a.door.Explain(live, "stream", cause).Code
}
