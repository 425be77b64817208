package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const fanOutWorkflow = `
name: fan
limits: {cost_usd: 100000}
input:
  type: object
  required: [records]
  properties:
    records: {type: array, items: {type: object, required: [id, customer, message]}}
agents:
  labeller:
    model: labels/bench
    prompt: Say why each withdrawal was rejected.
    max_output_tokens: 4096
    output:
      type: object
      required: [label, reason, confidence]
      properties:
        label: {enum: [kyc_missing, limit_exceeded, other]}
        reason: {type: string, maxLength: 200}
        confidence: {enum: [high, low]}
steps:
  - id: label
    fan_out: {over: input.records, id: id, shard_by: customer, batch: 9, concurrency: 16, agent: labeller}
    review_when: item.confidence == "low"
`

// records is a fan-out's input, of about 190 bytes a record and three records a customer.
func records(count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":"W-%07d","customer":"C-%d","amount":%d,"currency":"EUR","requested_at":"2027-01-02T09:00:00Z",`+
			`"message":"The withdrawal was declined by the receiving bank with code %d."}`, i, i%(count/3), i*7, i%97)
	}
	return `{"records":[` + strings.Join(rows, ",") + `]}`
}

func checkReport(report gjson.Result, count int) error {
	var i int
	for _, record := range report.Get("records").ForEach {
		if record.Get("id").Str != fmt.Sprintf("W-%07d", i) || record.Get("label").Str != labelOf(int64(i*7)) {
			return fmt.Errorf("record %d of the report is %s", i, record.Raw)
		}
		i++
	}
	if i != count {
		return fmt.Errorf("the report has %d of %d records", i, count)
	}
	return nil
}

func (b *bench) fanOut() error {
	var perRecord []float64
	for _, count := range b.sizes(100_000) {
		if err := b.with("", []string{fanOutWorkflow}, func(n *node) error {
			input, began := records(count), time.Now()
			run, err := n.run("fan", input, "succeeded")
			if err != nil {
				return err
			}
			took := time.Since(began).Seconds()
			perRecord = append(perRecord, took/float64(count))
			peak, err := n.memory("VmHWM")
			if err != nil {
				return err
			}
			b.note(took, "s", "%d records, from the request to the report", count)
			b.under(300, peak, "MiB", "%d records, peak memory", count)
			return checkReport(run.Get("output"), count)
		}); err != nil {
			return err
		}
	}
	b.under(inProportion, perRecord[1]/perRecord[0], "×", "time for each record at ten times the size")
	return nil
}
