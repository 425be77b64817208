package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
)

//go:embed config_head.txt
var configHead string

// section is the table of one block's keys.
type section struct {
	path   string
	fields []yamlfile.Field
}

// configPage goes from the top level down, and gives a block that stands in several places one table.
func configPage() []byte {
	page := bytes.NewBufferString(configHead)
	sections := []section{{fields: yamlfile.Fields(reflect.TypeFor[config.Config]())}}
	for i := 0; i < len(sections); i++ {
		s := sections[i]
		if s.path != "" {
			fmt.Fprintf(page, "\n## %s\n", s.path)
		}
		page.WriteString("\n| Key | Takes | Meaning |\n|---|---|---|\n")
		for _, f := range s.fields {
			takes := describe(f)
			if inner := blockOf(strings.TrimPrefix(s.path+"."+f.Name, "."), f.Type); inner.fields != nil {
				at := slices.IndexFunc(sections, inner.sameKeys)
				if at < 0 {
					at, sections = len(sections), append(sections, inner)
				}
				takes = fmt.Sprintf("[%s](#%s)", takes, strings.ToLower(strings.ReplaceAll(sections[at].path, ".", "")))
			}
			if f.Required {
				takes += ", required"
			}
			fmt.Fprintf(page, "| `%s` | %s | %s |\n", f.Name, takes, f.Doc)
		}
	}
	return page.Bytes()
}

func (s section) sameKeys(other section) bool { return reflect.DeepEqual(s.fields, other.fields) }

// blockOf looks through pointers, lists and maps. What it finds has no fields unless it is a block.
func blockOf(path string, t reflect.Type) section {
	switch t.Kind() {
	case reflect.Struct:
		return section{path, yamlfile.Fields(t)}
	case reflect.Map:
		return blockOf(path+".NAME", t.Elem())
	case reflect.Pointer, reflect.Slice:
		return blockOf(path, t.Elem())
	}
	return section{}
}

func describe(f yamlfile.Field) string {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	members := "texts"
	if blockOf("", t).fields != nil {
		members = "blocks"
	}
	switch {
	case len(f.Enum) > 0:
		return english.WordSeries(strings.Fields("`"+strings.Join(f.Enum, "` `")+"`"), "or")
	case t == reflect.TypeFor[time.Duration]():
		return "a duration"
	case t == reflect.TypeFor[yamlfile.JSON]():
		return "JSON Schema"
	}
	switch t.Kind() {
	case reflect.Struct:
		return "a block"
	case reflect.Map:
		return members + " by name"
	case reflect.Slice:
		return "a list of " + members
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "`true` or `false`"
	}
	return "a number"
}
