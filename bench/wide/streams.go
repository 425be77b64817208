package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/bench/lab"
)

const thinkWorkflow = `
name: think
agents:
  thinker: {model: held/slow, prompt: Think it over., max_output_tokens: 1000}
steps:
  - {id: think, agent: thinker}
`

// A door starts one streamed call with a 4 KB prompt. Its outcome is the whole answer, or why there was none.
type door struct {
	name string
	open func(*node) (outcome func() (string, error), err error)
}

func doors() []door { return []door{{"hosted", openHosted}, {"gateway", openRelayed}} }

func openHosted(n *node) (func() (string, error), error) {
	id, err := n.start("think", fmt.Sprintf(`{"case":"%s"}`, lab.Fresh(4096)))
	return func() (string, error) {
		run, err := n.get("/runs/" + id + "?wait=1m")
		return run.Get("reason").Str + " " + run.Get("output").Str, err
	}, err
}

func openRelayed(n *node) (func() (string, error), error) {
	response, err := n.send("/gateway/held/v1/chat/completions", strings.NewReader(
		fmt.Sprintf(`{"model":"slow","stream":true,"max_tokens":1000,"messages":[{"role":"user","content":"%s"}]}`, lab.Fresh(4096))))
	if err != nil {
		return nil, err
	}
	var text []byte
	var reading errgroup.Group
	reading.Go(func() (err error) {
		defer response.Body.Close()
		text, err = io.ReadAll(response.Body)
		if response.StatusCode == http.StatusOK && errors.Is(err, io.ErrUnexpectedEOF) {
			return nil // What it holds says whether it was meant to be cut.
		}
		return err
	})
	return func() (string, error) {
		err := reading.Wait()
		return string(text), err
	}, nil
}

// openStreams returns once the provider has them all, through those doors in turn. ended checks that each outcome has that text.
func (b *bench) openStreams(n *node, count int, through ...door) (ended func(with string) error, err error) {
	b.world.released.Store(false)
	outcomes := make([]func() (string, error), count)
	if err := each(count, 50, func(i int) (err error) {
		outcomes[i], err = through[i%len(through)].open(n)
		return err
	}); err != nil {
		return nil, err
	}
	return func(with string) error {
		return each(count, 50, func(i int) error {
			text, err := outcomes[i]()
			if err == nil && !strings.Contains(text, with) {
				err = fmt.Errorf("a call ended without %q: %s", with, text[max(0, len(text)-400):])
			}
			return err
		})
	}, until("every stream was open", func() bool { return b.world.held.Load() == int64(count) })
}

func (b *bench) streams() error {
	for _, d := range doors() {
		for _, count := range b.sizes(5000) {
			if err := b.with("", []string{thinkWorkflow}, func(n *node) error {
				ended, err := b.openStreams(n, count, d)
				if err != nil {
					return err
				}
				time.Sleep(b.period(8 * time.Second))
				b.world.released.Store(true)
				if err := ended(heldEnd); err != nil {
					return err
				}
				peak, err := n.memory("VmHWM")
				b.under(500, peak, "MiB", "%d open %s streams, peak memory", count, d.name)
				return err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}
