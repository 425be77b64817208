package web

import (
	"cmp"
	"strconv"

	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/jsonform"
	"github.com/dizgin/dizgin/web/ui"
)

// editable is the value that the form starts from. An effect's edit is the call's result, which nobody has yet.
func (r reviewView) editable() []byte {
	if r.Kind == kernel.EffectItem {
		return nil
	}
	return r.Value
}

// newForm is nil if the value is too large to edit.
func (r reviewView) newForm(asJSON bool) *jsonform.Field {
	switch value := r.editable(); {
	case len(value) > largestEditable:
		return nil
	case asJSON:
		return jsonform.Whole(value)
	default:
		return jsonform.New(r.Schema, value)
	}
}

// formValue is the JSON that the form holds. If that cannot be read, the fields at fault are marked.
func (r reviewView) formValue() ([]byte, error) {
	value, readable := r.form.Value()
	if !readable {
		return nil, problem.New(problem.Invalid, "invalid_value", "A field cannot be read. Nothing has been decided.")
	}
	return value, nil
}

// edited reports whether the form holds something other than the item's value.
func (r reviewView) edited() bool {
	if r.form == nil || !r.form.Changed() {
		return false
	}
	value, err := r.formValue()
	return err != nil || len(value)+len(r.editable()) > 0 && !review.SameValue(value, r.editable())
}

// useEditor moves what was typed into the form or into plain JSON. If it cannot go there, it stays where it is.
func (r *reviewView) useEditor(asJSON bool) error {
	if r.form == nil || asJSON == r.asJSON {
		return nil
	}
	value, err := r.formValue()
	if err != nil {
		return err
	}
	other := r.newForm(asJSON)
	if !other.Hold(value) {
		return problem.New(problem.Invalid, "invalid_value", "The form has no place for this edit, so it stays as JSON.")
	}
	r.form, r.asJSON = other, asJSON
	return nil
}

// buttons are the item's options. At high risk each only asks for a dialog, so that no single key decides.
func (r reviewView) buttons() (buttons []ui.Action) {
	keys := map[kernel.Action]string{kernel.Approve: "a", kernel.Edit: "Mod+Enter", kernel.Reject: "r", kernel.Retry: "t"}
	for _, option := range r.Options {
		if option.Action == kernel.Edit && r.form == nil {
			continue
		}
		button := ui.Action{Label: option.Label, Key: keys[option.Action], Name: "action", Value: string(option.Action)}
		if r.Risk == kernel.High {
			button.Name = "ask"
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
		ID: "member-" + strconv.Itoa(c.drawn), Name: f.Name, Label: cmp.Or(plaintext.Reveal(f.Label), rootLabel), Value: f.Text,
		Hint: f.Description, Error: f.Error, Mono: f.Kind == jsonform.JSON,
	}
	// A value that is one text may be code, which a phone's keyboard must not correct.
	if f.Kind == jsonform.Text && f.Label == "" {
		field.Label, field.Mono, field.Attrs = "Text", true, map[string]any{"autocapitalize": "off", "autocorrect": "off"}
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
