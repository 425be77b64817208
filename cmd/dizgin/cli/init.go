package cli

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/llm"
)

//go:embed starter
var starterFiles embed.FS

// starter is what the first files are filled in with.
type starter struct {
	llm.Config
	Model string
	// Free marks a model on this machine.
	Free bool
}

func initCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "init [FOLDER]", Short: "Write a commented config, a first workflow and a sample", Args: cobra.MaximumNArgs(1),
		Long:    "Write dizgin.yaml, workflow.yaml and simulated.csv, for the provider whose key is in the environment.\nA file that exists is kept.",
		Example: "  dizgin init\n  dizgin init --base-url http://127.0.0.1:11434/v1 --model llama3.2",
	}
	baseURL := cmd.Flags().String("base-url", "", "the `address` of an OpenAI-compatible server to use instead")
	model := cmd.Flags().String("model", "", "the model's `name` at the provider (default: a small one)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		s, err := chooseStarter(a, *baseURL, *model)
		if err != nil {
			return err
		}
		return writeStarter(a, append(args, ".")[0], s)
	}
	return cmd
}

func chooseStarter(a *app, baseURL, model string) (starter, error) {
	// In order of preference, each with a small model that the built-in table prices.
	usual := [][2]string{
		{"openai", "gpt-5-mini"}, {"anthropic", "claude-haiku-4-5"}, {"gemini", "gemini-2.5-flash"}, {"openrouter", "openai/gpt-5-mini"},
		{"groq", "openai/gpt-oss-120b"}, {"mistral", "mistral-small-latest"}, {"deepseek", "deepseek-chat"}, {"xai", "grok-3-mini"},
		{"together", "openai/gpt-oss-120b"}, {"fireworks", "accounts/fireworks/models/gpt-oss-120b"}, {"cerebras", "gpt-oss-120b"},
	}
	s := starter{Config: llm.Config{API: llm.DefaultAPI, BaseURL: "https://api.openai.com/v1", APIKeyEnv: "OPENAI_API_KEY"}, Model: usual[0][1]}
	found := llm.FromEnv(a.getenv)
	if len(found) == 0 {
		// A key that is set later belongs to the OPENAI_BASE_URL that is set now, and must not go to OpenAI.
		found = llm.FromEnv(a.getenvWith(s.APIKeyEnv, "to come"))
	}
	for _, candidate := range usual {
		if c, ok := found[candidate[0]]; ok {
			s.Config, s.Model = c, candidate[1]
			break
		}
	}
	if baseURL != "" {
		if model == "" {
			return s, errors.New("--base-url needs --model too: the name of a model that the server offers.")
		}
		s.Config = llm.Config{API: llm.DefaultAPI, BaseURL: baseURL}
		// An address from the environment may be a proxy for a paid model; only one that was typed is taken as free.
		if address, err := url.Parse(baseURL); err == nil {
			s.Free = address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
		}
	}
	s.Model = "main/" + cmp.Or(model, s.Model)
	_, err := s.Check()
	return s, err
}

func writeStarter(a *app, folder string, s starter) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	var lines []string
	for _, name := range []string{config.FileName, "workflow.yaml", "simulated.csv"} {
		path := filepath.Join(folder, name)
		switch err := writeNew(path, s); {
		case errors.Is(err, fs.ErrExist):
			lines = append(lines, "Kept "+path+", which was already there.")
		case err != nil:
			return err
		default:
			lines = append(lines, "Wrote "+path+".")
		}
	}
	a.configPath = filepath.Join(folder, config.FileName)
	available, err := a.loadCatalog()
	if err == nil {
		_, err = a.loadChecked(filepath.Join(folder, "workflow.yaml"), available)
	}
	if err != nil {
		lines = append(lines, "", "First put this right:", err.Error())
	}
	lines = append(lines, "", "Next:")
	if folder != "." {
		lines = append(lines, "  cd "+folder)
	}
	if s.APIKeyEnv != "" && a.getenv(s.APIKeyEnv) == "" {
		lines = append(lines, "  export "+s.APIKeyEnv+"=...   # or name another provider in "+config.FileName)
	}
	_, err = fmt.Fprintln(a.stdout, strings.Join(append(lines,
		"  dizgin check workflow.yaml --input simulated.csv   # shards and cost, without a call",
		"  dizgin run workflow.yaml --input simulated.csv --format csv",
		"  dizgin serve   # traces, reviews and costs in the browser"), "\n"))
	return err
}

func writeNew(path string, s starter) error {
	text, err := template.ParseFS(starterFiles, "starter/"+filepath.Base(path)+".tmpl")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(text.Execute(file, s), file.Close())
}
