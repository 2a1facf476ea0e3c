package dag

import (
	"slices"
	"time"

	"github.com/sluice/sluice/tracker"
)

// drainInterval is how often a draining worker's blocks are gone through.
const drainInterval = 100 * time.Millisecond

// drain is the leader's progress in emptying a worker.
type drain struct {
	link link[*worker]
	// asked holds the blocks that the worker has been told to migrate.
	asked map[tracker.Block]bool
	// due is the time of the next look. busy says that the last found tasks.
	due             time.Time
	busy, dismissed bool
}

func (s *Scheduler) tendDrains() {
	for w := range s.drains.all() {
		d := &w.drain
		if !w.synced || d.dismissed {
			continue
		}
		busy := w.slots.len()+w.errands.len() > 0
		if busy != d.busy || !s.now.Before(d.due) {
			d.busy, d.due = busy, s.now.Add(drainInterval)
			s.tendDrain(w)
		}
		if !d.dismissed {
			s.wakeBy(d.due)
		}
	}
}

func (s *Scheduler) tendDrain(w *worker) {
	d := &w.drain
	for _, a := range w.attempts() {
		s.recall(a)
	}
	needed := false
	var ask []tracker.Block
	for _, b := range s.tracker.Blocks(w.ID) {
		if !slices.ContainsFunc(s.stages[b.Stage].holds, (*hold).mayRead) {
			continue
		}
		needed = true
		if !d.asked[b] {
			if d.asked == nil {
				d.asked = map[tracker.Block]bool{}
			}
			d.asked[b] = true
			ask = append(ask, b)
		}
	}
	if len(ask) > 0 {
		s.emit(Migrate{Worker: w.ID, Blocks: ask})
	}
	if !needed && !d.busy {
		d.dismissed, d.asked = true, nil
		s.emit(Dismiss{Worker: w.ID})
	}
}

// mayRead reports whether the job is yet to read the stage's output, in this
// round or a later one.
func (h *hold) mayRead() bool { return h.demand > 0 || (h.stored && !h.job.Final) }
