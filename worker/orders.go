package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/blocks"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/tracker"
)

// stage is what the tasks of one stage share on this worker.
type stage struct {
	program func() (*engine.Program, error)
	fetched *blocks.Cache
}

// batch is what the tasks of one launch share.
type batch struct {
	*dag.Launch
	// stage is nil for plan and commit tasks.
	stage      *stage
	neighbours map[tracker.WorkerID]string
	arrived    time.Time
	// discard marks the removal of staged files, which is not reported.
	discard bool
}

// obey carries out an order, or starts to. The caller holds w.mu.
func (w *worker) obey(order bus.Order, neighbours map[tracker.WorkerID]string) {
	switch {
	case order.Launch != nil:
		w.launch(&batch{Launch: order.Launch, neighbours: neighbours, arrived: time.Now()})
	case order.Kill != nil:
		w.kill(order.Kill)
	case order.Forget != "":
		w.forget(order.Forget)
	case order.Free != nil:
		w.background.Go(func() { w.blocks.Free(order.Free.Blocks) })
	case order.Migrate != nil:
		w.background.Go(func() { w.migrate(order.Migrate.Blocks) })
	case order.Discard != nil:
		w.enqueue(&w.chores, &batch{Launch: &dag.Launch{Program: order.Discard.Program, Tasks: make([]dag.Task, 1)}, discard: true})
	case order.Gone != "":
		w.blocks.Abandon(order.Gone)
	case order.Dismiss:
		signal(w.dismissed)
	}
}

func (w *worker) launch(b *batch) {
	if len(b.Tasks) == 0 {
		return
	}
	if b.Kind != dag.StageTask {
		w.enqueue(&w.chores, b)
		return
	}
	key := b.Tasks[0].Stage
	if b.stage = w.stages[key]; b.stage == nil {
		program := b.Program
		b.stage = &stage{
			program: sync.OnceValues(func() (*engine.Program, error) { return engine.Load(program) }),
			fetched: w.blocks.NewCache(),
		}
		w.stages[key] = b.stage
	}
	w.enqueue(&w.slots, b)
}

func (w *worker) forget(key tracker.Key) {
	if s := w.stages[key]; s != nil {
		delete(w.stages, key)
		w.background.Go(s.fetched.Close)
	}
}

// errKilled is the cause of a task's cancellation on orders.
var errKilled = errors.New("the task was stopped")

func (w *worker) kill(k *dag.Kill) {
	doomed := make(map[tracker.AttemptID]bool, len(k.Attempts))
	for _, id := range k.Attempts {
		doomed[id] = true
	}
	for _, l := range []*lane{&w.slots, &w.chores} {
		for _, a := range l.remove(doomed) {
			w.finished = append(w.finished, dag.Completion{TaskRef: a.task.TaskRef, Failure: &dag.Failure{Kind: dag.Returned}})
		}
		for _, s := range l.stations {
			if !k.OnlyQueued && s.cancel != nil && doomed[s.current.task.Attempt] {
				s.cancel(errKilled)
			}
		}
	}
	signal(w.reportable)
}

// migrate copies blocks to durable storage. Those that it cannot are computed again.
func (w *worker) migrate(list []tracker.Block) {
	for _, block := range list {
		if err := w.blocks.Upload(w.ctx, block); err != nil {
			if !errors.Is(err, context.Canceled) {
				w.log.Warn("a block was not handed over", "error", err)
			}
			continue
		}
		w.mu.Lock()
		w.migrated = append(w.migrated, block)
		w.mu.Unlock()
		signal(w.reportable)
	}
}
