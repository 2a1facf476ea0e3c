package sqltree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Traits says what an expression or query does beyond computing from its row.
type Traits struct {
	// Aggregate, Window and Unnest concern the expression's own rows, and not
	// those of its subqueries.
	Aggregate, Window, Unnest bool
	Subquery                  bool
	// Volatile says that another evaluation may give another value, or that it
	// must not be moved. Random leaves out error(), which is only the latter.
	Volatile, Random bool
	// OrderSensitive says that an aggregate depends on the order of its rows.
	OrderSensitive bool
	// Collated says that the value carries a collation.
	Collated bool
}

// Add merges the traits of a part into those of the whole.
func (t *Traits) Add(part Traits) {
	t.Aggregate = t.Aggregate || part.Aggregate
	t.Window = t.Window || part.Window
	t.Unnest = t.Unnest || part.Unnest
	t.Subquery = t.Subquery || part.Subquery
	t.Volatile = t.Volatile || part.Volatile
	t.Random = t.Random || part.Random
	t.OrderSensitive = t.OrderSensitive || part.OrderSensitive
	t.Collated = t.Collated || part.Collated
}

// function is what DuckDB's catalog says about all overloads of a name.
type function struct {
	aggregate, volatile bool
	macros              []string
}

// catalog is loaded once per process, and never changed afterwards.
var catalog struct {
	sync.Mutex
	functions map[string]function
}

// internals reach the settings, the catalog or the process, or bind SQL that
// they are given as text.
var internals = []string{
	"current_setting", "getvariable", "current_query", "nextval", "currval", "setval", "setseed", "write_log",
	"json_serialize_plan",
}

// orderSensitive lists the aggregates whose value depends on the order of rows.
var orderSensitive = []string{
	"first", "last", "any_value", "arbitrary", "list", "array_agg", "string_agg", "group_concat", "listagg",
}

func (p *Parser) lookup(ctx context.Context, name string) (function, error) {
	catalog.Lock()
	defer catalog.Unlock()
	if catalog.functions == nil {
		functions, err := p.loadFunctions(ctx)
		if err != nil {
			return function{}, fmt.Errorf("list DuckDB's functions: %w", err)
		}
		catalog.functions = functions
	}
	return catalog.functions[name], nil
}

func (p *Parser) loadFunctions(ctx context.Context) (_ map[string]function, err error) {
	db, err := p.DB(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := db.QueryContext(ctx, `SELECT DISTINCT lower(function_name), function_type, coalesce(macro_definition, '')
		FROM duckdb_functions() WHERE function_type IN ('aggregate', 'macro') OR stability <> 'CONSISTENT'`)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
	functions := map[string]function{}
	for rows.Next() {
		var name, kind, body string
		if err := rows.Scan(&name, &kind, &body); err != nil {
			return nil, err
		}
		f := functions[name]
		switch kind {
		case "aggregate":
			f.aggregate = true
		case "macro":
			f.macros = append(f.macros, body)
		default:
			f.volatile = true
		}
		functions[name] = f
	}
	return functions, nil
}

// callTraits gives the traits of a call itself, apart from its arguments.
// Macros are opened, since some hide an aggregate or a look at the catalog.
func (p *Parser) callTraits(ctx context.Context, call Node) (Traits, error) {
	name := call.function()
	switch {
	case call.flag("is_operator"):
		return Traits{}, nil
	case slices.Contains(internals, name):
		return Traits{}, fmt.Errorf("%s() is not available in a job", name)
	case call.unnests():
		return Traits{Unnest: true}, nil
	}
	f, err := p.lookup(ctx, name)
	if err != nil || f.volatile {
		return Traits{Volatile: true, Random: name != "error"}, err
	}
	traits := Traits{Aggregate: f.aggregate}
	traits.OrderSensitive = slices.Contains(orderSensitive, name) && call.child("order_bys").list("orders") == nil
	for _, body := range f.macros {
		query, err := p.statement(ctx, "SELECT "+body)
		if err != nil {
			return traits, err
		}
		if checkQuery(query, nil) != nil {
			return traits, fmt.Errorf("%s() is not available in a job", name)
		}
		inner, err := p.traits(ctx, query.list("select_list")[0])
		if err != nil {
			return traits, err
		}
		traits.Add(inner)
	}
	return traits, nil
}

// traits examines an expression or a query.
func (p *Parser) traits(ctx context.Context, root Node) (traits Traits, err error) {
	root.walk(func(n Node) bool {
		var part Traits
		switch {
		case err != nil:
			return false
		case n.class() == "FUNCTION":
			part, err = p.callTraits(ctx, n)
		case n.class() == "WINDOW":
			part.Window = true
		case n["sample"] != nil:
			part.Volatile, part.Random = true, true
		case n.child("node") != nil:
			part, err = p.traits(ctx, n.child("node"))
			traits.Add(Traits{Subquery: true, Volatile: part.Volatile, Random: part.Random})
			return false
		}
		traits.Add(part)
		return true
	})
	traits.Collated = carriesCollation(root)
	return traits, err
}

// carriesCollation reports whether a COLLATE can reach the value of an
// expression, or a column of a query. Comparing and ordering use it up.
func carriesCollation(root Node) (carries bool) {
	root.walk(func(n Node) bool {
		carries = carries || n.class() == "COLLATE"
		compares := strings.HasPrefix(n.kind(), "COMPARE_") || strings.Contains(n.function(), "~~")
		if n.class() == "WINDOW" {
			carries = carries || slices.ContainsFunc(n.arguments(), carriesCollation)
			return false
		}
		return !compares && n.kind() != "ORDER_MODIFIER"
	})
	return carries
}
