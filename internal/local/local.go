// Package local wires NATS, a scheduler and workers together in one process.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/bus/embedded"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/scheduler"
	"github.com/sluice/sluice/worker"
)

// Options configures a cluster.
type Options struct {
	// Dir holds the workers' blocks. Streams are kept in memory.
	Dir       string
	Scheduler scheduler.Options
	// Workers get their NATS, DataDir and Drain from the cluster.
	Workers []worker.Options
	Log     *slog.Logger
}

// Cluster is a running installation that opens no port.
type Cluster struct {
	*client.Client
	// Context ends when the cluster is closed, or with the error of a part that failed.
	Context context.Context

	stop               context.CancelCauseFunc
	stopWorkers        context.CancelFunc
	scheduler, workers sync.WaitGroup
	server             *embedded.Server
}

// drain is how long workers get to see killed tasks end, and to remove what those
// staged. Nothing will be there to do that later.
const drain = 5 * time.Second

var errClosed = errors.New("the cluster was closed")

// Start returns once every worker has joined.
func Start(ctx context.Context, o Options) (_ *Cluster, err error) {
	c := &Cluster{}
	if c.server, err = embedded.Start(embedded.Options{DataDir: o.Dir, Log: o.Log}); err != nil {
		return nil, err
	}
	nats := c.server.Connect(bus.Options{Log: o.Log})
	b, err := bus.Dial(ctx, nats)
	if err != nil {
		c.server.Close()
		return nil, err
	}
	c.Client = client.New(b)
	c.Context, c.stop = context.WithCancelCause(context.WithoutCancel(ctx))

	var working context.Context
	working, c.stopWorkers = context.WithCancel(c.Context)

	var leading sync.Once
	o.Scheduler.Storage.InMemory, o.Scheduler.Storage.Replicas = true, 1
	o.Scheduler.Leading = func(bool) {
		leading.Do(func() {
			for _, w := range o.Workers {
				w.NATS, w.DataDir, w.Drain = nats, o.Dir, drain
				c.workers.Go(func() { c.check("worker", worker.Run(working, w)) })
			}
		})
	}
	c.scheduler.Go(func() { c.check("scheduler", scheduler.Run(c.Context, b, o.Scheduler)) })
	if err := c.awaitWorkers(ctx, len(o.Workers)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// check ends the cluster if one of its parts has failed.
func (c *Cluster) check(part string, err error) {
	if err != nil {
		c.stop(fmt.Errorf("%s: %w", part, err))
	}
}

func (c *Cluster) awaitWorkers(ctx context.Context, n int) error {
	for {
		if cluster, err := c.Cluster(ctx); err == nil && len(cluster.Workers) == n {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.Context.Done():
			return context.Cause(c.Context)
		case <-time.After(time.Millisecond):
		}
	}
}

// Close stops every part and waits for it.
func (c *Cluster) Close() {
	c.stopWorkers()
	c.workers.Wait()
	c.stop(errClosed)
	c.scheduler.Wait()
	c.workers.Wait() // those that a slow scheduler started meanwhile
	c.Client.Close()
	c.server.Close()
}
