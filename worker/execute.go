package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/blocks"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/tracker"
)

// maxMessage bounds the text of a failure, which goes into events and status.
const maxMessage = 16 << 10

var errTimedOut = errors.New("timed out")

// execute runs a station's attempt. Whatever goes wrong is in the completion.
func (w *worker) execute(ctx context.Context, s *station) (c dag.Completion) {
	a, start := s.current, time.Now()
	c.TaskRef = a.task.TaskRef
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.Timeout, errTimedOut)
		defer cancel()
	}
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			w.tidy(s, nil, true)
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			c.Failure = failure(ctx, err, a.Timeout)
		}
		c.Metrics.Queued, c.Metrics.Run = start.Sub(a.arrived), time.Since(start)
	}()
	switch {
	case a.discard:
		if err := s.engine.Discard(ctx, a.Program); err != nil {
			w.log.Warn("staged files were not removed", "error", err)
		}
	case a.Kind == dag.PlanTask:
		c.Plan, err = s.engine.Plan(ctx, a.task.Planning)
	case a.Kind == dag.CommitTask:
		c.Output.Payload, err = s.engine.Commit(ctx, a.Program, a.task.Payloads)
	default:
		err = w.compute(ctx, s, &c)
	}
	return c
}

// compute runs a task of a stage: it gathers the inputs, and keeps the output.
func (w *worker) compute(ctx context.Context, s *station, c *dag.Completion) (err error) {
	a := s.current
	program, err := a.stage.program()
	if err != nil {
		return err
	}
	log := &taskLog{worker: w, attempt: a}
	defer log.close()
	task := engine.Task{TaskRef: a.task.TaskRef, Job: a.Job, Dir: s.out, Log: log}

	var read dag.Metrics
	defer func() { w.tidy(s, task.Inputs, err != nil) }()
	if len(a.task.Inputs) > 0 {
		if task.Inputs, read, err = w.gather(ctx, s); err != nil {
			return err
		}
	}
	result, err := s.engine.Run(ctx, program, task)
	if err != nil {
		return err
	}
	c.Output.Payload, c.Metrics = result.Payload, result.Metrics
	c.Metrics.RowsIn += read.RowsIn
	c.Metrics.BytesIn += read.ShuffleLocal + read.ShuffleRemote
	c.Metrics.ShuffleLocal, c.Metrics.ShuffleRemote, c.Metrics.ShuffleInline = read.ShuffleLocal, read.ShuffleRemote, read.ShuffleInline
	return w.keep(ctx, result, c)
}

// gather makes a local file of each piece that a task reads.
func (w *worker) gather(ctx context.Context, s *station) (inputs []engine.Input, read dag.Metrics, err error) {
	a := s.current
	files, err := w.blocks.Gather(ctx, a.task.Inputs, s.in, a.neighbours, a.stage.fetched)
	if err != nil {
		return nil, read, err
	}
	inputs = make([]engine.Input, len(files))
	for i, in := range a.task.Inputs {
		inputs[i] = engine.Input{Stage: in.Block.Stage, Partition: in.Block.Partition, Bucket: in.Piece.Bucket, Rows: in.Piece.Rows}
		inputs[i].Path, inputs[i].Inline = files[i].Path, in.Piece.Inline
		read.RowsIn += in.Piece.Rows
		read.ShuffleInline += int64(len(in.Piece.Inline))
		if files[i].Remote {
			read.ShuffleRemote += in.Piece.Bytes
		} else {
			read.ShuffleLocal += in.Piece.Bytes
		}
	}
	return inputs, read, nil
}

// keep turns the files that a task wrote into its block.
func (w *worker) keep(ctx context.Context, result engine.Result, c *dag.Completion) (err error) {
	if len(result.Pieces) == 0 {
		return nil
	}
	if c.Output.Durable = result.Pieces[0].Inline != ""; c.Output.Durable {
		for _, p := range result.Pieces {
			c.Output.Pieces = append(c.Output.Pieces, blocks.Inline(p.Bucket, p.Rows, p.Inline))
		}
		return nil
	}
	block := c.Block()
	defer func() {
		if err != nil || result.Checkpoint {
			w.blocks.Free([]tracker.Block{block})
		}
	}()
	for _, file := range result.Pieces {
		piece, err := w.blocks.Add(block, file.Bucket, file.Path)
		if err != nil {
			return err
		}
		piece.Rows = file.Rows
		c.Output.Pieces = append(c.Output.Pieces, piece)
	}
	if c.Output.Durable = result.Checkpoint; result.Checkpoint {
		return w.blocks.Upload(ctx, block)
	}
	return nil
}

// tidy empties a station's folders. After a success they stay, since making a folder
// can take as long as a short task.
func (w *worker) tidy(s *station, inputs []engine.Input, failed bool) {
	var err error
	if failed {
		err = errors.Join(os.RemoveAll(s.in), os.RemoveAll(s.out))
	} else {
		for _, in := range inputs {
			if filepath.Dir(in.Path) == s.in {
				err = errors.Join(err, os.Remove(in.Path))
			}
		}
	}
	if err != nil {
		w.log.Warn("a task's files were not removed", "error", err)
	}
}

// failure says what kind of failure an error is. Why the task was stopped counts
// for more than whatever error its stopping caused.
func failure(ctx context.Context, err error, timeout time.Duration) *dag.Failure {
	f := dag.Failure{Kind: dag.Errored}
	if known, ok := errors.AsType[*dag.Failure](err); ok {
		f = *known
	}
	f.Message = err.Error()
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errTimedOut):
		f.Kind, f.Message = dag.Errored, fmt.Sprintf("timed out after %s: %s", timeout, f.Message)
	case cause != nil:
		return &dag.Failure{Kind: dag.Killed, Message: errKilled.Error()}
	case errors.Is(err, syscall.ENOSPC):
		f.Kind = dag.DiskFull
	}
	if len(f.Message) > maxMessage {
		f.Message = strings.ToValidUTF8(f.Message[:maxMessage], "") + "…"
	}
	return &f
}
