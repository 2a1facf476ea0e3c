package pipelinetest

import (
	"fmt"
	"slices"
	"strings"
)

func (b *builder) aggregate(t table) table {
	out, step := table{most: max(t.most, 1)}, keys{"from": t.id}
	var by, values []string
	if !b.chance(5) {
		out.columns = slices.Clone(b.some(t.columns, 2))
		by = mapped(out.columns, func(c column) string { return c.name })
		if b.chance(3) {
			c, value := b.derived(t.columns)
			out.columns[0], by[0] = c, value+" AS "+c.name
		}
		step["by"] = by
	} else {
		step["partitions"] = 1
	}
	var reference []string
	for range b.between(1, 3) {
		value, k := b.aggregateOf(oneOf(b, t.columns...), t)
		c := b.column(k)
		out.columns, values = append(out.columns, c), append(values, strings.ReplaceAll(value, " ORDER BY position", "")+" AS "+c.name)
		reference = append(reference, value+" AS "+c.name)
	}
	step["aggregate"] = values
	return b.add(step, "SELECT "+strings.Join(append(by, reference...), ", ")+" FROM "+t.id+" GROUP BY "+[]string{"()", "1", "1, 2"}[len(by)], out)
}

func (b *builder) aggregateOf(c column, t table) (string, kind) {
	type choice struct {
		value string
		kind
	}
	text, other := kinds[3], oneOf(b, t.columns...).name
	choices := []choice{
		{"count(*)", bigint},
		{"count(#) FILTER (WHERE " + seed(other, 7) + " > 0)", bigint},
		{"min(#)", c.kind},
		{"max(#)", c.kind},
		{"arg_max(#, #)", c.kind},
		{"count(DISTINCT #)", bigint},
		{"md5(string_agg(#::VARCHAR, ';' ORDER BY #))", text},
	}
	if t.sorted {
		choices = append(choices, choice{"first(# ORDER BY position)", c.kind}, choice{"md5(list(# ORDER BY position)::VARCHAR)", text})
	}
	if c.number {
		choices = append(choices, choice{"sum(#)::VARCHAR", text}, choice{"(sum(DISTINCT #) + count(*))::VARCHAR", text})
	}
	if c.joinable {
		// The odd factor keeps values away from where rounding could go either way.
		choices = append(choices, choice{"(avg(#) * 10.0137)::INTEGER", integer}, choice{"(stddev_pop(#) * 10.0137)::INTEGER", integer})
	}
	chosen := oneOf(b, choices...)
	return strings.ReplaceAll(chosen.value, "#", c.name), chosen.kind
}

// renamed gives a table's rows under new names, with a key that can be compared
// with like. Where it has such a column, that is the key.
func (b *builder) renamed(t table, like column, name string) (table, column) {
	out, key := table{most: t.most}, column{name, like.kind}
	value := ""
	for _, c := range t.columns {
		if c.kind == like.kind || c.joinable && like.joinable {
			key.kind, value = c.kind, c.name
		}
	}
	if value == "" {
		value = like.of(seed(t.columns[0].name, 9))
	}
	list := []string{value + " AS " + name}
	out.columns = []column{key}
	for _, c := range b.some(t.columns, 2) {
		fresh := b.column(c.kind)
		out.columns, list = append(out.columns, fresh), append(list, c.name+" AS "+fresh.name)
	}
	return b.add(keys{"from": t.id, "select": list}, "SELECT "+strings.Join(list, ", ")+" FROM "+t.id, out), key
}

// maxRows bounds what a join may give.
const maxRows = 25_000

func (b *builder) join(left, other table) table {
	how := oneOf(b, "inner", "left", "right", "full", "semi", "anti", "cross")
	most := (left.most + 1) * (other.most + 1)
	if most > maxRows {
		how = oneOf(b, "semi", "anti")
	}
	leftKey := oneOf(b, left.columns...)
	name, shared := leftKey.name, how != "cross" && b.chance(2)
	if !shared {
		name = b.column(leftKey.kind).name
	}
	right, rightKey := b.renamed(other, leftKey, name)
	step := keys{"from": left.id, "join": right.id, "how": how}
	out := table{columns: slices.Concat(left.columns, right.columns), most: most}
	condition := ""
	switch {
	case shared:
		step["by"], condition = name, " USING ("+name+")"
		out.columns = slices.Concat(left.columns, right.columns[1:])
	case how != "cross":
		step["by"], condition = map[string]string{leftKey.name: name}, " ON "+leftKey.name+" = "+rightKey.name
	}
	if how == "semi" || how == "anti" {
		out = table{columns: left.columns, most: left.most}
	}
	if how != "cross" && b.chance(3) {
		step["broadcast"] = how != "full" && b.chance(2)
	}
	return b.add(step, fmt.Sprintf("SELECT * FROM %s %s JOIN %s%s", left.plain(), how, right.plain(), condition), out)
}

func (b *builder) union(t, other table) table {
	var list []string
	for _, c := range slices.Backward(t.columns) {
		k := c.kind
		if k == bigint {
			k = integer
		}
		list = append(list, k.of(seed(oneOf(b, other.columns...).name, 9))+" AS "+c.name)
	}
	second := b.add(keys{"from": other.id, "select": list}, "SELECT "+strings.Join(list, ", ")+" FROM "+other.id,
		table{columns: t.columns, most: other.most})
	return b.add(keys{"union": []string{t.id, second.id}}, t.plain()+" UNION ALL BY NAME "+second.plain(),
		table{columns: t.columns, most: t.most + other.most})
}

func (b *builder) query(t table) table {
	key, value, added := oneOf(b, t.columns...), oneOf(b, t.columns...), b.column(bigint)
	out := table{columns: append(slices.Clone(t.columns), added), most: t.most}
	text := oneOf(b,
		"SELECT *, rank() OVER (PARTITION BY KEY ORDER BY VALUE) AS ADDED FROM input",
		"SELECT a.*, g.ADDED FROM input a JOIN (SELECT KEY, count(VALUE) AS ADDED FROM input GROUP BY KEY) g ON a.KEY = g.KEY",
		"SELECT *, (SELECT count(*) FROM input b WHERE b.KEY = a.KEY AND b.VALUE < a.VALUE) AS ADDED FROM input a",
		"WITH w AS (SELECT *, count(*) OVER (PARTITION BY KEY) AS ADDED FROM input) FROM w WHERE ADDED > 1",
	)
	text = strings.NewReplacer("KEY", key.name, "VALUE", value.name, "ADDED", added.name).Replace(text)
	step := keys{"from": t.id, "sql": text}
	if !b.chance(4) {
		step["by"] = key.name
	}
	return b.add(step, "WITH input AS "+t.plain()+" SELECT * FROM ("+text+")", out)
}
