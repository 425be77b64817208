package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/dizgin/dizgin/bench/lab"
)

// contest is one row of the comparison.
type contest struct {
	name, unit    string
	target        float64
	lowerIsBetter bool
	ours          func() (float64, error)
	peers         []entrant
	// limit does the least that the work allows.
	limit entrant
	// references are measured with the limit, and only shown.
	references []entrant
}

type entrant struct {
	name    string
	measure func() (float64, error)
}

// notInstalled is a peer that this machine cannot run. The contest goes on without it, and says so.
type notInstalled struct{ error }

// outcome is a contest's medians. Ratio and ShareOfLimit are above 1 where Dizgin is ahead.
type outcome struct {
	Name         string             `json:"name"`
	Ours         float64            `json:"ours"`
	Peer         float64            `json:"peer"`
	Ratio        float64            `json:"ratio"`
	Target       float64            `json:"target"`
	Unit         string             `json:"unit"`
	PeerName     string             `json:"peer_name"`
	All          map[string]float64 `json:"all"`
	ShareOfLimit float64            `json:"share_of_limit,omitempty"`
	Missing      []string           `json:"missing,omitempty"`
}

// hold measures the entrants in turn, round after round, so that a slow minute of the machine falls on all of them.
func (c contest) hold(rounds int, withLimit bool) (outcome, error) {
	const us = "Dizgin"
	entrants := append([]entrant{{us, c.ours}}, c.peers...)
	if withLimit {
		entrants = append(append(entrants, c.limit), c.references...)
	}
	o := outcome{Name: c.name, Unit: c.unit, Target: c.target, All: map[string]float64{}}
	samples := map[string][]float64{}
	for range rounds {
		for _, e := range entrants {
			syscall.Sync() // or this turn would pay for writing what the last one left
			value, err := e.measure()
			if _, skip := errors.AsType[notInstalled](err); skip {
				progress("%s is left out: %v", e.name, err)
				o.Missing = append(o.Missing, e.name)
				continue
			} else if err != nil {
				return o, fmt.Errorf("%s, %s: %w", c.name, e.name, err)
			}
			progress("%s: %s %.3f %s", c.name, e.name, value, c.unit)
			samples[e.name] = append(samples[e.name], value)
		}
	}
	o.Missing = slices.Compact(slices.Sorted(slices.Values(o.Missing)))
	for name, values := range samples {
		o.All[name] = rounded(lab.Percentile(values, 50))
	}
	o.Ours, o.Ratio = o.All[us], math.Inf(1)
	for _, peer := range c.peers {
		if value, ran := o.All[peer.name]; ran && c.lead(o.Ours, value) < o.Ratio {
			o.Peer, o.PeerName, o.Ratio = value, peer.name, c.lead(o.Ours, value)
		}
	}
	if o.PeerName == "" {
		return o, fmt.Errorf("%s: no peer could be installed", c.name)
	}
	if withLimit {
		o.ShareOfLimit = c.lead(o.Ours, o.All[c.limit.name])
	}
	return o, nil
}

func (c contest) lead(ours, theirs float64) float64 {
	if c.lowerIsBetter {
		return rounded(theirs / ours)
	}
	return rounded(ours / theirs)
}

func rounded(value float64) float64 { return math.Round(value*1000) / 1000 }

func (o outcome) String() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(o.All)) {
		all = append(all, fmt.Sprintf("%s %g", name, o.All[name]))
	}
	text := fmt.Sprintf("%-18s %.2fx %s (target %g); %s: %s", o.Name, o.Ratio, o.PeerName, o.Target, o.Unit, strings.Join(all, ", "))
	if o.ShareOfLimit > 0 {
		text += fmt.Sprintf("; %.0f%% of the limit", 100*o.ShareOfLimit)
	}
	if len(o.Missing) > 0 {
		text += "; not run: " + strings.Join(o.Missing, ", ")
	}
	return text
}
