package pipelinetest

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"
)

// table is the rows of a step, which are also a WITH query of the same name.
type table struct {
	id      string
	columns []column
	// most bounds the rows, so that joins can be kept from exploding.
	most int
	// sorted says that the order of the rows counts. It leaves no ties, and the
	// query has a column `position` that follows it.
	sorted bool
}

// keys holds the keys of a step in the document.
type keys map[string]any

type builder struct {
	*rapid.T
	steps   []keys
	queries []string
	files   []file
	tables  []table
	serial  int
}

// Seed makes a package's property tests repeatable, with so many checks each.
// Call it in TestMain. For a longer search, pass -rapid.seed=0 -rapid.checks=5000.
func Seed(checks int) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Draw makes a pipeline over all SQL steps, kinds of join and many types, with
// nulls, empty inputs, skew and random numbers of partitions.
func Draw(t *rapid.T) *Pipeline {
	b := &builder{T: t}
	last := b.chain(b.between(1, 6), 2)
	row := "concat_ws('|', " + strings.Join(mapped(last.columns, func(c column) string {
		return fmt.Sprintf("typeof(%[1]s), coalesce(%[1]s::VARCHAR, 'null')", c.name)
	}), ", ") + `) AS "row"`
	b.steps = append(b.steps, keys{"from": last.id, "select": row})
	var lines []string
	for _, step := range b.steps {
		line, err := json.Marshal(step)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(line))
	}
	p := &Pipeline{
		Document:  []byte(`{"params": {"data": null, "zero": 0}, "steps": [` + "\n" + strings.Join(lines, ",\n") + "\n]}\n"),
		Reference: "WITH " + strings.Join(b.queries, ",\n") + "\nSELECT " + row + " FROM " + last.id,
		Ordered:   last.sorted, files: b.files,
	}
	if last.sorted {
		p.Reference += " ORDER BY position"
	}
	return p
}

func mapped(columns []column, f func(column) string) []string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = f(c)
	}
	return list
}

func (b *builder) between(low, high int) int { return rapid.IntRange(low, high).Draw(b.T, "n") }

// oneOf picks evenly, where rapid by itself favours the first.
func oneOf[T any](b *builder, choices ...T) T {
	return choices[rapid.Uint64().Draw(b.T, "choice")*0x9e3779b97f4a7c15>>40%uint64(len(choices))]
}

func (b *builder) chance(in int) bool { return oneOf(b, append(make([]bool, in-1), true)...) }

// some picks at least one column, and at most most.
func (b *builder) some(columns []column, most int) []column {
	shuffled := rapid.Permutation(columns).Draw(b.T, "columns")
	return shuffled[:b.between(1, min(most, len(columns)))]
}

func (b *builder) column(k kind) column {
	b.serial++
	return column{fmt.Sprintf("c%d", b.serial), k}
}

// add appends a step and the query that gives the same rows.
func (b *builder) add(step keys, query string, t table) table {
	b.serial++
	t.id = fmt.Sprintf("s%d", b.serial)
	step["id"] = t.id
	_, fixed := step["repartition"]
	if _, merges := step["coalesce"]; !fixed && !merges && step["partitions"] == nil && b.chance(4) {
		step["partitions"] = b.between(1, 5)
	}
	if b.chance(16) {
		step["cache"] = true
	}
	b.steps, b.tables = append(b.steps, step), append(b.tables, t)
	b.queries = append(b.queries, t.id+" AS MATERIALIZED ("+query+")")
	return t
}

// chain makes a source and some steps below it. depth bounds the branches.
func (b *builder) chain(length, depth int) table {
	t := b.source()
	for range length {
		choices := []func(table) table{
			b.selection, b.filter, b.aggregate, b.aggregate, b.distinct, b.sort, b.limit, b.repartition, b.coalesce, b.query,
		}
		if depth > 0 {
			join := func(t table) table { return b.join(t, b.branch(depth-1)) }
			choices = append(choices, join, join, join, func(t table) table { return b.union(t, b.branch(depth-1)) })
		}
		t = oneOf(b, choices...)(t)
	}
	return t
}

// branch gives new rows, or those of a step that then has several readers.
func (b *builder) branch(depth int) table {
	if b.chance(3) {
		return oneOf(b, b.tables...)
	}
	return b.chain(b.between(0, 2), depth)
}

