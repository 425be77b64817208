package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/bench/lab"
)

// gateway is one contender, serving chat calls at a path.
type gateway struct {
	client *lab.Client
	path   string
	stop   func()
	// audit checks what the gateway recorded of that many calls.
	audit func(calls int64) error
}

const chatPath = "/v1/chat/completions"

func (b *bench) direct() (gateway, error) {
	return gateway{client: lab.NewClient(b.Mock.Address), path: chatPath, stop: func() {}}, nil
}

func (b *bench) dizginGateway(config string) (gateway, error) {
	d, err := b.StartDizgin("", config)
	if err != nil {
		return gateway{}, err
	}
	made, err := d.Do("POST", "/api/v1/keys", []byte(`{"name":"bench","role":"runner"}`))
	if err != nil {
		d.Remove()
		return gateway{}, err
	}
	client := lab.NewClient(d.Address)
	client.Headers["Authorization"] = "Bearer " + gjson.GetBytes(made, "key").Str
	return gateway{client: client, path: "/gateway/main" + chatPath, stop: d.Remove, audit: func(calls int64) error {
		tenants, err := d.Do("GET", "/api/v1/tenants", nil)
		if spent := gjson.GetBytes(tenants, "items.0.budgets.0.spent_micros").Int(); err == nil && spent != calls*(3*lab.PromptTokens+15*lab.AnswerTokens) {
			err = fmt.Errorf("%d calls were metered as %d micro-dollars", calls, spent)
		}
		return err
	}}, nil
}

// serve starts a peer, given the command for a free address.
func (b *bench) serve(dir string, env []string, ready string, command func(address, port string) []string) (gateway, error) {
	address, err := lab.FreeAddress()
	if err != nil {
		return gateway{}, err
	}
	_, port, _ := net.SplitHostPort(address)
	server, err := lab.Serve(b.Command(dir, env, command(address, port)...), address, ready)
	if err != nil {
		return gateway{}, err
	}
	return gateway{client: lab.NewClient(address), path: chatPath, stop: server.Stop}, nil
}

func (b *bench) bareProxy() (gateway, error) { return b.proxy(nil) }

// durableProxy commits each request and each answer as one row, and does nothing else.
func (b *bench) durableProxy() (gateway, error) {
	folder, err := b.Folder()
	if err != nil {
		return gateway{}, err
	}
	database := filepath.Join(folder, "proxy.db")
	return b.proxy(b.SlowDisk(database), database)
}

func (b *bench) proxy(wrapper []string, database ...string) (gateway, error) {
	binary, err := b.peers.golang()
	if err != nil {
		return gateway{}, err
	}
	return b.serve(b.Scratch, nil, "/step", func(address, _ string) []string {
		return slices.Concat(wrapper, []string{binary, "proxy", address, b.Mock.URL}, database)
	})
}

// portkey runs as its docs deploy it on Node.js. It meters and stores nothing.
func (b *bench) portkey() (gateway, error) {
	folder, err := b.peers.node()
	if err != nil {
		return gateway{}, notInstalled{err}
	}
	g, err := b.serve(folder, []string{"NODE_ENV=production"}, "/", func(_, port string) []string {
		return []string{"node", "node_modules/@portkey-ai/gateway/build/start-server.js", "--headless", "--port=" + port}
	})
	if err == nil {
		g.client.Headers = map[string]string{"Authorization": "Bearer none", "X-Portkey-Provider": "openai", "X-Portkey-Custom-Host": b.Mock.URL + "/v1"}
	}
	return g, err
}

