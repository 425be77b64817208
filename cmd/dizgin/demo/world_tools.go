package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/wake"
)

type object = map[string]any

// tool answers one call. With nil, the work is done and the connection drops before the reply.
type tool func(args gjson.Result) object

func (w *world) serve(answer tool) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		args, err := io.ReadAll(http.MaxBytesReader(out, r.Body, 1<<20))
		if err != nil || !wake.Sleep(r.Context(), latency(w.pace/4)) {
			panic(http.ErrAbortHandler)
		}
		result := answer(gjson.ParseBytes(args))
		if result == nil {
			panic(http.ErrAbortHandler)
		}
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(result) // a caller that has left needs no answer
	}
}

func customerHistory(args gjson.Result) object {
	customer := args.Get("customer").Str
	earlier := []object{}
	for i := range roll(5, customer) {
		earlier = append(earlier, object{
			"days_ago": 3 + 11*i + roll(9, customer, i), "amount": 50 * (1 + roll(30, customer, i)),
			"outcome": pick([]string{"paid", "paid", "paid", "rejected"}, i, customer),
		})
	}
	return object{"customer": customer, "months_open": 1 + roll(60, customer), "withdrawals": earlier}
}

// The words of a query that decide what search finds.
const (
	unknownCompany = "Veltrane"
	emptyArchive   = "archive:2019"
	everyFiling    = "every filing"
)

func search(args gjson.Result) object {
	terms, page := args.Get("query").Str, max(1, args.Get("page").Int())
	found := []object{}
	if strings.Contains(terms, unknownCompany) || strings.Contains(terms, emptyArchive) {
		return object{"results": found}
	}
	count, sentences := 3, 2
	if strings.Contains(terms, everyFiling) {
		count, sentences = 10, 8
	}
	for i := range count {
		var passage []string
		for j := range sentences {
			passage = append(passage, sentence(terms, page, i, j))
		}
		found = append(found, object{"id": "doc-" + strconv.Itoa(10_000+roll(90_000, terms, page, i)), "text": strings.Join(passage, " ")})
	}
	return object{"results": found, "next_page": page + 1}
}

func sentence(seed ...any) string {
	return fmt.Sprintf("%s %s %s %d.%d%% in %s.",
		pick([]string{"The annual report says that", "A regulator's notice shows that", "Trade press reports that", "An auditor's letter notes that", "The investor call confirmed that"}, "source", seed),
		pick([]string{"card volume", "the chargeback rate", "settlement time", "fee income", "merchant churn", "support backlog", "cross-border traffic", "the capital buffer"}, "measure", seed),
		pick([]string{"rose by", "fell by", "missed its target by", "beat its forecast by"}, "change", seed),
		1+roll(24, "whole", seed), roll(10, "tenth", seed),
		pick([]string{"the Nordics", "Iberia", "the home market", "retail", "travel", "online marketplaces"}, "place", seed))
}

// The first letter of an order's id decides its size and whether its refund is confirmed.
const (
	largeOrder = "A-"
	smallOrder = "B-"
	lostReply  = "D-"
)

func order(args gjson.Result) object {
	id := args.Get("order_id").Str
	cents := 600 + roll(4000, id)
	if strings.HasPrefix(id, largeOrder) {
		cents += 6000 + roll(40_000, id)
	}
	return object{"order_id": id, "total_usd": float64(cents) / 100, "status": "delivered", "days_ago": 1 + roll(20, id)}
}

func payOut(args gjson.Result) object {
	id := args.Get("order_id").Str
	if strings.HasPrefix(id, lostReply) {
		return nil
	}
	return object{"receipt": "R-" + strconv.Itoa(100_000+roll(900_000, id)), "order_id": id, "amount_usd": args.Get("amount_usd").Num}
}
