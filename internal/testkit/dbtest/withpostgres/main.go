// Command withpostgres runs its arguments with one PostgreSQL server for all their tests to share.
// Where PostgreSQL is not installed, it just runs them.
package main

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

func main() {
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(program string, args []string) error {
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if os.Getenv(dbtest.ServerVariable) == "" && dbtest.Installed() {
		server, err := dbtest.Launch()
		if err != nil {
			return err
		}
		defer server.Remove()
		cmd.Env = append(os.Environ(), dbtest.ServerVariable+"="+server.URL)
	}
	return cmd.Run()
}
