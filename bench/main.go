// Command bench compares the built binary with its peers, side by side. docs/benchmarks.md has the method.
//
// It reads QUICK=1 (one short round), JSON=1 (a line of JSON for each row), ONLY=name,name (those rows)
// and SYNC_DELAY=1ms (added to every sync, by strace).
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dizgin/dizgin/bench/lab"
)

type bench struct {
	*lab.Lab
	peers peers
	quick bool
}

func main() {
	if err := run(); err != nil {
		progress("%v", err)
		os.Exit(1)
	}
}

func run() error {
	l, err := lab.Open()
	if err != nil {
		return err
	}
	defer l.Close()
	if delay := os.Getenv("SYNC_DELAY"); delay != "" {
		if l.SyncDelay, err = time.ParseDuration(delay); err != nil {
			return fmt.Errorf("SYNC_DELAY: %w", err)
		}
	}
	b, rounds := &bench{Lab: l, peers: newPeers(l), quick: os.Getenv("QUICK") != ""}, 3
	if b.quick {
		rounds = 1
	}
	contests, err := b.chosen(os.Getenv("ONLY"))
	if err != nil {
		return err
	}
	b.peers.prepare()
	for _, c := range contests {
		result, err := c.hold(rounds, !b.quick)
		if err != nil {
			return err
		}
		if os.Getenv("JSON") == "" {
			fmt.Println(result)
		} else if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
			return err
		}
	}
	return nil
}

// chosen gives the named contests, or the five headline ones.
func (b *bench) chosen(only string) ([]contest, error) {
	headline := append(b.stepContests(), b.gatewayRate("gateway-rate", 4, traffic{connections: 50, promptBytes: 4 << 10}), b.gatewayLatency())
	if only == "" {
		return headline, nil
	}
	all := slices.Concat(headline, []contest{
		// Runs go quiet within the turn, so the commit that ends each is counted too.
		b.gatewayRate("gateway-sustained", 4, traffic{connections: 50, promptBytes: 4 << 10, config: "gateway: {quiet_after: 1s}"}),
		b.gatewayRate("gateway-large", 1, traffic{connections: 50, promptBytes: 400 << 10}),
		b.gatewayRate("gateway-streamed", 1, traffic{connections: 50, promptBytes: 4 << 10, streamed: true}),
		b.gatewayRate("gateway-gated", 1, traffic{connections: 50, promptBytes: 4 << 10, config: "  refund: {effect: irreversible, key: args.order}"}),
	})
	var chosen []contest
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(all, func(c contest) bool { return c.name == name })
		if i < 0 {
			return nil, fmt.Errorf("ONLY: there is no row %q; docs/benchmarks.md lists them", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func (b *bench) load(inFlight int) lab.Load {
	if b.quick {
		return lab.Load{InFlight: inFlight, WarmUp: 2 * time.Second, Duration: 3 * time.Second}
	}
	return lab.Load{InFlight: inFlight, WarmUp: 2 * time.Second, Duration: 6 * time.Second}
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
