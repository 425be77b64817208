package server

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/runs/store"
)

// retain deletes old tasks, if the config asks for that.
func (s *Server) retain(context.Context) error {
	if keep := s.Config.Retention; keep > 0 {
		s.every(min(max(keep/10, time.Second), time.Hour), "delete tasks past their retention", func(ctx context.Context) error {
			return store.Purge(ctx, s.DB, s.Now().Add(-keep))
		})
	}
	return nil
}
