package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/bench/lab"
)

// node is a server that knows the world's models and tools.
type node struct {
	*lab.Dizgin
	// streaming is for bodies that are too large or too slow to hold.
	streaming *http.Client
	// commandPeak is the most memory, in MiB, that the last command run beside it took.
	commandPeak float64
}

func (b *bench) config() string {
	config := strings.ReplaceAll(worldConfig, "$WORLD", b.world.URL)
	for i := range historyTenants {
		config += fmt.Sprintf("  %s: {budget_usd_per_day: 100000000}\n", tenantName(i))
	}
	return config
}

// with runs work on a server of that database, or with "" of a new one, once those workflows are published.
func (b *bench) with(database string, workflows []string, work func(*node) error, wrapper ...string) error {
	return b.withConfig(database, b.config(), workflows, work, wrapper...)
}

func (b *bench) withConfig(database, config string, workflows []string, work func(*node) error, wrapper ...string) error {
	d, err := b.StartConfigured(database, config, wrapper...)
	if err != nil {
		return err
	}
	defer d.Remove()
	n := &node{Dizgin: d, streaming: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Minute}}
	for _, source := range workflows {
		if _, err := n.Do("POST", "/api/v1/workflows", []byte(source)); err != nil {
			return err
		}
	}
	if err := work(n); err != nil {
		return fmt.Errorf("%w\nThe server printed:\n%.1500s", err, d.Output())
	}
	return nil
}

func (n *node) get(path string) (gjson.Result, error) {
	body, err := n.Do("GET", "/api/v1"+path, nil)
	return gjson.ParseBytes(body), err
}

// all gives a field of every item of a list. The path ends with ? or &.
func (n *node) all(path, field string) (values []string, _ error) {
	for cursor := ""; ; {
		page, err := n.get(path + "limit=200&after=" + cursor)
		for _, item := range page.Get("items").Array() {
			values = append(values, item.Get(field).Str)
		}
		if cursor = page.Get("next").Str; cursor == "" || err != nil {
			return values, err
		}
	}
}

func (n *node) post(path, body string, args ...any) (gjson.Result, error) {
	answer, err := n.Do("POST", "/api/v1"+path, fmt.Appendf(nil, body, args...))
	return gjson.ParseBytes(answer), err
}

// send returns once the answer begins. Close its body.
func (n *node) send(path string, body io.Reader, headers ...string) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+n.Address+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+lab.AdminKey)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return n.streaming.Do(request)
}

func (n *node) start(workflow, input string) (id string, err error) {
	run, err := n.post("/runs", `{"workflow":%q,"input":%s}`, workflow, input)
	return run.Get("id").Str, err
}

// await checks the status that a run settles at.
func (n *node) await(id, status string) (gjson.Result, error) {
	run, err := n.get("/runs/" + id + "?wait=4m")
	if err == nil && run.Get("status").Str != status {
		err = fmt.Errorf("a run is not %s: %.600s", status, run.Raw)
	}
	return run, err
}

func (n *node) run(workflow, input, status string) (gjson.Result, error) {
	id, err := n.start(workflow, input)
	if err != nil {
		return gjson.Result{}, err
	}
	return n.await(id, status)
}

// stepRate is the steps a second of the side-by-side benchmark's work. PublishSteps comes first.
func (n *node) stepRate(period time.Duration) (float64, error) {
	result, err := lab.Load{InFlight: 100, WarmUp: period / 4, Duration: period}.Run(n.RunSteps)
	return result.PerSecond * lab.StepsPerRun, err
}

// memory reads VmRSS (now) or VmHWM (the peak), in MiB.
func (n *node) memory(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	var kib float64
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}

// cpu is the processor time that the server has used.
func (n *node) cpu() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.Cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	// utime and stime are in hundredths of a second, on every architecture that Go supports.
	var user, system time.Duration
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
	_, err = fmt.Sscan(fields[12]+" "+fields[13], &user, &system)
	return (user + system) * 10 * time.Millisecond, err
}

// gauge reads a metric that has no labels.
func (n *node) gauge(name string) (float64, error) {
	metrics, err := n.Do("GET", "/metrics", nil)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(metrics), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}

// each does work for 0 to count-1, that many at once.
func each(count, atOnce int, work func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

func until(what string, holds func() bool) error {
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			return fmt.Errorf("a minute passed before %s", what)
		}
	}
	return nil
}

// beside keeps an operation going, that many at once with a pause after each, until stop is called.
func beside(atOnce int, pause time.Duration, operation func() error) (stop func() error) {
	done := make(chan struct{})
	var group errgroup.Group
	for range atOnce {
		group.Go(func() error {
			for {
				if err := operation(); err != nil {
					return err
				}
				select {
				case <-done:
					return nil
				case <-time.After(pause):
				}
			}
		})
	}
	return func() error {
		close(done)
		return group.Wait()
	}
}
