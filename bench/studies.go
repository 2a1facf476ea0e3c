package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/rig"
)

// studies measure what is not the time of one job. Each prints its own lines.
var studies = map[string]func(context.Context, *cluster) error{"history": history, "soak": soak, "notice": notice}

func study(ctx context.Context, s settings, bin, name string) (err error) {
	c, err := newCluster(s, bin)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close(err != nil)) }()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	if err := c.start(ctx); err != nil {
		return err
	}
	return studies[name](ctx, c)
}

// expect runs a job and checks its rows.
func (c *cluster) expect(ctx context.Context, document, rows string) error {
	result, err := c.submit(ctx, client.Job{Document: []byte(document)})
	if err == nil && string(result.rows) != rows {
		err = fmt.Errorf("%s\ngave %q instead of %q", document, result.rows, rows)
	}
	return err
}

const emptyJob = "{reuse: false, steps: [{range: 1}, {call: nothing}]}"

// history shows what finished jobs cost: memory, the log's size, and the time from
// starting a killed scheduler again to its answering.
func history(ctx context.Context, c *cluster) error {
	done := 0
	for _, jobs := range []int{1000, 10_000, 100_000} {
		group, running := errgroup.WithContext(ctx)
		for group.SetLimit(64); done < jobs && running.Err() == nil; done++ {
			group.Go(func() error { return c.expect(running, emptyJob, "") })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		before := c.footprint(ctx)
		c.scheduler.Kill()
		start := time.Now()
		if err := errors.Join(c.addScheduler(), c.awaitWorkers(ctx)); err != nil {
			return err
		}
		fmt.Printf("%d jobs: %s; restarted in %s with %d MiB\n", jobs, before, time.Since(start).Round(time.Millisecond), usage(c.scheduler).rss>>20)
	}
	return nil
}

// soak runs a mix of jobs for ten minutes, and shows each minute what the processes hold.
func soak(ctx context.Context, c *cluster) error {
	mix := [][2]string{
		{emptyJob, ""},
		{"{reuse: false, steps: [{range: 500, partitions: 500}, {call: nothing}]}", ""},
		{"{reuse: false, steps: [{range: 200000, partitions: 4}, {aggregate: count(*) AS c, by: n % 1000 AS k}, {aggregate: sum(c) AS n}]}", "{\"n\":200000}\n"},
		{"{steps: [{range: 1000, partitions: 2}, {run: echo hello >&2; cat, checkpoint: true}, {aggregate: count(*) AS n}]}", "{\"n\":1000}\n"},
		{fmt.Sprintf("{steps: [{range: 1000, partitions: 2}, {id: w, write: %s, mode: overwrite}, {select: rows}]}", c.out()), "{\"rows\":1000}\n"},
	}
	for minute := 1; minute <= 10; minute++ {
		var group errgroup.Group
		end := time.Now().Add(time.Minute)
		for _, job := range mix {
			group.Go(func() (err error) {
				for err == nil && time.Now().Before(end) {
					err = c.expect(ctx, job[0], job[1])
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		fmt.Printf("minute %d: %s\n", minute, c.footprint(ctx))
	}
	return nil
}

// notice times how long the loss of a worker, and with -nats of the leader, goes unnoticed.
func notice(ctx context.Context, c *cluster) error {
	timed := func(what string, victim *rig.Process, signal syscall.Signal, noticed func(bus.Cluster) bool) error {
		// A leader is lenient just after taking over, so let that pass.
		time.Sleep(3 * time.Second)
		start := time.Now()
		victim.Signal(signal)
		err := rig.Await(ctx, what, func() bool {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			cluster, err := c.Cluster(ctx)
			return err == nil && noticed(cluster)
		})
		fmt.Printf("%s: %s\n", what, time.Since(start).Round(10*time.Millisecond))
		return err
	}
	err := errors.Join(
		timed("killed worker", c.workers[0], syscall.SIGKILL, func(now bus.Cluster) bool { return len(now.Workers) == 1 }),
		timed("frozen worker", c.workers[1], syscall.SIGSTOP, func(now bus.Cluster) bool { return len(now.Workers) == 0 }),
	)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		if err != nil || c.natsNodes == 0 {
			break
		}
		leader := c.scheduler
		before, asked := c.Cluster(ctx)
		err = errors.Join(asked, c.addScheduler(),
			timed(fmt.Sprintf("leader %s, until the standby leads", signal), leader, signal, func(now bus.Cluster) bool { return now.Term > before.Term }))
	}
	return err
}

type resources struct{ rss, threads, files int }

func usage(p *rig.Process) (r resources) {
	if proc, err := procfs.NewProc(p.PID()); err == nil {
		stat, _ := proc.Stat() // zero on failure
		r.files, _ = proc.FileDescriptorsLen()
		r.rss, r.threads = stat.ResidentMemory(), stat.NumThreads
	}
	return r
}

// footprint describes what the scheduler, a worker and the log hold.
func (c *cluster) footprint(ctx context.Context) string {
	var log, objects uint64
	for name, size := range map[string]*uint64{c.Bus().Names.LogStream(): &log, "OBJ_" + c.Bus().Names.ObjectBucket(): &objects} {
		if stream, err := c.Bus().JS.Stream(ctx, name); err == nil {
			*size = stream.CachedInfo().State.Bytes
		}
	}
	entries := 0
	_ = filepath.WalkDir(filepath.Join(c.state(), "workers"), func(string, fs.DirEntry, error) error { entries++; return nil }) // it cannot fail
	cluster, _ := c.Cluster(ctx)                                                                                                // zero on failure
	s, w := usage(c.scheduler), usage(c.workers[0])
	return fmt.Sprintf("scheduler %d MiB, %d goroutines, %d open files; worker %d MiB, %d threads, %d open files; %d entries on workers' disks; log %d KiB, objects %d KiB",
		s.rss>>20, cluster.Goroutines, s.files, w.rss>>20, w.threads, w.files, entries, log>>10, objects>>10)
}
