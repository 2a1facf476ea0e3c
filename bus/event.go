package bus

import (
	"time"

	"github.com/sluice/sluice/dag"
)

// EventType says what an event reports. Each [dag.RemarkKind] is one too.
type EventType string

// The types of event.
const (
	JobStarted     EventType = "job_started"
	JobPlanned     EventType = "job_planned"
	JobEnded       EventType = "job_ended"
	StageSubmitted EventType = "stage_submitted"
	StageCompleted EventType = "stage_completed"
	StageSkipped   EventType = "stage_skipped"
	TaskStarted    EventType = "task_started"
	TaskEnded      EventType = "task_ended"
	WorkerAdded    EventType = "worker_added"
	WorkerRemoved  EventType = "worker_removed"
	LeaderChanged  EventType = "leader_changed"
	// EventsDropped is made by a listener's own process, in place of the Count
	// events that it missed. Its Seq is that of the last of them.
	EventsDropped EventType = "events_dropped"
)

// Event is one thing that happened. Fields are set where they apply.
type Event struct {
	// Seq counts events from one, without gaps.
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	Type EventType `json:"type"`
	Job  dag.JobID `json:"job,omitempty"`

	Stage        int      `json:"stage,omitempty"`
	StageAttempt *int     `json:"stage_attempt,omitempty"`
	Steps        []string `json:"steps,omitempty"`

	// Task is the id that pairs a task_started with its task_ended.
	Task        string       `json:"task,omitempty"`
	Partition   *int         `json:"partition,omitempty"`
	Attempt     *int         `json:"attempt,omitempty"`
	Worker      string       `json:"worker,omitempty"`
	Host        string       `json:"host,omitempty"`
	Locality    dag.Locality `json:"locality,omitempty"`
	Speculative bool         `json:"speculative,omitempty"`

	// Outcome is a [dag.TaskOutcome] for a task, and otherwise a [dag.State].
	Outcome string       `json:"outcome,omitempty"`
	Error   string       `json:"error,omitempty"`
	Metrics *dag.Metrics `json:"metrics,omitempty"`
	// Reason explains worker_removed and remarks.
	Reason string `json:"reason,omitempty"`
	// Count is the events dropped, the tasks that a submitted stage has to run,
	// the slots of an added worker, or the term of a new leader.
	Count uint64 `json:"count,omitempty"`

	// Name is on job_started and job_ended, as is Submitted.
	Name      string    `json:"name,omitempty"`
	Submitted time.Time `json:"submitted,omitzero"`
	// Document is on job_started, with the values of `env` hidden.
	Document string `json:"document,omitempty"`
	// Stages is on job_started and job_planned.
	Stages []dag.StageInfo `json:"stages,omitempty"`
}

// EventBatch is one message of the event stream.
type EventBatch struct {
	// Term is the writer's.
	Term   uint64
	Covers Progress
	// Events is never empty.
	Events []Event
}

// Progress says how much of the log the events so far account for: every fact
// before Fact, and the first Notices job, stage and worker events of that one.
type Progress struct {
	Fact    uint64
	Notices int
}
