// Package sqltree reads the SQL of a job as DuckDB's own syntax trees.
//
// No text that a user wrote is ever run. It is parsed within its clause,
// checked as a tree, given its parameters and its clock as typed constants, and
// written out again by DuckDB.
package sqltree

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Node is an object of the tree that json_serialize_sql gives. DuckDB has
// dozens of kinds, and every field must survive the way back, so it stays a map.
type Node map[string]any

func (n Node) class() string { return n.text("class") }
func (n Node) kind() string  { return n.text("type") }

func (n Node) text(key string) string {
	text, _ := n[key].(string)
	return text
}

func (n Node) flag(key string) bool {
	flag, _ := n[key].(bool)
	return flag
}

func (n Node) child(key string) Node {
	child, _ := n[key].(Node)
	return child
}

func (n Node) list(key string) []Node    { return elements[Node](n[key]) }
func (n Node) texts(key string) []string { return elements[string](n[key]) }

func elements[T any](value any) []T {
	list, _ := value.([]any)
	var typed []T
	for _, element := range list {
		if t, ok := element.(T); ok {
			typed = append(typed, t)
		}
	}
	return typed
}

// walk visits n and all below it, parents first and always in the same order.
// It skips what lies below a node for which visit returns false.
func (n Node) walk(visit func(Node) bool) {
	if n == nil || !visit(n) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(n)) {
		walkValue(n[key], visit)
	}
}

func walkValue(value any, visit func(Node) bool) {
	switch v := value.(type) {
	case Node:
		v.walk(visit)
	case []any:
		for _, element := range v {
			walkValue(element, visit)
		}
	}
}

// contains reports whether n or anything below it matches.
func (n Node) contains(match func(Node) bool) (found bool) {
	n.walk(func(n Node) bool {
		found = found || match(n)
		return !found
	})
	return found
}

// adopt copies decoded JSON into nodes, without the places in the text, so that
// equal expressions are equal trees.
func adopt(value any) any {
	switch v := value.(type) {
	case map[string]any:
		return adopt(Node(v))
	case Node:
		n := make(Node, len(v))
		for key, field := range v {
			if !strings.HasPrefix(key, "query_location") {
				n[key] = adopt(field)
			}
		}
		return n
	case []any:
		list := make([]any, len(v))
		for i, element := range v {
			list[i] = adopt(element)
		}
		return list
	}
	return value
}

func (n Node) clone() Node {
	clone, _ := adopt(n).(Node)
	return clone
}

// bare is n without its alias.
func (n Node) bare() Node {
	bare := maps.Clone(n)
	delete(bare, "alias")
	return bare
}

func (n Node) equal(other Node) bool { return reflect.DeepEqual(n.bare(), other.bare()) }

// become replaces the expression n where it stands, and keeps its alias.
func (n Node) become(other Node) {
	alias := n.text("alias")
	clear(n)
	maps.Copy(n, other)
	if alias != "" {
		n["alias"] = alias
	}
}

// function is the name of the function that n calls, if it calls one.
func (n Node) function() string { return strings.ToLower(n.text("function_name")) }

func (n Node) unnests() bool { return n.function() == "unnest" || n.function() == "unlist" }

func (n Node) arguments() []Node {
	var arguments []Node
	for _, argument := range n.list("arguments") {
		arguments = append(arguments, argument.child("expression"))
	}
	return arguments
}

// path gives the parts of a column reference such as a.b.c.
func (n Node) path() []string { return n.texts("column_names") }

// namesRows reports whether n is an item of FROM that passes on whole tables.
func (n Node) namesRows() bool { return n.kind() == "BASE_TABLE" || n.kind() == "JOIN" }

// position gives the index that an integer stands for in GROUP BY or ORDER BY.
func (n Node) position() (int, bool) {
	text := n.child("literal").text("text")
	if index, ok := n["index"].(json.Number); ok {
		text = index.String()
	} else if n.child("literal").text("kind") != "INTEGER" {
		return 0, false
	}
	i, err := strconv.Atoi(text)
	return i - 1, err == nil
}

func columnNode(name string) Node {
	return Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": []any{name}}
}

func textNode(text string) Node {
	return Node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": Node{"kind": "STRING", "text": text}}
}

func castNode(child Node, typeName string) Node {
	typ := Node{"class": "TYPE", "type": "TYPE", "type_name": typeName, "qualified_name": Node{"path": []any{typeName}}}
	return Node{"class": "CAST", "type": "OPERATOR_CAST", "child": child, "type_expr": typ}
}

func callNode(name string, arguments ...Node) Node {
	var list []any
	for _, argument := range arguments {
		list = append(list, Node{"expression": argument})
	}
	return Node{
		"class": "FUNCTION", "type": "FUNCTION", "function_name": name, "arguments": list,
		"qualified_name": Node{"path": []any{name}}, "order_bys": Node{"type": "ORDER_MODIFIER"},
	}
}

func selectNode(expression Node) Node {
	return Node{
		"type": "SELECT_NODE", "cte_map": Node{}, "from_table": Node{"type": "EMPTY"},
		"aggregate_handling": "STANDARD_HANDLING", "select_list": []any{expression},
	}
}

// Fold gives the form in which DuckDB compares names: only ASCII letters have
// a case.
func Fold(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}
