package query

import (
	"cmp"
	"fmt"
	"net/url"

	"github.com/dizgin/dizgin/internal/problem"
)

// toolRank is a tool's place in the list, and as text the cursor of the page that follows it.
type toolRank struct {
	// group is 0 for the tools of the config, so that names which a model made up cannot push them out of sight.
	group, calls int64
	name         string
}

func (t *Tool) rank() toolRank {
	if t.Configured {
		return toolRank{0, t.Calls, t.Name}
	}
	return toolRank{1, t.Calls, t.Name}
}

func (r toolRank) compare(other toolRank) int {
	return cmp.Or(cmp.Compare(r.group, other.group), cmp.Compare(other.calls, r.calls), cmp.Compare(r.name, other.name))
}

// String escapes the name, which a model may have filled with anything.
func (r toolRank) String() string {
	return fmt.Sprintf("%d.%d.%s", r.group, r.calls, url.QueryEscape(r.name))
}

func parseToolCursor(text string) (r toolRank, err error) {
	if text == "" {
		return r, nil
	}
	if _, err = fmt.Sscanf(text, "%d.%d.%s", &r.group, &r.calls, &r.name); err == nil {
		r.name, err = url.QueryUnescape(r.name)
	}
	if err != nil {
		return r, problem.New(problem.Invalid, "invalid_filter", "after is not the next of a list of tools. Leave it out for the first page.")
	}
	return r, nil
}