func (b *builder) source() table {
	rows := oneOf(b, 40, 7, 150, 1, 0)
	// The first column is skewed: half of its rows have one value.
	seeds := []string{"CASE WHEN n % 2 = 0 THEN 1 WHEN n % 7 > 0 THEN n % 11 - 3 END", "n", "nullif(n * 7 % 5 - 2, 2)"}
	format := oneOf(b, "range", "parquet", "csv", "jsonl")
	t, declared := table{most: rows}, map[string]string{}
	var list []string
	for _, seed := range seeds {
		c := b.column(oneOf(b, kinds[:plainKinds]...))
		t.columns, list, declared[c.name] = append(t.columns, c), append(list, c.of(seed)+" AS "+c.name), c.kind.name
	}
	query := func(from, to int) string {
		return fmt.Sprintf("SELECT %s FROM range(%d, %d) AS r(n)", strings.Join(list, ", "), from, to)
	}
	if format == "range" {
		numbers := b.add(keys{"range": rows, "partitions": b.between(1, 6)}, "SELECT 1", table{})
		b.tables = b.tables[:len(b.tables)-1]
		return b.add(keys{"from": numbers.id, "select": list}, query(0, rows), t)
	}
	folder, parts := fmt.Sprintf("in%d", b.serial), b.between(1, 4)
	for i := range parts {
		b.files = append(b.files, file{
			fmt.Sprintf("%s/%d.%s", folder, i, format), query(i*rows/parts, (i+1)*rows/parts), strings.TrimSuffix(format, "l"),
		})
	}
	step := keys{"read": "$data/" + folder, "partitions": b.between(1, 4)}
	if format != "parquet" {
		step["columns"] = declared
	}
	return b.add(step, query(0, rows), t)
}

// position carries the order of sorted rows through the reference's queries.
func (t table) position() string {
	if t.sorted {
		return ", position"
	}
	return ""
}

// plain is a FROM item with just the table's columns.
func (t table) plain() string { return "(SELECT " + names(t.columns) + " FROM " + t.id + ")" }

func (b *builder) derived(from []column) (column, string) {
	c := b.column(oneOf(b, kinds...))
	return c, c.of(seed(oneOf(b, from...).name, oneOf(b, 5, 2, 30)))
}

func (b *builder) selection(t table) table {
	out := table{most: t.most, sorted: t.sorted, columns: b.some(t.columns, 4)}
	list := mapped(out.columns, func(c column) string { return c.name })
	reference := slices.Clone(list)
	if dropped := except(t.columns, out.columns); b.chance(2) {
		out.columns, list = except(t.columns, dropped), []string{"*"}
		if reference = []string{names(out.columns)}; len(dropped) > 0 {
			list[0] += " EXCLUDE (" + names(dropped) + ")"
		}
	}
	for range b.between(0, 2) {
		c, value := b.derived(t.columns)
		switch {
		case b.chance(4):
			source := oneOf(b, t.columns...)
			c.kind, value = source.kind, source.name
		case b.chance(6):
			value = "(SELECT " + value + ")"
		case !t.sorted && t.most < 500 && b.chance(4):
			value, out.most = "unnest(["+value+", NULL])", 2*t.most
		}
		out.columns, list, reference = append(out.columns, c), append(list, value+" AS "+c.name), append(reference, value+" AS "+c.name)
	}
	return b.add(keys{"from": t.id, "select": list}, "SELECT "+strings.Join(reference, ", ")+t.position()+" FROM "+t.id, out)
}

func (b *builder) filter(t table) table {
	tests := mapped(b.some(t.columns, 2), func(c column) string {
		return oneOf(b, seed(c.name, 9)+" < 4 + $zero", c.name+" IS NOT NULL", c.name+" IS DISTINCT FROM "+c.of("1"),
			"("+c.name+" IS NULL OR "+seed(c.name, 9)+" IN (SELECT * FROM range(-3, 2)))")
	})
	test := strings.Join(tests, oneOf(b, " AND ", " AND ", " OR "))
	return b.add(keys{"from": t.id, "filter": test}, "SELECT * FROM "+t.id+" WHERE "+strings.ReplaceAll(test, "$zero", "0"), t)
}

func (b *builder) distinct(t table) table {
	return b.add(keys{"from": t.id, "distinct": true}, "SELECT DISTINCT * FROM "+t.plain(), table{columns: t.columns, most: t.most})
}

func (b *builder) sort(t table) table {
	first := b.some(t.columns, 2)
	terms := mapped(append(slices.Clone(first), except(t.columns, first)...), func(c column) string {
		return c.name + oneOf(b, "", " DESC", " NULLS FIRST", " DESC NULLS FIRST")
	})
	if b.chance(4) {
		terms = append([]string{seed(first[0].name, 3)}, terms...)
	}
	order := strings.Join(terms, ", ")
	return b.add(keys{"from": t.id, "sort": order}, "SELECT *, row_number() OVER (ORDER BY "+order+") AS position FROM "+t.plain(),
		table{columns: t.columns, most: t.most, sorted: true})
}

func (b *builder) limit(t table) table {
	if !t.sorted {
		t = b.sort(t)
	}
	n := oneOf(b, 5, 30, 1, 0, 200_000)
	t.most = min(t.most, n)
	return b.add(keys{"from": t.id, "limit": n}, fmt.Sprintf("SELECT * FROM %s ORDER BY position LIMIT %d", t.id, n), t)
}

func (b *builder) repartition(t table) table {
	step := keys{"from": t.id, "repartition": b.between(1, 7)}
	if b.chance(2) {
		step["by"] = names(b.some(t.columns, 2))
	}
	return b.add(step, "FROM "+t.plain(), table{columns: t.columns, most: t.most})
}

func (b *builder) coalesce(t table) table {
	return b.add(keys{"from": t.id, "coalesce": b.between(1, 3)}, "FROM "+t.id, t)
}
