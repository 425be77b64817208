package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

// A view is a page or a list, and a text that its answer must have.
type view struct {
	path, has string
	// as is another caller than the admin.
	as *lab.Client
}

func listed(path string) view   { return view{path: "/api/v1" + path, has: `"items":[{`} }
func unlisted(path string) view { return view{path: "/api/v1" + path, has: `"items":[]`} }

// slowestShown is how many views are printed beyond those that miss the target.
const slowestShown = 3

// timeViews holds each view to the target by itself, so that many quick ones cannot hide a slow one.
func (b *bench) timeViews(n *node, targetMs float64, what string, views []view) error {
	type timing struct {
		view
		p95 time.Duration
	}
	var timings []timing
	for _, v := range views {
		var times []time.Duration
		// A slow view is asked fewer times, and its slowest answer then counts.
		for began := time.Now(); len(times) < 20 && time.Since(began) < b.period(4*time.Second); {
			asked := time.Now()
			answer, err := cmp.Or(v.as, n.Client).Do("GET", v.path, nil)
			times = append(times, time.Since(asked))
			if err != nil {
				return err
			}
			if !bytes.Contains(answer, []byte(v.has)) {
				return fmt.Errorf("%s does not have %q: %.400s", v.path, v.has, answer)
			}
		}
		timings = append(timings, timing{v, lab.Percentile(times, 95)})
	}
	slices.SortFunc(timings, func(a, b timing) int { return cmp.Compare(b.p95, a.p95) })
	b.note(ms(timings[len(timings)/2].p95), "ms", "%s, p95 of the median of %d views", what, len(views))
	for i, t := range timings {
		if t.as != nil {
			t.path += " (a tenant's key)"
		}
		if i < slowestShown || ms(t.p95) >= targetMs {
			b.under(targetMs, ms(t.p95), "ms", "    %s", t.path)
		}
	}
	return nil
}

// keyOf is a caller who sees one tenant.
func (n *node) keyOf(tenant string) (*lab.Client, error) {
	key, err := n.post("/keys", `{"name":"bench","role":"operator","tenant":%q}`, tenant)
	client := lab.NewClient(n.Address)
	client.Headers["Authorization"] = "Bearer " + key.Get("key").Str
	return client, err
}
