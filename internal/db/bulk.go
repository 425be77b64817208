package db

import (
	"fmt"
	"strings"
)

type column struct {
	name string
	kind columnType
}

// bulk is a statement over many rows: SQLite runs it for each, PostgreSQL once over arrays.
type bulk struct {
	table            string
	columns          []column
	sqlite, postgres string
}

// Insert adds many rows to one table. Make it once and keep it.
type Insert struct{ bulk }

// Update changes many rows of one table. Make it once and keep it.
type Update struct{ bulk }

// NewInsert takes columns as "name TYPE". onConflict is empty or a whole ON CONFLICT clause;
// with DO UPDATE, the rows of one call must have different keys.
func NewInsert(table string, columns []string, onConflict string) *Insert {
	b := bulk{table: table, columns: parseColumns(columns)}
	var names []string
	for _, c := range b.columns {
		names = append(names, c.name)
	}
	into := fmt.Sprintf("INSERT INTO %s (%s)", table, strings.Join(names, ", "))
	b.sqlite = fmt.Sprintf("%s VALUES (?%s) %s", into, strings.Repeat(", ?", len(names)-1), onConflict)
	b.postgres = fmt.Sprintf("%s SELECT * FROM %s %s", into, b.unnest(), onConflict)
	return &Insert{b}
}

// NewUpdate takes columns as "name TYPE". A row is its match values, then its set values.
// match[0] is the TEXT primary key, and a column may be in both lists.
func NewUpdate(table string, match, set []string) *Update {
	b := bulk{table: table, columns: append(parseColumns(match), parseColumns(set)...)}
	var aliases, sqliteSet, sqliteWhere, postgresSet, postgresWhere []string
	for i, c := range b.columns {
		alias, bound := fmt.Sprintf("c%d", i), fmt.Sprintf("%s = $%d", c.name, i+1)
		aliases = append(aliases, alias)
		switch {
		case i >= len(match):
			sqliteSet = append(sqliteSet, bound)
			postgresSet = append(postgresSet, fmt.Sprintf("%s = u.%s", c.name, alias))
		case i == 0:
			// A plain "=" would let the planner hash or merge a table that it believes small, and
			// keep that plan as the table grows. This form and the next leave it one plan: a probe
			// of the key for each row, in the order of the rows.
			sqliteWhere = append(sqliteWhere, bound)
			postgresWhere = append(postgresWhere, fmt.Sprintf("t.%s = ANY (ARRAY[u.%s])", c.name, alias))
		default:
			sqliteWhere = append(sqliteWhere, bound)
			postgresWhere = append(postgresWhere, fmt.Sprintf("(t.%s = u.%s) IS TRUE", c.name, alias))
		}
	}
	b.sqlite = fmt.Sprintf("UPDATE %s SET %s WHERE %s",
		table, strings.Join(sqliteSet, ", "), strings.Join(sqliteWhere, " AND "))
	b.postgres = fmt.Sprintf("UPDATE %s AS t SET %s FROM %s WITH ORDINALITY AS u (%s, n) WHERE %s RETURNING u.n",
		table, strings.Join(postgresSet, ", "), b.unnest(), strings.Join(aliases, ", "), strings.Join(postgresWhere, " AND "))
	return &Update{b}
}

func parseColumns(declared []string) []column {
	columns := make([]column, len(declared))
	for i, text := range declared {
		name, kind, _ := strings.Cut(text, " ")
		columns[i] = column{name, columnType(strings.TrimSpace(kind))}
		switch columns[i].kind {
		case textType, integerType, booleanType, blobType:
		default:
			panic(fmt.Sprintf("db: column %q must be a name and TEXT, BIGINT, BOOLEAN or BLOB", text))
		}
	}
	return columns
}

func (b *bulk) unnest() string {
	arrays := make([]string, len(b.columns))
	for i, c := range b.columns {
		arrays[i] = fmt.Sprintf("$%d::%s[]", i+1, strings.Replace(string(c.kind), string(blobType), "BYTEA", 1))
	}
	return "unnest(" + strings.Join(arrays, ", ") + ")"
}

// value is the i'th value of a row, as its column's Go type.
func (b *bulk) value(row []any, i int) (any, error) {
	if len(row) != len(b.columns) {
		return nil, fmt.Errorf("a row for %s has %d values, not %d", b.table, len(row), len(b.columns))
	}
	return b.columns[i].convert(row[i])
}
