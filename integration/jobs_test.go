package integration

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/listener"
)

// jobs is a client that fails its test.
type jobs struct {
	t *testing.T
	*client.Client
}

// submit takes parameters as keys and values in turn.
func (j jobs) submit(document string, params ...string) client.ID {
	j.t.Helper()
	job := client.Job{Document: []byte(document), Params: map[string]string{}}
	for i := 0; i < len(params); i += 2 {
		job.Params[params[i]] = params[i+1]
	}
	id, err := j.Submit(bounded(j.t), job)
	check(j.t, err)
	return id
}

// end gives a job's last status, however it ended.
func (j jobs) end(id client.ID) client.Status {
	j.t.Helper()
	status, err := j.Wait(bounded(j.t), id)
	if _, ended := errors.AsType[*client.JobError](err); err != nil && !ended {
		j.t.Fatalf("%v; the last status was %+v", err, status)
	}
	return status
}

// rows gives the result of a job that must succeed, as JSON Lines.
func (j jobs) rows(id client.ID) string {
	j.t.Helper()
	var rows strings.Builder
	check(j.t, j.WriteResult(bounded(j.t), j.end(id), &rows))
	return rows.String()
}

// failure gives the error of a job that must fail.
func (j jobs) failure(id client.ID) string {
	j.t.Helper()
	status := j.end(id)
	equal(j.t, "state", status.State, "failed")
	return status.Error
}

// awaitStatus returns the first status for which a condition holds.
func (j jobs) awaitStatus(id client.ID, what string, holds func(client.Status) bool) (status client.Status) {
	j.t.Helper()
	await(j.t, what, func() bool {
		var err error
		if status, err = j.Bus().Status(j.t.Context(), id); err == nil && status.State.Ended() && !holds(status) {
			j.t.Fatalf("the job ended before %s: %+v", what, status)
		}
		return err == nil && holds(status)
	})
	return status
}

func (j jobs) awaitWorkers(n int) {
	j.t.Helper()
	await(j.t, "workers", func() bool {
		cluster, err := j.Cluster(j.t.Context())
		return err == nil && len(cluster.Workers) == n
	})
}

// events gives all events, once a job's job_ended is among them.
func (j jobs) events(id client.ID) (events []bus.Event) {
	j.t.Helper()
	ctx := bounded(j.t)
	hub := listener.New(j.Bus(), listener.Options{Until: listener.JobEnded(id)}, listener.Func(func(_ context.Context, e bus.Event) error {
		events = append(events, e)
		return nil
	}))
	check(j.t, errors.Join(hub.Run(ctx), ctx.Err()))
	return events
}

// checkEvents verifies what the event stream promises of a job, whatever died.
func (j jobs) checkEvents(id client.ID) []bus.Event {
	j.t.Helper()
	// An attempt that lost to its copy may end after the job has.
	var events []bus.Event
	await(j.t, "every task to end", func() bool {
		events = j.events(id)
		count := func(kind bus.EventType) int {
			return countEvents(events, func(e bus.Event) bool { return e.Job == id && e.Type == kind })
		}
		return count(bus.TaskEnded) >= count(bus.TaskStarted)
	})
	counts, open := map[bus.EventType]int{}, map[string]bool{}
	for i, e := range events {
		equal(j.t, "seq", e.Seq, uint64(i+1))
		if e.Job != id {
			continue
		}
		if counts[e.Type]++; counts[bus.JobStarted] == 0 {
			j.t.Errorf("%s comes before job_started", e.Type)
		}
		if started := e.Type == bus.TaskStarted; started || e.Type == bus.TaskEnded {
			if open[e.Task] == started {
				j.t.Errorf("event %d, %s of task %s, is out of turn", e.Seq, e.Type, e.Task)
			}
			open[e.Task] = started
		}
	}
	equal(j.t, "job_started events", counts[bus.JobStarted], 1)
	equal(j.t, "job_ended events", counts[bus.JobEnded], 1)
	equal(j.t, "task_ended events", counts[bus.TaskEnded], counts[bus.TaskStarted])
	equal(j.t, "stage_completed events", counts[bus.StageCompleted], counts[bus.StageSubmitted])
	return events
}

func countEvents(events []bus.Event, matches func(bus.Event) bool) (n int) {
	for _, e := range events {
		if matches(e) {
			n++
		}
	}
	return n
}

func stageStates(status client.Status) string {
	var states []string
	for _, stage := range status.Stages {
		states = append(states, string(stage.State))
	}
	return strings.Join(states, " ")
}
