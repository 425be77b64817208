// Package table turns the files that people give as a run's input into JSON, and records into CSV.
// A file reads as its clean form would, or is refused with its line and a fix. It does no I/O of its own.
package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/internal/problem"
)

// The limits of one file. MaxBytes bounds it both as saved and as JSON.
const (
	MaxBytes   = 256 << 20
	MaxColumns = 2000
)

const opening, closing = `{"records":[`, `]}`

// Read returns JSON as it is, and CSV, TSV and JSON Lines as {"records":[...]}. input is the workflow's input
// schema, or nil; cells are text unless it types their column. wanted lists the columns that the table must have.
func Read(name string, data []byte, input json.RawMessage, wanted []string) ([]byte, error) {
	if len(data) > MaxBytes {
		return nil, tooLarge(name)
	}
	extension := strings.ToLower(path.Ext(name))
	switch extension {
	case ".xlsx", ".xls", ".ods", ".numbers":
		return nil, file(name).errorf(1, `this is a workbook; save the sheet as "CSV UTF-8" and give that file`)
	}
	text, err := plaintext.Decode(name, data)
	if err != nil {
		return nil, problem.New(problem.Invalid, "invalid_encoding",
			`%v (in Excel: Save As, "CSV UTF-8"), or name its encoding in the form or with --encoding: windows-1254 for Turkish, windows-1252 for Western European`, err)
	}
	start := bytes.TrimSpace(text)
	records := gjson.GetBytes(input, "properties.records")
	switch {
	case len(start) == 0:
		return nil, file(name).errorf(1, "the file is empty")
	case extension == ".jsonl" || extension == ".ndjson":
		return file(name).readJSON(text, true, true)
	case extension == ".json" || extension != ".csv" && extension != ".tsv" && (start[0] == '{' || start[0] == '['):
		return file(name).readJSON(text, false, records.Exists() || len(wanted) > 0)
	}
	return file(name).readCSV(text, expect(records.Get("items"), wanted))
}

// file is the name that errors start with.
type file string

func (f file) errorf(line int, format string, args ...any) error {
	return problem.New(problem.Invalid, "invalid_input", "%s:%d: %s", f, line, fmt.Sprintf(format, args...))
}

func tooLarge(name string) error {
	return problem.New(problem.TooLarge, "input_too_large", "%s: the input is larger than %d MiB; split it", name, MaxBytes>>20)
}

// readJSON reads one value, or several objects as records. A lone list is the records too, where records are expected.
func (f file) readJSON(text []byte, lines, expectsRecords bool) ([]byte, error) {
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) }
	values := jsontext.NewDecoder(bytes.NewBuffer(text))
	out := []byte(opening)
	for count := 0; ; count++ {
		value, err := values.ReadValue()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return nil, f.errorf(lineAt(syntax.ByteOffset), "%s; JSON has double quotes, no comments and no comma before } or ]", schema.Syntax(err))
		}
		if errors.Is(err, io.EOF) {
			return append(out, closing...), nil
		}
		alone := count == 0 && len(bytes.TrimSpace(text[values.InputOffset():])) == 0
		switch {
		case alone && expectsRecords && value.Kind() == '[':
			return fmt.Appendf(nil, `{"records":%s}`, value), nil
		case alone && !lines:
			return value, nil
		case value.Kind() != '{':
			return nil, f.errorf(lineAt(values.InputOffset()), "give one JSON value, or one object on each line; this is neither")
		case count > 0:
			out = append(out, ',')
		}
		out = append(out, value...)
	}
}
