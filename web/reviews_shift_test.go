package web_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
)

var shift = flag.Bool("shift", false, "also clear 200 review items in two browsers, which takes minutes")

func TestTwoReviewersClearTwoHundredItemsWithoutTheMouse(t *testing.T) {
	if !*shift {
		t.Skip("needs -shift")
	}
	app := demoServer(t)
	var started []string
	for story, count := range map[string]int{"withdrawals": 36, "approval": 8, "lost-reply": 6, "stalled-review": 6} {
		for n := range count {
			started = append(started, app.Await(tell(t, app, story, n).ID).ID)
		}
	}
	open := map[string]*review.Item{}
	for _, item := range reviewItems(t, app, "open") {
		open[item.ID] = item
	}
	require.Len(t, open, 200)

	names := []string{"first", "second"}
	var browsers []*browsertest.Browser
	for _, name := range names {
		b := browserAs(t, app, colleague(name), "/reviews")
		b.Press("n")
		b.WaitFor("#review")
		browsers = append(browsers, b)
	}
	// Each has an item open, or a decision on its way, whenever the other presses a key.
	shownTo, last := map[string]string{}, make([]string, len(names))
	for turn := 0; len(shownTo) < len(open); turn++ {
		who := turn % len(names)
		b := browsers[who]
		b.Wait(fmt.Sprintf(`location.pathname === "/reviews" || document.querySelector('#review[data-armed]:not([data-item=%q])')`, last[who]))
		id := browsertest.Eval[string](b, `document.querySelector("#review")?.dataset.item ?? ""`)
		if id == "" {
			require.Less(t, turn, 2*len(open), "both reviewers ran out of items")
			continue
		}
		require.NotContains(t, shownTo, id)
		shownTo[id], last[who] = names[who], id
		switch item := open[id]; {
		case item.Risk == kernel.High:
			b.Press("ay")
		case item.Kind == kernel.BreakerItem || turn%7 == 0:
			b.Press("r")
		case turn%5 == 0:
			b.Press("8")
			b.PressCtrl(browsertest.Enter)
		default:
			b.Press("a")
		}
	}
	for _, b := range browsers {
		b.WaitText("The queue is clear")
	}
	outcomes := map[review.Status]int{}
	for _, item := range reviewItems(t, app, "closed") {
		require.Equal(t, shownTo[item.ID], item.Outcome.By)
		outcomes[item.Status]++
	}
	for _, id := range started {
		require.True(t, app.Await(id).Status.Over())
	}
	t.Log(outcomes)
}
