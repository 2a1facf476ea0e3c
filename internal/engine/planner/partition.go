package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

type coalescing struct {
	sameRows
	n int
}

func (c *coalescing) lower(_ *round, s *step, inputs []*relation) (*relation, error) {
	in := inputs[0]
	switch {
	case c.n >= in.partitions:
		return in, nil
	case in.hosts != nil:
		// No task can read the files of two hosts.
		return store(s, in).deal(s, c.n), nil
	}
	rel := newRelation(s, plan.Op{Kind: plan.Concat}, c.n, in.columns, []edge{{relation: shallow(s, in)}})
	rel.layout = layout{size: in.size, ordered: in.ordered, met: in.met}
	rel.depth++
	return rel, nil
}

type repartitioning struct {
	sameRows
	n    int
	keys keys
}

func (r *round) analyseRepartition(ctx context.Context, s *step, op *job.Repartition) (operator, error) {
	ks, err := r.keys(ctx, s, op.By, s.input())
	return &repartitioning{n: op.N, keys: ks}, err
}

func (p *repartitioning) reads(s *step) []usage {
	return []usage{s.want.plus(s.input(), p.keys.exprs()...)}
}

func (p *repartitioning) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	in := r.keyed(s, sifted(s, 0, inputs[0]), p.keys, s.want)
	if p.keys == nil {
		return r.scatter(s, in, in.columns, p.n, "").shuffle(s, nil), nil
	}
	rel := r.scatterByHash(s, in, p.keys.columns(), p.n).shuffle(s, nil)
	rel.hashed = &hashing{columns: p.keys.columns(), buckets: p.n}
	return project(s, rel, s.kept()), nil
}

type union struct{}

func (r *round) analyseUnion(ctx context.Context, s *step) (operator, error) {
	first := s.inputs[0]
	var variants []string
	for _, in := range s.inputs {
		for _, pair := range [][2]*step{{first, in}, {in, first}} {
			for _, c := range pair[0].columns {
				if sqltree.Find(pair[1].columns, c.Name) < 0 {
					return nil, missingColumn{fmt.Errorf("column %q not found in step %q, though %q has it: "+
						"the steps of a union must have the same column names", c.Name, pair[1].ID, pair[0].ID)}
				}
			}
		}
		variants = append(variants, block.Empty(in.columns))
	}
	var err error
	if variants = unique(variants); len(variants) > 1 {
		s.columns, err = r.describe(ctx, "("+strings.Join(variants, ") UNION ALL BY NAME (")+")")
	}
	return union{}, err
}

// A column passes only where its type is the same, which the caller checks.
func (union) passes(*step, int, duck.Column) bool { return true }

func (union) reads(s *step) []usage {
	reads := make([]usage, len(s.inputs))
	for i, in := range s.inputs {
		reads[i].rest = s.want.rest
		for _, c := range s.kept() {
			source, fields := in.columns[sqltree.Find(in.columns, c.Name)], s.want.fields[c.Name]
			if source.Type != c.Type {
				fields = nil
			}
			reads[i].add(source.Name, fields)
		}
	}
	return reads
}

func (union) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	kept := s.kept()
	edges := make([]edge, len(inputs))
	partitions, sum := 0, size{bounded: true}
	for i, in := range compatible(s, false, inputs...) {
		if !containsAll(in.columns, kept) {
			list := block.List(kept, func(c duck.Column) string { return castTo(in.columns, "", c) })
			in = perRow(s, kept, "SELECT "+list+" FROM ", in, "")
		}
		edges[i] = edge{shallow(s, in), dag.Span{From: partitions, To: partitions + in.partitions}}
		partitions += in.partitions
		sum = size{sum.rows + in.size.rows, max(sum.text, in.size.text), sum.bounded && in.size.bounded, sum.reduced || in.size.reduced}
	}
	rel := newRelation(s, plan.Op{Kind: plan.Concat}, partitions, kept, edges)
	rel.layout = layout{size: sum}
	rel.depth++
	return r.resize(s, rel), nil
}

type limiting struct {
	n int64
}

func (*limiting) reads(s *step) []usage { return []usage{s.want} }

func (l *limiting) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	return r.resize(s, first(s, inputs[0], l.n, "")), nil
}

// first keeps the first n rows of each partition, and then of them all. order is
// an ORDER BY, or empty.
func first(s *step, in *relation, n int64, order string) *relation {
	for {
		rel := clauses(s, in.columns, in, fmt.Sprintf("%s LIMIT %d", order, n))
		if most := float64(n) * float64(in.partitions); most < in.size.rows || !in.size.bounded {
			rel.size.rows, rel.size.bounded = most, true
		}
		if in.partitions == 1 {
			return rel
		}
		in = gather(s, rel)
	}
}

type distinct struct{}

func (distinct) reads(s *step) []usage { return []usage{everything(s.input())} }

// Equal values can differ, as 0.0 and -0.0 do, but which of them stays is a tie.
func (distinct) passes(*step, int, duck.Column) bool { return true }

func (distinct) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	in := inputs[0]
	if !together(s, in, in.columns) {
		if in = r.group(s, deduplicated(s, sifted(s, 0, in)), slices.Clone(in.columns)); in == nil {
			return nil, nil
		}
	}
	return project(s, deduplicated(s, in), s.kept()), nil
}

// deduplicated removes the repeated rows of each partition.
func deduplicated(s *step, in *relation) *relation {
	rel := query(s, in.columns, []string{"SELECT DISTINCT " + block.List(in.columns, nil) + " FROM ", ""}, in)
	rel.size, rel.ordered = in.size.fewer(), false
	return rel
}
