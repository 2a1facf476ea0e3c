package planner

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

type writing struct{}

func (r *round) analyseWrite(s *step, _ *job.Write) (operator, error) {
	s.columns = write.Columns
	// A destination is refused before any work, unless an earlier step may change it.
	target, err := r.target(s.Step, s.input(), !s.late)
	if err == nil && target.Single && s.Partitions > 1 {
		return nil, errors.New("`partitions` asks for several files, and the path names one: write to a folder")
	}
	return writing{}, err
}

// target plans a write. With check, it also looks at the destination, unless an
// earlier round has.
func (r *round) target(s *job.Step, columns []duck.Column, check bool) (*write.Target, error) {
	submission := r.submission
	submission.Scope += "-" + strconv.Itoa(r.memo.Replans)
	target, err := write.Plan(s, columns, submission)
	if err != nil {
		return nil, err
	}
	if checked, ok := r.memo.Targets[s.ID]; ok {
		// Its columns may have been widened since.
		checked.Columns, checked.Encoding = target.Columns, target.Encoding
		return checked, nil
	}
	if check && !r.estimating {
		put(&r.memo.Targets, s.ID, target)
		if err = r.check(target); target.Done != nil {
			put(&r.memo.Commits, s.ID, *target.Done)
		}
	}
	return target, err
}

func (writing) reads(s *step) []usage { return []usage{everything(s.input())} }

func (writing) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	target, err := r.target(s.Step, s.input(), true)
	if err != nil {
		return nil, err
	}
	if target.Done != nil {
		return committedRow(s, *target.Done), nil
	}
	in := inputs[0]
	if !target.Single {
		in = r.resize(s, in)
	}
	if err := r.commit(s, in, target); err != nil || !r.estimating {
		return nil, err
	}
	return committedRow(s, write.Row{}), nil
}

// commit sets the goal that writes a relation.
func (r *round) commit(s *step, from *relation, target *write.Target) error {
	if target.Single {
		from = gather(s, from)
	}
	target.Unordered = !from.ordered
	program, err := bus.Marshal(CommitSpec{Origin: s.origin(), Target: target})
	if err != nil {
		return err
	}
	st := r.scoped(s, r.finish(s, from), plan.Sink{Kind: plan.Write, Spec: program}, target.ID)
	r.goals[r.ask(s, st, dag.Commit)].Commit = program
	return nil
}

func committedRow(s *step, row write.Row) *relation {
	rel := literal(s, write.Columns, 1, fmt.Sprintf(`SELECT %s AS "path", %d::BIGINT AS "rows"`, duck.String(row.Path), row.Rows))
	rel.steps = []string{s.ID}
	return rel
}
