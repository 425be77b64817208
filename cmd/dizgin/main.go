// Dizgin runs multi-agent LLM jobs within bounds, and guards existing ones as a gateway.
package main

import (
	"os"

	"github.com/dizgin/dizgin/cmd/dizgin/cli"
)

// version is stamped by the Makefile.
var version string

func main() { os.Exit(cli.Main(version)) }
