package scheduler

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// The end of a job is stored at once. Progress waits for firstRefresh, which a
// quick job never reaches, and then for a pause that grows with its cost.
const (
	firstRefresh  = 5 * time.Millisecond
	refreshPause  = 50 * time.Millisecond
	pausePerJob   = 2 * time.Millisecond
	pausePerStage = 100 * time.Microsecond

	statusWriters = 16
	// maxUnstoredStatuses is where the loop stops taking facts.
	maxUnstoredStatuses = 10_000
)

// board keeps the status bucket up to date.
type board struct {
	bus  *bus.Bus
	term *bus.Term
	data func(context.Context) (*bus.Bus, error)
	out  *outbox[posting]

	// due fires when progress is to be stored, if armed. These belong to the loop.
	due       *time.Timer
	armed     bool
	notBefore time.Time

	mu        sync.Mutex
	revisions map[dag.JobID]uint64
}

// posting is a status to store, or else a channel to close once all before it are.
type posting struct {
	dag.JobEnded
	// posted, if set, is told what the bucket then holds.
	posted chan<- bus.Posted
	stored chan<- struct{}
}

func newBoard(b *bus.Bus, term *bus.Term, data func(context.Context) (*bus.Bus, error)) *board {
	if data == nil {
		data = func(context.Context) (*bus.Bus, error) { return b, nil }
	}
	return &board{bus: b, term: term, data: data, out: newOutbox[posting](), due: stoppedTimer(), revisions: map[dag.JobID]uint64{}}
}

// touch says that some status may have changed.
func (b *board) touch(now time.Time) {
	if !b.armed {
		b.armed = true
		b.due.Reset(max(firstRefresh, b.notBefore.Sub(now)))
	}
}

func (b *board) refresh(d *dag.Scheduler) {
	b.armed = false
	var pause time.Duration
	for _, id := range d.Changed() {
		if status, ok := d.Status(id); ok {
			b.out.put(posting{JobEnded: dag.JobEnded{Status: status}}, 1)
			pause += pausePerJob + time.Duration(len(status.Stages))*pausePerStage
		}
	}
	if pause > 0 {
		b.notBefore = time.Now().Add(refreshPause + pause)
	}
}

// end gives a channel that tells how the job's end was stored.
func (b *board) end(job dag.JobEnded) <-chan bus.Posted {
	posted := make(chan bus.Posted, 1)
	b.out.put(posting{JobEnded: job, posted: posted}, 1)
	return posted
}

// checkpoint gives a channel that is closed once all statuses so far are stored.
func (b *board) checkpoint() <-chan struct{} {
	stored := make(chan struct{})
	b.out.put(posting{stored: stored}, 0)
	return stored
}

func (b *board) heavy() bool { return b.out.heavierThan(maxUnstoredStatuses) }

// store writes the latest status of each job that has one waiting.
func (b *board) store(ctx context.Context) error {
	return b.out.drain(ctx, func(postings []posting) error {
		latest := map[dag.JobID]int{}
		for i, p := range postings {
			latest[p.Status.ID] = i
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(statusWriters)
		for i, p := range postings {
			if p.stored == nil && latest[p.Status.ID] == i {
				group.Go(func() error { return b.put(ctx, p) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, p := range postings {
			if p.stored != nil {
				close(p.stored)
			}
		}
		return nil
	})
}

func (b *board) put(ctx context.Context, job posting) error {
	status, err := b.term.Draft(ctx, job.Status, job.Result)
	if err != nil {
		return err
	}
	id, state := job.Status.ID, status.State
	if state.Ended() && state != dag.Succeeded {
		job.Advances = nil
		// A document that was invalid has no spec, and nothing to retry.
		if again, err := resubmission(job.Spec); err == nil {
			if err := b.bus.KeepSubmission(ctx, id, again); err != nil {
				return err
			}
		}
	}
	// Cursors move before the job is seen to have ended, which voids its claims.
	// After a crash in between, replay brings the next leader here again.
	for _, advance := range job.Advances {
		data, err := b.data(ctx)
		if err == nil {
			err = data.AdvanceCursor(ctx, advance)
		}
		if err != nil {
			return err
		}
	}
	b.mu.Lock()
	revision := b.revisions[id]
	b.mu.Unlock()
	posted, err := b.term.PutStatus(ctx, status, revision)
	if err == nil && job.posted != nil {
		job.posted <- posted
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.revisions[id] = posted.Revision; state.Ended() {
		delete(b.revisions, id)
	}
	return err
}
