// Command schemas writes what is generated from the keys of Dizgin's YAML files: the JSON Schemas
// from which editors complete them, and the reference page of the config.
package main

//go:generate go run .

import (
	"errors"
	"log"
	"os"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/runs/workflow"
)

// generated gives each file's text by its path.
func generated() (map[string][]byte, error) {
	workflowSchema, workflowErr := yamlfile.JSONSchema("Dizgin workflow", workflow.Document{})
	configSchema, configErr := yamlfile.JSONSchema(config.FileName, config.Config{})
	return map[string][]byte{"workflow.json": workflowSchema, "config.json": configSchema, "../config.md": configPage()}, errors.Join(workflowErr, configErr)
}

func main() {
	files, err := generated()
	if err != nil {
		log.Fatal(err)
	}
	for path, text := range files {
		if err := os.WriteFile(path, text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
