// Command contender runs one Go peer in a process of its own.
//
// For steps it takes a job as JSON, drives the peer from inside the process, which spares it
// the HTTP API that Dizgin is driven through, and prints a lab.Result as JSON.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/dizgin/dizgin/bench/lab"
)

var transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}

func main() {
	if os.Args[1] == "proxy" {
		log.Fatal(proxy(os.Args[2], os.Args[3], os.Args[4:]))
	}
	var job lab.Job
	if err := json.Unmarshal([]byte(os.Args[2]), &job); err != nil {
		log.Fatal(err)
	}
	start := map[string]func(lab.Job) (runOnce, error){
		"dbos":        func(job lab.Job) (runOnce, error) { return startDBOS(job, 1) },
		"dbos-pooled": func(job lab.Job) (runOnce, error) { return startDBOS(job, 8) },
		"river":       startRiver,
		"bare":        startBare,
	}[os.Args[1]]
	run, err := start(job)
	if err != nil {
		log.Fatal(err)
	}
	result, err := job.Run(func() error {
		last, err := run()
		if err != nil {
			return err
		}
		return lab.CheckLastStep(last)
	})
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(result)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// runOnce makes one run and gives its last step's result.
type runOnce func() (string, error)

func step(ctx context.Context, job lab.Job, n int) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, job.Mock+"/step", bytes.NewReader(fmt.Appendf(nil, `{"n":%d}`, n)))
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
