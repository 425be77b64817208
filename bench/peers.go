package main

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"

	"github.com/dizgin/dizgin/bench/lab"
)

// peers installs each peer from its registry, once, and gives its path.
type peers struct {
	golang, node, litellm func() (string, error)
}

func newPeers(l *lab.Lab) peers {
	return peers{
		golang: sync.OnceValues(func() (string, error) {
			binary := filepath.Join(l.Cache, "contender")
			return binary, lab.Run(".", "go", "build", "-o", binary, "./contender")
		}),
		node:    sync.OnceValues(func() (string, error) { return install(l, "node", "package.json") }),
		litellm: sync.OnceValues(func() (string, error) { return install(l, "litellm", "requirements.txt") }),
	}
}

// prepare installs them all side by side, so that no turn is measured beside an install. A failure is reported when its peer is needed.
func (p peers) prepare() {
	var installs sync.WaitGroup
	for _, install := range []func() (string, error){p.golang, p.node, p.litellm} {
		installs.Go(func() { _, _ = install() })
	}
	installs.Wait()
}

// install copies a folder of peers/ into the cache and runs its install.sh there, unless those pins are installed already.
func install(l *lab.Lab, name, pinsFile string) (string, error) {
	source, folder := filepath.Join("peers", name), filepath.Join(l.Cache, name)
	if err := lab.Run(".", "cp", "-R", source, l.Cache); err != nil {
		return "", err
	}
	pins, err := os.ReadFile(filepath.Join(source, pinsFile))
	if err != nil {
		return "", err
	}
	stamp := filepath.Join(folder, "installed")
	if installed, err := os.ReadFile(stamp); err == nil && bytes.Equal(installed, pins) {
		return folder, nil
	}
	progress("installing the peers in %s", source)
	if err := lab.Run(folder, "sh", "-e", "install.sh"); err != nil {
		return "", err
	}
	return folder, os.WriteFile(stamp, pins, 0o600)
}
