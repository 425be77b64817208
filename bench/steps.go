package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dizgin/dizgin/bench/lab"
)

// stepper makes runs on an empty database for the length of a load.
type stepper func(database string, load lab.Load) (lab.Result, error)

func (b *bench) dizginSteps(database string, load lab.Load) (lab.Result, error) {
	d, err := b.StartDizgin(database, "")
	if err != nil {
		return lab.Result{}, err
	}
	defer d.Remove()
	if err := d.PublishSteps(); err != nil {
		return lab.Result{}, err
	}
	return load.Run(d.RunSteps)
}

func (b *bench) goSteps(peer string) stepper {
	return func(database string, load lab.Load) (lab.Result, error) {
		binary, err := b.peers.golang()
		if err != nil {
			return lab.Result{}, err
		}
		return b.runJob(database, load, binary, peer)
	}
}

func (b *bench) langGraphSteps(database string, load lab.Load) (lab.Result, error) {
	folder, err := b.peers.node()
	if err != nil {
		return lab.Result{}, notInstalled{err}
	}
	return b.runJob(database, load, "node", filepath.Join(folder, "langgraph.js"))
}

func (b *bench) runJob(database string, load lab.Load, command ...string) (result lab.Result, err error) {
	job, err := json.Marshal(lab.Job{Load: load, Mock: b.Mock.URL, Database: database, Steps: lab.StepsPerRun})
	if err != nil {
		return result, err
	}
	var stderr bytes.Buffer
	cmd := b.Command(b.Scratch, []string{"LANGSMITH_TRACING=false"}, slices.Concat(b.SlowDisk(database), command, []string{string(job)})...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if len(output) == 0 {
		return result, fmt.Errorf("%v: %w\n%s", command, err, &stderr)
	}
	return result, json.Unmarshal(output, &result)
}

// stepRate measures steps a second on a new database, and checks that the mock saw each step once.
func (b *bench) stepRate(run stepper, postgres bool, inFlight int) func() (float64, error) {
	return func() (float64, error) {
		folder, err := b.Folder()
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(folder)
		database := filepath.Join(folder, "steps.db")
		if postgres {
			server, err := b.StartPostgres()
			if err != nil {
				return 0, err
			}
			defer server.Remove()
			database = server.URL
		}
		before := b.Mock.Steps.Load()
		result, err := run(database, b.load(inFlight))
		if made := b.Mock.Steps.Load() - before; err == nil && made != result.Count*lab.StepsPerRun {
			err = fmt.Errorf("%d runs made %d calls", result.Count, made)
		}
		return result.PerSecond * lab.StepsPerRun, err
	}
}

func (b *bench) stepContests() []contest {
	const inFlight = 100
	dbos, bare := b.goSteps("dbos"), b.goSteps("bare")
	latency := func(run stepper) func() (float64, error) {
		return func() (float64, error) {
			rate, err := b.stepRate(run, false, 1)()
			return 1000 / rate, err
		}
	}
	return []contest{
		{
			name: "steps-sqlite", unit: "steps/s", target: 4,
			ours: b.stepRate(b.dizginSteps, false, inFlight),
			peers: []entrant{
				{"DBOS Go", b.stepRate(dbos, false, inFlight)}, {"DBOS Go, pooled", b.stepRate(b.goSteps("dbos-pooled"), false, inFlight)},
				{"LangGraph JS", b.stepRate(b.langGraphSteps, false, inFlight)},
			},
			limit: entrant{"bare group commit", b.stepRate(bare, false, inFlight)},
		},
		{
			name: "steps-postgres", unit: "steps/s", target: 4,
			ours:  b.stepRate(b.dizginSteps, true, inFlight),
			peers: []entrant{{"DBOS Go", b.stepRate(dbos, true, inFlight)}, {"River", b.stepRate(b.goSteps("river"), true, inFlight)}},
			limit: entrant{"bare group commit", b.stepRate(bare, true, inFlight)},
		},
		{
			name: "step-latency", unit: "ms a step", target: 1, lowerIsBetter: true,
			ours: latency(b.dizginSteps), peers: []entrant{{"DBOS Go", latency(dbos)}}, limit: entrant{"bare group commit", latency(bare)},
		},
	}
}
