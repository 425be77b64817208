//go:build unix

package dbtest

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody runs the server when the tests run as root, which PostgreSQL refuses.
const nobody = 65534

func handOver(folder string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(folder, nobody, nobody)
}

// detach also leaves the process group, so that a signal to the tests spares the janitor.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}
