package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

const (
	// A cache keeps the jobs that were asked for last, up to maxJobs, or until they
	// hold maxTasks attempts between them.
	maxJobs = 32
	// patience is how long a reader waits for a replay before it takes what there is.
	patience = 800 * time.Millisecond
	// replayTimeout ends a replay that NATS does not serve. The next one goes on from there.
	replayTimeout = time.Minute
	// clockSkew allows for the clocks of a NATS cluster.
	clockSkew = time.Second
)

var errComplete = errors.New("the history is complete")

// Cache holds the histories that people are looking at, in bounded memory.
type Cache struct {
	bus     *bus.Bus
	replays sync.WaitGroup

	mu sync.Mutex
	// entries ends with the one used last.
	entries []*entry
	closed  bool
}

// key tells apart jobs of one id in installations that replaced each other.
type key struct {
	job       dag.JobID
	submitted int64
	only      int
}

type entry struct {
	key key
	// weight is the attempts that the job has, or is expected to have.
	weight atomic.Int64
	// feed belongs to the replay that is under way.
	feed *bus.EventFeed

	mu  sync.Mutex
	job *Job
	// caughtUp closes when the latest replay ends, which cancel brings about.
	caughtUp chan struct{}
	cancel   context.CancelFunc
	evicted  bool
}

// NewCache makes an empty cache.
func NewCache(b *bus.Bus) *Cache { return &Cache{bus: b} }

// Close ends the replays that are under way.
func (c *Cache) Close() {
	c.mu.Lock()
	for _, e := range c.entries {
		e.evict()
	}
	c.entries, c.closed = nil, true
	c.mu.Unlock()
	c.replays.Wait()
}

// Read brings a job's history up to date and lends it to read. If stage is not
// zero, only that stage's tasks are needed.
func (c *Cache) Read(ctx context.Context, status dag.JobStatus, stage int, read func(*Job)) {
	e := c.entry(status, stage)
	select {
	case <-c.refresh(e, status):
	case <-time.After(patience):
	case <-ctx.Done():
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.job.now = time.Since(status.Submitted)
	read(e.job)
}

func (c *Cache) entry(status dag.JobStatus, stage int) *entry {
	k := key{job: status.ID, submitted: status.Submitted.UnixNano()}
	expected := countTasks(status, 0)
	if stage != 0 && expected > maxTasks/2 { // the whole job may not fit
		k.only, expected = stage, countTasks(status, stage)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var e *entry
	if i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.key == k }); i >= 0 {
		e = c.entries[i]
		c.entries = slices.Delete(c.entries, i, i+1)
	} else {
		e = &entry{key: k, job: newJob(status, k.only), evicted: c.closed}
		e.job.attempts = make([]attempt, 0, min(expected, maxTasks))
	}
	e.weigh(min(expected, maxTasks))
	c.entries = append(c.entries, e)
	c.trim()
	return e
}

// trim evicts the entries used longest ago. It spares the last two, which one
// page may need: a job, and one of its stages.
func (c *Cache) trim() {
	var weight int64
	for _, e := range c.entries {
		weight += e.weight.Load()
	}
	for len(c.entries) > maxJobs || len(c.entries) > 2 && weight > maxTasks {
		weight -= c.entries[0].weight.Load()
		c.entries[0].evict()
		c.entries = slices.Delete(c.entries, 0, 1)
	}
}

func countTasks(status dag.JobStatus, only int) (n int) {
	for _, s := range status.Stages {
		if s.State != dag.Skipped && (only == 0 || s.ID == only) {
			n += s.Tasks + s.Failures
		}
	}
	return n
}

func (e *entry) weigh(attempts int) { e.weight.Store(max(e.weight.Load(), int64(attempts))) }

func (e *entry) evict() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.evicted = true; e.cancel != nil {
		e.cancel()
	}
}

// refresh starts a replay unless one is under way, or none is needed. The replay
// outlives the request, so a long one is not begun again by each.
func (c *Cache) refresh(e *entry, status dag.JobStatus) <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.job.status.State.Ended() {
		e.job.status = status
	}
	if e.job.loading || e.job.complete() || e.evicted {
		return e.caughtUp
	}
	ctx, cancel := context.WithTimeout(context.Background(), replayTimeout)
	caughtUp := make(chan struct{})
	e.job.loading, e.caughtUp, e.cancel = true, caughtUp, cancel
	c.replays.Go(func() {
		defer close(caughtUp)
		defer cancel()
		if err := e.replay(ctx, c.bus, status.Submitted); err != nil && !errors.Is(err, errComplete) && ctx.Err() == nil {
			c.bus.Log.Warn("cannot replay a job's events", "job", status.ID, "error", err)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.job.loading = false
	})
	return caughtUp
}

func (e *entry) replay(ctx context.Context, b *bus.Bus, submitted time.Time) error {
	if e.feed == nil {
		before, err := b.LastEventBefore(ctx, submitted.Add(-clockSkew))
		if err != nil {
			return err
		}
		feed, err := b.OpenFeed(ctx, before)
		if err != nil {
			return err
		}
		e.mu.Lock()
		e.feed, e.job.headless = feed, before.IsZero() && (feed.Position.IsZero() || feed.Position.Seq > 0)
		e.mu.Unlock()
	}
	return e.feed.CatchUp(ctx, e.apply)
}

func (e *entry) apply(events []bus.Event) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer func() { e.weigh(len(e.job.attempts)) }()
	for i := range events {
		if e.job.apply(&events[i]); e.job.complete() {
			e.job.forgetOpen()
			return errComplete
		}
	}
	return nil
}
