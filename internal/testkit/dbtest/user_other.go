//go:build !unix

package dbtest

import "os/exec"

func handOver(string) error { return nil }

func detach(*exec.Cmd) {}
