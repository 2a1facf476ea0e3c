package scheduler

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

const (
	defaultSnapshotEvery = 5000
	// snapshotAge brings a snapshot about however few facts there are.
	snapshotAge = 10 * time.Second
	// snapshotRest keeps snapshots to a twentieth of the time.
	snapshotRest = 20

	// An object is stored before the fact that names it. These are the ages past
	// which that fact is taken never to come.
	abandonedMessage = 10 * time.Minute
	abandonedBlock   = time.Hour

	// listTimeout keeps a listing that never ends from stopping all later snapshots.
	listTimeout = time.Minute
)

// compactor decides when the log is replaced by a snapshot.
type compactor struct {
	every int
	work  chan compaction
	// resting is the time before which no snapshot is taken, in Unix nanoseconds.
	resting atomic.Int64

	// These belong to the loop.
	last    dag.Stamp
	facts   int
	since   time.Time
	guarded []dag.Stamp
	freed   map[tracker.Block]bool
}

// compaction is a snapshot that waits for what it covers to be stored.
type compaction struct {
	snapshot *bus.Snapshot
	// at is the time of the last entry that it covers, by the clock of NATS.
	at       time.Time
	took     time.Duration
	events   <-chan bus.EventMark
	statuses <-chan struct{}
	freed    map[tracker.Block]bool
}

func newCompactor(from *bus.Snapshot, every int) *compactor {
	return &compactor{every: every, work: make(chan compaction, 1), guarded: from.Guarded, freed: map[tracker.Block]bool{}}
}

func (c *compactor) saw(e bus.Entry) {
	c.last = e.Stamp
	if e.Fact == nil && e.Err == nil {
		return
	}
	if c.facts++; c.facts == 1 {
		c.since = time.Now()
	}
	if e.Submission != nil && e.Submission.ID != "" {
		c.guarded = append(c.guarded, e.Stamp)
	}
}

// free marks durable blocks for the next sweep.
func (c *compactor) free(blocks []tracker.Block) {
	for _, block := range blocks {
		c.freed[block] = true
	}
}

func (l *leader) snapshotIfDue() {
	c := l.compactor
	if !l.leading || c.facts == 0 {
		return
	}
	now := time.Now()
	if c.facts < c.every && now.Sub(c.since) < snapshotAge || now.UnixNano() < c.resting.Load() {
		return
	}
	c.resting.Store(now.Add(24 * time.Hour).UnixNano()) // until compact is done
	c.guarded = slices.DeleteFunc(c.guarded, func(s dag.Stamp) bool { return c.last.At.Sub(s.At) > bus.DuplicateWindow })
	next := compaction{
		snapshot: &bus.Snapshot{Seq: c.last.Seq, State: l.dag.Snapshot(), Guarded: slices.Clone(c.guarded), LastRuns: maps.Clone(l.lastRuns)},
		at:       c.last.At, statuses: l.board.checkpoint(), freed: c.freed,
	}
	next.snapshot.OpenTasks, next.events = l.journal.checkpoint()
	next.took = time.Since(now)
	c.facts, c.freed = 0, map[tracker.Block]bool{}
	c.work <- next
}

// compact stores each snapshot, and then removes what it makes needless.
func (l *leader) compact(ctx context.Context) error {
	for {
		c, ok := receive(ctx, l.compactor.work)
		if ok {
			c.snapshot.Events, ok = receive(ctx, c.events)
		}
		if ok {
			_, ok = receive(ctx, c.statuses)
		}
		if !ok {
			return nil
		}
		start := time.Now()
		if err := l.term.SaveSnapshot(ctx, c.snapshot); err != nil {
			return err
		}
		if err := l.sweep(ctx, c); err != nil && ctx.Err() == nil {
			l.bus.Log.Warn("old objects were not removed", "error", err)
		}
		if err := l.term.Retire(ctx, c.snapshot.LastRuns); err != nil && ctx.Err() == nil {
			l.bus.Log.Warn("removed schedules were not forgotten", "error", err)
		}
		rest := min(snapshotRest*(c.took+time.Since(start)), time.Minute)
		l.compactor.resting.Store(time.Now().Add(rest).UnixNano())
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}

// sweep removes the objects that nothing refers to any more.
func (l *leader) sweep(ctx context.Context, c compaction) error {
	listing, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	objects, err := l.bus.Objects().List(listing)
	if err != nil || len(objects) == 0 {
		return err
	}
	var garbage []bus.Object
	l.ask(ctx, func() {
		garbage = slices.DeleteFunc(objects, func(o bus.Object) bool {
			age := c.at.Sub(o.Modified)
			if block, ok := o.Block(); ok {
				return l.dag.Holds(block) || !c.freed[block] && age < abandonedBlock
			}
			if o.IsMessage() {
				return age < abandonedMessage
			}
			if o.Name == "" {
				return age < abandonedBlock
			}
			return !l.term.Supersedes(c.snapshot.Seq, o)
		})
	})
	return l.bus.Objects().Remove(ctx, garbage)
}
