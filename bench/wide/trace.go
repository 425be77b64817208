package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/dizgin/dizgin/bench/lab"
)

// longRun makes a run of at least that many events, whose first step returns that many bytes.
func longRun(n *node, events, bytes int) (id string, err error) {
	run, err := n.run("long", fmt.Sprintf(`{"bytes":%d,"turns":%d,"pause_ms":0}`, bytes, events/2), "succeeded")
	if err != nil {
		return "", err
	}
	id = run.Get("id").Str
	last, err := n.get(fmt.Sprintf("/runs/%s/events?limit=1&after=%d", id, events-1))
	if err == nil && last.Get("items.0.seq").Int() != int64(events) {
		err = fmt.Errorf("the run has fewer than %d events", events)
	}
	return id, err
}

// painted gives the milliseconds from the start of navigation until the loaded page has drawn its timeline.
const painted = `new Promise((done, fail) => requestAnimationFrame(() => setTimeout(() =>
	document.querySelectorAll("#timeline .span").length > 10 ? done(performance.now()) : fail(new Error(document.body.innerText)))))`

// opened clicks the step with the large result, and gives the milliseconds until that result is drawn.
const opened = `new Promise(done => {
	const row = [...document.querySelectorAll("#timeline details.span")].find(row => row.innerText.includes("blob"));
	const began = performance.now();
	row.querySelector("summary").click();
	const look = () => row.querySelector(".span-body").innerText.includes("The bank declined")
		? setTimeout(() => done(performance.now() - began)) : requestAnimationFrame(look);
	requestAnimationFrame(look);
})`

// trace opens each run for the first time, so the server has not folded its trace yet.
func (b *bench) trace() error {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	defer stopBrowser()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	return b.with("", []string{longWorkflow}, func(n *node) error {
		visit := func(path, script string) (float64, error) {
			if _, err := chromedp.Run(ctx, chromedp.Navigate("http://"+n.Address+path)); err != nil {
				return 0, err
			}
			return chromedp.Run(ctx, chromedp.Evaluate[float64](script, chromedp.EvalAwaitPromise))
		}
		if _, err := visit("/signin", fmt.Sprintf(`fetch("/signin", {method: "POST", body: new URLSearchParams({key: %q})}).then(r => r.status)`, lab.AdminKey)); err != nil {
			return err
		}
		for _, events := range b.sizes(20_000) {
			bytes := events * 250
			id, err := longRun(n, events, bytes)
			if err != nil {
				return err
			}
			usable, err := visit("/runs/"+id, painted)
			if err != nil {
				return err
			}
			shown, openErr := chromedp.Run(ctx, chromedp.Evaluate[float64](opened, chromedp.EvalAwaitPromise))
			last, lastErr := visit(fmt.Sprintf("/runs/%s?step=%d", id, events/2), painted)
			if err := errors.Join(openErr, lastErr); err != nil {
				return err
			}
			b.under(1000, usable, "ms", "%d events, until the timeline is drawn", events)
			b.under(1000, shown, "ms", "%d events, opening a result of %g MB", events, float64(bytes)/1e6)
			b.under(1000, last, "ms", "%d events, going to the last step", events)
		}
		return nil
	})
}
