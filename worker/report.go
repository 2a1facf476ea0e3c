package worker

import (
	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// A group of completions is cut off at these sizes, to fit in one message.
const maxGroup, maxGroupBytes = 1500, 128 << 10

// report writes the worker's facts to the log, one at a time. Tasks that end
// during one write share the next, so a synced write serves many.
func (w *worker) report() {
	for {
		select {
		case <-w.ctx.Done():
			return
		case <-w.reportable:
		}
		for record, ok := w.nextRecord(); ok && w.ctx.Err() == nil; record, ok = w.nextRecord() {
			if err := w.bus.Report(w.ctx, record); err != nil && w.ctx.Err() == nil {
				w.log.Error("a report was lost; joining again", "error", err)
				w.mu.Lock()
				w.rejoin(w.term)
				w.mu.Unlock()
			}
		}
	}
}

func (w *worker) nextRecord() (bus.Record, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.announced:
		w.announced = true
		return bus.Record{Joined: w.account(), Session: w.number, Replaces: w.replaces}, true
	case len(w.finished) > 0:
		return bus.Record{Completed: &dag.Completed{Worker: w.self.ID, Completions: w.takeGroup()}}, true
	case len(w.migrated) > 0:
		blocks := w.migrated
		w.migrated = nil
		return bus.Record{Migrated: &dag.Migrated{Blocks: blocks}}, true
	}
	return bus.Record{}, false
}

// account says what the worker runs and holds.
func (w *worker) account() *dag.Joined {
	joined := &dag.Joined{Worker: w.self, Term: w.term, Deadline: w.deadline, Blocks: w.blocks.List()}
	for i := range w.finished {
		joined.Running = append(joined.Running, w.finished[i].TaskRef)
	}
	joined.Running = w.chores.appendHeld(w.slots.appendHeld(joined.Running))
	return joined
}

func (w *worker) takeGroup() []dag.Completion {
	n := 0
	for size := 0; n < min(len(w.finished), maxGroup) && size < maxGroupBytes; n++ {
		c := &w.finished[n]
		size += len(c.Output.Payload) + 50*len(c.Output.Pieces)
		if c.Failure != nil {
			size += len(c.Failure.Message)
		}
	}
	group := w.finished[:n:n]
	if w.finished = w.finished[n:]; len(w.finished) == 0 {
		w.finished = nil
	}
	return group
}
