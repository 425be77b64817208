package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

// costs times each cost view, and then the runs while someone reloads the costs page every second.
func (b *bench) costs() error {
	return b.withHistories(func(n *node, count int) error {
		if err := errors.Join(b.timeCosts(n, count), n.PublishSteps()); err != nil {
			return err
		}
		var losses []float64
		for range 3 {
			alone, err := n.stepRate(b.period(2 * time.Second))
			if err != nil {
				return err
			}
			stop := beside(1, time.Second, func() error {
				_, err := n.Do("GET", "/costs", nil)
				return err
			})
			read, err := n.stepRate(b.period(2 * time.Second))
			if err := errors.Join(err, stop()); err != nil {
				return err
			}
			losses = append(losses, slower(alone, read))
		}
		b.under(10, lab.Percentile(losses, 50), "%", "%d tasks, runs slower while the costs page loads every second, by", count)
		return nil
	})
}

func (b *bench) timeCosts(n *node, count int) error {
	// Other scenarios add today's runs of the default tenant, and nothing else.
	all, allErr := n.get("/costs")
	added, addedErr := n.get("/costs?tenant=default")
	early, earlyErr := earlyRun(n)
	busiest, keyErr := n.keyOf(tenantName(0))
	if err := errors.Join(allErr, addedErr, earlyErr, keyErr); err != nil {
		return err
	}
	if tasks := all.Get("total.tasks").Int() - added.Get("total.tasks").Int(); tasks != int64(count) {
		return fmt.Errorf("the costs count %d of %d tasks", tasks, count)
	}
	quarter, month := "from="+daysAgo(historyDays), "from="+daysAgo(29)
	views := []view{
		listed("/costs/budgets"), listed("/costs?group_by=day&" + quarter), listed("/costs?group_by=tenant,workflow,version"),
		listed("/costs?group_by=step,model,tool&" + month), listed("/costs?group_by=day,model&" + quarter),
		listed("/costs?group_by=step&workflow=flow-00&" + month), {path: "/api/v1/costs?format=csv&group_by=tenant,day&" + month, has: tenantName(0)},
		{path: "/costs", has: "flow-00"}, {path: "/costs", has: "flow-00", as: busiest}, {path: "/costs?" + quarter, has: "flow-00"},
		{path: "/costs?workflow=flow-00&version=" + early.Get("version").Str + "&by=step&" + quarter, has: "step-0"},
		listed("/costs?group_by=version&tenant=tenant-19"), {path: "/api/v1/costs/findings", has: "items"},
		{path: "/costs/versions?workflow=flow-00", has: "flow-00"},
	}
	for _, by := range []string{"tenant", "workflow", "version", "model", "step", "tool"} {
		views = append(views, listed("/costs?group_by="+by), listed("/costs?group_by="+by+"&"+month))
	}
	return b.timeViews(n, 200, fmt.Sprintf("%d tasks", count), views)
}
