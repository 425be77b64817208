package dbtest

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/dizgin/dizgin/internal/testkit/testenv"
)

// Server is a PostgreSQL server on loopback, with its data in a temporary folder.
type Server struct {
	// URL is its database "postgres", as the superuser.
	URL string
	// Durable gives the next Start PostgreSQL's own defaults for syncing and memory.
	Durable bool
	// Wrapper is a command, such as a tracer, that the next Start runs under.
	Wrapper []string

	programs, folder string
	port             int
	janitor          *exec.Cmd
	lifeline         io.Closer
}

func initdb() string { return testenv.Find("initdb", "/usr/lib/postgresql/*/bin/initdb") }

// Installed reports whether Launch can start a server here.
func Installed() bool { return runtime.GOOS != "windows" && initdb() != "" }

// Launch creates a server and starts it. It is removed when this process ends, or by Remove.
func Launch() (_ *Server, err error) {
	program, err := filepath.EvalSymlinks(initdb())
	if err != nil {
		return nil, err
	}
	s := &Server{programs: filepath.Dir(program)}
	if s.folder, err = os.MkdirTemp("", "dizgin-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Remove()
		}
	}()
	if s.port, err = freePort(); err != nil {
		return nil, err
	}
	password := rand.Text()
	s.URL = fmt.Sprintf("postgres://dizgin:%s@127.0.0.1:%d/postgres?sslmode=disable", password, s.port)
	if err := os.WriteFile(filepath.Join(s.folder, "password"), []byte(password), 0o644); err != nil {
		return nil, err
	}
	if err := handOver(s.folder); err != nil {
		return nil, err
	}
	if err := s.startJanitor(); err != nil {
		return nil, err
	}
	err = s.run("initdb", "--pgdata=data", "--username=dizgin", "--pwfile=password", "--auth=password",
		"--encoding=UTF8", "--locale=C", "--no-sync")
	if err != nil {
		return nil, err
	}
	return s, s.Start()
}

// startJanitor leaves a shell waiting on a pipe from this process. The pipe closes even if the
// process panics or is killed, and the shell then stops the server and deletes its data.
func (s *Server) startJanitor() (err error) {
	const script = `trap '' INT HUP TERM; read -r _; "$0" stop --pgdata=data --mode=immediate; rm -rf "$1"`
	janitor := s.command("/bin/sh", "-c", script, filepath.Join(s.programs, "pg_ctl"), s.folder)
	if s.lifeline, err = janitor.StdinPipe(); err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	s.janitor = janitor
	return nil
}

// Start returns once the server takes connections, on the same port as before.
func (s *Server) Start() error {
	options := fmt.Sprintf("-p %d -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300", s.port)
	if !s.Durable {
		// A crash of the server loses nothing without fsync; only a crash of the machine would.
		options += " -c fsync=off -c shared_buffers=64MB"
	}
	start := slices.Concat(s.Wrapper, []string{filepath.Join(s.programs, "pg_ctl"), "start", "--pgdata=data", "--log=log", "--options=" + options})
	err := s.command(start[0], start[1:]...).Run()
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(s.folder, "log"))
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

// Stop shuts the server down cleanly, cutting its connections.
func (s *Server) Stop() error { return s.run("pg_ctl", "stop", "--pgdata=data", "--mode=fast") }

// Crash ends the server at once; the next Start recovers from its log.
func (s *Server) Crash() error { return s.run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate") }

// Restart is Stop, then Start.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start()
}

// Remove stops the server and deletes its data.
func (s *Server) Remove() {
	if s.janitor != nil {
		s.lifeline.Close()
		_ = s.janitor.Wait()
	}
	os.RemoveAll(s.folder)
}

func (s *Server) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = s.folder
	detach(cmd)
	return cmd
}

func (s *Server) run(program string, args ...string) error {
	if output, err := s.command(filepath.Join(s.programs, program), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
