// Package compare says whether a second workflow is worth it: it grades the runs that two workflows made of the same
// tasks, and gives each difference with its interval. It is pure.
package compare

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/stats"
	"github.com/dizgin/dizgin/runs/kernel"
)

// MostRuns bounds one comparison.
const MostRuns = 10_000

// Trial is one run of one task.
type Trial struct {
	Run       string        `json:"run"`
	Status    kernel.Status `json:"status"`
	Score     *float64      `json:"score,omitempty" doc:"From 0 to 1; absent without an expected answer."`
	Cost      money.Micros  `json:"cost_micros"`
	ElapsedMs int64         `json:"elapsed_ms"`
	Agents    int           `json:"agents"`
}

// Pair is one task's runs, the same number on each side.
type Pair struct {
	A []Trial `json:"a"`
	B []Trial `json:"b"`
}

// Side is one of the two workflows.
type Side struct {
	Workflow string `json:"workflow"`
	Version  string `json:"version"`
}

// Report is a comparison of B with its baseline A.
type Report struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	CreatedAt time.Time `json:"created_at"`
	A         Side      `json:"a"`
	B         Side      `json:"b"`
	Tasks     int       `json:"tasks"`
	Repeats   int       `json:"repeats"`

	Verdict  string    `json:"verdict"`
	Measures []Measure `json:"measures"`
	// Efficiency is absent if B took no measurable time.
	Efficiency *Efficiency `json:"parallel_efficiency,omitempty"`
	Pairs      []Pair      `json:"pairs,omitempty" doc:"In the order of the tasks. Left out of lists."`
}

// The measures.
const (
	Accuracy = "accuracy"
	Success  = "success"
	Cost     = "cost_micros"
	Time     = "time_ms"
)

// Measure is one figure of a run, averaged, with 95% intervals.
type Measure struct {
	Name        string         `json:"name" enum:"accuracy,success,cost_micros,time_ms"`
	A           stats.Estimate `json:"a"`
	B           stats.Estimate `json:"b"`
	Difference  stats.Estimate `json:"difference" doc:"B less A, task by task."`
	WithinNoise bool           `json:"within_noise"`
	// Single is set when one run a side leaves nothing to take an interval from.
	Single bool `json:"single,omitempty"`
}

// Efficiency is A's time over the product of B's agents and B's time.
type Efficiency struct {
	Value    float64 `json:"value"`
	Agents   int     `json:"agents" doc:"B's: how many made calls, or how many worked at once if that is more."`
	Sentence string  `json:"sentence"`
}

// Judge fills in what follows from the Pairs.
func (r *Report) Judge() {
	r.Tasks, r.Repeats = len(r.Pairs), len(r.Pairs[0].A)
	for _, name := range []string{Accuracy, Success, Cost, Time} {
		if a, b := r.observations(name); len(a) > 0 {
			r.Measures = append(r.Measures, measure(name, a, b))
		}
	}
	var agents []int
	for _, pair := range r.Pairs {
		for _, trial := range pair.B {
			agents = append(agents, trial.Agents)
		}
	}
	r.Verdict, r.Efficiency = r.verdict(), efficiency(r.Measures[len(r.Measures)-1], stats.Percentile(agents, 50))
}

func (t Trial) value(measure string) float64 {
	switch {
	case measure == Accuracy:
		return *t.Score
	case measure == Cost:
		return float64(t.Cost)
	case measure == Time:
		return float64(t.ElapsedMs)
	case t.Status == kernel.Succeeded:
		return 1
	}
	return 0
}

// observations gives the independent values of a measure. Repeats of one task resemble each other, so each task counts
// once, with its mean. Only a lone task is judged by its repeats, and the result is then about that task.
func (r *Report) observations(measure string) (a, b []float64) {
	for _, pair := range r.Pairs {
		if measure == Accuracy && pair.A[0].Score == nil {
			continue
		}
		var as, bs []float64
		for i := range pair.A {
			as, bs = append(as, pair.A[i].value(measure)), append(bs, pair.B[i].value(measure))
		}
		if len(r.Pairs) == 1 {
			return as, bs
		}
		a, b = append(a, stats.Average(as)), append(b, stats.Average(bs))
	}
	return a, b
}

func measure(name string, a, b []float64) Measure {
	differences := make([]float64, len(a))
	for i := range a {
		differences[i] = b[i] - a[i]
	}
	m := Measure{Name: name}
	switch {
	case len(a) == 1:
		only := func(v []float64) stats.Estimate { return stats.Estimate{Value: v[0], Low: v[0], High: v[0]} }
		m.A, m.B, m.Difference, m.Single = only(a), only(b), only(differences), true
	case m.isShare():
		m.A, m.B, m.Difference = stats.Share(a), stats.Share(b), stats.ShareDifference(differences)
	default:
		m.A, m.B, m.Difference = stats.Mean(a).Within(0, math.MaxFloat64), stats.Mean(b).Within(0, math.MaxFloat64), stats.Mean(differences)
	}
	m.WithinNoise = m.Single || !m.Difference.ExcludesZero()
	return m
}

func (m Measure) isShare() bool { return m.Name == Accuracy || m.Name == Success }

// Better reports whether B's figure is the more welcome one, noise or not.
func (m Measure) Better() bool { return (m.Difference.Value > 0) == m.isShare() }

func (r *Report) verdict() string {
	var findings, noise []string
	for _, m := range r.Measures {
		if m.WithinNoise {
			noise = append(noise, strings.ToLower(m.Label()))
		} else {
			findings = append(findings, m.Finding())
		}
	}
	switch {
	case r.Tasks*r.Repeats == 1:
		return "One run of each cannot tell a difference from noise. Give more tasks or repeats."
	case len(findings) == 0:
		return "Every difference is within noise: these runs do not show that B is better or worse than A."
	case len(noise) == 0:
		return "B " + english.WordSeries(findings, "and") + "."
	}
	return fmt.Sprintf("B %s. The %s in %s %s within noise.", english.WordSeries(findings, "and"),
		english.PluralWord(len(noise), "difference", ""), english.WordSeries(noise, "and"), english.PluralWord(len(noise), "is", "are"))
}

func efficiency(took Measure, agents int) *Efficiency {
	if took.B.Value == 0 {
		return nil
	}
	e := &Efficiency{Value: took.A.Value / (float64(agents) * took.B.Value), Agents: agents}
	e.Sentence = fmt.Sprintf("Parallel efficiency is %.2f with %s.", e.Value, english.Plural(agents, "agent", ""))
	if e.Value < 0.5 && agents > 1 {
		e.Sentence += " Under 0.5, the parts are not independent: the agents mostly wait for each other or repeat work."
	}
	return e
}

// Agents counts a task's agents for Efficiency, from its events in order.
type Agents struct {
	names   map[string]bool
	calling map[int]bool
	atOnce  int
}

// See takes the next event.
func (a *Agents) See(e kernel.Event) {
	if a.names == nil {
		a.names, a.calling = map[string]bool{}, map[int]bool{}
	}
	switch e.Type {
	case kernel.ModelCalled:
		a.names[e.Agent], a.calling[e.Call] = true, true
		a.atOnce = max(a.atOnce, len(a.calling))
	case kernel.ModelAnswered, kernel.CallFailed:
		delete(a.calling, e.Call)
	}
}

// Count is at least one.
func (a *Agents) Count() int { return max(1, len(a.names), a.atOnce) }
