package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/tracker"
)

// lane is a queue of attempts and the stations that run them, first come first
// served. The worker's mutex guards it.
type lane struct {
	queue    []attempt
	stations []*station
	// free is a stack, so that a lightly used lane keeps to one warm engine.
	free []*station
}

// attempt is one task of a batch.
type attempt struct {
	*batch
	task *dag.Task
}

// station is an engine, and the folders for the pieces that its task reads and writes.
type station struct {
	engine  *engine.Engine
	in, out string

	// cancel is nil unless current is running.
	current attempt
	cancel  context.CancelCauseFunc
}

func (l *lane) add(s *station) { l.stations, l.free = append(l.stations, s), append(l.free, s) }

func (l *lane) idle() bool { return len(l.free) == len(l.stations) }

// appendHeld adds the attempts that run, and then those that wait.
func (l *lane) appendHeld(refs []dag.TaskRef) []dag.TaskRef {
	for _, s := range l.stations {
		if s.cancel != nil && !s.current.discard {
			refs = append(refs, s.current.task.TaskRef)
		}
	}
	for _, a := range l.queue {
		if !a.discard {
			refs = append(refs, a.task.TaskRef)
		}
	}
	return refs
}

// remove takes attempts out of the queue.
func (l *lane) remove(ids map[tracker.AttemptID]bool) (removed []attempt) {
	l.queue = slices.DeleteFunc(l.queue, func(a attempt) bool {
		if ids[a.task.Attempt] {
			removed = append(removed, a)
		}
		return ids[a.task.Attempt]
	})
	return removed
}

// giveBack empties the queue, except for discards, which nobody would ask for again.
func (l *lane) giveBack() {
	l.queue = slices.DeleteFunc(l.queue, func(a attempt) bool { return !a.discard })
}

func (l *lane) close() (err error) {
	for _, s := range l.stations {
		err = errors.Join(err, s.engine.Close())
	}
	return err
}

// enqueue adds a batch to a lane and sets free stations to work. The caller holds w.mu.
func (w *worker) enqueue(l *lane, b *batch) {
	for i := range b.Tasks {
		l.queue = append(l.queue, attempt{batch: b, task: &b.Tasks[i]})
	}
	for len(l.free) > 0 && len(l.queue) > 0 {
		s := l.free[len(l.free)-1]
		l.free = l.free[:len(l.free)-1]
		ctx := w.begin(l, s)
		w.background.Go(func() { w.work(ctx, l, s) })
	}
}

// begin moves the first attempt of the queue to a station. The caller holds w.mu.
func (w *worker) begin(l *lane, s *station) (ctx context.Context) {
	s.current, l.queue[0] = l.queue[0], attempt{}
	l.queue = l.queue[1:]
	parent := w.ctx
	if s.current.discard {
		parent = context.WithoutCancel(parent) // nobody would ask again
	}
	ctx, s.cancel = context.WithCancelCause(parent)
	return ctx
}

// work runs a station's attempt, and then the next, until the queue is empty.
func (w *worker) work(ctx context.Context, l *lane, s *station) {
	for ctx != nil {
		completion := w.execute(ctx, s)
		w.mu.Lock()
		s.cancel(nil)
		if !s.current.discard {
			w.finished = append(w.finished, completion)
		}
		if w.ctx.Err() != nil {
			l.giveBack()
		}
		if len(l.queue) > 0 {
			ctx = w.begin(l, s)
		} else {
			ctx, s.current, s.cancel, l.free = nil, attempt{}, nil, append(l.free, s)
		}
		w.mu.Unlock()
		signal(w.reportable)
	}
}
