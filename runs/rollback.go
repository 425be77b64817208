package runs

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/killswitch"
)

// RollbackFrom gives the version to activate in place of one that is active: the last that was
// active before it and that no kill switch covers. It is empty if there is none, or if that version is not active.
func (s *Service) RollbackFrom(ctx context.Context, who auth.Principal, name, version string) (string, error) {
	if err := who.Require(auth.Publish); err != nil {
		return "", err
	}
	activations, err := audit.List(ctx, s.DB, who, audit.Filter{Action: "workflow.activate", Subject: name}, listing.Paging{})
	if err != nil || len(activations.Items) == 0 || gjson.GetBytes(activations.Items[0].After, "version").Str != version {
		return "", err
	}
	for _, activation := range activations.Items {
		earlier := gjson.GetBytes(activation.Before, "version").Str
		if earlier != version && s.Switches.View().Match(killswitch.Target{Workflow: name, Version: earlier}) == nil {
			return earlier, nil
		}
	}
	return "", nil
}
