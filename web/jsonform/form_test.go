package jsonform_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/web/jsonform"
)

const (
	schema = `{"type":"object","required":["label","id","note"],"$defs":{"label":{"enum":["a","1",1,null]}},"properties":{
		"label":{"$ref":"#/$defs/label"},"id":{"type":"integer"},"amount":{"type":"number"},"urgent":{"type":"boolean"},"note":{"type":"string"},
		"memo":{"type":"string"},"tags":{"type":"array"},"to":{"type":"object","properties":{"a.b/c":{"type":"string"}}}}}`
	value = `{"label":"a","id":12345678901234567890123,"amount":1.50,"note":"007","to":{"a.b/c":"x"},"odd":"a\r\u0000"}`
)

// sent is what a browser submits for a form as it stands.
func sent(f *jsonform.Field, into url.Values) url.Values {
	if f.Kind != jsonform.Group {
		into.Set(f.Name, f.Text)
	}
	for _, member := range f.Members {
		sent(member, into)
	}
	return into
}

func TestOnlyWhatWasTypedChanges(t *testing.T) {
	for _, c := range []struct {
		field, typed string
		want         []jsonform.Change
	}{
		{"note", "007", nil},
		{"label", `"1"`, []jsonform.Change{{"label", `"a"`, `"1"`}}},
		{"label", `1`, []jsonform.Change{{"label", `"a"`, `1`}}},
		{"id", " 12345678901234567890124 ", []jsonform.Change{{"id", "12345678901234567890123", "12345678901234567890124"}}},
		{"amount", "", []jsonform.Change{{"amount", "1.50", ""}}},
		{"urgent", "false", []jsonform.Change{{"urgent", "", "false"}}},
		{"note", "42", []jsonform.Change{{"note", `"007"`, `"42"`}}},
		{"note", "", []jsonform.Change{{"note", `"007"`, `""`}}},
		{"memo", "çay\n\"x\"", []jsonform.Change{{"memo", "", `"çay\n\"x\""`}}},
		{"tags", "[1,\n 2]", []jsonform.Change{{"tags", "", "[1,2]"}}},
		{"to/a.b%2Fc", "y", []jsonform.Change{{"to.a.b/c", `"x"`, `"y"`}}},
	} {
		form := jsonform.New([]byte(schema), []byte(value))
		typed := sent(form, url.Values{})
		require.Contains(t, typed, "value/"+c.field)
		typed.Set("value/"+c.field, c.typed)
		form.Fill(typed)
		edited, ok := form.Value()
		require.True(t, ok)
		require.Equal(t, c.want != nil, form.Changed())
		require.Equal(t, c.want, jsonform.Changes([]byte(value), edited), "%s = %s", c.field, c.typed)
	}
}

func TestAFormHoldsAnEditExactlyOrSaysThatItCannot(t *testing.T) {
	for change, holds := range map[[2]string]bool{
		{"1.50", "1.50"}:                     true,
		{"1.50", "2.500"}:                    true,
		{`"amount":1.50,`, ""}:               true,
		{`"a","id"`, `1,"urgent":true,"id"`}: true,
		{`"x"`, `"y\nz"`}:                    true,
		{`"007"`, `"","tags":[1]`}:           true,
		{"1.50", `"1.50"`}:                   false,
		{`"007"`, `7`}:                       false,
		{`"007"`, `"0\r7"`}:                  false,
		{`"007"`, `"007","memo":""`}:         false,
		{`"007"`, `"007","extra":1`}:         false,
		{`"a","id"`, `"b","id"`}:             false,
		{value, "[]"}:                        false,
	} {
		edited := []byte(strings.Replace(value, change[0], change[1], 1))
		form := jsonform.New([]byte(schema), []byte(value))
		require.Equal(t, holds, form.Hold(edited), "%s", edited)
		if holds {
			again := jsonform.New([]byte(schema), []byte(value))
			again.Fill(sent(form, url.Values{}))
			held, _ := again.Value()
			require.Empty(t, jsonform.Changes(edited, held))
		}
	}
}

func TestEachMemberGetsItsControl(t *testing.T) {
	kinds := map[string]jsonform.Kind{}
	for _, member := range jsonform.New([]byte(schema), []byte(value)).Members {
		kinds[member.Label] = member.Kind
	}
	require.Equal(t, map[string]jsonform.Kind{
		"label": jsonform.Choice, "id": jsonform.Number, "amount": jsonform.Number, "urgent": jsonform.Choice, "note": jsonform.Text,
		"memo": jsonform.Text, "tags": jsonform.JSON, "to": jsonform.Group, "odd": jsonform.JSON,
	}, kinds)
	require.Equal(t, `"pay \u202e01"`, jsonform.New(nil, []byte("\"pay \u202e01\"")).Text, "text that would read backwards is spelt out")
}

func TestAFieldThatCannotBeReadSaysWhyAndKeepsItsText(t *testing.T) {
	for field, typed := range map[string]string{"amount": "1,5", "id": `"7"`, "tags": `[1],"id":2`} {
		form := jsonform.New([]byte(schema), []byte(value))
		form.Fill(url.Values{"value/" + field: {typed}})
		_, ok := form.Value()
		require.False(t, ok)
		for _, member := range form.Members {
			require.Equal(t, member.Label == field, member.Error != "")
			require.Equal(t, member.Label == field, member.Text == typed)
		}
	}
}
