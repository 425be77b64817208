package metrics

import (
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// mostNames is how many names of one sort get series of their own. Hosted and guarded runs each have that many,
	// so that the names which gateway callers choose cannot crowd out those of published workflows.
	mostNames   = 100
	longestName = 100
	other       = "other"
)

// key is a name that someone else chose, within a scope that is already bounded.
type key struct{ scope, name string }

// named keeps the series of each name, because looking them up by their labels would cost more than the counting.
type named[T any] struct {
	build func(key) T

	mu              sync.RWMutex
	known           map[key]T
	hosted, guarded int
}

func newNamed[T any](build func(key) T) *named[T] {
	return &named[T]{build: build, known: map[key]T{}}
}

func (n *named[T]) get(scope, name string, guarded bool) T {
	taken := &n.hosted
	if guarded {
		taken = &n.guarded
	}
	n.mu.RLock()
	series, ok := n.known[key{scope, name}]
	if !ok && *taken >= mostNames {
		series, ok = n.known[key{scope, other}]
	}
	n.mu.RUnlock()
	if ok {
		return series
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if series, ok = n.known[key{scope, name}]; ok {
		return series
	}
	if *taken >= mostNames || len(name) > longestName || !utf8.ValidString(name) {
		name = other
	} else {
		*taken++
	}
	// The name may be a slice of a whole request.
	k := key{strings.Clone(scope), strings.Clone(name)}
	if series, ok = n.known[k]; !ok {
		series = n.build(k)
		n.known[k] = series
	}
	return series
}
