//go:build unix

package chaos

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/tests/apptest"
)

// fleet is the nodes of one shop. A node that is replaced keeps its place.
type fleet struct {
	*shop
	t      *testing.T
	places []atomic.Pointer[apptest.Process]
}

func newFleet(t *testing.T, s *shop, nodes int) *fleet {
	f := &fleet{shop: s, t: t, places: make([]atomic.Pointer[apptest.Process], nodes)}
	for place := range nodes {
		f.replace(place)
	}
	f.node(0).Do("POST", "/api/v1/workflows", orderWorkflow).OK()
	return f
}

func (f *fleet) node(place int) *apptest.Process { return f.places[place].Load() }
func (f *fleet) anyNode() *apptest.Process       { return f.node(rand.N(len(f.places))) }
func (f *fleet) replace(place int)               { f.places[place].Store(f.Serve()) }

// load starts orders, numbered from 1, as a careful client does: with an idempotency key, on any node, until one answers.
type load struct {
	*fleet
	client *http.Client
	enough atomic.Bool
	placed chan error

	mu sync.Mutex
	// acknowledged has each order's run.
	acknowledged map[int]string
}

const (
	clients = 200
	// maxOrders bounds a load whose faults take far longer than planned.
	maxOrders = 100_000
)

// startLoad places an order every so often, until finish is called and there are at least that many.
func (f *fleet) startLoad(atLeast int, every time.Duration) *load {
	l := &load{
		fleet: f, placed: make(chan error, 1), acknowledged: map[int]string{},
		client: &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: clients}},
	}
	go func() {
		group, ctx := errgroup.WithContext(f.t.Context())
		group.SetLimit(clients)
		began := time.Now()
		for order := 1; order <= atLeast || order <= maxOrders && !l.enough.Load(); order++ {
			if time.Sleep(time.Until(began.Add(time.Duration(order) * every))); ctx.Err() != nil {
				break
			}
			group.Go(func() error { return l.place(ctx, order) })
		}
		l.placed <- group.Wait()
	}()
	return l
}

func (l *load) place(ctx context.Context, order int) error {
	body := fmt.Sprintf(`{"workflow":"order","tenant":%q,"input":{"order":%d}}`, tenantOf(order), order)
	for deadline := time.Now().Add(apptest.Patience); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if !l.enough.Load() {
			deadline = time.Now().Add(apptest.Patience) // While the faults last, no node has to answer.
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.anyNode().Base+"/api/v1/runs", strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header = http.Header{
			"Authorization": {"Bearer " + apptest.AdminKey}, "Content-Type": {"application/json"}, "Idempotency-Key": {fmt.Sprint("order-", order)},
		}
		response, err := l.client.Do(request)
		if err != nil {
			continue
		}
		answer, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode >= http.StatusInternalServerError {
			continue
		}
		if response.StatusCode/100 != 2 {
			return fmt.Errorf("order %d: %d %s", order, response.StatusCode, answer)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.acknowledged[order] = gjson.GetBytes(answer, "id").Str
		return nil
	}
	return fmt.Errorf("no node took order %d", order)
}

func (l *load) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged)
}

// awaitMore returns once that many more orders are acknowledged.
func (l *load) awaitMore(orders int) {
	want := l.count() + orders
	apptest.Eventually(l.t, "more orders are acknowledged", func() bool { return l.count() >= want })
}

// books is what became of a load.
type books struct {
	Orders, Paid, OverBudget int
	// Asked counts the effects that a person had to settle, and Resumed the runs that had run out of retries.
	Asked, Resumed int
	// Retries are those that waited. ModelCalls is what the provider saw, lost calls included, and Repeated those after an order's first.
	Retries, ModelCalls, Repeated int
}

// finish ends the load, brings every run to its end, and checks that nothing was lost, repeated or overspent.
func (l *load) finish() books {
	t := l.t
	l.enough.Store(true)
	require.NoError(t, <-l.placed)
	b := books{Orders: len(l.acknowledged)}
	charged, tightBill := map[string]int64{}, 0
	for order, id := range l.acknowledged {
		run := l.conclude(order, id, &b)
		writes := 1
		if run.Get("status").Str == "succeeded" {
			b.Paid++
		} else {
			require.Equal(t, "tight tenant_budget", tenantOf(order)+" "+run.Get("reason").Str, run.Raw)
			b.OverBudget, writes = b.OverBudget+1, 0
		}
		require.Equal(t, writes, l.times("pay", order), "payments of order %d: %s", order, run.Raw)
		require.Equal(t, writes, l.times("receipt", order), "receipts of order %d: %s", order, run.Raw)
		calls, cost := l.times("check", order), run.Get("usage.cost_micros").Int()
		require.GreaterOrEqual(t, calls, writes, "a paid order was checked")
		require.GreaterOrEqual(t, cost, int64(l.times("bill", order)), "no call is free: %s", run.Raw)
		b.Repeated += max(0, calls-1)
		b.ModelCalls, b.Retries = b.ModelCalls+calls, b.Retries+int(run.Get("usage.retries").Int())
		if charged[tenantOf(order)] += cost; tenantOf(order) == "tight" {
			tightBill += l.times("bill", order)
		}
		replay := l.anyNode().Do("POST", "/api/v1/runs/"+id+"/replay", nil).OK()
		require.True(t, replay.JSON("identical").Bool(), "run %s: %s", id, replay.Body)
	}
	require.LessOrEqual(t, tightBill, l.budget, "what the provider would bill the tight tenant")
	require.LessOrEqual(t, charged["tight"], int64(l.budget))
	require.Positive(t, b.OverBudget, "the budget was put to the test")

	tasks := 0
	for _, total := range l.anyNode().Do("GET", "/api/v1/costs?group_by=tenant", nil).OK().JSON("items").Array() {
		require.Equal(t, charged[total.Get("tenant").Str], total.Get("cost_micros").Int(), "the totals are the sum of the runs")
		tasks += int(total.Get("tasks").Int())
	}
	require.Equal(t, b.Orders, tasks, "no order has two runs")
	for _, held := range l.anyNode().Do("GET", "/api/v1/tenants", nil).OK().JSON("items").Array() {
		require.Equal(t, "0", held.Get("budgets.0.reserved_micros").Raw, "no reservation is left: %s", held.Raw)
	}
	return b
}

// conclude plays the person on call, who looks up what really happened, until the run is over.
func (l *load) conclude(order int, id string, b *books) gjson.Result {
	for range 20 {
		node := l.anyNode()
		run := node.Do("GET", "/api/v1/runs/"+id+"?wait=60s", nil).OK().JSON("@this")
		switch status := run.Get("status").Str; {
		case status == "succeeded" || status == "stopped":
			return run
		case status == "failed":
			b.Resumed++
			node.Do("POST", "/api/v1/runs/"+id+"/resume", `{}`).OK()
		default:
			require.Equal(l.t, "effect_unknown", run.Get("reason").Str, "the run is stuck: %s", run.Raw)
			item, action := node.Do("GET", "/api/v1/reviews?run="+id, nil).OK().JSON("items.0"), "retry"
			if l.times(item.Get("tool").Str, order) > 0 {
				action = "approve"
			}
			decided := node.Do("POST", "/api/v1/reviews/"+item.Get("id").Str+"/"+action, map[string]any{"version": item.Get("version").Int(), "reason": "looked it up"})
			if decided.JSON("code").Str == "may_still_arrive" {
				time.Sleep(250 * time.Millisecond)
				continue
			}
			decided.OK()
			b.Asked++
		}
	}
	l.t.Fatalf("run %s does not end", id)
	return gjson.Result{}
}
