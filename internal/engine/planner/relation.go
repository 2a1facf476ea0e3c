package planner

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/tracker"
)

// relation is a node of a program and a dataset of the job's graph. Once it has
// a reader, it does not change.
type relation struct {
	key        tracker.Key
	op         plan.Op
	origin     plan.Origin
	partitions int
	columns    []duck.Column
	inputs     []edge
	// parent is the stage that a Stored relation reads.
	parent *stage

	policy    dag.Policy
	preferred [][]dag.Place
	// steps and notes describe the relation to users.
	steps, notes []string

	lineage
	layout
}

type edge struct {
	*relation
	over dag.Span
}

// lineage sums up what a task does to compute a relation.
type lineage struct {
	// private says that no other job can ask for the same key. Unlike the rest,
	// it carries over from earlier stages.
	private bool
	// unstable says that computing it again may give other rows.
	unstable bool
	// costly says that there is more to it than scanning and row-wise SQL, and
	// parsed that the scan has to parse text.
	costly, parsed bool
	// joins says that its query has a join, which DuckDB would move a filter ahead of.
	joins bool
	// depth counts the queries nested in its query.
	depth int
	// needs gathers Policy.Needs, sorted.
	needs []string
	// hosts holds the only host that can compute each partition, or "". It is
	// nil if all can run anywhere.
	hosts []string
}

// layout describes a relation's rows.
type layout struct {
	size size
	// ordered says that the partitions, in order, hold the rows as sorted.
	ordered bool
	hashed  *hashing
	// met holds conditions that no row fails.
	met []*condition
}

// hashing says that a row's partition follows from the hash of some columns.
type hashing struct {
	columns []duck.Column
	buckets int
	// spans holds the buckets of each partition. Without it, each has its own.
	spans []dag.Span
}

// stage is a relation and where its rows go.
type stage struct {
	key     tracker.Key
	from    *relation
	sink    plan.Sink
	private bool
}

func newStage(s *step, from *relation, sink plan.Sink, identity ...any) *stage {
	sink.Origin = s.origin()
	if sink.Kind == plan.Block {
		sink.GroupRows = from.groupRows()
	}
	return &stage{key: plan.Fingerprint(from.key, sink, identity), from: from, sink: sink, private: from.private}
}

// newRelation builds a relation. identity holds what its rows depend on beside
// op and inputs. It takes the layout of a lone input with the same partitions.
func newRelation(s *step, op plan.Op, partitions int, columns []duck.Column, inputs []edge, identity ...any) *relation {
	rel := &relation{op: op, origin: s.origin(), partitions: partitions, columns: columns, inputs: inputs}
	for _, in := range inputs {
		identity = append(identity, in.key, in.over)
		rel.private = rel.private || in.private
		rel.unstable = rel.unstable || in.unstable
		rel.costly = rel.costly || in.costly || len(inputs) > 1
		rel.parsed = rel.parsed || in.parsed
		rel.joins = rel.joins || in.joins
		rel.depth = max(rel.depth, in.depth)
		rel.need(in.needs)
		if in.hosts != nil {
			if rel.hosts == nil {
				rel.hosts = make([]string, partitions)
			}
			copy(rel.hosts[in.over.From:], in.hosts)
		}
	}
	if len(inputs) == 1 && inputs[0].partitions == partitions {
		rel.layout = inputs[0].layout
		if rel.hashed != nil && !containsAll(columns, rel.hashed.columns) {
			rel.hashed = nil
		}
	}
	rel.key = plan.Fingerprint(op, partitions, columns, identity)
	return rel
}

func (l *lineage) need(needs []string) {
	if len(needs) > 0 {
		l.needs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.needs, needs))))
	}
}

func containsAll[T comparable](set, members []T) bool {
	return !slices.ContainsFunc(members, func(m T) bool { return !slices.Contains(set, m) })
}

// maxDepth bounds the queries nested in one statement. DuckDB's planning time
// grows faster than their number.
const maxDepth = 24

