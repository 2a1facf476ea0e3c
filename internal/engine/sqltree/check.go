package sqltree

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// generators lists the table functions that make rows from their arguments alone.
var generators = []string{"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree"}

// checkQuery refuses all that could reach data other than through steps. It
// lists what is allowed, so what a newer DuckDB adds is refused. resolve is
// given each table that no WITH defines; if it is nil, there may be none.
func checkQuery(query Node, resolve func(name string) error) error {
	if resolve == nil {
		resolve = func(name string) error {
			return fmt.Errorf("an expression cannot read the table %q: use a `join` or `sql` step", name)
		}
	}
	return checker{resolve: resolve}.query(query)
}

type checker struct {
	resolve func(name string) error
	// defined holds the folded names of the WITH queries in scope.
	defined []string
}

func (c checker) with(name string) checker {
	c.defined = append(slices.Clip(c.defined), Fold(name))
	return c
}

func (c checker) query(query Node) error {
	for _, cte := range query.child("cte_map").list("map") {
		if err := c.below(cte.child("value")); err != nil {
			return err
		}
		c = c.with(cte.text("key"))
	}
	rest := maps.Clone(query)
	delete(rest, "cte_map")
	switch query.kind() {
	case "SELECT_NODE":
		if err := c.table(query.child("from_table")); err != nil {
			return err
		}
	case "RECURSIVE_CTE_NODE":
		if err := c.query(query.child("left")); err != nil {
			return err
		}
		delete(rest, "left")
		c = c.with(query.text("cte_name"))
	case "SET_OPERATION_NODE":
	default:
		return errors.New("only SELECT is allowed")
	}
	return c.below(rest)
}

// below checks the queries nested in n.
func (c checker) below(n Node) (err error) {
	n.walk(func(n Node) bool {
		_, isQuery := n["cte_map"]
		if err == nil && isQuery {
			err = c.query(n)
		}
		return !isQuery
	})
	return err
}

// table checks one item of FROM, apart from the queries nested in it.
func (c checker) table(table Node) error {
	switch table.kind() {
	case "EMPTY", "SUBQUERY", "EXPRESSION_LIST":
		return nil
	case "JOIN":
		if err := c.table(table.child("left")); err != nil {
			return err
		}
		return c.table(table.child("right"))
	case "PIVOT":
		return c.table(table.child("source"))
	case "TABLE_FUNCTION":
		if name := table.child("function").function(); !slices.Contains(generators, name) {
			return fmt.Errorf("the table function %s() is not available: SQL reaches data only through steps such as `read`", name)
		}
		return nil
	case "BASE_TABLE":
		path := table.child("qualified_name").texts("path")
		if len(path) != 1 {
			return fmt.Errorf("%q is not a step", strings.Join(path, "."))
		}
		if slices.Contains(c.defined, Fold(path[0])) {
			return nil
		}
		return c.resolve(path[0])
	}
	return errors.New("only SELECT is allowed")
}
