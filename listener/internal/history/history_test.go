package history

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

var submitted = time.Unix(1000, 0)

func taskEvent(kind bus.EventType, id int, at time.Duration, outcome dag.TaskOutcome) *bus.Event {
	return &bus.Event{Time: submitted.Add(at), Type: kind, Job: 1, Stage: 1, Task: strconv.Itoa(id), Partition: &id, Worker: "w", Outcome: string(outcome)}
}

func TestTasksBeyondTheLimitAreCountedAndAFailureIsStillKept(t *testing.T) {
	j := newJob(dag.JobStatus{ID: 1, Submitted: submitted}, 0)
	j.attempts = make([]attempt, maxTasks-1, maxTasks)
	for id, outcome := range []dag.TaskOutcome{dag.TaskSucceeded, dag.TaskSucceeded, dag.TaskFailed} {
		j.apply(taskEvent(bus.TaskStarted, id, 0, ""))
		j.apply(taskEvent(bus.TaskEnded, id, time.Second, outcome))
	}
	if o := j.Overview(); len(j.attempts) != maxTasks || o.Omitted != 2 || o.Failure == nil || o.Failure.Partition != 2 {
		t.Errorf("holds %d attempts, with %+v", len(j.attempts), o)
	}
}

// A worker with two slots reports three more tasks that it ran unannounced.
func TestTasksReportedInAGroupAddNoLanes(t *testing.T) {
	j := newJob(dag.JobStatus{ID: 1, Submitted: submitted}, 0)
	j.apply(taskEvent(bus.TaskStarted, 0, 0, ""))
	j.apply(taskEvent(bus.TaskStarted, 1, 0, ""))
	for id := 2; id < 5; id++ {
		j.apply(taskEvent(bus.TaskStarted, id, time.Second, ""))
		j.apply(taskEvent(bus.TaskEnded, id, 2*time.Second, dag.TaskSucceeded))
	}
	j.apply(taskEvent(bus.TaskEnded, 0, 2*time.Second, dag.TaskSucceeded))
	j.apply(taskEvent(bus.TaskEnded, 1, 2*time.Second, dag.TaskSucceeded))
	if lanes := j.Timeline(1, 0, 0).Workers[0].Lanes; len(lanes) != 2 {
		t.Errorf("got the lanes %+v", lanes)
	}
}

func TestAFailureShowsThroughMergedTasks(t *testing.T) {
	j := newJob(dag.JobStatus{ID: 1, Submitted: submitted}, 0)
	for id, outcome := range []dag.TaskOutcome{dag.TaskSucceeded, dag.TaskKilled, dag.TaskFailed, dag.TaskSucceeded} {
		j.apply(taskEvent(bus.TaskStarted, id, time.Duration(id), ""))
		j.apply(taskEvent(bus.TaskEnded, id, time.Duration(id+1), outcome))
	}
	if bars := j.Timeline(1, 0, time.Hour).Workers[0].Lanes[0]; len(bars) != 1 || bars[0].Count != 4 || bars[0].Outcome != "failed" || bars[0].Partition != 2 {
		t.Errorf("got the bars %+v", bars)
	}
}

func TestTheCacheIsBoundedInJobsAndInTasks(t *testing.T) {
	c := NewCache(nil)
	job := func(id dag.JobID, tasks ...int) dag.JobStatus {
		status := dag.JobStatus{ID: id}
		for i, n := range tasks {
			status.Stages = append(status.Stages, dag.StageStatus{StageInfo: dag.StageInfo{ID: i + 1, Tasks: n}})
		}
		return status
	}
	first := c.entry(job(1, 10), 0)
	for id := range dag.JobID(100) {
		c.entry(job(id+2, 10), 0)
		if c.entry(job(1, 10), 1) != first {
			t.Fatal("the job in use was evicted")
		}
	}
	if len(c.entries) != maxJobs {
		t.Errorf("holds %d small jobs", len(c.entries))
	}
	large := job(200, maxTasks, 10)
	if c.entry(large, 0) == c.entry(large, 2) || len(c.entries) != 2 {
		t.Errorf("holds %d entries, want a large job and its last stage apart", len(c.entries))
	}
}
