package scheduler

import (
	"fmt"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

// maxShownDocument is the size of the largest document that job_started carries.
const maxShownDocument = 64 << 10

// noticeEvent gives the event for a job, stage or worker notice.
func noticeEvent(action dag.Action) bus.Event {
	switch a := action.(type) {
	case dag.JobStarted:
		return bus.Event{Type: bus.JobStarted, Job: a.Job, Name: a.Name, Submitted: a.Submitted, Stages: a.Stages, Document: shownDocument(a.Spec)}
	case dag.JobPlanned:
		return bus.Event{Type: bus.JobPlanned, Job: a.Job, Stages: a.Stages}
	case dag.JobEnded:
		s := a.Status
		return bus.Event{Type: bus.JobEnded, Job: s.ID, Name: s.Name, Submitted: s.Submitted, Outcome: string(s.State), Error: s.Error}
	case dag.StageSubmitted:
		return bus.Event{Type: bus.StageSubmitted, Job: a.Job, Stage: a.Stage.ID, Steps: a.Stage.Steps, StageAttempt: &a.Attempt, Count: uint64(a.Missing)}
	case dag.StageCompleted:
		return bus.Event{
			Type: bus.StageCompleted, Job: a.Job, Stage: a.Stage.ID, Steps: a.Stage.Steps, StageAttempt: &a.Attempt,
			Outcome: string(a.State), Error: a.Error, Metrics: &a.Metrics,
		}
	case dag.StageSkipped:
		return bus.Event{Type: bus.StageSkipped, Job: a.Job, Stage: a.Stage.ID, Steps: a.Stage.Steps}
	case dag.WorkerAdded:
		return bus.Event{Type: bus.WorkerAdded, Worker: a.Worker.Name, Host: a.Worker.Host, Count: uint64(a.Worker.Slots)}
	case dag.WorkerRemoved:
		return bus.Event{Type: bus.WorkerRemoved, Worker: a.Worker.Name, Host: a.Worker.Host, Reason: a.Reason}
	}
	panic(fmt.Sprintf("no event for %T", action))
}

func shownDocument(spec []byte) string {
	var s job.Submission
	if len(spec) > maxShownDocument || bus.Unmarshal(spec, &s) != nil {
		return ""
	}
	return job.Redact(s.Document)
}

// taskEvent gives an attempt's task_started.
func taskEvent(t *dag.TaskInfo) bus.Event {
	numbers := [...]int{t.StageAttempt, t.Partition, t.Number} // one allocation for three pointers
	return bus.Event{
		Type: bus.TaskStarted, Job: t.Job, Stage: t.StageID, Task: t.Attempt.String(),
		StageAttempt: &numbers[0], Partition: &numbers[1], Attempt: &numbers[2],
		Worker: t.Worker, Host: t.Host, Locality: t.Locality, Speculative: t.Speculative,
	}
}
