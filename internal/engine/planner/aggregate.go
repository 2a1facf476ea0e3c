package planner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/job"
)

type aggregating struct {
	keys   keys
	values []*sqltree.Expr
	sqltree.Traits
	// whole is the select list that computes the step from rows.
	whole string
	// combiner is nil unless each task can aggregate its rows ahead of the shuffle.
	combiner *combiner
	// setLike says that repeated rows make no difference.
	setLike bool
}

func (r *round) analyseAggregate(ctx context.Context, s *step, op *job.Aggregate) (_ operator, err error) {
	defer func() { err = s.blame(op.Exprs.Pos, err) }()
	in, a := s.input(), &aggregating{}
	if a.keys, err = r.keys(ctx, s, op.By, in); err != nil {
		return nil, err
	}
	if a.values, err = r.sql.Exprs(ctx, op.Exprs.Text, in); err != nil {
		return nil, err
	}
	for _, value := range a.values {
		a.Add(value.Traits)
	}
	if a.Window {
		return nil, errors.New("a window function looks across keys: use it in a `sql` step after this one")
	}
	if a.Collated {
		return nil, errCollated
	}
	var list []string
	var groupKeys []sqltree.Key
	for _, k := range a.keys {
		list = append(list, duck.Ident(k.column.Name)+" AS "+duck.Ident(k.name))
		groupKeys = append(groupKeys, sqltree.Key{Expr: k.Expr, Column: k.column.Name})
	}
	grouped, calls, err := r.sql.Group(ctx, a.values, groupKeys, callColumn)
	if err != nil {
		return nil, err
	}
	for i, value := range a.values {
		list = append(list, value.As(grouped[i].Whole))
	}
	a.whole = strings.Join(list, ", ")
	rows := over(slices.Concat(in, without(a.keys.columns(), func(c duck.Column) bool { return slices.Contains(in, c) })))
	if s.columns, err = r.describe(ctx, "SELECT "+a.whole+" FROM "+rows+" GROUP BY "+a.keys.list()); err != nil {
		return nil, err
	}
	packs := slices.ContainsFunc(a.values, func(e *sqltree.Expr) bool { return e.PacksRow(in) })
	if packs && slices.ContainsFunc(a.keys, func(k key) bool { return k.computed }) ||
		slices.ContainsFunc(s.columns, func(c duck.Column) bool { return strings.HasPrefix(c.Name, block.Reserved) }) {
		return nil, errors.New("COLUMNS(…) or the whole row would take in a computed key: compute that in a `select` step first")
	}
	if a.Volatile || slices.ContainsFunc(grouped, func(g sqltree.Grouped) bool { return g.Outer == "" }) {
		return a, nil
	}
	loose := slices.ContainsFunc(usage{}.plus(in, a.values...).of(in), equalsDiffer)
	a.setLike = !slices.ContainsFunc(calls, func(c sqltree.Call) bool { return !c.SetLike || loose && !c.Bare })
	a.combiner, err = r.combinerFor(ctx, rows, grouped, calls)
	return a, err
}

// equalsDiffer reports whether an expression can tell equal values of a column
// apart: 0.0 from -0.0, or a month from 30 days.
func equalsDiffer(c duck.Column) bool {
	_, found := sqltype.Parse(c.Type).Find("FLOAT", "DOUBLE", "INTERVAL", "VARIANT")
	return found
}

func (a *aggregating) passes(_ *step, _ int, column duck.Column) bool {
	return !equalsDiffer(column) && slices.ContainsFunc(a.keys, func(k key) bool { return k.column == column && k.name == column.Name })
}

func (a *aggregating) reads(s *step) []usage {
	return []usage{usage{}.plus(s.input(), slices.Concat(a.keys.exprs(), a.values)...)}
}

func (a *aggregating) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	in, keyColumns := inputs[0], a.keys.columns()
	if !together(s, in, keyColumns) {
		in = sifted(s, 0, in)
	}
	in = r.keyed(s, in, a.keys, usage{}.plus(s.input(), a.values...))
	before, after := "SELECT "+a.whole+" FROM ", asInput+" GROUP BY "+a.keys.list()
	switch {
	case together(s, in, keyColumns):
	case a.OrderSensitive && in.ordered:
		in = gather(s, in)
	case a.combiner != nil:
		in = r.group(s, a.combiner.partial(s, in, a.keys), keyColumns)
		before, after = a.combiner.final(s, a.keys)
	case a.setLike:
		in = r.group(s, deduplicated(s, in).noted(s, "removes repeated rows ahead of its shuffle"), keyColumns)
	default:
		in = r.group(s, in, keyColumns)
	}
	if in == nil {
		return nil, nil
	}
	kept := s.kept()
	if len(kept) < len(s.columns) {
		before, after = "SELECT "+block.List(kept, nil)+" FROM ("+before, after+")"
	}
	rel := query(s, kept, []string{before, after}, in)
	rel.layout = groupedLayout(in, a.keys)
	rel.hashed = in.hashed.through(kept, func(c duck.Column) string {
		if i := slices.IndexFunc(a.keys, func(k key) bool { return k.name == c.Name }); i >= 0 {
			return a.keys[i].column.Name
		}
		return ""
	})
	if a.Unnest || a.OrderSensitive {
		rel.size = rel.size.unknown()
	}
	return r.traited(s, rel, a.Traits), nil
}

// groupedLayout describes one row for each key in each partition.
func groupedLayout(in *relation, ks keys) layout {
	if len(ks) == 0 {
		return layout{size: size{rows: float64(in.partitions), text: in.size.text, bounded: true}}
	}
	return layout{size: in.size.fewer(), met: in.met}
}
