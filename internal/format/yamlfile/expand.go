package yamlfile

import (
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// What a file may grow to once its aliases are written out.
const (
	maxDepth    = 64
	maxValues   = 200_000
	maxExpanded = 4 * MaxBytes

	tooDeep = "values nest more than %d deep here, or an alias refers to itself; flatten them"
)

// expander copies a parsed tree into a plain one: no aliases, no merge keys, no key twice.
type expander struct {
	file          *File
	lines         []string
	runes         map[int][]rune
	values, bytes int
}

func (e *expander) expand(node *yaml.Node, depth int) (*yaml.Node, error) {
	e.values++
	e.bytes += len(node.Value)
	switch {
	case depth > maxDepth:
		return nil, e.file.errorAt(node.Line, tooDeep, maxDepth)
	case e.values > maxValues || e.bytes > maxExpanded:
		return nil, e.file.errorAt(node.Line, "with its aliases written out the file has more than %d values or %d bytes; use fewer", maxValues, maxExpanded)
	case node.Kind == yaml.AliasNode:
		return e.expand(node.Alias, depth+1)
	case e.tagged(node):
		return nil, e.file.errorAt(node.Line, "YAML reads a leading ! as a tag and drops it; put the whole value in quotes")
	}
	plain := *node
	plain.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		var err error
		if plain.Content[i], err = e.expand(child, depth+1); err != nil {
			return nil, err
		}
	}
	if plain.Kind == yaml.MappingNode {
		return &plain, e.merge(&plain)
	}
	return &plain, nil
}

// tagged catches `when: !done` and `when: ! done`. The parser keeps no trace of the second, which
// would turn a condition into its opposite, so the text is consulted.
func (e *expander) tagged(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return !strings.HasPrefix(node.Tag, "!!")
	}
	if node.Kind != yaml.ScalarNode || node.Line > len(e.lines) {
		return false
	}
	if e.runes[node.Line] == nil {
		e.runes[node.Line] = []rune(e.lines[node.Line-1])
	}
	line := e.runes[node.Line]
	return node.Column <= len(line) && line[node.Column-1] == '!'
}

func (e *expander) merge(mapping *yaml.Node) error {
	var own, sources []*yaml.Node
	seen := map[string]int{}
	for key, value := range pairs(mapping) {
		switch {
		case key.Kind != yaml.ScalarNode:
			return e.file.errorAt(key.Line, "a key must be plain text; put text that starts with {{ in quotes")
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.Tag == "!!merge":
			sources = append(sources, value)
		case seen[key.Value] != 0:
			return e.file.errorAt(key.Line, "%.64q is already set on line %d; keep one of the two", key.Value, seen[key.Value])
		default:
			seen[key.Value] = key.Line
			own = append(own, key, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return e.file.errorAt(source.Line, "<< takes a mapping, such as <<: *defaults")
		}
		for key, value := range pairs(source) {
			if seen[key.Value] == 0 {
				seen[key.Value] = key.Line
				own = append(own, key, value)
			}
		}
	}
	mapping.Content = own
	return nil
}

func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
