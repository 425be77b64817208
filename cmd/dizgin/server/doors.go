package server

import (
	"context"
	"net/http"
	"net/netip"

	"github.com/go-chi/chi/v5"

	"github.com/dizgin/dizgin/api"
	"github.com/dizgin/dizgin/api/gateway"
	"github.com/dizgin/dizgin/api/mcp"
	"github.com/dizgin/dizgin/internal/clients"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/runs/guarded"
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

// openDoors mounts the API, the gateway, the MCP endpoint and the pages.
func (s *Server) openDoors(context.Context) (err error) {
	var proxies []netip.Prefix
	for _, network := range s.Config.TrustedProxies {
		proxies = append(proxies, network.Prefix)
	}
	if s.Door, err = door.New(door.Options{Access: s.Access, TrustedProxies: proxies, PublicURL: s.PublicURL, Log: s.Log}); err != nil {
		return err
	}
	s.Hub = hub.New(s.Runs.Store, s.Runs.Reader, s.Log)
	s.onClose(s.Hub.Close)
	s.Router = chi.NewRouter()
	s.Router.Use(s.Door.Every, gateway.Signpost)

	r := s.Runs
	services := api.Options{
		Services: r.Services, Door: s.Door, Access: s.Access, Alerts: s.Alerts,
		Pools: s.Engine.Pools, Hub: s.Hub, NotReady: r.Store.Ready, Stopping: s.background,
	}
	s.Router.Mount(api.Root, api.New(services))
	s.Router.Handle(gateway.Prefix+"*", gateway.New(guarded.NewGateway(r.Adapters.Runs, s.Engine, s.Parts.Providers, s.Parts.Switches, s.Parts.Tools), s.Door, s.Log))
	toolbox, stop := guarded.NewToolbox(r.Adapters.Runs, s.Parts.Tools)
	s.onClose(stop)
	s.Router.Handle(clients.MCPPath, mcp.New(toolbox, s.Door, s.Version))
	s.Router.Get("/healthz", api.Healthy)
	s.Router.Get("/readyz", services.Ready)
	if s.Metrics != nil {
		s.Router.Method(http.MethodGet, "/metrics", services.Metrics(s.Metrics))
	}

	s.Router.Mount("/", web.New(web.Options{
		Server:   web.Server{Door: s.Door, PublicURL: s.PublicURL, Version: s.Version, Simulated: s.Simulated},
		Services: r.Services, Access: s.Access, Alerts: s.Alerts, Pools: s.Engine.Pools,
	}))

	s.http.handle(s.Router)
	return nil
}
