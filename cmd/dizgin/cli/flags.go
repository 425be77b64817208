package cli

import (
	"errors"
	"net/url"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
)

// choice is a flag with a closed set of values.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) addFlag(cmd *cobra.Command, name, initial, usage string, allowed ...string) {
	c.value, c.allowed = initial, allowed
	cmd.Flags().Var(c, name, usage+": "+c.list())
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

func (c *choice) list() string   { return english.WordSeries(c.allowed, "or") }
func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if c.value = value; !slices.Contains(c.allowed, value) {
		return errors.New("write " + c.list())
	}
	return nil
}

func reasonFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("reason", "", "why; kept in the audit log")
}

func yamlFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []cobra.Completion{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

// queryFlags are the flags that become a request's query, by the parameter's name.
type queryFlags map[string]*string

// values is the query, once the flags are parsed.
func (f queryFlags) values() url.Values {
	params := url.Values{}
	for name, value := range f {
		params.Set(name, *value)
	}
	return params
}

// asStrings lists named values, such as roles, for a choice.
func asStrings[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
