package planner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
)

type selecting struct {
	items []*sqltree.Expr
	sqltree.Traits
	// copies maps each column that is merely an input column to that one's name.
	copies map[string]string
	// live holds the items that the step's readers need.
	live []*sqltree.Expr
}

func (r *round) analyseSelect(ctx context.Context, s *step, op *job.Select) (_ operator, err error) {
	defer func() { err = s.blame(op.Exprs.Pos, err) }()
	in := s.input()
	sel := &selecting{}
	if sel.items, err = r.sql.Exprs(ctx, op.Exprs.Text, in); err != nil {
		return nil, err
	}
	for _, item := range sel.items {
		if err := rowWise(item); err != nil {
			return nil, err
		}
		sel.Add(item.Traits)
	}
	if sel.Collated {
		return nil, errCollated
	}
	if s.columns, err = r.describe(ctx, "SELECT "+items(sel.items)+" FROM "+over(in)); err != nil {
		return nil, err
	}
	if sel.Subquery {
		// A subquery that aggregates only outer columns aggregates the outer rows,
		// and then no column can stand beside it.
		marked := append(slices.Clip(in), block.Placeholder)
		_, err := r.describe(ctx, "SELECT "+items(sel.items)+", "+duck.Ident(block.Placeholder.Name)+" FROM "+over(marked))
		if err != nil {
			return nil, errors.New("a subquery aggregates this step's rows, and the step sees one at a time: use an `aggregate` step")
		}
	}
	sel.findCopies(s)
	return sel, nil
}

func items(exprs []*sqltree.Expr) string {
	list := make([]string, len(exprs))
	for i, e := range exprs {
		list[i] = e.Item()
	}
	return strings.Join(list, ", ")
}

// outputOf gives the index of the one column that an item is known to give, or -1.
func outputOf(s *step, item *sqltree.Expr) int {
	switch at := item.Column(s.input()); {
	case item.Expands() || item.Unnest:
		return -1
	case item.Alias != "":
		return sqltree.Find(s.columns, item.Alias)
	case at >= 0:
		return sqltree.Find(s.columns, s.input()[at].Name)
	}
	return -1
}

func (sel *selecting) findCopies(s *step) {
	in := s.input()
	for _, item := range sel.items {
		if from, to := item.Column(in), outputOf(s, item); from >= 0 && to >= 0 {
			put(&sel.copies, s.columns[to].Name, in[from].Name)
		}
		if except, ok := item.Star(); ok {
			for _, c := range in {
				if !slices.Contains(except, sqltree.Fold(c.Name)) {
					put(&sel.copies, c.Name, c.Name)
				}
			}
		}
	}
}

func (sel *selecting) passes(_ *step, _ int, column duck.Column) bool {
	return sel.copies[column.Name] == column.Name
}

func (sel *selecting) reads(s *step) []usage {
	in := s.input()
	var reads usage
	// An item may use the columns that items before it give.
	lateral := usage{}
	sel.live = nil
	for _, item := range slices.Backward(sel.items) {
		at := outputOf(s, item)
		if at >= 0 && !item.Volatile && !s.want.has(s.columns[at].Name) && !lateral.has(s.columns[at].Name) {
			continue
		}
		sel.live = append(sel.live, item)
		if _, star := item.Star(); star {
			reads.rest = reads.rest || s.want.rest
		}
		if at < 0 || item.Column(in) < 0 || lateral.has(s.columns[at].Name) {
			reads.refer(item.References(), in)
			lateral.refer(item.References(), s.columns)
		}
	}
	slices.Reverse(sel.live)
	for column, fields := range s.want.fields {
		if source, ok := sel.copies[column]; ok {
			reads.add(source, fields)
		}
	}
	return []usage{reads}
}

func (sel *selecting) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	in, kept := r.resize(s, inputs[0]), s.kept()
	if !sel.Unnest && !sel.Volatile && !slices.ContainsFunc(kept, func(c duck.Column) bool { return sel.copies[c.Name] != c.Name }) {
		return project(s, in, kept), nil
	}
	list, added, order := items(sel.live), "", ""
	// The columns that a * excludes or replaces must be there, if only as nulls.
	if missing := sel.excepted(s, in); missing != nil {
		added = ", " + block.List(missing, func(c duck.Column) string { return block.Cast("NULL", c.Type) })
	}
	if sel.Subquery && in.ordered {
		if slices.ContainsFunc(sel.live, func(e *sqltree.Expr) bool { return e.PacksRow(s.input()) }) {
			return nil, errNumbered
		}
		position := duck.Ident(block.Reserved + "position")
		list, added, order = list+", "+rowNumber+" AS "+position, added+numbering, " ORDER BY "+position
	}
	before, after := "SELECT "+list+" FROM ", asInput
	if added != "" {
		before, after = before+"(SELECT *"+added+" FROM ", ")"+after
	}
	if added != "" || len(in.columns) == 0 || !slices.Equal(kept, s.columns) {
		before, after = "SELECT "+block.List(kept, nil)+" FROM ("+before, after+")"+order
	}
	rel := perRow(s, kept, before, in, after)
	rel.hashed = in.hashed.through(kept, func(c duck.Column) string { return sel.copies[c.Name] })
	if sel.Unnest {
		rel.size = rel.size.unknown()
	}
	return r.traited(s, rel, sel.Traits), nil
}

