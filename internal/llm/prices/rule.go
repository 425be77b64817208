package prices

import (
	"regexp"
	"slices"
	"strings"
)

// A rule matches a lower-cased name. Exactly one of its fields is set.
type rule struct {
	Equals     string         `json:"equals"`
	StartsWith string         `json:"starts_with"`
	EndsWith   string         `json:"ends_with"`
	Contains   string         `json:"contains"`
	Regex      *regexp.Regexp `json:"regex"`
	Or         []*rule        `json:"or"`
	And        []*rule        `json:"and"`
	Not        *rule          `json:"not"`
}

func (r *rule) matches(name string) bool {
	switch {
	case r.Equals != "":
		return name == r.Equals
	case r.StartsWith != "":
		return strings.HasPrefix(name, r.StartsWith)
	case r.EndsWith != "":
		return strings.HasSuffix(name, r.EndsWith)
	case r.Contains != "":
		return strings.Contains(name, r.Contains)
	case r.Regex != nil:
		return r.Regex.MatchString(name)
	case r.Not != nil:
		return !r.Not.matches(name)
	case r.And != nil:
		return !slices.ContainsFunc(r.And, func(part *rule) bool { return !part.matches(name) })
	}
	return slices.ContainsFunc(r.Or, func(part *rule) bool { return part.matches(name) })
}
