// Package worker runs tasks. A program with Go functions of its own registers
// them and calls [Main], and is then a worker like any other.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/blocks"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/remote"
	"github.com/sluice/sluice/internal/ship"
	"github.com/sluice/sluice/tracker"
)

// choreStations is how many plan and commit tasks run at once, beside the slots.
const choreStations = 2

// errNewLog says that the installation's streams were deleted and made again.
var errNewLog = errors.New("the scheduler has a new log")

// worker is one incarnation.
type worker struct {
	Options
	self   dag.Worker
	bus    *bus.Bus
	log    *slog.Logger
	blocks *blocks.Store
	// replaces is the incarnation that had the folder before.
	replaces tracker.WorkerID

	// ctx is the parent of all the worker's activity, which background counts.
	ctx        context.Context
	background sync.WaitGroup
	// reportable is signalled when there may be something to report.
	reportable chan struct{}
	dismissed  chan struct{}

	mu            sync.Mutex
	slots, chores lane
	session
	// led is when the leader was last heard, even if it had yet to learn of the session.
	led time.Time
	// finished and migrated wait to be reported.
	finished []dag.Completion
	migrated []tracker.Block
}

// Run serves an installation until ctx ends, and then drains. It waits for NATS
// and for a scheduler, and outlasts their restarts.
func Run(ctx context.Context, o Options) error {
	o, err := o.withDefaults()
	if err != nil {
		return err
	}
	home, err := claimHome(o.DataDir, o.Name, o.Host)
	if err != nil {
		return err
	}
	o.Name = home.name
	for err = errNewLog; errors.Is(err, errNewLog); {
		err = incarnate(ctx, o, home)
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil
	}
	return errors.Join(err, home.clearScratch(), home.lock.Close())
}

// incarnate serves one log.
func incarnate(ctx context.Context, o Options, home *home) error {
	o.NATS.Wait, o.NATS.Name = true, "sluice worker "+o.Name
	control, err := bus.Dial(ctx, o.NATS)
	if err != nil {
		return err
	}
	defer control.Close()
	// Blocks have a connection of their own, so that they never delay an order.
	o.NATS.Name += " (blocks)"
	bulk, err := bus.Dial(ctx, o.NATS)
	if err != nil {
		return err
	}
	defer bulk.Close()

	var welcome bus.Welcome
	if err := control.Retry(ctx, "find a scheduler", func(ctx context.Context) (err error) {
		welcome, err = control.Knock(ctx)
		return err
	}); err != nil {
		return err
	}
	dir, err := home.prepare(welcome.Log)
	if err != nil {
		return err
	}
	w := newWorker(o, control, bulk, home.dir, dir)
	w.replaces = home.succeed(w.self.ID)
	if w.blocks, err = blocks.Open(bulk, w.self.ID, dir); err != nil {
		return err
	}
	return w.serve(ctx, welcome)
}

func newWorker(o Options, b, bulk *bus.Bus, home, blocks string) *worker {
	w := &worker{Options: o, bus: b, log: b.Log, reportable: make(chan struct{}, 1), dismissed: make(chan struct{}, 1)}
	// A quarter of the memory is left for chores, and for what DuckDB does not count.
	settings := engine.Options{
		Memory: o.Memory / 4 * 3 / int64(o.Slots), Roots: o.Roots, Registry: o.Registry,
		AllowCommands: o.AllowCommands, Worker: o.Name, Host: o.Host,
		Remote: &remote.Stores{Own: bulk, Data: o.Data}, Files: &ship.Cache{Bus: bulk, Dir: filepath.Join(home, "files")},
	}
	if !o.Unconfined {
		settings.DataDir = o.DataDir
	}
	for i := range o.Slots + choreStations {
		lane := &w.slots
		if i >= o.Slots {
			lane = &w.chores
		}
		settings.Scratch = filepath.Join(home, fmt.Sprintf("scratch-%d", i))
		lane.add(&station{engine: engine.New(settings), in: settings.Scratch + "-in", out: settings.Scratch + "-out"})
	}
	w.self = dag.Worker{
		ID: tracker.WorkerID(rand.Text()[:16]), Name: o.Name, Host: o.Host, Rack: o.Labels["rack"], Slots: o.Slots,
		Offers: engine.Offers(settings), Catalog: engine.Catalog(o.Registry), Dir: blocks, Memory: o.Memory, DiskBudget: o.Disk,
	}
	for _, key := range slices.Sorted(maps.Keys(o.Labels)) {
		w.self.Offers = append(w.self.Offers, "label "+key+"="+o.Labels[key])
	}
	return w
}

// serve takes orders until stop ends and the worker has drained.
func (w *worker) serve(stop context.Context, welcome bus.Welcome) error {
	ctx, halt := context.WithCancel(context.WithoutCancel(stop))
	defer halt()
	w.ctx = ctx
	serving.Add(1)
	defer serving.Add(-1)
	if err := w.bus.ReceiveOrders(ctx, w.self.ID, vitals, w.receive); err != nil {
		return err
	}
	w.log.Info("worker ready", "worker", w.Name, "host", w.Host, "slots", w.Slots)
	w.mu.Lock()
	w.rejoin(welcome.Term)
	w.mu.Unlock()
	var reporter sync.WaitGroup
	reporter.Go(w.report)

	err := w.stayInTouch(stop, welcome.Log)
	w.Connected(false)
	if err == nil && w.Drain > 0 {
		w.drain()
	}

	w.mu.Lock()
	halt() // under the lock, so that receive starts nothing after it
	w.mu.Unlock()
	w.background.Wait()
	reporter.Wait()
	if err == nil {
		w.leave()
	}
	return errors.Join(err, w.slots.close(), w.chores.close())
}

// signal leaves a token in a channel of capacity one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
