package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/engine/sqltype"
)

// combiner aggregates in two phases: each task its own rows, and then, after the
// shuffle, those partial results.
type combiner struct {
	// parts holds the aggregates of the first phase, and columns what they give.
	parts   []string
	columns []duck.Column
	// merges computes each call from the parts, and outer each value from those.
	merges, outer []string
}

func callColumn(i int) string { return hidden("call", i) }

const (
	spread   = "STRUCT(count UBIGINT, mean DOUBLE, dsquared DOUBLE)"
	coSpread = "STRUCT(count UBIGINT, meanx DOUBLE, meany DOUBLE, co_moment DOUBLE)"
)

// The aggregates that are combined. Tests compare each with a single phase.
var (
	// selfMerging ones give the whole when they are applied to their own parts.
	selfMerging = []string{"min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor", "product"}
	// states gives the layout of DuckDB's own partial state for the others, whose
	// arguments are DOUBLE.
	states = map[string]string{
		"stddev": spread, "stddev_samp": spread, "stddev_pop": spread, "variance": spread, "var_samp": spread, "var_pop": spread,
		"covar_pop": coSpread, "covar_samp": coSpread,
		"corr": "STRUCT(cov_pop " + coSpread + ", dev_pop_x " + spread + ", dev_pop_y " + spread + ")",
	}

	narrowIntegers = []string{"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT"}
	wideIntegers   = []string{"UINTEGER", "BIGINT", "UBIGINT"}
	otherNumbers   = []string{"HUGEINT", "DECIMAL", "FLOAT", "DOUBLE"}
)

