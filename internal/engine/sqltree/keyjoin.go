package sqltree

import (
	"cmp"
	"context"
	"slices"
)

// from follows the keys through one item of FROM. where holds the conditions
// that every row of it must meet.
func (f follower) from(ctx context.Context, table, where Node) (flow, error) {
	alias, names := table.text("alias"), table.texts("column_name_alias")
	switch {
	case !f.readsKeyed(table):
		return flow{}, f.checkWhole(ctx, table)
	case table["sample"] != nil:
		return flow{}, f.mixes("TABLESAMPLE", "filter on random()")
	case table.kind() == "BASE_TABLE":
		name := table.text("table_name")
		return f.tables[Fold(name)].as(cmp.Or(alias, name), names), nil
	case table.kind() == "SUBQUERY":
		inner, err := f.query(ctx, table.child("subquery").child("node"), nil)
		return inner.as(alias, names), err
	case table.kind() == "JOIN" && alias == "":
		return f.join(ctx, table, where)
	}
	return flow{}, f.mixes("this kind of FROM", "do it in a step of its own")
}

func (f follower) join(ctx context.Context, join, where Node) (flow, error) {
	how, style := join.text("join_type"), join.text("ref_type")
	if how != "INNER" || style == "ASOF" {
		where = nil
	}
	left, err := f.from(ctx, join.child("left"), where)
	if err != nil {
		return flow{}, err
	}
	right, err := f.from(ctx, join.child("right"), where)
	if err != nil {
		return flow{}, err
	}
	both := flow{keyed: true, carriers: slices.Concat(left.carriers, right.carriers)}
	if err := f.subqueries(ctx, join.child("condition"), both); err != nil {
		return flow{}, err
	}
	if !slices.Contains([]string{"REGULAR", "CROSS", "NATURAL", "ASOF"}, style) {
		return flow{}, f.mixes("a "+style+" join", "join on the keys")
	}
	shared := sharedKeys(join, left, right)
	switch {
	case left.keyed && right.keyed:
		if !f.covers(slices.Concat(shared, equated(join.child("condition"), left, right), equated(where, left, right))) {
			return flow{}, f.mixes("a join", "join on the keys")
		}
	case left.keyed && slices.Contains([]string{"INNER", "LEFT", "SEMI", "ANTI"}, how):
	case right.keyed && style != "ASOF" && (how == "INNER" || how == "RIGHT"):
	default:
		return flow{}, f.mixes("a join that keeps the rows of a table without the keys", "use a `join` step")
	}
	return joined(how, left, right, shared), nil
}

// sharedKeys gives the keys that USING or NATURAL makes equal.
func sharedKeys(join Node, left, right flow) (keys []int) {
	using := join.texts("using_columns")
	if join.text("ref_type") == "ASOF" && len(using) > 0 {
		using = using[:len(using)-1] // The last is an inequality.
	}
	if join.text("ref_type") == "NATURAL" {
		for _, c := range left.carriers {
			using = append(using, c.name)
		}
	}
	for _, name := range using {
		if key := left.keyOf(columnNode(name)); key == right.keyOf(columnNode(name)) {
			keys = append(keys, key)
		}
	}
	return keys
}

// equated gives the keys that a condition makes equal between two scopes.
func equated(condition Node, a, b flow) (keys []int) {
	switch condition.kind() {
	case "CONJUNCTION_AND":
		for _, part := range condition.list("children") {
			keys = append(keys, equated(part, a, b)...)
		}
	case "COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM":
		left, right := condition.child("left"), condition.child("right")
		if left.equal(right) {
			return nil
		}
		for _, pair := range [][2]Node{{left, right}, {right, left}} {
			if key := a.keyOf(pair[0]); key == b.keyOf(pair[1]) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// withoutSemiJoins gives a WHERE clause less its terms of the form keys IN (SELECT
// keys …), which find all their matches in their own task. Anywhere else IN would
// not do: a null key in another task turns its false into a null.
func (f follower) withoutSemiJoins(ctx context.Context, where Node, scope flow) Node {
	if where.kind() == "CONJUNCTION_AND" {
		var terms []any
		for _, term := range where.list("children") {
			terms = append(terms, f.withoutSemiJoins(ctx, term, scope))
		}
		return Node{"children": terms}
	}
	if where.text("subquery_type") != "ANY" || where.text("comparison_type") != "COMPARE_EQUAL" {
		return where
	}
	inner, err := f.query(ctx, where.child("subquery").child("node"), nil)
	sought := []Node{where.child("child")}
	if sought[0].function() == "row" {
		sought = sought[0].arguments()
	}
	var keys []int
	for _, c := range inner.carriers {
		if c.position >= 0 && c.position < len(sought) && scope.keyOf(sought[c.position]) == c.key {
			keys = append(keys, c.key)
		}
	}
	if err != nil || !f.covers(keys) {
		return where
	}
	return where.child("child")
}

// joined gives the carriers after a join. A side that is padded with nulls no
// longer tells its rows' keys.
func joined(how string, left, right flow, shared []int) flow {
	result := flow{keyed: true}
	right.carriers = slices.Clone(right.carriers)
	for i, c := range right.carriers {
		right.carriers[i].behind = c.behind || !slices.Contains(shared, c.key)
	}
	switch how {
	case "INNER":
		result.carriers = slices.Concat(left.carriers, right.carriers)
	case "LEFT", "SEMI", "ANTI":
		result.carriers = slices.Clone(left.carriers)
	case "RIGHT":
		result.carriers = right.carriers
	default:
		for _, c := range left.carriers {
			if c.table = ""; slices.Contains(shared, c.key) {
				result.carriers = append(result.carriers, c)
			}
		}
	}
	for i := range result.carriers {
		result.carriers[i].position = -1
	}
	return result
}
