package runs

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/observe/alerts"
)

// Alerts lists the alerts that the caller sees, newest first: by default, those that are firing.
func (s *Service) Alerts(ctx context.Context, who auth.Principal, f alerts.Filter) (listing.Page[alerts.Alert], error) {
	return alerts.List(ctx, s.DB, who, f)
}
