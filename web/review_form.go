package web

import (
	"cmp"
	"strconv"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/jsonform"
	"github.com/dizgin/dizgin/web/ui"
)

// buttons are the item's options. At high risk each only opens a dialog, so that no single key decides.
func (r reviewView) buttons() (buttons []ui.Action) {
	keys := map[kernel.Action]string{kernel.Approve: "a", kernel.Edit: "Mod+Enter", kernel.Reject: "r", kernel.Retry: "t"}
	for _, option := range r.Options {
		if option.Action == kernel.Edit && r.form == nil {
			continue
		}
		button := ui.Action{Label: option.Label, Key: keys[option.Action], Name: "action", Value: string(option.Action)}
		if r.Risk == kernel.High {
			button.Opens = "confirm-" + button.Value
		}
		button.Attrs = map[string]any{"id": "decide-" + button.Value}
		buttons = append(buttons, button)
	}
	return buttons
}

// formControls gives the fields of a form their ids and keys, in the order in which they are drawn.
type formControls struct {
	drawn, digits int
	textSeen      bool
}

const (
	// mostChoices is where a drop-down list becomes easier than buttons.
	mostChoices = 12
	digitKeys   = "1234567890"
	shortText   = 48
)

func (c *formControls) field(f *jsonform.Field, rootLabel string) ui.Field {
	c.drawn++
	field := ui.Field{
		ID: "member-" + strconv.Itoa(c.drawn), Name: f.Name, Label: cmp.Or(f.Label, rootLabel), Value: f.Text,
		Hint: f.Description, Error: f.Error, Mono: f.Kind == jsonform.JSON, Attrs: map[string]any{"autocomplete": "off"},
	}
	if f.Optional {
		field.Placeholder = "Not set"
	}
	if f.Kind != jsonform.Choice && !c.textSeen {
		field.Key, c.textSeen = "e", true
	}
	return field
}

// options numbers choices across the form. A group that the digits would not cover is left to the arrow keys, unless it is the first.
func (c *formControls) options(f *jsonform.Field) []ui.Option {
	numbered := len(f.Options) <= mostChoices && (c.digits == 0 || c.digits+len(f.Options) <= len(digitKeys))
	options := make([]ui.Option, len(f.Options))
	for i, option := range f.Options {
		options[i] = ui.Option{Value: option.Value, Label: option.Label}
		if numbered && c.digits < len(digitKeys) {
			options[i].Key = digitKeys[c.digits : c.digits+1]
			c.digits++
		}
	}
	return options
}
