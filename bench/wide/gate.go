package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/bench/lab"
)

// gate holds streamed calls of an irreversible tool, each on its own connection, and then approves them all.
func (b *bench) gate() error {
	for _, count := range b.sizes(5000) {
		if err := b.withConfig("", b.gatedConfig(), nil, func(n *node) error { return b.holdAndRelease(n, count) }); err != nil {
			return err
		}
	}
	return nil
}

// gatedConfig is for this scenario alone, so that the others measure a server that gates nothing.
func (b *bench) gatedConfig() string {
	return strings.Replace(b.config(), "\ntools:\n", "\ngateway: {hold: 10m}\ntools:\n  refund: {effect: irreversible, key: args.order}\n", 1)
}

func (b *bench) holdAndRelease(n *node, count int) error {
	b.world.refundCalls.Store(0)
	var reading errgroup.Group
	if err := each(count, 50, func(order int) error {
		response, err := n.send("/gateway/refunds/v1/chat/completions", bytes.NewReader(refundRequest(order)))
		if err == nil {
			reading.Go(func() error { return readRelease(response, order) })
		}
		return err
	}); err != nil {
		return err
	}
	if err := until("every call was held", func() bool {
		time.Sleep(100 * time.Millisecond)
		open, _ := openItems(n) // After an error it is asked again.
		return open == count
	}); err != nil {
		return err
	}
	// Each connection is sent a keep-alive meanwhile.
	time.Sleep(b.period(12 * time.Second))
	if released, err := n.all("/effects?", "id"); err != nil || len(released) > 0 {
		return cmp.Or(err, fmt.Errorf("%d calls were released unasked", len(released)))
	}
	held, err := n.memory("VmHWM")
	if err != nil {
		return err
	}
	b.under(500, held, "MiB", "%d held streamed calls with requests of %d KB, peak memory", count, len(refundRequest(0))/1000)

	items, err := n.all("/reviews?", "id")
	if err != nil {
		return err
	}
	began := time.Now()
	if err := each(len(items), 50, func(i int) error {
		_, err := n.post("/reviews/"+items[i]+"/approve", `{"version":1}`)
		return err
	}); err != nil {
		return err
	}
	if err := reading.Wait(); err != nil {
		return err
	}
	b.note(float64(count)/time.Since(began).Seconds(), "calls/s", "%d held calls, approved and released at", count)
	peak, peakErr := n.memory("VmHWM")
	b.under(500, peak, "MiB", "%d held calls, peak memory until the last is released", count)
	pending, err := n.all("/effects?status=pending&", "id")
	if asked := int(b.world.refundCalls.Load()); err == nil && (len(pending) != count || asked != count) {
		err = fmt.Errorf("%d requests made %d model calls and %d effects", count, asked, len(pending))
	}
	return errors.Join(peakErr, err)
}

// readRelease checks that a stream has the model's words and one call, which is for that order, and ends well.
func readRelease(response *http.Response, order int) error {
	defer response.Body.Close()
	stream, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var text, names, args string
	for line := range strings.Lines(string(stream)) {
		delta := gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta")
		text += delta.Get("content").Str
		for _, call := range delta.Get("tool_calls").Array() {
			names, args = names+call.Get("function.name").Str, args+call.Get("function.arguments").Str
		}
	}
	if text != refundWords || names != "refund" || args != refundArgs(order) || !bytes.HasSuffix(stream, []byte("data: [DONE]\n\n")) {
		return fmt.Errorf("order %d was not released once: %s", order, stream)
	}
	return nil
}

const refundWords = "The order arrived broken, so I will refund it."

func refundArgs(order int) string { return fmt.Sprintf(`{"order":%d,"amount":30}`, order) }

// askForRefund is the model. It refunds the order that the request's last message names.
func (w *world) askForRefund(out http.ResponseWriter, r *http.Request) {
	w.refundCalls.Add(1)
	var order int
	_, _ = fmt.Sscanf(bodyOf(r).Get("messages.@reverse.0.content").Str, "Refund order %d", &order) // A wrong one fails its check.
	say(out, refundWords)
	fmt.Fprintf(out, `data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"call_%s","type":"function","function":{"name":"refund","arguments":%q}}]}}]}`+"\n\n",
		lab.Fresh(24), refundArgs(order))
	endStream(out, "tool_calls")
}

// refundRequest is an agent's usual request: a system prompt of 6 KB, 20 tools in 10 KB, and 14 KB of history that no other request has.
func refundRequest(order int) []byte {
	type object = map[string]any
	prose := func(size int) string { return strings.Repeat("Be brief, and check each fact. ", size/31) }
	var tools []object
	for i := range 20 {
		name := fmt.Sprint("look_up_", i)
		if i == 0 {
			name = "refund"
		}
		tools = append(tools, object{"type": "function", "function": object{"name": name, "description": prose(380), "parameters": object{
			"type": "object", "properties": object{"order": object{"type": "integer"}, "amount": object{"type": "number"}},
		}}})
	}
	messages := []object{{"role": "system", "content": prose(6000)}, {"role": "user", "content": fmt.Sprintf("Order %d came broken. My ticket is %s.", order, lab.Fresh(16))}}
	for i := 1; i <= 8; i++ {
		id := "call_" + string(lab.Fresh(24))
		call := object{"id": id, "type": "function", "function": object{"name": fmt.Sprint("look_up_", i), "arguments": refundArgs(order)}}
		messages = append(messages, object{"role": "assistant", "tool_calls": []object{call}},
			object{"role": "tool", "tool_call_id": id, "content": fmt.Sprintf(`{"found":"%s"}`, lab.Fresh(1400))})
	}
	messages = append(messages, object{"role": "assistant", "content": "It is under warranty. Shall I refund it?"},
		object{"role": "user", "content": fmt.Sprintf("Refund order %d now.", order)})
	body, _ := json.Marshal(object{"model": "bench", "stream": true, "max_tokens": 1000, "tools": tools, "messages": messages}) // It is plain data.
	return body
}
