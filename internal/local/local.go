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
	// Workers get their NATS and DataDir from the cluster.
	Workers []worker.Options
	Log     *slog.Logger
}

// Cluster is a running installation that opens no port.
type Cluster struct {
	*client.Client
	// Context ends when the cluster is closed, or with the error of a part that failed.
	Context context.Context

	stop   context.CancelCauseFunc
	parts  sync.WaitGroup
	server *embedded.Server
}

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

	var leading sync.Once
	o.Scheduler.Storage.InMemory, o.Scheduler.Storage.Replicas = true, 1
	o.Scheduler.Leading = func(bool) {
		leading.Do(func() {
			for _, w := range o.Workers {
				w.NATS, w.DataDir = nats, o.Dir
				c.run("worker", func() error { return worker.Run(c.Context, w) })
			}
		})
	}
	c.run("scheduler", func() error { return scheduler.Run(c.Context, b, o.Scheduler) })
	if err := c.awaitWorkers(ctx, len(o.Workers)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) run(name string, part func() error) {
	c.parts.Go(func() {
		if err := part(); err != nil {
			c.stop(fmt.Errorf("%s: %w", name, err))
		}
	})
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
	c.stop(errClosed)
	c.parts.Wait()
	c.Client.Close()
	c.server.Close()
}
