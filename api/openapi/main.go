// Command openapi writes the API's OpenAPI document to the file that it is given.
package main

import (
	"log"
	"os"

	"github.com/dizgin/dizgin/api"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: openapi FILE")
	}
	document, err := api.Document()
	if err == nil {
		err = os.WriteFile(os.Args[1], document, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
