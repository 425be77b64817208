package apptest

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// build makes the binary in the checkout's cache folder. Test packages take turns, and go build does nothing when it is current.
var build = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/dizgin/dizgin").Output()
	if err != nil {
		return "", err
	}
	root := string(bytes.TrimSpace(module))
	binary := filepath.Join(root, ".cache", "dizgin")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	if err := os.MkdirAll(filepath.Dir(binary), 0o750); err != nil {
		return "", err
	}
	turn := flock.New(binary + ".lock")
	if err := turn.Lock(); err != nil {
		return "", err
	}
	defer turn.Close()
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/dizgin")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", errors.New(string(output))
	}
	return binary, nil
})

// Binary is the path of the built dizgin.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	require.NoError(t, err)
	return binary
}

// Command is the binary, to be run in the config's folder with the world's secrets and no others.
func (w *World) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(w.t), args...)
	cmd.Dir = filepath.Dir(w.ConfigFile)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir}
	for name, value := range w.environment() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Process is a node that runs as the built binary.
type Process struct {
	Client
	Cmd    *exec.Cmd
	output *output
	exited chan struct{}
}

var listening = regexp.MustCompile(`listening on (https?://\S+)\s`)

// Serve starts `dizgin serve` and returns once it listens. It is killed with the test.
func (w *World) Serve() *Process { return w.Launch(w.Command("serve")) }

// Launch is Serve for any command that starts a node.
func (w *World) Launch(cmd *exec.Cmd) *Process {
	w.t.Helper()
	p := &Process{Client: Client{Key: AdminKey, t: w.t}, Cmd: cmd, output: &output{}, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p.output, p.output
	require.NoError(w.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // A killed node is the usual end.
		close(p.exited)
	}()
	w.t.Cleanup(func() {
		if p.Kill(); w.t.Failed() {
			w.t.Log(p.Output())
		}
	})
	Eventually(w.t, "the node listens", func() bool {
		if match := listening.FindStringSubmatch(p.Output()); match != nil {
			p.Base = match[1]
			return true
		}
		select {
		case <-p.exited:
			w.t.Fatalf("the node exited: %s", p.Output())
		default:
		}
		return false
	})
	return p
}

// Kill is SIGKILL. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // It may have exited already.
	<-p.exited
}

// Exited is closed once the process is gone.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Output is what the process has printed.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}
