package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
)

// guard runs the guard's own benchmark, since nothing outside the process can time it apart from the commit.
func (b *bench) guard() error {
	cmd := exec.Command("go", "test", "./runs/guard", "-run", "^$", "-bench", "Observe/./4KB", "-benchtime", strconv.Itoa(b.scaled(30_000))+"x")
	cmd.Dir = b.Root
	output, err := cmd.CombinedOutput()
	rows := regexp.MustCompile(`Observe/(\w+)/4KB\S*\s+\d+\s+([\d.]+) ns/op`).FindAllSubmatch(output, -1)
	if err != nil || len(rows) == 0 {
		return fmt.Errorf("go test gave no figures:\n%s", output)
	}
	for _, row := range rows {
		ns, err := strconv.ParseFloat(string(row[2]), 64)
		if err != nil {
			return err
		}
		b.under(50, ns/1000, "µs", "a step with a 4 KB result of %s", row[1])
	}
	return nil
}
