package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/plan"
)

// store ends a stage with its rows as they are.
func store(s *step, from *relation) *stage {
	return newStage(s, from, plan.Sink{Kind: plan.Block, Columns: from.columns, Buckets: 1})
}

// read begins a stage with the output of another.
func (st *stage) read(s *step, dependency dag.Dependency, partitions int) *relation {
	dependency.Parent = st.key
	op := plan.Op{Kind: plan.Stored, From: &dependency, N: int64(st.from.partitions)}
	rel := newRelation(s, op, partitions, st.sink.Columns, nil)
	rel.parent, rel.private, rel.size, rel.met = st, st.private, st.from.size, st.from.met
	return rel
}

// deal reads a stored stage's partitions, evenly and in order.
func (st *stage) deal(s *step, partitions int) *relation {
	rel := st.read(s, dag.Dependency{Kind: dag.Stored}, partitions)
	rel.ordered = st.from.ordered
	if partitions == st.from.partitions {
		rel.hashed = st.from.hashed
	}
	return rel
}

// cut stores a relation and goes on with the same partitions in a new stage.
func cut(s *step, rel *relation) *relation { return store(s, rel).deal(s, rel.partitions) }

// gather brings all rows into one partition, in order.
func gather(s *step, rel *relation) *relation {
	if rel.partitions == 1 {
		return rel
	}
	return store(s, rel).deal(s, 1)
}

// broadcast gives all of a stage's output to each of so many partitions.
func (st *stage) broadcast(s *step, partitions int) *relation {
	return st.read(s, dag.Dependency{Kind: dag.Broadcast}, partitions)
}

// A shuffle with more than manyPieces pieces of less than tinyPiece bytes would
// spend its time on files rather than on rows.
const (
	manyPieces = 4096
	tinyPiece  = 64 << 10
)

// scatter ends a stage by dealing columns of its rows into buckets. bucket is
// as in plan.Sink.
func (r *round) scatter(s *step, from *relation, columns []duck.Column, buckets int, bucket string) *stage {
	pieces := float64(from.partitions) * float64(buckets)
	if mergers := r.tasksFor(max(from.bytes(), smallBytes*float64(r.memo.Slots))); pieces > manyPieces &&
		from.bytes() < pieces*tinyPiece && from.partitions >= 4*mergers {
		from = store(s, from).deal(s, mergers).noted(s, fmt.Sprintf("merges %d small blocks before it buckets them", from.partitions))
		from.steps = append(from.steps, s.ID)
	}
	if buckets == 1 {
		bucket = ""
	}
	return newStage(s, from, plan.Sink{Kind: plan.Block, Columns: columns, Buckets: buckets, Bucket: bucket})
}

// scatterByHash buckets rows by the hash of columns, each taken as its Type.
func (r *round) scatterByHash(s *step, from *relation, keys []duck.Column, buckets int) *stage {
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = castTo(from.columns, "", key)
	}
	// DuckDB's hash tables use the low bits of the inner hash. If a bucket's rows
	// shared those, they would crowd into a few slots.
	bucket := fmt.Sprintf("hash(hash(%s)) %% %d", strings.Join(values, ", "), buckets)
	if len(keys) == 0 {
		bucket = "0"
	}
	return r.scatter(s, from, from.columns, buckets, bucket)
}

// castTo refers to the column of c's name among columns, as c's type.
func castTo(columns []duck.Column, prefix string, c duck.Column) string {
	if slices.Contains(columns, c) {
		return prefix + duck.Ident(c.Name)
	}
	return block.Cast(prefix+duck.Ident(c.Name), c.Type)
}

// shuffle reads a stage's buckets: each span in a partition or, without spans,
// each bucket.
func (st *stage) shuffle(s *step, spans []dag.Span) *relation {
	if spans == nil {
		return st.read(s, dag.Dependency{Kind: dag.Shuffle}, st.sink.Buckets)
	}
	slices := make([]dag.Slice, len(spans))
	for i, span := range spans {
		slices[i] = dag.Slice{Partitions: dag.Span{To: st.from.partitions}, Buckets: span}
	}
	return st.read(s, dag.Dependency{Kind: dag.Shuffle, Slices: slices}, len(slices))
}

