package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/dizgin/dizgin/internal/suggest"
)

const mostShown = 5

// Error lists what is wrong with a value or a schema. It quotes keys and the schema, but no values,
// because it ends up in reasons that people without access to payloads can read.
type Error struct {
	Faults []Fault
	// partial is set if the check stopped before the end.
	partial bool
}

// Fault is one thing wrong, at a path of keys and list positions.
type Fault struct {
	At      []string
	Message string
}

// String puts the path first, as people write it: records[3].label.
func (f Fault) String() string {
	if len(f.At) == 0 {
		return f.Message
	}
	var path strings.Builder
	for _, step := range f.At {
		if _, err := strconv.ParseUint(step, 10, 32); err == nil {
			path.WriteString("[" + step + "]")
		} else if len(step) > 64 || strings.ContainsFunc(step, unicode.IsControl) {
			fmt.Fprintf(&path, "[%.64q]", step)
		} else {
			path.WriteString("." + step)
		}
	}
	return strings.TrimPrefix(path.String(), ".") + ": " + f.Message
}

func (e *Error) Error() string {
	var parts []string
	for _, fault := range e.Faults[:min(len(e.Faults), mostShown)] {
		parts = append(parts, fault.String())
	}
	if more := len(e.Faults) - mostShown; more > 0 && e.partial {
		parts = append(parts, fmt.Sprintf("and at least %d more", more))
	} else if more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

func errorAtRoot(text string) *Error { return &Error{Faults: []Fault{{Message: text}}} }

func explain(err error) *Error {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return errorAtRoot(err.Error())
	}
	return &Error{Faults: faultsOf(invalid)}
}

// faultsOf sorts, since the validator walks objects in no fixed order.
func faultsOf(err *jsonschema.ValidationError) []Fault {
	if len(err.Causes) == 0 {
		return []Fault{{err.InstanceLocation, describe(err.ErrorKind)}}
	}
	_, anyOf := err.ErrorKind.(*kind.AnyOf)
	_, oneOf := err.ErrorKind.(*kind.OneOf)
	choice, causes := anyOf || oneOf, err.Causes
	if choice {
		causes = likelyOptions(err)
	}
	var faults []Fault
	for _, cause := range causes {
		faults = append(faults, faultsOf(cause)...)
	}
	sortFaults(faults)
	faults = slices.CompactFunc(faults, func(a, b Fault) bool { return a.Message == b.Message && slices.Equal(a.At, b.At) })
	if choice {
		var options []string
		for _, fault := range faults[:min(len(faults), mostShown)] {
			fault.At = fault.At[min(len(fault.At), len(err.InstanceLocation)):]
			options = append(options, fault.String())
		}
		return []Fault{{err.InstanceLocation, strings.Join(options, ", or ")}}
	}
	return faults
}

// likelyOptions leaves out the alternatives that are for another type of value, unless all are.
func likelyOptions(choice *jsonschema.ValidationError) []*jsonschema.ValidationError {
	likely := slices.DeleteFunc(slices.Clone(choice.Causes), func(option *jsonschema.ValidationError) bool {
		_, wrongType := option.ErrorKind.(*kind.Type)
		return wrongType && len(option.InstanceLocation) == len(choice.InstanceLocation)
	})
	if len(likely) == 0 {
		return choice.Causes
	}
	return likely
}

func describe(fault jsonschema.ErrorKind) string {
	switch k := fault.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		options, _ := json.Marshal(k.Want)
		return fmt.Sprintf("must be one of %.2000s", options)
	case *kind.Required:
		return "lacks " + suggest.List(k.Missing)
	case *kind.AdditionalProperties:
		return "may not have " + suggest.List(slices.Sorted(slices.Values(k.Properties)))
	case *kind.MaxLength:
		return fmt.Sprintf("has %d characters, and may have at most %d", k.Got, k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("has %d characters, and needs at least %d", k.Got, k.Want)
	case *kind.Pattern:
		return fmt.Sprintf("must match %q", k.Want)
	case *kind.Format:
		examples := map[string]string{"date": ", such as 2027-01-31", "time": ", such as 09:30:00Z", "date-time": ", such as 2027-01-31T09:30:00Z"}
		return "must be a valid " + k.Want + examples[k.Want]
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	}
	return fault.LocalizedString(message.NewPrinter(language.English))
}

func decimal(number *big.Rat) string {
	places, _ := number.FloatPrec()
	return number.FloatString(places)
}

func sortFaults(faults []Fault) {
	slices.SortFunc(faults, func(a, b Fault) int {
		return cmp.Or(slices.CompareFunc(a.At, b.At, func(x, y string) int {
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y)) // positions in numeric order
		}), cmp.Compare(a.Message, b.Message))
	})
}
