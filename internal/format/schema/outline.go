package schema

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// largeValue is the size from which a value's lists are checked an item at a time. Decoded, it would take ten times that.
	largeValue = 256 << 10
	// mostFaults ends such a check early.
	mostFaults = 1000
)

// An outline is a schema split in two, so that a long list can be checked one item at a time:
// the schemas of its lists' items, and the rest.
type outline struct {
	rest *jsonschema.Schema
	// items is set for a list, and members for an object that has lists in it.
	items   *jsonschema.Schema
	members map[string]*outline
}

// outlineOf gives nil if the schema has no list, or has a keyword that may compare one item with another.
func outlineOf(document any, compiled *jsonschema.Schema) *outline {
	keywords, _ := document.(map[string]any)
	for keyword := range keywords {
		switch keyword {
		case "type", "properties", "required", "additionalProperties", "items", "minItems", "maxItems", "title", "description", "$schema", "$defs":
		default:
			return nil
		}
	}
	o := &outline{rest: new(*compiled), items: compiled.Items2020, members: map[string]*outline{}}
	o.rest.Items2020, o.rest.Properties = nil, maps.Clone(compiled.Properties)
	if o.items == nil && compiled.Items != nil {
		return nil // an older draft's form
	}
	properties, _ := keywords["properties"].(map[string]any)
	for name, property := range compiled.Properties {
		if member := outlineOf(properties[name], property); member != nil {
			o.members[name], o.rest.Properties[name] = member, member.rest
		}
	}
	if o.items == nil && len(o.members) == 0 {
		return nil
	}
	return o
}

var errEnoughFaults = errors.New("enough faults")

func (o *outline) check(text []byte) error {
	var found Error
	skeleton, err := decodeWith(text, func(tokens *decoder) (any, error) { return o.read(tokens, nil, &found) })
	switch {
	case found.partial:
	case err != nil:
		return err
	default:
		found.add(nil, o.rest.Validate(skeleton))
	}
	if len(found.Faults) == 0 {
		return nil
	}
	sortFaults(found.Faults)
	return &found
}

// read checks each item as it comes, and leaves a null in its place.
func (o *outline) read(tokens *decoder, at []string, found *Error) (any, error) {
	switch kind := tokens.PeekKind(); {
	case o != nil && kind == '{':
		if _, err := tokens.ReadToken(); err != nil {
			return nil, err
		}
		return tokens.object(func(name string) (any, error) {
			return o.members[name].read(tokens, under(at, name), found)
		})
	case o != nil && kind == '[' && o.items != nil:
		return o.readList(tokens, at, found)
	}
	return tokens.value()
}

func (o *outline) readList(tokens *decoder, at []string, found *Error) (any, error) {
	if _, err := tokens.ReadToken(); err != nil {
		return nil, err
	}
	count := 0
	for held := tokens.held; tokens.PeekKind() != ']'; count++ {
		item, err := tokens.value()
		if err != nil {
			return nil, err
		}
		tokens.held = held
		if err := o.items.Validate(item); err != nil {
			found.add(under(at, strconv.Itoa(count)), err)
		}
		if found.partial = len(found.Faults) >= mostFaults; found.partial {
			return nil, errEnoughFaults
		}
	}
	_, err := tokens.ReadToken()
	if o.rest.MinItems == nil && o.rest.MaxItems == nil {
		count = 0
	}
	return make([]any, count), err
}

// add takes the faults, if any, of the part at that path.
func (e *Error) add(at []string, invalid error) {
	if invalid == nil {
		return
	}
	for _, fault := range explain(invalid).Faults {
		e.Faults = append(e.Faults, Fault{slices.Concat(at, fault.At), fault.Message})
	}
}
