package planner

import (
	"context"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/tracker"
)

// Explanation describes how a job would run.
type Explanation struct {
	Stages []ExplainedStage `json:"stages"`
	Steps  []ExplainedStep  `json:"steps"`
}

// ExplainedStage is a stage and what the planner chose for it.
type ExplainedStage struct {
	dag.StageInfo
	Notes []string `json:"notes,omitempty"`
}

// ExplainedStep is a step and the columns that it gives.
type ExplainedStep struct {
	ID      string       `json:"id"`
	Columns []dag.Column `json:"columns"`
	// Deferred says that the step is in no stage yet, and its columns unknown:
	// they depend on files that only the running job can see.
	Deferred bool `json:"deferred,omitempty"`
}

// Explain plans a whole job at once, with estimates in the place of all that
// tasks would find out.
func Explain(ctx context.Context, env Env, submission job.Submission, cluster dag.Cluster) (*Explanation, error) {
	r, err := newRound(env, submission, cluster, newMemo(cluster))
	if err != nil {
		return nil, err
	}
	r.estimating = true
	if err := r.run(ctx); err != nil {
		return nil, err
	}
	var e emitter
	var goals []tracker.Key
	for _, g := range r.goals {
		if err := e.stage(g.stage); err != nil {
			return nil, err
		}
		goals = append(goals, g.Dataset)
	}
	stages, err := dag.Split(e.datasets, goals)
	if err != nil {
		return nil, err
	}
	explanation := &Explanation{Stages: []ExplainedStage{}}
	for _, st := range stages {
		explanation.Stages = append(explanation.Stages, ExplainedStage{StageInfo: st.StageInfo, Notes: unique(e.notes[st.Key])})
	}
	for _, s := range r.steps {
		explanation.Steps = append(explanation.Steps, ExplainedStep{ID: s.ID, Columns: append([]dag.Column{}, s.columns...), Deferred: s.op == nil})
	}
	return explanation, nil
}
