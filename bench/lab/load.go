package lab

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

// Client sends requests to one address over connections that stay open.
type Client struct {
	Headers map[string]string
	host    *fasthttp.HostClient
}

// NewClient never resends a request.
func NewClient(address string) *Client {
	return &Client{Headers: map[string]string{}, host: &fasthttp.HostClient{Addr: address, MaxConns: 10_000, MaxIdemponentCallAttempts: 1}}
}

// Do returns the body of a 2xx answer.
func (c *Client) Do(method, path string, body []byte) ([]byte, error) {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI("http://" + c.host.Addr + path)
	request.Header.SetMethod(method)
	request.Header.SetContentType("application/json")
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	request.SetBodyRaw(body)
	if err := c.host.DoTimeout(request, response, 5*time.Minute); err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if status := response.StatusCode(); status/100 != 2 {
		return nil, fmt.Errorf("%s %s: %d %.300s", method, path, status, response.Body())
	}
	return slices.Clone(response.Body()), nil
}

// Load keeps InFlight operations going for WarmUp and then for Duration.
type Load struct {
	InFlight int           `json:"in_flight"`
	WarmUp   time.Duration `json:"warm_up_ns"`
	Duration time.Duration `json:"duration_ns"`
}

// Result is what a Load did.
type Result struct {
	// Count includes the warm-up; the rest does not.
	Count     int64           `json:"count"`
	PerSecond float64         `json:"per_second"`
	Latencies []time.Duration `json:"-"`
}

// Run stops at the first error. An operation that straddles an end of the timed
// period counts by its share inside, so that slow contenders are not rounded down.
func (l Load) Run(operation func() error) (Result, error) {
	begin := time.Now().Add(l.WarmUp)
	var result Result
	var mu sync.Mutex
	var workers errgroup.Group
	for range l.InFlight {
		workers.Go(func() error {
			for started := time.Since(begin); started < l.Duration; started = time.Since(begin) {
				if err := operation(); err != nil {
					return err
				}
				finished := time.Since(begin)
				mu.Lock()
				result.Count++
				if inside := min(finished, l.Duration) - max(started, 0); inside > 0 {
					result.PerSecond += float64(inside) / float64(finished-started) / l.Duration.Seconds()
					result.Latencies = append(result.Latencies, finished-started)
				}
				mu.Unlock()
			}
			return nil
		})
	}
	err := workers.Wait()
	return result, err
}

// Percentile is the nearest-rank one, with p from 0 to 100. It sorts its argument.
func Percentile[T time.Duration | float64](values []T, p int) T {
	slices.Sort(values)
	return values[max(0, (len(values)*p+99)/100-1)]
}
