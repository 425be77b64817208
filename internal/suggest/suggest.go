// Package suggest finds the known name that someone most likely meant to type.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	longestName = 128 // anything longer is not a slip of the hand
	mostListed  = 16
)

// Nearest returns the known name closest to name, or "" when none is close. Ties go to the first in sorted order.
func Nearest(name string, known []string) string {
	if name == "" || len(name) > longestName {
		return ""
	}
	name = strings.ToLower(name)
	best, least := "", len(name)/3+2
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if len(candidate) > longestName {
			continue
		}
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(name, lower)
		if len(name) >= 4 && strings.HasPrefix(lower, name) {
			distance = min(distance, 2) // "cost" for "cost_usd"
		}
		if distance < least && distance < len(name) {
			best, least = candidate, distance
		}
	}
	return best
}

// Hint is the end of an error message about an unknown name: `; did you mean "x"?`,
// else the known names, else nothing.
func Hint(name string, known []string) string {
	if nearest := Nearest(name, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(known) == 0 {
		return ""
	}
	return "; choose from " + List(slices.Sorted(slices.Values(known)))
}

// List joins names for a message, counting those that would make it too long.
func List(names []string) string {
	if len(names) > mostListed {
		return fmt.Sprintf("%s and %d more", List(names[:mostListed]), len(names)-mostListed)
	}
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = fmt.Sprintf("%.64q", name)
	}
	return strings.Join(shown, ", ")
}