func (sel *selecting) excepted(s *step, in *relation) []duck.Column {
	return without(s.input(), func(c duck.Column) bool {
		return slices.Contains(in.columns, c) || !slices.ContainsFunc(sel.live, func(item *sqltree.Expr) bool {
			except, _ := item.Star()
			return slices.Contains(except, sqltree.Fold(c.Name))
		})
	})
}

// Rows are numbered to keep their order across a subquery, which DuckDB turns
// into a join that keeps none.
var (
	rowNumber = duck.Ident(block.Reserved + "number")
	numbering = ", row_number() OVER () AS " + rowNumber
	// errNumbered refuses SQL that would take the number for a column of the row.
	errNumbered = errors.New("after a sort, one step cannot use both a subquery and the whole row: give each its own step")
)

// through gives the hashing of rows whose columns each copy the one that source
// names, or nil if one of those that were hashed is gone.
func (h *hashing) through(columns []duck.Column, source func(duck.Column) string) *hashing {
	if h == nil {
		return nil
	}
	renamed := &hashing{buckets: h.buckets, spans: h.spans}
	for _, hashed := range h.columns {
		i := slices.IndexFunc(columns, func(c duck.Column) bool { return source(c) == hashed.Name && c.Type == hashed.Type })
		if i < 0 {
			return nil
		}
		renamed.columns = append(renamed.columns, columns[i])
	}
	return renamed
}

type filtering struct {
	sameRows
	test       *sqltree.Expr
	conditions []*condition
}

func (r *round) analyseFilter(ctx context.Context, s *step, op *job.Filter) (_ operator, err error) {
	defer func() { err = s.blame(op.Expr.Pos, err) }()
	in := s.input()
	exprs, err := r.sql.Exprs(ctx, op.Expr.Text, in)
	if err != nil {
		return nil, err
	}
	if len(exprs) != 1 || exprs[0].Alias != "" {
		return nil, errors.New("a filter is one condition: join several with AND")
	}
	f := &filtering{test: exprs[0]}
	if err := rowWise(f.test); err != nil {
		return nil, err
	}
	if _, err := r.describe(ctx, "SELECT 1 FROM "+over(in)+" WHERE "+f.test.SQL); err != nil {
		return nil, err
	}
	parts, err := r.sql.Conjuncts(ctx, f.test, in)
	for _, part := range parts {
		if refs := part.References(); !refs.All && !part.Volatile && !part.Subquery && len(f.conditions) < maxConditions {
			f.conditions = append(f.conditions, &condition{sql: part.SQL, columns: usage{}.plus(in, part).of(in), plain: part.Plain()})
		}
	}
	return f, err
}

func (f *filtering) reads(s *step) []usage { return []usage{s.want.plus(s.input(), f.test)} }

func (f *filtering) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	in, kept := f.fenced(s, r.resize(s, inputs[0])), s.kept()
	before, after := "SELECT "+block.List(kept, nil)+" FROM ", asInput+" WHERE "+f.test.SQL
	if f.test.Subquery && in.ordered {
		if f.test.Expands() || f.test.PacksRow(s.input()) {
			return nil, errNumbered
		}
		before, after = before+"(SELECT *"+numbering+" FROM ", ")"+after+" ORDER BY "+rowNumber
	}
	rel := perRow(s, kept, before, in, after)
	rel.size, rel.joins = rel.size.fewer(), in.joins || f.test.Subquery
	return r.traited(s, rel, f.test.Traits), nil
}

// fenced keeps DuckDB from moving the filter ahead of a join, where it might fail
// on a row that the join drops. Only forms of it that cannot fail may go ahead.
func (f *filtering) fenced(s *step, in *relation) *relation {
	// After any other step, a column may stand for an expression.
	_, direct := s.inputs[0].op.(*joining)
	if !in.joins || direct && f.test.Plain() {
		return in
	}
	terms := []string{"true"}
	for _, c := range f.conditions {
		if direct && c.plain {
			terms = append(terms, c.sql)
		} else {
			terms = append(terms, c.lenient())
		}
	}
	rel := perRow(s, in.columns, "SELECT * FROM ", in, asInput+" WHERE "+strings.Join(terms, " AND ")+" OFFSET 0")
	rel.joins = false
	return rel
}
