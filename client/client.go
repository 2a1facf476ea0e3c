// Package client submits jobs, watches them and reads their results. It needs no cgo.
package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ship"
)

type (
	// ID identifies a job.
	ID = dag.JobID
	// Status is where a job stands.
	Status = bus.Status
	// Options says how to reach an installation.
	Options = bus.Options
)

var (
	// ErrNoScheduler says that no scheduler answers, or that none ever ran there.
	ErrNoScheduler = bus.ErrNoScheduler
	// ErrNoJob says that there is no status for an id.
	ErrNoJob = bus.ErrNoStatus
)

// Job is what Submit sends.
type Job struct {
	// Document is YAML or JSON.
	Document []byte
	// Params overrides the document's defaults.
	Params map[string]string
	// Key, if set, makes it harmless to submit again within two minutes: the id of
	// the first job is returned.
	Key string
	// NoShipping leaves workers to find the `files` of steps in their own working
	// directory. Otherwise they are shipped from this process's.
	NoShipping bool
}

// JobError is the error of a job that ended without succeeding.
type JobError struct {
	Status Status
}

func (e *JobError) Error() string {
	s := e.Status
	switch {
	case s.State == dag.Cancelled:
		return fmt.Sprintf("job %d was cancelled: %s", s.ID, strings.TrimPrefix(s.Error, "cancelled "))
	case s.State.Ended():
		return fmt.Sprintf("job %d %s: %s", s.ID, s.State, s.Error)
	}
	return fmt.Sprintf("job %d is still %s", s.ID, s.State)
}

// Client is a connection to an installation. It is safe for concurrent use, and
// outlasts restarts of NATS and of the scheduler.
type Client struct {
	bus *bus.Bus
}

// Connect reaches an installation. What the options leave empty comes from the
// settings that the sluice command would use, so with none it finds the scheduler
// on this machine.
func Connect(ctx context.Context, o Options) (*Client, error) {
	settings, err := config.Load(nil)
	if err != nil {
		return nil, err
	}
	if o.Server == "" && o.Context == "" && o.DataDir == "" {
		o.Server, o.Context, o.DataDir = settings.NATS.Server, settings.NATS.Context, settings.DataDir
	}
	o.Prefix, o.Name = cmp.Or(o.Prefix, bus.Names(settings.NATS.Prefix)), cmp.Or(o.Name, "sluice client")
	b, err := bus.Dial(ctx, o)
	if err != nil {
		return nil, err
	}
	return New(b), nil
}

// New makes a client of a connection.
func New(b *bus.Bus) *Client { return &Client{bus: b} }

// Bus gives the connection, for use with package listener.
func (c *Client) Bus() *bus.Bus { return c.bus }

// Close ends the connection. Jobs go on.
func (c *Client) Close() { c.bus.Close() }

// Submit returns once the job is on disk. It is kept while no scheduler runs. A
// document that is not valid makes a job that fails.
func (c *Client) Submit(ctx context.Context, job Job) (ID, error) {
	files, err := c.ship(ctx, job)
	if err != nil {
		return 0, err
	}
	return c.bus.Submit(ctx, bus.Submission{Document: job.Document, Params: job.Params, ID: job.Key, Files: files})
}

func (c *Client) ship(ctx context.Context, j Job) (string, error) {
	// Most documents are spared a second parsing.
	if j.NoShipping || !bytes.Contains(j.Document, []byte("files")) {
		return "", nil
	}
	parsed, err := job.Parse(j.Document, j.Params)
	if err != nil {
		return "", nil //nolint:nilerr // The scheduler fails the job with the same error.
	}
	return ship.Send(ctx, c.bus, parsed)
}

// Run is Submit and then Wait.
func (c *Client) Run(ctx context.Context, job Job) (Status, error) {
	id, err := c.Submit(ctx, job)
	if err != nil {
		return Status{}, err
	}
	return c.Wait(ctx, id)
}

// Wait returns a job's last status, with a *JobError unless it succeeded. Ending
// ctx stops the waiting, not the job.
func (c *Client) Wait(ctx context.Context, id ID) (Status, error) { return c.Watch(ctx, id, nil) }

// Watch is Wait that shows each status to changed on the way.
func (c *Client) Watch(ctx context.Context, id ID, changed func(Status)) (Status, error) {
	status, err := c.bus.Watch(ctx, id, changed)
	if err == nil && status.State != dag.Succeeded {
		err = &JobError{Status: status}
	}
	return status, err
}

// firstStatus is how long Status waits for a job that may just have been submitted.
const firstStatus = 300 * time.Millisecond

// Status gives a job's latest status, or ErrNoJob.
func (c *Client) Status(ctx context.Context, id ID) (Status, error) {
	status, err := c.bus.Status(ctx, id)
	if errors.Is(err, ErrNoJob) {
		ctx, stop := context.WithTimeout(ctx, firstStatus)
		defer stop()
		_, _ = c.bus.Watch(ctx, id, func(first Status) { status, err = first, nil; stop() }) // it ends by being stopped
	}
	return status, err
}

// Jobs gives the status of the newest jobs, newest first, and at most limit of them.
func (c *Client) Jobs(ctx context.Context, limit int) ([]Status, error) {
	ids, err := c.bus.JobIDs(ctx)
	if err != nil {
		return nil, err
	}
	statuses := []Status{}
	for _, id := range ids[:min(len(ids), max(limit, 0))] {
		status, err := c.bus.Status(ctx, id)
		switch {
		case err == nil:
			statuses = append(statuses, status)
		case !errors.Is(err, ErrNoJob) && !errors.Is(err, bus.ErrMalformed):
			return nil, err
		}
	}
	return statuses, nil
}

// Cancel asks for a job to end. It does nothing to one that has.
func (c *Client) Cancel(ctx context.Context, id ID) error { return c.bus.Cancel(ctx, id) }

// Retry submits a failed or cancelled job again. The new job reuses whatever the
// old one finished, unless its input has changed.
func (c *Client) Retry(ctx context.Context, id ID) (ID, error) {
	status, err := c.Status(ctx, id)
	if err != nil {
		return 0, err
	}
	switch {
	case status.State != dag.Failed && status.State != dag.Cancelled:
		return 0, fmt.Errorf("only a failed or cancelled job can be retried, and the state of job %d is %s", id, status.State)
	case status.Invalid:
		return 0, fmt.Errorf("the document of job %d is not valid: correct it and submit it again", id)
	}
	submission, err := c.bus.KeptSubmission(ctx, id)
	if err != nil {
		return 0, fmt.Errorf("the document of job %d: %w", id, err)
	}
	return c.bus.Submit(ctx, submission)
}

// Cluster describes the scheduler and its workers.
func (c *Client) Cluster(ctx context.Context) (bus.Cluster, error) { return c.bus.Cluster(ctx) }

// Logs shows what a job's commands and functions have logged. With follow it goes
// on until the job ends.
func (c *Client) Logs(ctx context.Context, id ID, follow bool, show func(bus.LogChunk) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	finish := make(chan struct{})
	go func() {
		defer close(finish)
		if follow {
			_, _ = c.bus.Watch(ctx, id, nil) // whatever ends it also ends the reading
		}
	}()
	return c.bus.ReadLogs(ctx, id, finish, show)
}
