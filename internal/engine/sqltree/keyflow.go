package sqltree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// CheckKeyed proves that the query gives the same rows when it runs on each
// key's rows apart as on all at once, or says what stands against it. The tables
// in keyed (folded names) are divided by keys; the others are seen whole.
// tables is as for Over.
func (p *Parser) CheckKeyed(ctx context.Context, q *Query, tables, keyed, keys []string) error {
	divided := flow{keyed: true}
	for i, key := range keys {
		divided.carriers = append(divided.carriers, carrier{name: Fold(key), key: i, position: -1})
	}
	f := follower{Parser: p, keys: keys, tables: map[string]flow{}}
	for _, table := range keyed {
		f.tables[table] = divided
	}
	if q.Sorted() && slices.ContainsFunc(q.node.list("modifiers"), func(m Node) bool { return m["distinct_on_targets"] != nil }) {
		return f.mixes("a final ORDER BY", "to let it only choose the rows of DISTINCT ON, write FROM (the query)")
	} else if q.Sorted() {
		return f.mixes("ORDER BY", "sort in a `sort` step")
	}
	tree, err := p.withoutIdleAliases(ctx, q, tables)
	if err != nil {
		return err
	}
	result, err := f.query(ctx, tree, nil)
	if err == nil && !result.keyed {
		return fmt.Errorf("the query takes its rows from no step that has %s: remove `by`", strings.Join(keys, ", "))
	}
	return err
}

// flow describes the rows of a query or of a FROM clause.
type flow struct {
	// keyed says that each row stems from one key, and is made only by that
	// key's task. Otherwise every task makes all the rows.
	keyed    bool
	carriers []carrier
}

// carrier is a column that holds one of the keys of its row.
type carrier struct {
	// table and name are folded. position is -1 where it is not known.
	table, name   string
	key, position int
	// qualified says that the bare name means another column.
	qualified bool
	// behind says that another table's columns come before it in a *.
	behind bool
}

// keyOf gives the key that an expression merely names, or -1.
func (f flow) keyOf(n Node) int {
	path := n.path()
	for _, c := range f.carriers {
		if len(path) == 1 && !c.qualified && Fold(path[0]) == c.name ||
			len(path) == 2 && Fold(path[0]) == c.table && Fold(path[1]) == c.name {
			return c.key
		}
	}
	return -1
}

// as gives the flow under a table's name, with its first columns renamed.
func (f flow) as(table string, names []string) flow {
	renamed := flow{keyed: f.keyed}
	for _, c := range f.carriers {
		if len(names) > 0 && c.position < 0 {
			continue
		}
		if c.table = Fold(table); c.position >= 0 && c.position < len(names) {
			c.name = Fold(names[c.position])
		}
		// Of two columns with one name the first keeps it.
		if first := slices.IndexFunc(names, func(name string) bool { return Fold(name) == c.name }); first >= 0 && first < c.position {
			c.name = ""
		}
		renamed.carriers = append(renamed.carriers, c)
	}
	return renamed
}

// follower follows the keys through a query.
type follower struct {
	*Parser
	keys   []string
	tables map[string]flow
}

func (f follower) mixes(what, remedy string) error {
	return fmt.Errorf("%s would mix the rows of different values of %s: %s, or remove `by`", what, strings.Join(f.keys, ", "), remedy)
}

// covers reports whether every key is among the given ones.
func (f follower) covers(keys []int) bool {
	for key := range f.keys {
		if !slices.Contains(keys, key) {
			return false
		}
	}
	return true
}

func (f follower) readsKeyed(n Node) bool {
	return n.contains(func(n Node) bool { return n.kind() == "BASE_TABLE" && f.tables[Fold(n.text("table_name"))].keyed })
}

// checkWhole checks a part of the query that every task computes in full.
func (f follower) checkWhole(ctx context.Context, part Node) error {
	traits, err := f.traits(ctx, part)
	if err == nil && traits.Random {
		return errors.New("each task would draw its own rows for the part of the query that has no keys: " + drawOnce)
	}
	return err
}

// query follows the keys through a query. For a subquery that is tied to the
// key of an outer row, outer is that row's scope.
func (f follower) query(ctx context.Context, query Node, outer *flow) (result flow, err error) {
	if !f.readsKeyed(query) {
		return flow{}, f.checkWhole(ctx, query)
	}
	f.tables = maps.Clone(f.tables)
	for _, cte := range query.child("cte_map").list("map") {
		defined, err := f.query(ctx, cte.child("value").child("query_node"), nil)
		if err != nil {
			return flow{}, err
		}
		f.tables[Fold(cte.text("key"))] = defined.as("", cte.child("value").texts("aliases"))
	}
	switch query.kind() {
	case "SELECT_NODE":
		return f.selection(ctx, query, outer)
	case "SET_OPERATION_NODE":
		if query["modifiers"] != nil {
			return flow{}, f.mixes("ORDER BY or LIMIT", "use a `sort` or `limit` step")
		}
		return f.setOperation(ctx, query)
	}
	return flow{}, f.mixes("a recursive query", "do without it")
}