// query builds a relation from SQL: the pieces of text, with an input between
// each two.
func query(s *step, columns []duck.Column, text []string, inputs ...*relation) *relation {
	return build(s, plan.Op{Kind: plan.Query, Text: text}, columns, inputs)
}

// perRow is query for SQL that treats each row of in by itself.
func perRow(s *step, columns []duck.Column, before string, in *relation, after string) *relation {
	return build(s, plan.Op{Kind: plan.Query, Text: []string{before, after}, RowWise: true}, columns, []*relation{in})
}

func build(s *step, op plan.Op, columns []duck.Column, inputs []*relation) *relation {
	edges := make([]edge, len(inputs))
	for i, in := range inputs {
		edges[i].relation = shallow(s, in)
	}
	rel := newRelation(s, op, inputs[0].partitions, columns, edges)
	rel.depth++
	rel.costly = rel.costly || !op.RowWise
	return rel
}

// spool computes a relation into a file, within the task that reads it.
func spool(s *step, in *relation) *relation {
	rel := newRelation(s, plan.Op{Kind: plan.Spool}, in.partitions, in.columns, []edge{{relation: in}})
	rel.depth, rel.costly, rel.joins = 0, true, false
	return rel
}

// shallow gives a relation that can be nested in one more query.
func shallow(s *step, in *relation) *relation {
	if in.depth >= maxDepth && block.Carries(in.columns) {
		return spool(s, in)
	}
	return in
}

// asInput follows a subquery to give it the name that expressions know.
const asInput = " AS " + sqltree.Table

// clauses builds SELECT columns FROM in, followed by more clauses.
func clauses(s *step, columns []duck.Column, in *relation, more string) *relation {
	return query(s, columns, []string{"SELECT " + block.List(columns, nil) + " FROM ", asInput + " " + more}, in)
}

// project keeps some of a relation's columns.
func project(s *step, in *relation, columns []duck.Column) *relation {
	if slices.Equal(in.columns, columns) {
		return in
	}
	rel := newRelation(s, plan.Op{Kind: plan.Concat}, in.partitions, columns, []edge{{relation: in}})
	rel.depth++
	return rel
}

// literal builds a relation from a query without input for each partition.
func literal(s *step, columns []duck.Column, rows int, queries ...string) *relation {
	rel := newRelation(s, plan.Op{Kind: plan.Literal, Text: queries}, len(queries), columns, nil)
	rel.size = size{rows: float64(rows), text: defaultText, bounded: true}
	return rel
}

// with gives a copy of the relation that may be changed.
func (rel *relation) with() *relation {
	changed := *rel
	changed.steps, changed.notes = slices.Clip(rel.steps), slices.Clip(rel.notes)
	return &changed
}

// noted gives the relation with a note for `explain`.
func (rel *relation) noted(s *step, note string) *relation {
	rel = rel.with()
	rel.notes = append(rel.notes, s.ID+": "+note)
	return rel
}

// salted gives the relation under a key that only holders of the salt can ask for.
func (rel *relation) salted(salt ...any) *relation {
	rel = rel.with()
	rel.key, rel.private = plan.Fingerprint(rel.key, salt), true
	return rel
}

// volatile marks the relation of a step that may give other rows each time. Two
// such steps never share a key, and other jobs share it only if the step says so.
func (r *round) volatile(s *step, rel *relation) *relation {
	if s.Cache {
		rel = rel.with()
		rel.key = plan.Fingerprint(rel.key, s.ID)
	} else {
		rel = rel.salted(r.submission.Salt, s.ID)
	}
	rel.unstable = true
	return rel
}

// traited marks the relation as volatile if its SQL is.
func (r *round) traited(s *step, rel *relation, traits sqltree.Traits) *relation {
	if traits.Volatile {
		return r.volatile(s, rel)
	}
	return rel
}

func names(columns []duck.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.Name
	}
	return strings.Join(list, ", ")
}
