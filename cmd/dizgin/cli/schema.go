package cli

import (
	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/runs/workflow"
)

func schemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "schema workflow|config", Short: "Print the JSON Schema that lets an editor complete a YAML file",
		Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs), ValidArgs: []string{"workflow", "config"},
		Example: "  dizgin schema workflow > workflow.schema.json\n" +
			"  # and as the workflow's first line:  # yaml-language-server: $schema=workflow.schema.json",
		RunE: func(_ *cobra.Command, args []string) error {
			title, document := "Dizgin workflow", any(workflow.Document{})
			if args[0] == "config" {
				title, document = config.FileName, config.Config{}
			}
			text, err := yamlfile.JSONSchema(title, document)
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		},
	}
}
