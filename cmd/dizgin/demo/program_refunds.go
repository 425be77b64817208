package demo

import (
	"context"
	"fmt"
	"sync"

	"github.com/dizgin/dizgin/internal/wake"
)

// StartRefunds starts the part of the program that has only the gateway's base URL and a key: it names no run and reports no outcome.
// It takes one ticket at a time until ctx ends, so a visitor has one refund to decide. It returns once the gateway has first answered.
func (h HelpDesk) StartRefunds(ctx context.Context) (opening Opening, err error) {
	opening = Opening{Story: "guarded-refund", Shows: "A program that was given only a base URL asks for a refund, and the gateway holds the call for a person."}
	var first sync.Once
	opened := make(chan struct{})
	t := ticket{answered: func(run string, failure error) {
		first.Do(func() {
			opening.Run, err = run, failure
			close(opened)
		})
	}}
	go func() {
		for n := 0; n < mostTickets && (n == 0 || wake.Sleep(ctx, ticketEvery)); n++ {
			_, failure := h.converse(ctx, t, refunds, fmt.Sprintf("Order %s%d: %s I would like my money back.", largeOrder, 31_500+n, complaintOf(n)))
			h.warn(ctx, failure)
		}
	}()
	if <-opened; err != nil {
		return opening, fmt.Errorf("start the story %s: %w", opening.Story, err)
	}
	return opening, nil
}
