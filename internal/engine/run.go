package engine

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/task"
)

// attempt is the state of one running task.
type attempt struct {
	*Engine
	program *Program
	task    Task
	result  Result
	// made holds what was computed ahead of the statements that read it, in
	// order. Nothing is computed twice while it is here.
	made []made
	// inlined counts the inline inputs that were written to files.
	inlined int
	// bounds holds the arguments of a prepared statement.
	bounds []any
}

// made is a part's rows, in a temporary file that is missing if there are none.
type made struct {
	part
	path string
}

// Run computes one partition of a stage.
func (e *Engine) Run(ctx context.Context, program *Program, t Task) (Result, error) {
	if e.unusable != nil {
		return Result{}, e.unusable
	}
	if t.Partition < 0 || t.Partition >= program.root.Partitions {
		return Result{}, dag.Fatalf("the stage has no partition %d", t.Partition)
	}
	a := attempt{Engine: e, program: program, task: t}
	root := program.root.partition(t.Partition)
	var err error
	switch program.sink.Kind {
	case plan.Block:
		err = a.store(ctx, root)
	case plan.JSON:
		err = a.collect(ctx, root)
	case plan.Write:
		err = a.stage(ctx, root)
	case plan.Answer:
		err = a.answer(ctx, root.source())
	}
	if err = errors.Join(err, a.forget(0)); err != nil {
		return Result{}, a.blame(ctx, program.sink.Origin, err)
	}
	return a.result, nil
}

func (a *attempt) blame(ctx context.Context, origin plan.Origin, err error) error {
	if err == nil {
		return nil
	}
	return a.failure(ctx, origin.String(), err)
}

func (a *attempt) info(p part) task.Info {
	info := task.Info{
		Job: uint64(a.task.Job), Step: p.Origin.Step, Partition: p.span.From, Attempt: a.task.Number,
		Worker: a.options.Worker, Host: a.options.Host, Log: a.task.Log,
	}
	if info.Log == nil {
		info.Log = io.Discard
	}
	return info
}

// temporary names a file in the scratch folder.
func (e *Engine) temporary() (string, error) {
	e.temporaries++
	return filepath.Join(e.options.Scratch, "rows-"+strconv.Itoa(e.temporaries)), e.makeScratch()
}

// keep has produce write a part's rows to a temporary file, unless it already
// has, and gives the file's path. What produce made for itself is then removed.
func (a *attempt) keep(p part, produce func(path string) error) (string, error) {
	for _, m := range a.made {
		if m.part == p {
			return m.path, nil
		}
	}
	path, err := a.temporary()
	if err != nil {
		return "", err
	}
	mark := len(a.made)
	if err := errors.Join(produce(path), a.forget(mark)); err != nil {
		return "", errors.Join(err, remove(path))
	}
	a.made = append(a.made, made{p, path})
	return path, nil
}

// forget removes what was made since there were mark files.
func (a *attempt) forget(mark int) (err error) {
	for _, m := range a.made[mark:] {
		err = errors.Join(err, remove(m.path))
	}
	a.made = a.made[:mark]
	return err
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// stage writes a part aside for its commit.
func (a *attempt) stage(ctx context.Context, p part) error {
	return a.execute(ctx, p, func(db *duck.DB, query string) error {
		staged, err := a.destination(a.program.commit.Target).Stage(ctx, db, query, a.task.TaskRef)
		a.result.Payload, a.result.Metrics.RowsOut, a.result.Metrics.BytesOut = staged.Payload, staged.Rows, staged.Bytes
		return err
	})
}

// answer finds out what the planner asked.
func (a *attempt) answer(ctx context.Context, p part) (err error) {
	if p.Kind == plan.Divide {
		a.result.Payload, err = encode(a.functions.Partitions(ctx, p.call))
		return err
	}
	env := a.files()
	if env.DB, err = a.database(ctx); err != nil {
		return err
	}
	if p.Kind == plan.List {
		a.result.Payload, err = encode(read.List(ctx, env, p.list.Read, p.list.Exact))
		return err
	}
	split, err := partOf[read.Split](p)
	if err != nil {
		return err
	}
	a.result.Payload, err = encode(read.Survey(ctx, env, &p.read.Schema, split))
	return doubting(p.node, err)
}

func encode[T any](value T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return bus.Marshal(value)
}

// partOf decodes the settings of one partition, if its node has any.
func partOf[T any](p part) (settings T, err error) {
	if len(p.Parts) > 0 {
		err = bus.Unmarshal(p.Parts[p.span.From], &settings)
	}
	return settings, err
}
