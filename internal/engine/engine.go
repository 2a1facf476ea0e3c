package engine

import (
	"context"
	"errors"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/task"
)

// Options configures an Engine.
type Options struct {
	// Scratch is the engine's own folder, for temporary files and spill.
	Scratch string
	// Memory bounds DuckDB's memory, in bytes.
	Memory int64
	// Roots lists the folders that jobs may touch. Nil means any.
	Roots         []string
	Registry      *task.Registry
	AllowCommands bool
	Worker, Host  string
}

// Engine plans jobs and runs tasks, one at a time.
type Engine struct{}

// Program is a decoded stage. It is safe for concurrent use.
type Program struct{}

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
}

var errPending = errors.ErrUnsupported

func New(Options) *Engine                                              { return &Engine{} }
func Load(program []byte) (*Program, error)                            { return nil, errPending }
func Offers(Options) []string                                          { return nil }
func Catalog(*task.Registry) []byte                                    { return nil }
func (*Engine) Warm(context.Context) error                             { return nil }
func (*Engine) Close() error                                           { return nil }
func (*Engine) Run(context.Context, *Program, Task) (Result, error)    { return Result{}, errPending }
func (*Engine) Plan(context.Context, *dag.Planning) (*dag.Plan, error) { return nil, errPending }
func (*Engine) Commit(ctx context.Context, program []byte, payloads [][]byte) ([]byte, error) {
	return nil, errPending
}
func (*Engine) Discard(ctx context.Context, program []byte) error { return errPending }
func (*Engine) Explain(context.Context, job.Submission, dag.Cluster) (*Explanation, error) {
	return nil, errPending
}