// hashInto brings rows into a fixed number of partitions by the hash of keys.
func (r *round) hashInto(s *step, in *relation, keys []duck.Column, partitions int) *relation {
	if partitions == 1 {
		return gather(s, in)
	}
	rel := r.scatterByHash(s, in, keys, partitions).shuffle(s, nil)
	rel.hashed = &hashing{columns: keys, buckets: partitions}
	return rel
}

// together reports whether rows with equal keys already share a partition, and
// there are as many of those as the step asks for.
func together(s *step, in *relation, keys []duck.Column) bool {
	colocated := in.partitions == 1 || in.hashed != nil && containsAll(keys, in.hashed.columns)
	return colocated && (s.Partitions == 0 || s.Partitions == in.partitions || len(keys) == 0)
}

// group brings rows with equal keys into the same partition. It gives nil while
// it waits for a measurement.
func (r *round) group(s *step, in *relation, keys []duck.Column) *relation {
	switch {
	case together(s, in, keys):
		return in
	case s.Partitions > 0 && len(keys) > 0:
		return r.hashInto(s, in, keys, s.Partitions)
	case len(keys) == 0 || r.small(in):
		return gather(s, in)
	}
	st := r.scatterByHash(s, in, keys, r.bucketsFor(in.bytes()))
	buckets := r.measure(s, st)
	if buckets == nil {
		return nil
	}
	spans := r.mergeBuckets(buckets)
	rel := st.shuffle(s, spans).noted(s, measuredNote)
	rel.size = sizeOf(rel.columns, total(buckets))
	rel.hashed = &hashing{columns: keys, buckets: len(buckets), spans: spans}
	return rel
}

const measuredNote = "takes its number of tasks from the measured size of its input"

// mergeBuckets joins neighbours into spans of about equal bytes, one per task.
func (r *round) mergeBuckets(buckets []dag.Size) []dag.Span {
	left := total(buckets).Bytes
	tasks := int64(min(r.tasksFor(float64(left)), len(buckets)))
	spans := []dag.Span{{}}
	var filled int64
	for i, b := range buckets {
		// A bucket opens a new span if most of it would lie beyond this one's share.
		if tasks > 1 && filled > 0 && b.Bytes > 0 && filled+b.Bytes/2 > left/tasks {
			spans = append(spans, dag.Span{From: i})
			left, filled, tasks = left-filled, 0, tasks-1
		}
		spans[len(spans)-1].To = i + 1
		filled += b.Bytes
	}
	return spans
}

// resize gives the relation as many partitions as the step asks for, if it does.
func (r *round) resize(s *step, in *relation) *relation {
	switch {
	case s.Partitions == 0 || s.Partitions == in.partitions:
		return in
	case in.ordered || s.Partitions == 1:
		return store(s, in).deal(s, s.Partitions)
	}
	return r.scatter(s, in, in.columns, s.Partitions, "").shuffle(s, nil)
}

// sifted drops the rows of input i that a later filter is sure to drop. That
// filter stays, and so it is the one to fail on a row that it cannot judge: such
// a row may never get that far.
func sifted(s *step, i int, in *relation) *relation {
	var terms, shown []string
	met := slices.Clip(in.met)
	for _, c := range s.inputs[i].conditions {
		if !slices.Contains(met, c) && containsAll(in.columns, c.columns) {
			terms = append(terms, c.lenient())
			shown, met = append(shown, c.sql), append(met, c)
		}
	}
	if terms == nil {
		return in
	}
	rel := perRow(s, in.columns, "SELECT * FROM ", in, asInput+" WHERE "+strings.Join(terms, " AND "))
	rel.size, rel.met = in.size.fewer(), met
	return rel.noted(s, "filters ahead of its shuffle on "+strings.Join(shown, " AND "))
}
