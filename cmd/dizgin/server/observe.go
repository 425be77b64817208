package server

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/runs/observe/alerts"
	"github.com/dizgin/dizgin/runs/observe/metrics"
	"github.com/dizgin/dizgin/runs/observe/spans"
)

// observe attaches what watches the runs from outside: alerts, exported traces and metrics.
// An idle node sends nothing, so it needs none of their secrets.
func (s *Server) observe(ctx context.Context) (err error) {
	if s.Idle {
		s.Alerts = alerts.NewBoard(s.DB)
	} else if err := s.raiseAlerts(ctx); err != nil {
		return err
	}
	measured := metrics.Options{
		DB: s.DB, Store: s.Runs.Store, Costs: s.Runs.Costs, Queue: s.Runs.Queue, Switches: s.Parts.Switches,
		Tenants: s.Config.TenantNames(), Pools: s.Engine.Pools, Alerts: s.Alerts, Log: s.Log,
	}
	if !s.Idle && s.Config.OTLP != nil {
		if measured.Spans, err = spans.Start(*s.Config.OTLP, s.Version, s.Getenv, s.Log); err != nil {
			return err
		}
		s.onClose(measured.Spans.Close)
		spans.Export(s.Runs.Store, s.Parts.Providers, measured.Spans)
	}
	s.Metrics = metrics.New(measured)
	return nil
}

func (s *Server) raiseAlerts(ctx context.Context) error {
	destinations, err := alerts.Destinations(s.Config.Alerts, s.PublicURL, s.Getenv)
	if err != nil {
		return err
	}
	s.Alerts = alerts.NewBoard(s.DB, destinations...)
	s.Monitor = alerts.NewMonitor(alerts.Sources{
		Store: s.Runs.Store, Versions: s.Runs.Versions, Ledger: s.Runs.Ledger, Queue: s.Runs.Queue, Tenants: s.Config.TenantNames(),
	}, s.Alerts)
	s.every(alerts.Every, "evaluate alerts", s.Monitor.Evaluate)
	s.onClose(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		if err := s.Monitor.Save(ctx); err != nil {
			s.Log.Warn("save the counts of the last runs for alerts", "error", err)
		}
	})
	for _, to := range destinations {
		s.every(time.Second, "deliver alerts", func(ctx context.Context) error { return s.Alerts.Deliver(ctx, to, s.Log) })
	}
	s.every(time.Hour, "drop undeliverable alerts", func(ctx context.Context) error { return s.Alerts.DropStale(ctx, s.Log) })
	return nil
}
