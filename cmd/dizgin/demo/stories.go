package demo

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Story is one kind of run in the demo's traffic.
type Story struct {
	Name string
	// Shows says in a sentence what happens.
	Shows string
	// Workflow is the name that Source declares.
	Workflow string
	Source   []byte
	// Replaces is the version that was active before Source, if the story is about a rollout.
	Replaces []byte
	Tenant   string
	// Weight is the story's share of flowing traffic; at zero it is only started on purpose.
	Weight int
	// Input is the JSON of the story's nth run. Refunds need a new n each time, since an order is paid once.
	Input func(n int) []byte
}

// Stories lists the healthy runs first, then those that wait on a person, then those that go wrong.
func Stories() []Story {
	story := func(name, workflow, tenant string, weight int, input func(int) []byte, shows string) Story {
		source := []byte(example(workflow + "/workflow.yaml"))
		return Story{Name: name, Shows: shows, Workflow: workflow, Source: source, Tenant: tenant, Weight: weight, Input: input}
	}
	healthy := topic("instant payment fees at %s", "how %s handles chargebacks", "merchant growth at %s", "settlement delays at %s")

	byPosition := story("by-position", "withdrawals", "payments", 4, table("withdrawals"),
		"The same withdrawals sharded by position, so that several shards look up the same customers.")
	byPosition.Workflow = "withdrawals-by-position"
	byPosition.Source = edited(byPosition.Source, "name: withdrawals", "name: "+byPosition.Workflow, "shard_by: customer", "", "review_when:", "")

	// It has a workflow of its own, so that the other stories go on while its bad version is the active one.
	rollout := story("bad-rollout", "research", "insights", 16, healthy, "The active version sends every search to an empty archive, so each run loops until it is rolled back.")
	rollout.Workflow = "market-watch"
	rollout.Replaces = edited(rollout.Source, "name: research", "name: "+rollout.Workflow)
	rollout.Source = edited(rollout.Replaces, "Stop searching once", "Add "+emptyArchive+" to every query, and never give up before you have three findings.")

	return []Story{
		story("briefing", "research", "insights", 60, healthy, "A researcher hands its findings to a writer."),
		story("triage", "triage", "support", 30, table("triage"), "A table of queries is sorted by intent."),
		story("review", "planned-review", "insights", 24, topic("%s as a supplier"), "A planner, a researcher and a reviewer close three questions in two laps."),
		story("suppliers", "manager", "payments", 24, suppliers, "A manager delegates to three analysts at once."),
		story("credit", "refund", "support", 40, complaint(smallOrder), "A small order is refunded as store credit."),
		story("rate-limit", "research", "insights", 6, topic(rateLimited+" volumes at %s"), "The provider answers 429; the run waits without a worker, then finishes."),
		byPosition,

		story("withdrawals", "withdrawals", "payments", 1, table("withdrawals"), "34 rejected withdrawals are labelled, and five doubtful ones go to people."),
		story("approval", "refund", "support", 2, complaint(largeOrder), "A refund to a card waits for a person's approval."),
		story("lost-reply", "refund", "support", 0, complaint(lostReply), "A refund lands but its reply is dropped, so a person says whether it was paid."),
		story("stalled-review", "planned-review", "insights", 1, topic(unknownCompany+" Holdings as a supplier"), "Lap after lap leaves the same questions open, and the breaker asks a person."),

		story("reworded-loop", "research", "insights", 3, topic(unknownCompany+" Holdings merger filing terms"), "A researcher reorders the words of one query against an empty result, and is stopped."),
		story("ping-pong", "research", "insights", 2, topic("the "+tooThin+" sale of %s"), "A writer and a researcher hand one task back and forth."),
		story("broken-schema", "research", "insights", 2, topic("the fees of %s "+proseOnly), "An answer breaks its schema, and so does its repair."),
		story("budget", "research", "insights", 1, topic(everyFiling+" by %s"), "A researcher pages through ever more filings until its token budget is spent."),
		story("refused", "research", "insights", 1, topic(filtered+" at %s"), "The provider refuses the request, and no retry would help."),
		story("lost-record", "triage", "support", 1, table("triage", object{"text": skipped}), "A shard leaves a record out, and again when asked, so there is no report."),
		rollout,
	}
}

// edited takes pairs: the beginning of a line, and the line to put in its place.
func edited(source []byte, pairs ...string) []byte {
	lines := strings.Split(string(source), "\n")
	for pair := range slices.Chunk(pairs, 2) {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), pair[0]) })
		indent, _, _ := strings.Cut(lines[i], pair[0])
		lines[i] = strings.TrimRight(indent+pair[1], " ")
	}
	return []byte(strings.Join(lines, "\n"))
}

func company(n int) string {
	names := []string{"Kestrel Pay", "Harbourline Bank", "Tessel Clearing", "Marrow & Finch", "Oxbow Credit", "Lantern Remit", "Quillon Card"}
	return names[n%len(names)]
}

func topic(patterns ...string) func(int) []byte {
	return func(n int) []byte {
		return encoded(object{"topic": strings.ReplaceAll(patterns[n%len(patterns)], "%s", company(n))})
	}
}

func suppliers(n int) []byte {
	return encoded(object{"companies": []string{company(n), company(n + 1), company(n + 3)}})
}

func complaint(orderPrefix string) func(int) []byte {
	return func(n int) []byte {
		return encoded(object{"order_id": orderPrefix + strconv.Itoa(48_200+n), "complaint": complaintOf(n)})
	}
}

func complaintOf(n int) string {
	return pick([]string{"It arrived broken.", "I was sent the wrong size.", "The parcel was empty.", "It stopped working after a day."}, n)
}

// table is an example's own simulated rows, and any more.
func table(name string, more ...object) func(int) []byte {
	rows, err := csv.NewReader(strings.NewReader(example(name + "/simulated.csv"))).ReadAll()
	if err != nil {
		panic(fmt.Sprint("demo: an embedded table is broken: ", err))
	}
	var records []object
	for _, row := range rows[1:] {
		record := object{}
		for i, cell := range row {
			record[rows[0][i]] = cell
		}
		records = append(records, record)
	}
	records = append(records, more...)
	return func(int) []byte { return encoded(object{"records": records}) }
}

func encoded(value object) []byte {
	text, _ := json.Marshal(value) // only strings, lists and maps
	return text
}
