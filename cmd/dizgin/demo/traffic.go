package demo

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs"
)

const (
	// startEvery is the pace of the flowing traffic, and mostRuns where it ends: after about eleven hours.
	startEvery = 2 * time.Second
	mostRuns   = 20_000
	// mostOpen runs of one story may be unfinished, so that neither the review queue nor a pause collects more.
	mostOpen = 3
	// rolloutRuns are enough of the bad version for its alert.
	rolloutRuns = 20
)

// Traffic starts the stories' runs on a server whose config is Config.
type Traffic struct {
	service *runs.Core
	stories []*runningStory
	started int
}

// runningStory is a story and the ids of its runs that may be unfinished.
type runningStory struct {
	Story
	open []string
}

func trafficPrincipal() auth.Principal {
	return auth.Principal{ID: "demo", Name: "demo traffic (simulated)", Role: auth.Operator}
}

// Publish stores every story's workflow. It starts no run.
func Publish(ctx context.Context, service *runs.Core) (*Traffic, error) {
	t := &Traffic{service: service}
	for _, story := range Stories() {
		for _, source := range [][]byte{story.Replaces, story.Source} {
			if source == nil {
				continue
			}
			if _, err := service.Workflows.Publish(ctx, trafficPrincipal(), story.Workflow+".yaml", source, true); err != nil {
				return nil, fmt.Errorf("publish the story %s: %w", story.Name, err)
			}
		}
		t.stories = append(t.stories, &runningStory{Story: story})
	}
	return t, nil
}

// Opening is a story and the first run that shows it.
type Opening struct {
	Story string `json:"story"`
	Shows string `json:"shows"`
	Run   string `json:"run"`
}

// Open starts each story once, and the bad rollout often enough to raise an alert.
func (t *Traffic) Open(ctx context.Context) ([]Opening, error) {
	var openings []Opening
	// Last first, so that the rollout's many runs do not fill the top of the lists.
	for _, story := range slices.Backward(t.stories) {
		for len(story.open) == 0 || story.Replaces != nil && len(story.open) < rolloutRuns {
			if err := t.start(ctx, story); err != nil {
				return nil, fmt.Errorf("start the story %s: %w", story.Name, err)
			}
		}
		openings = append(openings, Opening{Story: story.Name, Shows: story.Shows, Run: story.open[0]})
	}
	slices.Reverse(openings)
	return openings, nil
}

func (t *Traffic) start(ctx context.Context, story *runningStory) error {
	request := runs.StartRequest{Workflow: story.Workflow, Tenant: story.Tenant, Input: story.Input(t.started)}
	t.started++
	run, err := t.service.Commands.Start(ctx, trafficPrincipal(), request)
	if err == nil {
		story.open = append(story.open, run.ID)
	}
	return err
}

// Flow starts a run every few seconds, until ctx ends or mostRuns have been started.
func (t *Traffic) Flow(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(startEvery)
	defer ticker.Stop()
	for t.started < mostRuns {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := t.Step(ctx); err != nil && ctx.Err() == nil {
			log.Warn("start a simulated run", "error", err)
		}
	}
	log.Warn("the simulated traffic has ended; restart the demo for more", "runs", t.started)
}

// Step starts a run of a story drawn by weight, unless that story has mostOpen runs unfinished.
// Those of another version do not count, or the runs that a switch holds would hide a rollback.
func (t *Traffic) Step(ctx context.Context) error {
	story := t.draw()
	active, err := t.service.Workflows.Definition(ctx, trafficPrincipal(), story.Workflow, "")
	if err != nil {
		return err
	}
	var open []string
	for _, id := range story.open {
		run, err := t.service.Reader.Summary(ctx, trafficPrincipal(), id)
		if err != nil {
			return err
		}
		if !run.Status.Over() && run.Version == active.Version {
			open = append(open, id)
		}
	}
	if story.open = open; len(open) >= mostOpen {
		return nil
	}
	return t.start(ctx, story)
}

// draw picks a story at random, in proportion to its weight.
func (t *Traffic) draw() (drawn *runningStory) {
	total := 0
	for _, story := range t.stories {
		if total += story.Weight; story.Weight > 0 && rand.IntN(total) < story.Weight {
			drawn = story
		}
	}
	return drawn
}
