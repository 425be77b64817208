package cost

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/dizgin/dizgin/internal/money"
)

// Driver is one reason why spend differs from the period before. A workflow's drivers add up to its change.
type Driver struct {
	Workflow string       `json:"workflow"`
	Change   money.Micros `json:"change_micros"`
	Sentence string       `json:"sentence"`
	// Version and Against are set when a new version took over from that one.
	Version string `json:"version,omitempty"`
	Against string `json:"against,omitempty"`
}

type usage struct {
	tasks    int64
	cost     money.Micros
	versions []Item
}

func (u usage) perTask() money.Micros { return money.Micros(divide(int64(u.cost), u.tasks)) }

func (u usage) busiest() Item {
	return slices.MaxFunc(u.versions, func(a, b Item) int { return cmp.Compare(a.Tasks, b.Tasks) })
}

// Explain splits each workflow's change into the part that came from running more or fewer tasks and the part
// that came from their price, largest first. Both lists are grouped by workflow and version.
func Explain(before, now []Item) (drivers []Driver) {
	workflows := map[string]*[2]usage{}
	for period, items := range [2][]Item{before, now} {
		for _, item := range items {
			u := &obtain(workflows, item.Name(Workflow))[period]
			u.tasks, u.cost, u.versions = u.tasks+item.Tasks, u.cost+item.Cost, append(u.versions, item)
		}
	}
	for name, periods := range workflows {
		drivers = append(drivers, driversOf(name, periods[0], periods[1])...)
	}
	drivers = slices.DeleteFunc(drivers, func(d Driver) bool { return d.Change == 0 })
	slices.SortFunc(drivers, func(a, b Driver) int {
		return cmp.Or(cmp.Compare(max(b.Change, -b.Change), max(a.Change, -a.Change)), cmp.Compare(a.Sentence, b.Sentence))
	})
	return drivers
}

func driversOf(name string, was, is usage) []Driver {
	change := is.cost - was.cost
	volume := Driver{Workflow: name, Change: change,
		Sentence: fmt.Sprintf("Tasks of %s went from %s to %s.", name, humanize.Comma(was.tasks), humanize.Comma(is.tasks))}
	if was.tasks == 0 || is.tasks == 0 {
		return []Driver{volume}
	}
	volume.Change = money.Micros(math.Round(float64(is.tasks-was.tasks) * float64(was.cost) / float64(was.tasks)))
	price := Driver{Workflow: name, Change: change - volume.Change,
		Sentence: fmt.Sprintf("A task of %s went from %s to %s.", name, was.perTask(), is.perTask())}
	old, most := was.busiest(), 0.0
	for _, v := range is.versions {
		if v.Name(Version) == old.Name(Version) || v.PerTask == nil {
			continue
		}
		// The share of the price's change that this version's tasks account for.
		share := float64(v.Tasks) * float64(v.PerTask.Mean-was.perTask()) / float64(price.Change)
		if share > max(most, 0.5) {
			most, price.Version, price.Against = share, v.Name(Version), old.Name(Version)
		}
	}
	if i := slices.IndexFunc(is.versions, func(v Item) bool { return v.Name(Version) == price.Version }); price.Version != "" {
		price.Sentence += fmt.Sprintf(" Most of that is version %s, at %s a task.", price.Version, is.versions[i].PerTask.Mean)
	}
	return []Driver{volume, price}
}
