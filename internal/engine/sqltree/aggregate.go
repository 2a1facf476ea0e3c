package sqltree

import (
	"context"
	"slices"
)

// Key is a grouping expression and the column that holds its value.
type Key struct {
	*Expr
	Column string
}

// Call is one call of an aggregate function.
type Call struct {
	Name      string
	Arguments []string
	// Filter is the condition of FILTER (WHERE …), or empty.
	Filter string
	// Simple says that the call has neither DISTINCT nor ORDER BY.
	Simple bool
	// SetLike says that repeated rows make no difference to it.
	SetLike bool
	// Bare says that it takes columns as they are, and filters none.
	Bare bool
	// SQL is the whole call.
	SQL string
}

// Grouped is the value of an `aggregate` step, in two forms.
type Grouped struct {
	// Whole computes it from rows that have the keys' columns.
	Whole string
	// Outer computes it from the keys' columns and those of the calls. It is
	// empty if the value cannot be taken apart.
	Outer string
}

// Group prepares values for grouping by keys. It gives the distinct aggregate
// calls in them; the result of call i is expected in the column callColumn(i).
func (p *Parser) Group(ctx context.Context, values []*Expr, keys []Key, callColumn func(int) string) ([]Grouped, []Call, error) {
	g := grouping{Parser: p, keys: keys, callColumn: callColumn}
	grouped := make([]Grouped, len(values))
	for i, value := range values {
		var err error
		if grouped[i], err = g.value(ctx, value); err != nil {
			return nil, nil, err
		}
	}
	return grouped, g.calls, nil
}

type grouping struct {
	*Parser
	keys       []Key
	calls      []Call
	callColumn func(int) string
}

func (g *grouping) value(ctx context.Context, value *Expr) (grouped Grouped, err error) {
	tree := value.node.clone()
	separable := !value.Subquery && !value.Unnest && !value.Expands()
	var calls []Node
	tree.walk(func(n Node) bool {
		if err != nil || n.child("node") != nil {
			return false
		}
		if key := g.keyOf(n); key != "" {
			n.become(columnNode(key))
			return false
		}
		if n.class() == "FUNCTION" {
			var traits Traits
			if traits, err = g.callTraits(ctx, n); traits.Aggregate {
				calls = append(calls, n)
				return false
			}
		}
		separable = separable && n.path() == nil && n.class() != "POSITIONAL_REFERENCE" && n.text("schema") == ""
		return true
	})
	if err != nil {
		return grouped, err
	}
	if grouped.Whole, err = g.render(ctx, tree); err != nil || !separable {
		return grouped, err
	}
	for _, n := range calls {
		i, err := g.call(ctx, n)
		if err != nil {
			return grouped, err
		}
		n.become(columnNode(g.callColumn(i)))
	}
	grouped.Outer, err = g.render(ctx, tree)
	return grouped, err
}

// keyOf gives the column of the key that n repeats or names, if it does.
func (g *grouping) keyOf(n Node) string {
	path := n.path()
	for _, key := range g.keys {
		named := len(path) == 1 && (Fold(path[0]) == Fold(key.Alias) || Fold(path[0]) == Fold(key.Column))
		if named || n.class() != "CONSTANT" && !key.Volatile && n.equal(key.node) {
			return key.Column
		}
	}
	return ""
}

// call registers an aggregate call, once, and gives its number.
func (g *grouping) call(ctx context.Context, n Node) (_ int, err error) {
	call := Call{Name: n.function(), Bare: n["filter"] == nil}
	// With a second argument, min and max give a list that keeps repeats.
	call.SetLike = n.flag("distinct") || (call.Name == "min" || call.Name == "max") && len(n.arguments()) == 1
	call.Simple = !n.flag("distinct") && !n.flag("export_state") && n.text("schema") == "" &&
		n.child("order_bys").list("orders") == nil
	if call.SQL, err = g.render(ctx, n); err != nil {
		return 0, err
	}
	if i := slices.IndexFunc(g.calls, func(c Call) bool { return c.SQL == call.SQL }); i >= 0 {
		return i, nil
	}
	for _, argument := range n.arguments() {
		sql, err := g.render(ctx, argument)
		if err != nil {
			return 0, err
		}
		call.Arguments = append(call.Arguments, sql)
		call.Simple = call.Simple && !carriesCollation(argument)
		call.Bare = call.Bare && argument.path() != nil
	}
	if filter := n.child("filter"); filter != nil {
		if call.Filter, err = g.render(ctx, filter); err != nil {
			return 0, err
		}
	}
	g.calls = append(g.calls, call)
	return len(g.calls) - 1, nil
}
