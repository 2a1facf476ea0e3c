package sqltree

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/engine/duck"
)

// Query is the checked SELECT of a `sql` step.
type Query struct {
	SQL string
	// Tables lists the folded names of the steps that it reads.
	Tables []string
	Traits
	node Node
}

// Query reads a whole SELECT. columnsOf gives the columns of the step that a
// table's name stands for, or says why there is none.
func (p *Parser) Query(ctx context.Context, text string, columnsOf func(table string) ([]duck.Column, error)) (*Query, error) {
	node, err := p.statement(ctx, text)
	if err != nil {
		return nil, err
	}
	q := &Query{node: node}
	var visible []duck.Column
	err = checkQuery(node, func(table string) error {
		columns, err := columnsOf(table)
		if !slices.Contains(q.Tables, Fold(table)) {
			q.Tables = append(q.Tables, Fold(table))
			visible = append(visible, columns...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	visible = append(visible, definedNames(node)...)
	if err := p.nameBoundItems(ctx, node, visible); err != nil {
		return nil, err
	}
	if _, err := p.bind(node, visible); err != nil {
		return nil, err
	}
	if q.Traits, err = p.traits(ctx, node); err != nil {
		return nil, err
	}
	// A clock word that was left for a column may be out of that column's scope.
	q.Volatile = q.Volatile || node.contains(func(n Node) bool { return p.clockValue(n, nil) != nil && n.path() != nil })
	q.SQL, err = p.renderQuery(ctx, node)
	return q, err
}

// definedNames gives the names that a query itself gives to columns, except to
// one that already has it.
func definedNames(query Node) (defined []duck.Column) {
	query.walk(func(n Node) bool {
		for _, name := range slices.Concat(n.texts("column_name_alias"), n.texts("aliases"), []string{n.text("alias")}) {
			if name != "" && !slices.ContainsFunc(n.path(), func(part string) bool { return Fold(part) == Fold(name) }) {
				defined = append(defined, duck.Column{Name: name})
			}
		}
		return true
	})
	return defined
}

// nameBoundItems fixes the names of the columns that binding would change.
func (p *Parser) nameBoundItems(ctx context.Context, query Node, columns []duck.Column) error {
	for _, item := range query.list("select_list") {
		changed, err := p.bind(item.clone(), columns)
		if err != nil {
			return err
		}
		if changed {
			e, err := p.expr(ctx, item, columns)
			if err != nil {
				return err
			}
			item["alias"] = cmp.Or(e.Alias, e.written)
		}
	}
	return nil
}

// Over gives the query with each of its tables replaced by a query of tables.
// Its columns then keep their names, which a subquery would make unique.
func (p *Parser) Over(ctx context.Context, q *Query, tables []string) (string, error) {
	whole := q.node.clone()
	own, _ := whole.child("cte_map")["map"].([]any)
	var defined []any
	for i, table := range tables {
		if slices.ContainsFunc(whole.child("cte_map").list("map"), func(cte Node) bool { return Fold(cte.text("key")) == q.Tables[i] }) {
			return "", fmt.Errorf("WITH defines %q, which is also a step that the query reads: give it another name", q.Tables[i])
		}
		node, err := p.statement(ctx, table)
		if err != nil {
			return "", err
		}
		defined = append(defined, Node{"key": q.Tables[i], "value": Node{"materialized": "CTE_MATERIALIZE_DEFAULT", "query_node": node}})
	}
	if defined != nil {
		whole["cte_map"] = Node{"map": append(defined, own...)}
	}
	return p.renderQuery(ctx, whole)
}

// withoutIdleAliases gives the query's tree with no alias on any unnest, if one
// of them opens a struct: its fields then name the columns. Only such an unnest
// cannot stand inside another expression.
func (p *Parser) withoutIdleAliases(ctx context.Context, q *Query, tables []string) (Node, error) {
	rewrite := func(change func(Node)) Node {
		tree := q.node.clone()
		tree.walk(func(n Node) bool {
			if n.unnests() && n["alias"] != nil {
				change(n)
			}
			return true
		})
		return tree
	}
	nested := rewrite(func(n Node) {
		n.become(Node{"class": "OPERATOR", "type": "OPERATOR_COALESCE", "children": []any{n.bare()}})
	})
	probe, err := p.Over(ctx, &Query{Tables: q.Tables, node: nested}, tables)
	if err == nil {
		_, err = p.Describe(ctx, probe)
	}
	if duck.Unbound(err) {
		return rewrite(func(n Node) { delete(n, "alias") }), nil
	}
	return q.node, err
}

// References gives what the query reads of its tables.
func (q *Query) References() References {
	tables := slices.Clone(q.Tables)
	q.node.walk(func(n Node) bool {
		if n.namesRows() && n.text("alias") != "" {
			tables = append(tables, Fold(n.text("alias")))
		}
		return true
	})
	var refs References
	refs.add(q.node, tables)
	return refs
}

// Sorted reports whether the query ends in ORDER BY.
func (q *Query) Sorted() bool {
	return slices.ContainsFunc(q.node.list("modifiers"), func(m Node) bool { return m.kind() == "ORDER_MODIFIER" })
}

// Rescans reports whether the query may read a table more than once.
func (q *Query) Rescans() bool {
	seen := map[string]bool{}
	return q.node.contains(func(n Node) bool {
		if n.kind() != "BASE_TABLE" {
			return n.kind() == "RECURSIVE_CTE_NODE"
		}
		name := Fold(n.text("table_name"))
		again := seen[name]
		seen[name] = true
		return again
	})
}
