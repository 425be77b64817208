// Package examples embeds the example workflows, their simulated inputs and the config that they expect.
package examples

import "embed"

// Files holds dizgin.yaml and, for each example, NAME/workflow.yaml and NAME/simulated.csv or NAME/simulated.json.
//
//go:embed dizgin.yaml */workflow.yaml */simulated.*
var Files embed.FS
