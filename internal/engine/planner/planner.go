// Package planner turns a job into rounds of stages.
//
// A round is a function of the job and of the memo, which holds all that
// earlier rounds learnt. Each makes three passes over the steps:
//
//	analyse  down: check each step's SQL and find its columns
//	demand   up:   find the columns, rows and order that each step must give
//	lower    down: choose partitions and shuffles, and build relations
//
// A pass that needs to see data sets a goal and leaves the steps below it for
// the next round. Relations are named by their lineage, so what a round builds
// again is found to be done. Sizes only ever choose between plans that give the
// same rows.
package planner

import (
	"context"
	"slices"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ship"
)

// Env is what a worker lends to the planner.
type Env struct {
	// DB opens the database if need be. Its errors are failures that are not Fatal.
	DB func(context.Context) (*duck.DB, error)
	// Files lacks only its DB.
	Files       read.Env
	Shipped     *ship.Cache
	Destination func(*write.Target) write.Destination
}

func (e Env) files(ctx context.Context) (_ read.Env, err error) {
	e.Files.DB, err = e.DB(ctx)
	return e.Files, err
}

// round is the state of one round of planning.
type round struct {
	env        Env
	job        *job.Job
	submission job.Submission
	// id is zero if no job runs.
	id dag.JobID
	// check looks at the destination of a write.
	check    func(*write.Target) error
	catalogs [][]byte
	memo     *memo
	sql      *sqltree.Parser
	// estimating says that no task will run, so goals are answered by guesses.
	estimating bool

	// steps is in the job's order: each after all that it needs.
	steps []*step
	index map[*job.Step]*step
	goals []goal
	// final says that nothing waits for the goals.
	final bool
}

// Plan plans the next round of a job.
func Plan(ctx context.Context, env Env, planning *dag.Planning) (*dag.Plan, error) {
	var submission job.Submission
	if err := bus.Unmarshal(planning.Spec, &submission); err != nil {
		return nil, dag.Fatalf("read the submission: %w", err)
	}
	m, err := recall(planning)
	if err != nil {
		return nil, dag.Fatalf("%w", err)
	}
	r, err := newRound(env, submission, planning.Cluster, m)
	if err != nil {
		return nil, err
	}
	r.id, r.check = planning.Job, func(t *write.Target) error { return env.Destination(t).Check(ctx) }
	if err := r.run(ctx); err != nil {
		return nil, err
	}
	return r.plan()
}

func newRound(env Env, submission job.Submission, cluster dag.Cluster, m *memo) (*round, error) {
	parsed, err := job.Parse(submission.Document, submission.Params)
	if err != nil {
		return nil, err
	}
	return &round{
		env: env, job: parsed, submission: submission, catalogs: cluster.Catalogs, memo: m,
		sql: &sqltree.Parser{DB: env.DB, Params: parsed.Params, Now: m.Now},
	}, nil
}

func (r *round) run(ctx context.Context) error {
	if err := r.analyse(ctx); err != nil || len(r.goals) > 0 {
		// Lowering waits for the columns that these goals bring: they decide
		// what the other steps must give.
		return err
	}
	r.demand()
	done := len(r.memo.Done) + len(r.memo.Commits)
	if err := r.lower(); err != nil || r.final || len(r.goals) > 0 || r.estimating {
		return err
	}
	if len(r.memo.Done)+len(r.memo.Commits) == done {
		return dag.Fatalf("the job waits for nothing that it can compute")
	}
	// What a read waited for is done, so its files can now be listed.
	return r.run(ctx)
}

func (r *round) plan() (*dag.Plan, error) {
	e := emitter{done: r.memo.Sizes}
	p := &dag.Plan{Final: r.final, Summary: r.summary()}
	for _, g := range r.goals {
		if err := e.stage(g.stage); err != nil {
			return nil, err
		}
		p.Goals = append(p.Goals, g.Goal)
	}
	p.Datasets = e.datasets
	var err error
	p.Memo, err = bus.Marshal(r.memo)
	return p, err
}

func (r *round) summary() dag.Summary {
	summary := dag.Summary{Columns: r.index[r.job.Last].columns}
	for _, s := range r.steps {
		if source, ok := s.op.(*reading); ok {
			summary.Hosts = append(summary.Hosts, source.hosts...)
			summary.Rejected += r.memo.Commits[s.ID].Rows
			if advance := r.memo.Ranges[s.ID].Advance; advance != nil {
				summary.Advances = append(summary.Advances, *advance)
			}
		}
	}
	slices.Sort(summary.Hosts)
	summary.Hosts = slices.Compact(summary.Hosts)
	return summary
}
