package db

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// rounds orders the indexes of rows by key. One statement changes a row only once, so a key's
// second row goes into a second round.
func (u *Update) rounds(rows [][]any) ([][]int, error) {
	keys, order := make([]string, len(rows)), make([]int, len(rows))
	for i, row := range rows {
		key, err := u.value(row, 0)
		if err != nil {
			return nil, err
		}
		keys[i], _ = key.(string)
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), a-b) })
	var rounds [][]int
	round := 0
	for i, index := range order {
		if round++; i == 0 || keys[index] != keys[order[i-1]] {
			round = 0
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], index)
	}
	return rounds, nil
}

// arrays turns rows into one array for each column, and says about how many bytes they hold.
func (b *bulk) arrays(rows [][]any) (arrays []any, size int, err error) {
	arrays = make([]any, len(b.columns))
	values := make([]any, len(rows)*len(b.columns))
	for i := range b.columns {
		array := sizedArray{FlatArray: values[i*len(rows) : (i+1)*len(rows)]}
		for n, row := range rows {
			if array.FlatArray[n], err = b.value(row, i); err != nil {
				return nil, 0, err
			}
			array.bytes += sizeOf(array.FlatArray[n])
		}
		arrays[i], size = array, size+array.bytes
	}
	return arrays, size, nil
}

func sizeOf(value any) int {
	switch v := value.(type) {
	case string:
		return len(v)
	case []byte:
		return len(v)
	}
	return 8
}

// sizedArray is a column's values, and about how many bytes they hold.
type sizedArray struct {
	pgtype.FlatArray[any]
	bytes int
}

// reserveForArrays has pgx make room for an array of blobs at once. Growing its buffer value by value
// would make a third of a busy node's garbage.
func reserveForArrays(types *pgtype.Map) {
	blobs, _ := types.TypeForOID(pgtype.ByteaArrayOID) // It is built in.
	types.RegisterType(&pgtype.Type{Name: blobs.Name, OID: blobs.OID, Codec: reservingCodec{blobs.Codec}})
}

type reservingCodec struct{ pgtype.Codec }

func (c reservingCodec) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	plan := c.Codec.PlanEncode(types, oid, format, value)
	if _, sized := value.(sizedArray); sized && plan != nil {
		return reservingPlan{plan}
	}
	return plan
}

type reservingPlan struct{ pgtype.EncodePlan }

func (p reservingPlan) Encode(value any, buffer []byte) ([]byte, error) {
	const header, perValue = 20, 4
	array := value.(sizedArray)
	return p.EncodePlan.Encode(value, slices.Grow(buffer, header+perValue*len(array.FlatArray)+array.bytes))
}
