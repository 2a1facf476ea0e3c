package planner

import (
	"slices"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/plan"
)

type goal struct {
	dag.Goal
	stage *stage
}

// ask sets a goal, once, and gives its index.
func (r *round) ask(s *step, st *stage, kind dag.GoalKind) int {
	if _, ok := r.memo.Asked[st.key]; ok {
		return slices.IndexFunc(r.goals, func(g goal) bool { return g.Dataset == st.key })
	}
	put(&r.memo.Asked, st.key, asked{Kind: kind, Step: s.ID})
	r.goals = append(r.goals, goal{dag.Goal{Dataset: st.key, Kind: kind}, st})
	return len(r.goals) - 1
}

// measure gives the size of each bucket of a stage's output, or nil until it
// has run.
func (r *round) measure(s *step, st *stage) []dag.Size {
	measured, ok := r.memo.Sizes[st.key]
	buckets := make([]dag.Size, st.sink.Buckets)
	if ok {
		copy(buckets, measured.Buckets)
		return buckets
	}
	r.ask(s, st, dag.Store)
	if !r.estimating {
		return nil
	}
	n := float64(len(buckets))
	for i := range buckets {
		buckets[i] = dag.Size{Rows: int64(st.from.size.rows / n), Bytes: int64(st.from.bytes() / n)}
	}
	return buckets
}

// collect gives the payloads of a relation's partitions once they are there.
// When estimating they never come, and the caller must guess.
func (r *round) collect(s *step, from *relation, kind plan.SinkKind) (payloads [][]byte, ok bool) {
	st := r.scoped(s, from, plan.Sink{Kind: kind})
	if payloads, ok = r.memo.Payloads[st.key]; !ok {
		r.ask(s, st, dag.Collect)
	}
	return payloads, ok
}

// scoped ends a stage whose output belongs to this job alone.
func (r *round) scoped(s *step, from *relation, sink plan.Sink, identity ...any) *stage {
	sink.Columns = from.columns
	sink.Large = sink.Kind == plan.JSON && (!from.size.bounded || from.bytes() > smallBytes*float64(from.partitions))
	st := newStage(s, from, sink, r.submission.Scope, identity)
	st.private = true
	return st
}
