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
	for i := range b.columns {
		array := make(pgtype.FlatArray[any], len(rows))
		for n, row := range rows {
			if array[n], err = b.value(row, i); err != nil {
				return nil, 0, err
			}
			size += sizeOf(array[n])
		}
		arrays[i] = array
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
