package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/planner"
	"github.com/sluice/sluice/internal/job"
)

type (
	// Explanation describes how a job would run.
	Explanation = planner.Explanation
	// ExplainedStage is a stage and what the planner chose for it.
	ExplainedStage = planner.ExplainedStage
	// ExplainedStep is a step and the columns that it gives.
	ExplainedStep = planner.ExplainedStep
)

func (e *Engine) planner() planner.Env {
	open := func(ctx context.Context) (*duck.DB, error) {
		db, err := e.database(ctx)
		if err != nil {
			return nil, &dag.Failure{Kind: dag.Errored, Message: err.Error()}
		}
		return db, nil
	}
	return planner.Env{DB: open, Files: e.files(), Shipped: e.options.Files, Destination: e.destination}
}

// Plan plans the next round of a job. A mistake in the job is a Fatal failure
// that is also a job.Problem, or job.Problems.
func (e *Engine) Plan(ctx context.Context, planning *dag.Planning) (*dag.Plan, error) {
	if e.unusable != nil {
		return nil, e.unusable
	}
	round, err := planner.Plan(ctx, e.planner(), planning)
	return round, e.failure(ctx, "", err)
}

// Explain says how a job would run on a cluster. It runs no task, and fails as
// Plan does.
func (e *Engine) Explain(ctx context.Context, submission job.Submission, cluster dag.Cluster) (*Explanation, error) {
	if e.unusable != nil {
		return nil, e.unusable
	}
	explanation, err := planner.Explain(ctx, e.planner(), submission, cluster)
	return explanation, e.failure(ctx, "", err)
}

// Commit publishes a write, given its goal's program and the payloads of its
// tasks, and gives its row as JSON Lines. It may be repeated.
func (e *Engine) Commit(ctx context.Context, program []byte, payloads [][]byte) ([]byte, error) {
	spec, err := e.commitSpec(program)
	if err != nil {
		return nil, err
	}
	row, err := e.destination(spec.Target).Commit(ctx, payloads)
	if err != nil {
		return nil, e.failure(ctx, spec.Origin.String(), err)
	}
	line, err := json.Marshal(row)
	return append(line, '\n'), err
}

// Discard removes what was staged for a commit that will not happen.
func (e *Engine) Discard(ctx context.Context, program []byte) error {
	spec, err := e.commitSpec(program)
	if err != nil {
		return err
	}
	return e.failure(ctx, spec.Origin.String(), e.destination(spec.Target).Discard(ctx))
}

func (e *Engine) commitSpec(program []byte) (spec planner.CommitSpec, err error) {
	if err := bus.Unmarshal(program, &spec); err != nil {
		return spec, fmt.Errorf("read the program of a commit: %w", err)
	}
	if spec.Target == nil {
		return spec, dag.Fatalf("the program of a commit names no destination")
	}
	return spec, e.unusable
}