// liteLLM has a worker for each core and no database, so it too stores nothing.
func (b *bench) liteLLM() (gateway, error) {
	folder, err := b.peers.litellm()
	if err != nil {
		return gateway{}, notInstalled{err}
	}
	const key = "sk-bench-0123456789abcdef"
	config := filepath.Join(b.Scratch, "litellm.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, `
model_list: [{model_name: bench, litellm_params: {model: openai/bench, api_base: "%s/v1", api_key: none}}]
litellm_settings: {telemetry: false}
general_settings: {master_key: %s}
`, b.Mock.URL, key), 0o600); err != nil {
		return gateway{}, err
	}
	env := []string{"LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True", "LITELLM_MODE=PRODUCTION", "LITELLM_LOG=ERROR"}
	g, err := b.serve(folder, env, "/health/liveliness", func(_, port string) []string {
		return []string{filepath.Join(folder, "bin", "litellm"), "--config", config, "--host", "127.0.0.1", "--port", port, "--num_workers", strconv.Itoa(runtime.NumCPU())}
	})
	if err == nil {
		g.client.Headers["Authorization"] = "Bearer " + key
	}
	return g, err
}

// traffic is the shape of the chat calls.
type traffic struct {
	connections, promptBytes int
	streamed                 bool
	// config is more of dizgin.yaml.
	config string
}

// chat sends calls that each have a prompt of their own, and checks every answer and the counts.
func (b *bench) chat(start func() (gateway, error), t traffic) (lab.Result, error) {
	g, err := start()
	if err != nil {
		return lab.Result{}, err
	}
	defer g.stop()
	const sentence = "A customer asks why a cash withdrawal abroad was declined and what the fee was. "
	prompt := strings.Repeat(sentence, t.promptBytes/len(sentence))
	before := b.Mock.Chats.Load()
	result, err := b.load(t.connections).Run(func() error {
		answer, err := g.client.Do("POST", g.path, fmt.Appendf(nil,
			`{"model":"bench","stream":%t,"messages":[{"role":"system","content":"Answer briefly."},{"role":"user","content":"Case %s. %s"}]}`, t.streamed, lab.Fresh(16), prompt))
		if err == nil && (!bytes.Contains(answer, []byte(lab.Answer)) || t.streamed && !bytes.Contains(answer, []byte("[DONE]"))) {
			err = fmt.Errorf("wrong answer: %.300s", answer)
		}
		return err
	})
	if made := b.Mock.Chats.Load() - before; err == nil && made != result.Count {
		err = fmt.Errorf("%d requests made %d calls", result.Count, made)
	}
	if err == nil && g.audit != nil {
		err = g.audit(result.Count)
	}
	return result, err
}

func (b *bench) gatewayContest(c contest, config string, measure func(start func() (gateway, error)) (float64, error)) contest {
	of := func(start func() (gateway, error)) func() (float64, error) {
		return func() (float64, error) { return measure(start) }
	}
	c.ours, c.limit = of(func() (gateway, error) { return b.dizginGateway(config) }), entrant{"bare proxy", of(b.bareProxy)}
	c.peers = []entrant{{"Portkey", of(b.portkey)}, {"LiteLLM", of(b.liteLLM)}}
	c.references = []entrant{{"proxy with two bare commits", of(b.durableProxy)}}
	return c
}

func (b *bench) gatewayRate(name string, target float64, t traffic) contest {
	return b.gatewayContest(contest{name: name, unit: "requests/s", target: target}, t.config, func(start func() (gateway, error)) (float64, error) {
		result, err := b.chat(start, t)
		return result.PerSecond, err
	})
}

func (b *bench) gatewayLatency() contest {
	median := func(start func() (gateway, error)) (time.Duration, error) {
		result, err := b.chat(start, traffic{connections: 1, promptBytes: 4 << 10})
		if err != nil {
			return 0, err
		}
		return lab.Percentile(result.Latencies, 50), nil
	}
	direct := sync.OnceValues(func() (time.Duration, error) { return median(b.direct) })
	return b.gatewayContest(contest{name: "gateway-latency", unit: "ms added", target: 1, lowerIsBetter: true}, "", func(start func() (gateway, error)) (float64, error) {
		through, err := median(start)
		without, directErr := direct()
		return (through - without).Seconds() * 1000, errors.Join(err, directErr)
	})
}