func (f follower) setOperation(ctx context.Context, query Node) (result flow, err error) {
	byName := query.text("setop_type") == "UNION_BY_NAME"
	for i, child := range query.list("children") {
		side, err := f.query(ctx, child, nil)
		if err != nil {
			return flow{}, err
		}
		if !side.keyed {
			return flow{}, f.mixes("a set operation with rows that have no key", "use a `union` step")
		}
		if i == 0 {
			result = side.as("", nil)
		}
		result.carriers = slices.DeleteFunc(result.carriers, func(c carrier) bool {
			return !slices.ContainsFunc(side.carriers, func(d carrier) bool {
				return c.key == d.key && (byName && c.name != "" && c.name == d.name || !byName && c.position >= 0 && c.position == d.position)
			})
		})
	}
	_, distinct := query["setop_all"] // The tree leaves out its default, which is true.
	concatenates := strings.HasPrefix(query.text("setop_type"), "UNION") && !distinct
	if !concatenates && !f.covers(result.keys()) {
		return flow{}, f.mixes(query.text("setop_type"), "name the keys at the same place on each side")
	}
	return result, nil
}

func (f flow) keys() (keys []int) {
	for _, c := range f.carriers {
		keys = append(keys, c.key)
	}
	return keys
}

func (f follower) selection(ctx context.Context, query Node, outer *flow) (flow, error) {
	scope, err := f.from(ctx, query.child("from_table"), query.child("where_clause"))
	if err != nil {
		return flow{}, err
	}
	clauses := maps.Clone(query)
	delete(clauses, "from_table")
	delete(clauses, "cte_map")
	clauses["where_clause"] = f.withoutSemiJoins(ctx, query.child("where_clause"), scope)
	if err := f.subqueries(ctx, clauses, scope); err != nil || !scope.keyed {
		return flow{}, err
	}
	result := project(query.list("select_list"), scope)
	if outer != nil {
		// Every row that passes WHERE has the outer row's key, so all else is safe.
		if !f.covers(equated(query.child("where_clause"), scope, outer.hiddenBy(query.child("from_table")))) {
			return flow{}, f.mixes("a subquery", "compare its keys with the outer row's in WHERE, as in b.key = a.key")
		}
		return result, nil
	}
	return result, f.checkClauses(ctx, clauses, scope, result)
}

// hiddenBy gives what a subquery with this FROM can still name of an outer scope.
func (f flow) hiddenBy(from Node) flow {
	var visible flow
	for _, c := range f.carriers {
		hidden := from.contains(func(n Node) bool {
			return Fold(n.text("alias")) == c.table && n["alias"] != nil || n["alias"] == nil && Fold(n.text("table_name")) == c.table && n["table_name"] != nil
		})
		if c.qualified = true; !hidden {
			visible.carriers = append(visible.carriers, c)
		}
	}
	return visible
}

// subqueries checks the subqueries in the expressions below n.
func (f follower) subqueries(ctx context.Context, n Node, scope flow) (err error) {
	n.walk(func(n Node) bool {
		inner := n.child("node")
		if inner == nil || err != nil {
			return err == nil
		}
		var result flow
		if result, err = f.query(ctx, inner, &scope); err == nil && result.keyed && inner.kind() != "SELECT_NODE" {
			err = f.mixes("a subquery with a set operation", "use a `union` step")
		}
		return false
	})
	return err
}

// project gives the carriers among the columns of a select list. Of two columns
// with one name the first keeps it, so one that may come second has none.
func project(items []Node, scope flow) flow {
	result := flow{keyed: true}
	var taken []string
	expanded := false
	add := func(c carrier) {
		if expanded || c.behind || slices.Contains(taken, c.name) {
			c.name = ""
		}
		result.carriers = append(result.carriers, carrier{name: c.name, key: c.key, position: c.position})
	}
	for position, item := range items {
		name := itemName(item)
		if expanded {
			position = -1
		}
		if key := scope.keyOf(item); key >= 0 {
			add(carrier{name: name, key: key, position: position})
		}
		if except, ok := item.star(); ok {
			table := Fold(item.text("relation_name"))
			for _, c := range scope.carriers {
				if c.name != "" && !slices.Contains(except, c.name) && (table == c.table || table == "") {
					add(carrier{name: c.name, key: c.key, position: -1, behind: c.behind && table == ""})
				}
			}
		}
		taken = append(taken, name)
		expanded = expanded || expands(item)
	}
	return result
}

