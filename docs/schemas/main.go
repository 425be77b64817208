// Command schemas writes the JSON Schemas from which editors complete Dizgin's YAML files.
package main

//go:generate go run .

import (
	"log"
	"os"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/yamlfile"
	"github.com/dizgin/dizgin/runs/workflow"
)

type schemaFile struct {
	name, title string
	document    any
}

func schemaFiles() []schemaFile {
	return []schemaFile{
		{"workflow.json", "Dizgin workflow", workflow.Document{}},
		{"config.json", "dizgin.yaml", config.Config{}},
	}
}

func main() {
	for _, file := range schemaFiles() {
		text, err := yamlfile.JSONSchema(file.title, file.document)
		if err == nil {
			err = os.WriteFile(file.name, text, 0o644) //nolint:gosec // a public document
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
