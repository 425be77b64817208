package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A busy node's live heap is a few megabytes, which Go's default would collect a hundred times a second.
// With thousands of calls open it is hundreds, which the default would double.
//
// Under the default, the benchmark row steps-sqlite loses 9% and gateway-rate 11%. A fixed GOGC of 400 is as fast
// as this, but 5,000 hosted streams then peak at 624 MiB instead of 436, past the 500 that they are allowed.
const (
	// The heap may grow to roomyHeap, and always by leastGarbage or a tenth of what is live.
	roomyHeap, leastGarbage = 80 << 20, 16 << 20
	// Every collection scans every stack, so it should come less often where there are many, as with a thousand viewers.
	roomPerGoroutine, mostRoom = 32 << 10, 192 << 20
	// Go also takes the percentage of 4 MiB as the heap's least size.
	leastPercent, mostPercent = 10, 1600
)

// paceCollector sets GOGC by what is live, now and after every collection.
func paceCollector(percent int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	live := int64(1)
	for _, sample := range samples {
		live += int64(sample.Value.Uint64())
	}
	garbage := max(min(roomyHeap+roomPerGoroutine*int64(runtime.NumGoroutine()), mostRoom)-live, leastGarbage)
	// Setting it stops the world, so a small change is not worth making.
	if wanted := int(min(max(100*garbage/live, leastPercent), mostPercent)); wanted > percent*5/4 || wanted < percent*4/5 {
		percent = wanted
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), paceCollector, percent) // It runs after the next collection.
}
