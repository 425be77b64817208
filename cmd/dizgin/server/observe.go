package server

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/runs/observe/alerts"
	"github.com/dizgin/dizgin/runs/observe/metrics"
	"github.com/dizgin/dizgin/runs/observe/monitor"
	"github.com/dizgin/dizgin/runs/observe/otlp"
	"github.com/dizgin/dizgin/runs/observe/spans"
)

// observe attaches what watches the runs from outside: alerts, exported traces and metrics.
// An idle node sends nothing, so it needs none of their secrets.
func (s *Server) observe(ctx context.Context) (err error) {
	measured := metrics.Options{Runs: s.Runs, Pools: s.Engine.Pools, Alerts: alerts.Board{DB: s.DB}, Log: s.Log}
	if !s.Idle {
		if measured.Alerts.Destinations, err = alerts.Destinations(s.Config.Alerts, s.PublicURL, s.Getenv); err != nil {
			return err
		}
		s.raiseAlerts(ctx, measured.Alerts)
	}
	if !s.Idle && s.Config.OTLP != nil {
		if measured.Spans, err = otlp.Start(*s.Config.OTLP, s.Version, s.Getenv, s.Log); err != nil {
			return err
		}
		s.onClose(measured.Spans.Close)
		spans.Export(s.Runs, measured.Spans)
	}
	s.Metrics = metrics.New(measured)
	return nil
}

func (s *Server) raiseAlerts(ctx context.Context, board alerts.Board) {
	s.Monitor = monitor.New(s.Runs, board)
	s.every(monitor.Every, "evaluate alerts", s.Monitor.Evaluate)
	s.onClose(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		if err := s.Monitor.Save(ctx); err != nil {
			s.Log.Warn("save the counts of the last runs for alerts", "error", err)
		}
	})
	for _, to := range board.Destinations {
		s.every(time.Second, "deliver alerts", func(ctx context.Context) error { return board.Deliver(ctx, to, s.Log) })
	}
	s.every(time.Hour, "drop undeliverable alerts", func(ctx context.Context) error { return board.DropStale(ctx, s.Log) })
}
