// Package lab is what every benchmark shares: the built binary, a mock on loopback, processes and load.
package lab

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dizgin/dizgin/internal/db"
)

// Lab is one benchmark session.
type Lab struct {
	// Root is the checkout, and Cache a folder in it that keeps builds and peers between sessions.
	Root, Cache string
	// Scratch is on the same disk, since the system's temporary folder may be in memory, where a sync is free.
	Scratch string
	Binary  string
	Mock    *Mock
	// SyncDelay is added to every sync of a database that starts from now on.
	SyncDelay time.Duration
}

// Open builds Dizgin and starts the mock. The working directory must be bench/.
func Open() (*Lab, error) {
	debug.SetGCPercent(800) // The load and the mock should leave the cores to the contenders.
	root, err := filepath.Abs("..")
	if err != nil {
		return nil, err
	}
	l := &Lab{Root: root, Cache: filepath.Join(root, ".cache", "bench")}
	l.Binary = filepath.Join(l.Cache, "dizgin")
	if err := os.MkdirAll(l.Cache, 0o750); err != nil {
		return nil, err
	}
	if err := Run(root, "go", "build", "-o", l.Binary, "./cmd/dizgin"); err != nil {
		return nil, err
	}
	if l.Scratch, err = os.MkdirTemp(l.Cache, "scratch-"); err != nil {
		return nil, err
	}
	l.Mock, err = StartMock()
	return l, err
}

// Close removes what the session stored.
func (l *Lab) Close() {
	l.Mock.Close()
	os.RemoveAll(l.Scratch)
}

// Folder makes an empty folder that lasts for the session.
func (l *Lab) Folder() (string, error) { return os.MkdirTemp(l.Scratch, "") }

// Run runs a command to its end.
func Run(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return nil
}

// SlowDisk is the command prefix that adds SyncDelay, for a process that has that database. Being traced
// has a cost of its own, so a client of PostgreSQL, which syncs nothing itself, gets none.
func (l *Lab) SlowDisk(database string) []string {
	if l.SyncDelay == 0 || db.IsPostgres(database) {
		return nil
	}
	return []string{
		"strace", "-DD", "-f", "-qq", "-o", os.DevNull, "--seccomp-bpf", "-e", "trace=fsync,fdatasync",
		"-e", fmt.Sprintf("inject=fsync,fdatasync:delay_exit=%d", l.SyncDelay.Microseconds()),
	}
}

// Command prepares a contender's process, in a group of its own so that its workers end with it.
func (l *Lab) Command(dir string, env []string, command ...string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, append(os.Environ(), env...), &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

// Server is a process that listens on loopback.
type Server struct {
	Address string
	Cmd     *exec.Cmd
	// Ready is how long it took to take connections.
	Ready time.Duration

	mu     sync.Mutex
	output bytes.Buffer
	exited chan struct{}
}

// FreeAddress finds a loopback port that nothing listens on.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// Serve starts a process and waits until a GET of that path gets an answer.
func Serve(cmd *exec.Cmd, address, path string) (*Server, error) {
	s := &Server{Address: address, Cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = s, s
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(s.exited)
	}()
	for client := NewClient(address); time.Since(began) < 2*time.Minute; {
		if _, err := client.Do("GET", path, nil); err == nil {
			s.Ready = time.Since(began)
			return s, nil
		}
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s exited:\n%s", cmd.Path, s.Output())
		case <-time.After(2 * time.Millisecond):
		}
	}
	s.Stop()
	return nil, fmt.Errorf("%s did not become ready:\n%s", cmd.Path, s.Output())
}

const keptOutput = 16 << 10

// Write keeps the beginning of what the process prints.
func (s *Server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.output.Len() < keptOutput {
		s.output.Write(p)
	}
	return len(p), nil
}

// Output is the beginning of what the process printed.
func (s *Server) Output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

// Stop kills the process and its workers.
func (s *Server) Stop() {
	_ = syscall.Kill(-s.Cmd.Process.Pid, syscall.SIGKILL) // It may have exited already.
	<-s.exited
}
