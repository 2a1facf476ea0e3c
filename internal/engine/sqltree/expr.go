package sqltree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
)

// Table is the name by which expressions know the rows that they read.
const Table = "input"

// Expr is a checked expression.
type Expr struct {
	// SQL has no alias, and is safe to put wherever an expression can stand.
	SQL string
	// Alias is empty unless the expression names its column.
	Alias string
	Traits
	// written is the text before binding, if that changed it. It names the column
	// then, since a name must not vary with a parameter or the time.
	written string
	node    Node
}

// Exprs reads a comma-separated list of expressions over columns.
func (p *Parser) Exprs(ctx context.Context, text string, columns []duck.Column) ([]*Expr, error) {
	query, err := p.clause(ctx, "SELECT "+text, false)
	if err != nil {
		return nil, err
	}
	if err := checkQuery(query, nil); err != nil {
		return nil, err
	}
	var exprs []*Expr
	columns = slices.Clip(columns)
	for _, n := range query.list("select_list") {
		e, err := p.expr(ctx, n, columns)
		if err != nil {
			return nil, err
		}
		if err := p.checkDraws(ctx, e.node, columns); err != nil {
			return nil, err
		}
		if exprs = append(exprs, e); e.Alias != "" {
			columns = append(columns, duck.Column{Name: e.Alias})
		}
	}
	return exprs, nil
}

// checkDraws refuses a subquery that draws by chance without regard to the row.
// It stands for one value, of which each task would draw its own.
func (p *Parser) checkDraws(ctx context.Context, root Node, columns []duck.Column) (err error) {
	root.walk(func(n Node) bool {
		query := n.child("node")
		if err != nil || query == nil {
			return err == nil
		}
		var traits Traits
		if traits, err = p.traits(ctx, query); err == nil && traits.Random && !query.contains(func(n Node) bool {
			return n.path() != nil && (Fold(n.path()[0]) == Table || Find(columns, n.path()[0]) >= 0)
		}) {
			err = errors.New("each task would draw its own value for this subquery: " + drawOnce)
		}
		return true
	})
	return err
}

const drawOnce = "draw in a step of its own, and join that"

func (p *Parser) expr(ctx context.Context, written Node, columns []duck.Column) (*Expr, error) {
	e := &Expr{Alias: written.text("alias"), node: written.clone()}
	changed, err := p.bind(e.node, columns)
	if err != nil {
		return nil, err
	}
	if changed && !e.Expands() {
		if e.written, err = p.render(ctx, written); err != nil {
			return nil, err
		}
		if path := written.path(); path != nil {
			e.written = path[0]
		}
	}
	if e.Traits, err = p.traits(ctx, e.node); err != nil {
		return nil, err
	}
	e.SQL, err = p.render(ctx, e.node)
	return e, err
}

// Type gives DuckDB's own spelling of a type that a user wrote.
func (p *Parser) Type(ctx context.Context, text string) (string, error) {
	exprs, err := p.Exprs(ctx, "CAST(NULL AS "+text+"\n)", nil)
	if err != nil {
		return "", err
	}
	if len(exprs) != 1 || exprs[0].node.class() != "CAST" || exprs[0].node.child("child").class() != "CONSTANT" {
		return "", errors.New("it is not a type")
	}
	columns, err := p.Describe(ctx, "SELECT "+exprs[0].SQL)
	if err != nil {
		return "", err
	}
	return columns[0].Type, nil
}

// ColumnExpr is a reference to a column.
func ColumnExpr(name string) *Expr { return &Expr{SQL: duck.Ident(name), node: columnNode(name)} }

// Item gives the expression as it stands in a select list.
func (e *Expr) Item() string { return e.As(e.SQL) }

// As gives other SQL for the same value as an item with the same name.
func (e *Expr) As(sql string) string {
	if sql == e.SQL && e.Alias == "" && e.written == "" {
		return sql
	}
	return sql + " AS " + duck.Ident(cmp.Or(e.Alias, e.written, e.SQL))
}

// Column gives the index of the column that the expression merely names, or -1.
func (e *Expr) Column(columns []duck.Column) int {
	path := e.node.path()
	if len(path) == 2 && Fold(path[0]) == Table && Find(columns, Table) < 0 {
		path = path[1:]
	}
	if len(path) != 1 {
		return -1
	}
	return Find(columns, path[0])
}

// Expands reports whether the expression holds a * or COLUMNS(…), and so may
// stand for several.
func (e *Expr) Expands() (expands bool) {
	e.node.walk(func(n Node) bool {
		expands = expands || n.class() == "STAR"
		return n.child("node") == nil
	})
	return expands
}

// PacksRow reports whether the expression may put all the columns of its row
// into one value, by the table's name or with *COLUMNS(…).
func (e *Expr) PacksRow(columns []duck.Column) bool {
	return e.node.contains(func(n Node) bool {
		path := n.path()
		return n.kind() == "OPERATOR_UNPACK" || len(path) == 1 && Fold(path[0]) == Table && Find(columns, Table) < 0
	})
}

// Subtotals reports whether the expression is ROLLUP(…) or CUBE(…), which
// parse as calls outside of GROUP BY.
func (e *Expr) Subtotals() bool { return e.node.function() == "rollup" || e.node.function() == "cube" }

