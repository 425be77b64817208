package server

import (
	"context"
	"net/http"
	"net/netip"

	"github.com/go-chi/chi/v5"

	"github.com/dizgin/dizgin/api"
	"github.com/dizgin/dizgin/api/gateway"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/runs/observe/hub"
	"github.com/dizgin/dizgin/web"
)

// Doors is what serves HTTP.
type Doors struct {
	Door   *door.Door
	Router chi.Router
	Hub    *hub.Hub
	// Metrics is set by observe.
	Metrics http.Handler
}

// openDoors mounts the API, the gateway and the pages.
func (s *Server) openDoors(context.Context) (err error) {
	var proxies []netip.Prefix
	for _, network := range s.Config.TrustedProxies {
		proxies = append(proxies, network.Prefix)
	}
	if s.Door, err = door.New(door.Options{Access: s.Access, TrustedProxies: proxies, PublicURL: s.PublicURL, Log: s.Log}); err != nil {
		return err
	}
	s.Hub = hub.New(s.Runs, s.Log)
	s.onClose(s.Hub.Close)
	s.Router = chi.NewRouter()
	s.Router.Use(s.Door.Every, gateway.Signpost)

	services := api.Options{
		Door: s.Door, Runs: s.Runs, Access: s.Access, Pools: s.Engine.Pools, Hub: s.Hub, Stopping: s.background,
	}
	s.Router.Mount(api.Root, api.New(services))
	s.Router.Handle(gateway.Prefix+"*", gateway.New(s.Runs, s.Engine, s.Door, s.Log))
	s.Router.Get("/healthz", api.Healthy)
	s.Router.Get("/readyz", services.Ready)
	if s.Metrics != nil {
		s.Router.Method(http.MethodGet, "/metrics", services.Metrics(s.Metrics))
	}

	s.Router.Mount("/", web.New(web.Options{
		Door: s.Door, Runs: s.Runs, Access: s.Access, Pools: s.Engine.Pools,
		PublicURL: s.PublicURL, Version: s.Version, Simulated: s.Simulated,
	}))

	s.http.handle(s.Router)
	return nil
}
