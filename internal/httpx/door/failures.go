package door

import (
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/dizgin/dizgin/internal/problem"
)

const (
	// MaxFailures is how many wrong keys or links one client may try in a failureWindow.
	MaxFailures    = 30
	failureWindow  = time.Minute
	trackedClients = 4096
)

// Attempted takes the outcome of checking a key or a sign-in link, and turns a client's failures past
// MaxFailures into an Overloaded problem. A success always passes, so one broken client behind an
// address cannot lock the others out.
func (d *Door) Attempted(r *http.Request, err error) error {
	if err == nil || !problem.Is(err, problem.Unauthorized) {
		return err
	}
	client := d.Client(r)
	count := d.failures.add(client, time.Now())
	if count <= MaxFailures {
		return err
	}
	if count == MaxFailures+1 {
		d.log.Warn("a client keeps sending wrong keys", "client", client)
	}
	return problem.New(problem.Overloaded, "too_many_failures",
		"This key or link is not valid, and this address has tried more than %d such in a minute. A valid one still works.", MaxFailures)
}

type failures struct {
	mu       sync.Mutex
	byClient *simplelru.LRU[netip.Prefix, window]
}

type window struct {
	began time.Time
	count int
}

func newFailures() *failures {
	byClient, _ := simplelru.NewLRU[netip.Prefix, window](trackedClients, nil) // It fails only for a size below 1.
	return &failures{byClient: byClient}
}

func (f *failures) add(client netip.Addr, now time.Time) int {
	// One IPv6 client has a whole /64.
	network, _ := client.Prefix(min(client.BitLen(), 64))
	f.mu.Lock()
	defer f.mu.Unlock()
	w, _ := f.byClient.Get(network)
	if now.Sub(w.began) > failureWindow {
		w = window{began: now}
	}
	w.count++
	f.byClient.Add(network, w)
	return w.count
}