// Plain reports whether the expression only compares columns and constants, and
// so fails on no row.
func (e *Expr) Plain() bool {
	return !e.node.contains(func(n Node) bool {
		switch n.class() {
		case "", "COLUMN_REF", "CONSTANT", "TYPE", "COMPARISON", "CONJUNCTION", "BETWEEN":
			return false
		}
		tests := slices.Contains([]string{"OPERATOR_NOT", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "COMPARE_IN", "COMPARE_NOT_IN"}, n.kind())
		return !tests && n.contains(func(n Node) bool { return n.path() != nil })
	})
}

// Star reports whether the expression is a * that keeps the names of columns,
// and gives the folded names of those that it excludes or replaces.
func (e *Expr) Star() (except []string, ok bool) {
	if of := e.node.text("relation_name"); of != "" && Fold(of) != Table {
		return nil, false
	}
	return e.node.star()
}

func (n Node) star() (except []string, ok bool) {
	if n.class() != "STAR" || n.flag("columns") || n["expr"] != nil || n["rename_list"] != nil || n["alias"] != nil {
		return nil, false
	}
	except = n.texts("exclude_list")
	for _, column := range n.list("qualified_exclude_list") {
		except = append(except, column.text("column"))
	}
	for _, replacement := range n.list("replace_list") {
		except = append(except, replacement.text("key"))
	}
	for i, name := range except {
		except[i] = Fold(name)
	}
	return except, true
}

// Conjuncts splits a condition over columns at its ANDs.
func (p *Parser) Conjuncts(ctx context.Context, condition *Expr, columns []duck.Column) ([]*Expr, error) {
	if condition.node.kind() != "CONJUNCTION_AND" {
		return []*Expr{condition}, nil
	}
	var parts []*Expr
	for _, n := range condition.node.list("children") {
		part, err := p.expr(ctx, n, columns)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// SortKey is one term of ORDER BY.
type SortKey struct {
	*Expr
	// Direction is ASC or DESC, then NULLS FIRST or NULLS LAST.
	Direction string
}

// SortKeys reads what follows ORDER BY. Positions and ALL become columns.
func (p *Parser) SortKeys(ctx context.Context, text string, columns []duck.Column) ([]SortKey, error) {
	query, err := p.clause(ctx, "SELECT 1 ORDER BY "+text, true)
	if err != nil {
		return nil, err
	}
	if err := checkQuery(query, nil); err != nil {
		return nil, err
	}
	var keys []SortKey
	for _, order := range query.list("modifiers")[0].list("orders") {
		exprs, err := p.sortExprs(ctx, order.child("expression"), columns)
		if err != nil {
			return nil, err
		}
		direction := "ASC NULLS LAST"
		if order.text("null_order") == "NULLS FIRST" {
			direction = "ASC NULLS FIRST"
		}
		if order.kind() == "DESCENDING" {
			direction = strings.Replace(direction, "ASC", "DESC", 1)
		}
		for _, e := range exprs {
			keys = append(keys, SortKey{e, direction})
		}
	}
	return keys, nil
}

func (p *Parser) sortExprs(ctx context.Context, n Node, columns []duck.Column) (exprs []*Expr, err error) {
	if i, ok := n.position(); ok {
		if i < 0 || i >= len(columns) {
			return nil, fmt.Errorf("there is no column number %d to sort by", i+1)
		}
		return []*Expr{ColumnExpr(columns[i].Name)}, nil
	}
	if n.equal(Node{"class": "STAR", "type": "STAR", "columns": true}) {
		for _, c := range columns {
			exprs = append(exprs, ColumnExpr(c.Name))
		}
		return exprs, nil
	}
	if n.class() == "CONSTANT" || n.class() == "PARAMETER" {
		return nil, errors.New("sorting by a constant does nothing: write a column's name without single quotes")
	}
	e, err := p.expr(ctx, n, columns)
	return []*Expr{e}, err
}

// References is an upper bound on what SQL reads of its input.
type References struct {
	// Paths holds each name that may be a column, followed by the fields that
	// are taken from it.
	Paths [][]string
	// All says that columns are also reached without being named.
	All bool
}

// References gives what the expression reads. The columns that a plain * passes
// on do not count.
func (e *Expr) References() References {
	var refs References
	if _, ok := e.Star(); !ok {
		refs.add(e.node, []string{Table})
		return refs
	}
	for _, replacement := range e.node.list("replace_list") {
		refs.add(replacement, []string{Table})
	}
	return refs
}

// add gathers the references below root. tables holds the folded names that
// stand for a whole row.
func (r *References) add(root Node, tables []string) {
	root.walk(func(n Node) bool {
		path := n.path()
		if receiver := n.child("qualified_name").texts("path"); n.function() != "" && len(receiver) > 1 {
			path = receiver[:len(receiver)-1]
		}
		if len(path) > 0 {
			r.Paths = append(r.Paths, path)
			if slices.Contains(tables, Fold(path[0])) {
				r.All = r.All || len(path) == 1
				r.Paths = append(r.Paths, path[min(1, len(path)-1):])
			}
		}
		for _, name := range n.texts("using_columns") {
			r.Paths = append(r.Paths, []string{name})
		}
		renames := n.namesRows() && n["column_name_alias"] != nil
		r.All = r.All || renames || n.class() == "STAR" || n.class() == "POSITIONAL_REFERENCE" ||
			n.kind() == "PIVOT" || n.text("ref_type") == "NATURAL"
		return true
	})
}
