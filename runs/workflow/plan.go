package workflow

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/suggest"
)

// The limits of one fan-out.
const (
	MaxRecords = 1_000_000
	maxIDBytes = 256
)

// Plan is a fan-out's records, packed into shards. It holds one compact copy of them, and never changes.
type Plan struct {
	fan     *FanOut
	records []record
	index   map[string]int
	shards  [][]int
	byID    []int // positions, in the report's order
}

type record struct {
	raw, id string
	quoted  bool    // the id is text
	number  float64 // the id's value, or +Inf if it is not a number
}

// Plan packs a JSON list of records into shards. Records with one shard_by value stay together, even past Batch;
// those without a value go wherever there is room.
func (f *FanOut) Plan(records []byte) (*Plan, error) {
	compact, err := rawjson.Compact(records)
	list := gjson.ParseBytes(compact)
	if err != nil || !list.IsArray() {
		return nil, fmt.Errorf("%s is not a list; fan_out.over must give one, as input.records does for a table", f.Over)
	}
	count := int(list.Get("#").Int())
	if count > MaxRecords {
		return nil, fmt.Errorf("there are %d records, and a fan-out takes at most %d; split the input", count, MaxRecords)
	}
	p := &Plan{fan: f, records: make([]record, 0, count), index: make(map[string]int, count), byID: make([]int, 0, count)}
	unseen := f.Columns()
	var groups [][]int
	groupOf := map[string]int{}
	for _, value := range list.ForEach {
		if !value.IsObject() {
			value = gjson.Parse(`{"value":` + value.Raw + `}`)
		}
		unseen = slices.DeleteFunc(unseen, func(name string) bool { return expr.Member(value, name).Exists() })
		if err := p.add(value); err != nil {
			return nil, err
		}
		key := f.keyOf(value)
		group, found := groupOf[key]
		if !found || key == "" {
			group, groups = len(groups), append(groups, nil)
			groupOf[key] = group
		}
		groups[group] = append(groups[group], len(p.records)-1)
	}
	if count > 0 && len(unseen) > 0 {
		known := append(keysOf(gjson.Parse(p.records[0].raw)), f.answerFields...)
		return nil, fmt.Errorf("no record has the field %.64q%s", unseen[0], suggest.Hint(unseen[0], known))
	}
	p.pack(groups)
	slices.SortFunc(p.byID, func(a, b int) int { return compareIDs(&p.records[a], &p.records[b]) })
	return p, nil
}

func (f *FanOut) keyOf(value gjson.Result) string {
	if f.ShardBy == "" {
		return ""
	}
	key := expr.Member(value, f.ShardBy)
	if key.Type == gjson.Number {
		return idText(key)
	}
	return strings.TrimSpace(key.String())
}

func (p *Plan) add(value gjson.Result) error {
	position := len(p.records)
	r := record{raw: value.Raw, id: strconv.Itoa(position + 1), number: float64(position + 1)}
	if name := p.fan.ID; name != "" {
		id := expr.Member(value, name)
		r.id, r.quoted = idText(id), id.Type == gjson.String
		earlier, repeated := p.index[r.id]
		switch {
		case !id.Exists():
			return fmt.Errorf("record %d has no field %q to take its id from%s", position+1, name, suggest.Hint(name, keysOf(value)))
		case strings.TrimSpace(r.id) == "" || len(r.id) > maxIDBytes:
			return fmt.Errorf("record %d needs an id in %q: a number, or text of 1 to %d bytes", position+1, name, maxIDBytes)
		case repeated:
			return fmt.Errorf("records %d and %d have the same id, %q; make ids unique, or remove fan_out.id to have them numbered", earlier+1, position+1, r.id)
		}
		var err error
		if r.number, err = strconv.ParseFloat(r.id, 64); errors.Is(err, strconv.ErrSyntax) || strings.Trim(r.id, "0123456789.-") != "" {
			r.number = math.Inf(1)
		}
	}
	p.index[r.id] = position
	p.records, p.byID = append(p.records, r), append(p.byID, position)
	return nil
}

// compareIDs puts numbers first. Length settles those too long for a float64 to tell apart.
func compareIDs(a, b *record) int {
	if a.number != b.number {
		return cmp.Compare(a.number, b.number)
	}
	if !math.IsInf(a.number, 1) && len(a.id) != len(b.id) {
		return cmp.Compare(len(a.id), len(b.id))
	}
	return cmp.Compare(a.id, b.id)
}

// pack fills one shard after another, with the groups in the order in which they first appear.
func (p *Plan) pack(groups [][]int) {
	for _, group := range groups {
		if last := len(p.shards) - 1; last >= 0 && len(p.shards[last])+len(group) <= p.fan.Batch {
			p.shards[last] = append(p.shards[last], group...)
		} else {
			p.shards = append(p.shards, group)
		}
	}
}

// Shards is the number of shards; they count from 0.
func (p *Plan) Shards() int { return len(p.shards) }

// Records is the number of records.
func (p *Plan) Records() int { return len(p.records) }

// Label names a shard by its records' positions in the input, never by their content.
func (p *Plan) Label(shard int) string {
	positions := p.shards[shard]
	first, last := slices.Min(positions)+1, slices.Max(positions)+1
	switch len(positions) {
	case 1:
		return fmt.Sprintf("record %d", first)
	case last - first + 1:
		return fmt.Sprintf("records %d-%d", first, last)
	}
	return fmt.Sprintf("%d of records %d-%d", len(positions), first, last)
}

// Size is the number of a shard's records, and the length of its Input.
func (p *Plan) Size(shard int) (records, bytes int) { return len(p.shards[shard]), len(p.Input(shard)) }

// Input is what the model is given for a shard: {"records":[...]}.
func (p *Plan) Input(shard int) []byte { return p.input(p.shards[shard]...) }

// InputOf is the Input of a shard that holds only that record, or nil if there is no such record.
func (p *Plan) InputOf(id string) []byte {
	if position, found := p.index[id]; found {
		return p.input(position)
	}
	return nil
}

func (p *Plan) input(positions ...int) []byte {
	out := append(make([]byte, 0, 256*len(positions)), `{"records":[`...)
	for _, position := range positions {
		out = append(p.openRecord(rawjson.Separate(out), position, p.fan.Fields, func(key string) bool { return key == idField }), '}')
	}
	return append(out, "]}"...)
}

// openRecord writes the id and the input's fields (only those listed, if any are), without the closing brace.
// A field whose name is taken is renamed, so that no input is lost and no key stands twice.
func (p *Plan) openRecord(out []byte, position int, only []string, taken func(key string) bool) []byte {
	r := &p.records[position]
	if out = append(out, `{"id":`...); r.quoted {
		out = rawjson.AppendString(out, r.id)
	} else {
		out = append(out, r.id...)
	}
	fields := gjson.Parse(r.raw)
	for key, value := range fields.ForEach {
		name := key.Str
		if name == idField && p.fan.ID == idField || only != nil && !slices.Contains(only, name) {
			continue
		}
		for taken(name) || name != key.Str && expr.Member(fields, name).Exists() {
			name = inputPrefix + name
		}
		out = append(rawjson.AppendKey(out, name), value.Raw...)
	}
	return out
}

func keysOf(object gjson.Result) (keys []string) {
	for key := range object.ForEach {
		keys = append(keys, key.Str)
	}
	return keys
}
