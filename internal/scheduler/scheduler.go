// Package scheduler runs package dag on the bus. One goroutine owns the state: it
// takes facts from the log, applies them, and hands what follows to other
// goroutines, which do all the waiting.
//
//	log ─▶ feed ─▶ loop ─┬─▶ roster   ─▶ orders to workers
//	                     ├─▶ journal  ─▶ event stream
//	                     ├─▶ board    ─▶ status bucket
//	                     ├─▶ verdicts ─▶ log
//	                     └─▶ compactor ▶ snapshot, then trim
//
// Nothing is flushed on the way out, and nothing needs to be: the next leader
// replays the log from the last snapshot and stores whatever is missing.
package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// Options configures a scheduler.
type Options struct {
	Storage bus.Storage
	DAG     dag.Config
	// WorkerTimeout is how long a worker may leave pings unanswered.
	WorkerTimeout time.Duration
	// Holder names this scheduler in the lease. One that is restarted under the
	// same name need not wait for its own lease to expire. The default is random.
	Holder string
	// SnapshotEvery is the number of facts between snapshots. Zero means a default.
	SnapshotEvery int
	// Data, if set, leads to another NATS, which holds the jobs' cursors.
	Data func(context.Context) (*bus.Bus, error)
	// Leading, if set, is told when this scheduler starts and stops leading.
	Leading func(bool)
}

// Run stands by, and leads whenever it can, until ctx ends.
func Run(ctx context.Context, b *bus.Bus, o Options) error {
	o.Holder = cmp.Or(o.Holder, rand.Text())
	o.SnapshotEvery = cmp.Or(o.SnapshotEvery, defaultSnapshotEvery)
	for {
		err := campaign(ctx, b, o)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // being stopped is the normal way to end
		}
		if !errors.Is(err, bus.ErrDeposed) && !errors.Is(err, bus.ErrLogLost) {
			return err
		}
		b.Log.Warn("starting over", "reason", err)
	}
}

// campaign waits for the lease and then leads for one term.
func campaign(ctx context.Context, b *bus.Bus, o Options) error {
	identity, err := b.Provision(ctx, o.Storage)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	var guards sync.WaitGroup
	guards.Go(func() { stop(b.GuardLog(ctx, identity)) })
	lease, err := b.Acquire(ctx, o.Holder, func() { b.Log.Info("standing by: another scheduler leads") })
	if err == nil {
		guards.Go(func() { stop(lease.Keep(ctx, o.Storage.Lease/4)) })
		err = lead(ctx, b, identity, o)
	}
	stop(err)
	guards.Wait()
	return context.Cause(ctx)
}
