package planner

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
)

// key is an expression by which rows are brought together.
type key struct {
	*sqltree.Expr
	// name is the key's name for users.
	name string
	// column holds the key's value. It is one of the input's unless computed.
	// Computing it once, ahead of the shuffle, keeps a volatile key consistent.
	column   duck.Column
	computed bool
}

type keys []key

func hidden(kind string, i int) string { return block.Reserved + kind + strconv.Itoa(i) }

// keys analyses a `by`, which may be empty.
func (r *round) keys(ctx context.Context, s *step, by job.SQL, columns []duck.Column) (keys, error) {
	if by.Text == "" {
		return nil, nil
	}
	exprs, err := r.sql.Exprs(ctx, by.Text, columns)
	if err != nil {
		return nil, s.blame(by.Pos, err)
	}
	found, err := r.keysOf(ctx, s, exprs, columns)
	return found, s.blame(by.Pos, err)
}

func (r *round) keysOf(ctx context.Context, s *step, exprs []*sqltree.Expr, columns []duck.Column) (keys, error) {
	found := make(keys, len(exprs))
	for i, e := range exprs {
		if err := checkKey(s, e); err != nil {
			return nil, err
		}
		k := key{Expr: e, name: e.Alias}
		if at := e.Column(columns); at >= 0 {
			k.column = columns[at]
			if k.name == "" {
				k.name = k.column.Name
			}
		} else {
			described, err := r.describe(ctx, "SELECT "+e.Item()+" FROM "+over(columns))
			if err != nil {
				return nil, err
			}
			if len(described) != 1 {
				return nil, fmt.Errorf("the key %s stands for several columns: list them", e.SQL)
			}
			k.name, k.column, k.computed = described[0].Name, duck.Column{Name: hidden("key", i), Type: described[0].Type}, true
		}
		found[i] = k
	}
	return found, nil
}

func checkKey(s *step, e *sqltree.Expr) error {
	_, aggregates := s.Op.(*job.Aggregate)
	_, sorts := s.Op.(*job.Sort)
	_, notNumber := strconv.Atoi(e.SQL)
	switch {
	case e.Aggregate && sorts:
		return fmt.Errorf("cannot sort by %s: compute it in an `aggregate` step, name it with AS, and sort by that name", e.SQL)
	case e.Subtotals():
		return fmt.Errorf("the key %s asks for subtotals: use a `sql` step with GROUP BY", e.SQL)
	case e.Expands():
		return fmt.Errorf("the key %s stands for several columns: list them", e.SQL)
	case e.Unnest && !aggregates:
		return fmt.Errorf("the key %s gives several rows: unnest in a `select` step first", e.SQL)
	case e.Collated && !sorts:
		return errCollated
	case notNumber == nil && e.Alias == "":
		return fmt.Errorf("the key %s is a number, not a column: write the column's name", e.SQL)
	}
	return rowWise(e)
}

func (ks keys) columns() []duck.Column {
	columns := make([]duck.Column, len(ks))
	for i, k := range ks {
		columns[i] = k.column
	}
	return columns
}

func (ks keys) exprs() []*sqltree.Expr {
	exprs := make([]*sqltree.Expr, len(ks))
	for i, k := range ks {
		exprs[i] = k.Expr
	}
	return exprs
}

// list gives the keys' columns for GROUP BY or ORDER BY.
func (ks keys) list() string {
	if len(ks) == 0 {
		return "()"
	}
	return block.List(ks.columns(), nil)
}

// keyed gives the input's columns that are needed, and the keys' columns.
func (r *round) keyed(s *step, in *relation, ks keys, needed usage) *relation {
	columns := without(in.columns, func(c duck.Column) bool {
		return !needed.has(c.Name) && !slices.ContainsFunc(ks, func(k key) bool { return !k.computed && k.column == c })
	})
	values := map[string]string{}
	var traits sqltree.Traits
	for _, k := range ks {
		if k.computed {
			columns, values[k.column.Name] = append(columns, k.column), k.SQL
			traits.Add(k.Traits)
		}
	}
	if len(values) == 0 {
		return project(s, in, columns)
	}
	rel := perRow(s, columns, "SELECT "+block.List(columns, from(values))+" FROM ", in, asInput)
	if traits.Unnest {
		rel.size = rel.size.unknown()
	}
	if rel.hashed != nil && slices.ContainsFunc(rel.hashed.columns, func(c duck.Column) bool { return values[c.Name] != "" }) {
		rel.hashed = nil
	}
	return r.traited(s, rel, traits)
}

// from makes the items of a select list from the values given by name, and from
// columns for the other names.
func from(values map[string]string) func(duck.Column) string {
	return func(c duck.Column) string {
		if value, ok := values[c.Name]; ok {
			return value
		}
		return duck.Ident(c.Name)
	}
}

// commonType gives the type in which values of both types are compared. Keys are
// hashed as that type, since equal values of different types hash differently.
func (r *round) commonType(ctx context.Context, name, a, b string) (string, error) {
	if a == b {
		return a, nil
	}
	columns, err := r.sql.Describe(ctx, "SELECT coalesce("+block.Cast("NULL", a)+", "+block.Cast("NULL", b)+")")
	if duck.Unbound(err) {
		return "", fmt.Errorf("the key %s is %s on one side and %s on the other: cast one of them", name, a, b)
	} else if err != nil {
		return "", err
	}
	return columns[0].Type, nil
}
