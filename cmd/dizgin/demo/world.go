// Package demo is the simulated world of `dizgin demo`: a scripted model and scripted tools behind
// real HTTP, and the stories that keep traffic flowing. Every company, customer and figure is invented.
package demo

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/examples"
	"github.com/dizgin/dizgin/internal/llm/sim"
)

// world answers from the request alone, so a run behaves the same after a restart. The one thing
// that it remembers is who has already been rate-limited.
type world struct {
	pace    time.Duration
	limited sync.Map
}

// World serves the provider under /v1 and the tools under /tools. A model call takes about twice
// pace, so a second is lifelike; zero answers at once.
func World(pace time.Duration) http.Handler {
	w := &world{pace: pace}
	mux := http.NewServeMux()
	mux.Handle("/v1/", sim.New(w.model))
	for name, answer := range worldTools() {
		mux.Handle("POST /tools/"+name, w.serve(answer))
	}
	return mux
}

func worldTools() map[string]tool {
	return map[string]tool{
		"customer_history": customerHistory, "search": search, "order": order, "store_credit": payOut, "refund": payOut,
	}
}

// Config is the examples' config pointed at a World, with prices and tenants. It names no key, listen address or database.
func Config(baseURL string) []byte {
	return []byte(strings.NewReplacer(
		"https://api.openai.com", baseURL,
		"http://127.0.0.1:9000", baseURL+"/tools",
		"    api_key_env: OPENAI_API_KEY\n", "",
	).Replace(example("dizgin.yaml")) + `
prices:
  main/gpt-5: {input: 1.25, output: 10, cached_input: 0.125}
  main/gpt-5-mini: {input: 0.25, output: 2, cached_input: 0.025}

tenants:
  payments: {budget_usd_per_day: 100}
  insights: {budget_usd_per_day: 250}
  support: {budget_usd_per_day: 50}
`)
}

func example(path string) string {
	text, err := fs.ReadFile(examples.Files, path)
	if err != nil {
		panic(fmt.Sprint("demo: an example is not embedded: ", err))
	}
	return string(text)
}

// latency scatters around a typical time, with a long tail.
func latency(typical time.Duration) time.Duration {
	return time.Duration(float64(typical) * (0.6 + 0.4*rand.ExpFloat64()))
}

// roll is a number below n that depends only on the seed.
func roll(n int, seed ...any) int { return int(xxh3.HashString(fmt.Sprintln(seed...))>>33) % n }

func pick(options []string, seed ...any) string { return options[roll(len(options), seed...)] }