// itemName gives the folded name of an item of a select list, or "" if DuckDB
// makes one up.
func itemName(item Node) string {
	if path := item.path(); item["alias"] == nil && path != nil {
		return Fold(path[len(path)-1])
	}
	return Fold(item.text("alias"))
}

// expands reports whether an item of a select list may give several columns.
func expands(item Node) bool {
	return item.contains(func(n Node) bool { return n.class() == "STAR" || n.unnests() && item["alias"] == nil })
}

// checkClauses checks all that brings several rows of a SELECT together.
func (f follower) checkClauses(ctx context.Context, query Node, scope, result flow) (err error) {
	if err := f.checkGroups(ctx, query, scope, result); err != nil {
		return err
	}
	query.walk(func(n Node) bool {
		switch {
		case n.class() == "WINDOW" && !f.covers(keysOf(n.list("partitions"), scope)):
			err = f.mixes("the window of "+n.function()+"()", "name the keys in its PARTITION BY")
		case n.kind() == "DISTINCT_MODIFIER":
			keys := result.keys()
			if on := n.list("distinct_on_targets"); on != nil {
				keys = slices.Concat(keysOf(on, result), keysOf(unshadowed(on, query.list("select_list")), scope))
			}
			if !f.covers(keys) {
				err = f.mixes("DISTINCT", "select the keys too")
			}
		case strings.HasPrefix(n.kind(), "LIMIT") || n["sample"] != nil:
			err = f.mixes("LIMIT, OFFSET or SAMPLE", "use a `limit` step, or QUALIFY row_number() OVER (PARTITION BY …)")
		}
		return n.child("node") == nil
	})
	return err
}

// unshadowed gives the expressions that surely name no item of a select list.
func unshadowed(exprs, items []Node) []Node {
	return slices.DeleteFunc(slices.Clone(exprs), func(n Node) bool {
		return len(n.path()) == 1 && slices.ContainsFunc(items, func(item Node) bool {
			return itemName(item) == Fold(n.path()[0]) || expands(item)
		})
	})
}

func keysOf(exprs []Node, scope flow) (keys []int) {
	for _, n := range exprs {
		keys = append(keys, scope.keyOf(n))
	}
	return keys
}

func (f follower) checkGroups(ctx context.Context, query Node, scope, result flow) error {
	mixes := f.mixes("an aggregate", "name the keys in GROUP BY")
	sets, _ := query["group_sets"].([]any)
	groups := query.list("group_expressions")
	for _, set := range sets {
		var keys []int
		if len(sets) == 1 {
			// DuckDB has bound the query, so a key that it selects is grouped, if only by alias.
			keys = result.keys()
		}
		for _, number := range elements[json.Number](set) {
			i, err := number.Int64()
			if err != nil {
				return err
			}
			keys = append(keys, scope.keyOf(groups[i]))
			for _, c := range result.carriers {
				if position, ok := groups[i].position(); ok && position == c.position {
					keys = append(keys, c.key)
				}
			}
		}
		if !f.covers(keys) {
			return mixes
		}
	}
	if len(sets) > 0 || query.text("aggregate_handling") == "FORCE_AGGREGATES" && f.covers(result.keys()) {
		return nil
	}
	traits, err := f.traits(ctx, query)
	if err != nil {
		return err
	}
	// A subquery that aggregates only outer columns aggregates the outer rows.
	// That cannot be so where a column stands outside of every subquery.
	hidden := traits.Subquery && !namesColumn(query.list("select_list"))
	if traits.Aggregate || hidden || query["having"] != nil || query.text("aggregate_handling") == "FORCE_AGGREGATES" {
		return mixes
	}
	return nil
}

// namesColumn reports whether a select list surely names a column outside of
// its subqueries: neither an earlier item nor the parameter of a lambda.
func namesColumn(items []Node) (names bool) {
	var earlier []string
	for _, item := range items {
		item.walk(func(n Node) bool {
			names = names || n.path() != nil && !slices.Contains(earlier, Fold(n.path()[0])) || n.class() == "STAR"
			return n.child("node") == nil && n.class() != "LAMBDA"
		})
		earlier = append(earlier, Fold(item.text("alias")))
	}
	return names
}