// combinerFor gives nil unless every call can be combined. rows is a FROM item.
func (r *round) combinerFor(ctx context.Context, rows string, values []sqltree.Grouped, calls []sqltree.Call) (*combiner, error) {
	var probes []string
	for _, call := range calls {
		if !call.Simple {
			return nil, nil
		}
		probes = append(probes, call.SQL)
		for _, argument := range call.Arguments {
			probes = append(probes, "first("+argument+")")
		}
	}
	if probes == nil {
		return nil, nil
	}
	types, err := r.sql.Describe(ctx, "SELECT "+strings.Join(probes, ", ")+" FROM "+rows)
	if duck.Unbound(err) {
		// An argument is the alias of a key, which only the whole query has.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c := &combiner{}
	for i, call := range calls {
		result, arguments := types[0], types[1:1+len(call.Arguments)]
		types = types[1+len(arguments):]
		merge := c.split(call, result.Type, arguments)
		if merge == "" || !block.Carries(c.columns) {
			return nil, nil
		}
		c.merges = append(c.merges, block.Cast(merge, result.Type)+" AS "+duck.Ident(callColumn(i)))
	}
	for _, value := range values {
		c.outer = append(c.outer, value.Outer)
	}
	return c, nil
}

// part adds an aggregate to the first phase, once, and gives its column.
func (c *combiner) part(sql, typeName string) string {
	sql = block.Cast(sql, typeName)
	i := slices.Index(c.parts, sql)
	if i < 0 {
		i = len(c.parts)
		c.parts, c.columns = append(c.parts, sql), append(c.columns, duck.Column{Name: hidden("part", i), Type: typeName})
	}
	return duck.Ident(c.columns[i].Name)
}

// split adds the parts of a call and gives the aggregate that merges them, or ""
// if there is none.
func (c *combiner) split(call sqltree.Call, result string, arguments []duck.Column) string {
	name := call.Name
	switch {
	case slices.Contains([]string{"count", "count_star", "count_if", "countif"}, name):
		return "sum(" + c.part(call.SQL, "BIGINT") + ")"
	case slices.Contains(selfMerging, name) && len(arguments) == 1:
		return name + "(" + c.part(call.SQL, result) + ")"
	case (name == "arg_max" || name == "max_by" || name == "arg_min" || name == "min_by") && len(arguments) == 2:
		extreme := strings.TrimSuffix(strings.TrimPrefix(name, "arg_"), "_by")
		by := apply(extreme, call.Arguments[1:], call.Filter, call.Arguments[0]+" IS NOT NULL")
		return name + "(" + c.part(call.SQL, result) + ", " + c.part(by, arguments[1].Type) + ")"
	case slices.ContainsFunc(arguments, func(a duck.Column) bool { return sumType(a.Type) == "" }):
		return ""
	case name == "sum":
		return "sum(" + c.part(call.SQL, sumType(arguments[0].Type)) + ")"
	case name == "avg" || name == "mean":
		sum := c.part(apply("sum", call.Arguments, call.Filter), sumType(arguments[0].Type))
		return block.Cast("sum("+sum+")", "DOUBLE") + " / sum(" + c.part(apply("count", call.Arguments, call.Filter), "BIGINT") + ")"
	case states[name] != "":
		var doubles []string
		for _, argument := range call.Arguments {
			doubles = append(doubles, block.Cast(argument, "DOUBLE"))
		}
		state := c.part(apply(name, doubles, call.Filter)+" EXPORT_STATE", states[name])
		return fmt.Sprintf("finalize(combine_aggr(to_aggregate_state(%s, '%s', [%s])))", state, name, strings.Repeat("'DOUBLE',", len(doubles)))
	}
	return ""
}

// sumType gives a type that holds one task's sum of a type exactly, and that
// Parquet holds as it is where there is one. It is "" for what is no number.
func sumType(typeName string) string {
	switch name := sqltype.Parse(typeName).Name; {
	case slices.Contains(narrowIntegers, name):
		return "BIGINT"
	case slices.Contains(wideIntegers, name):
		return "DECIMAL(38,0)"
	case name == "DECIMAL":
		_, scale, _ := strings.Cut(typeName, ",")
		return "DECIMAL(38," + scale
	case name == "FLOAT":
		return "DOUBLE"
	case slices.Contains(otherNumbers, name):
		return name
	}
	return ""
}

// apply spells an aggregate over the rows that meet the filters that are not empty.
func apply(name string, arguments []string, filters ...string) string {
	call := name + "(" + strings.Join(arguments, ", ") + ")"
	if filters = slices.DeleteFunc(filters, func(f string) bool { return f == "" }); len(filters) > 0 {
		call += " FILTER (WHERE " + strings.Join(filters, " AND ") + ")"
	}
	return call
}

// distinctColumns gives the keys' columns, each once.
func (ks keys) distinctColumns() (columns []duck.Column) {
	for _, k := range ks {
		if !slices.Contains(columns, k.column) {
			columns = append(columns, k.column)
		}
	}
	return columns
}

func (c *combiner) partial(s *step, in *relation, ks keys) *relation {
	columns := slices.Concat(ks.distinctColumns(), c.columns)
	values := map[string]string{}
	for i, part := range c.parts {
		values[c.columns[i].Name] = part
	}
	rel := query(s, columns, []string{"SELECT " + block.List(columns, from(values)) + " FROM ", asInput + " GROUP BY " + ks.list()}, in)
	rel.layout = groupedLayout(in, ks)
	return rel.noted(s, "aggregates each task's rows ahead of its shuffle")
}

// final gives the SQL before and after the shuffled parts that yields the step's
// columns.
func (c *combiner) final(s *step, ks keys) (before, after string) {
	values := map[string]string{}
	merged := slices.Clone(c.merges)
	for i, k := range ks {
		values[s.columns[i].Name] = duck.Ident(k.column.Name)
	}
	for _, column := range ks.distinctColumns() {
		merged = append(merged, duck.Ident(column.Name))
	}
	for i, outer := range c.outer {
		values[s.columns[len(ks)+i].Name] = outer
	}
	return "SELECT " + block.List(s.columns, from(values)) + " FROM (SELECT " + strings.Join(merged, ", ") + " FROM ",
		" GROUP BY " + ks.list() + ")"
}
