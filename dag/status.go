package dag

import "time"

// State is where a job or a stage stands.
type State string

// The states. Only a job is Queued, which it is until its first plan, and only
// a stage is Waiting or Skipped.
const (
	Queued    State = "queued"
	Waiting   State = "waiting"
	Running   State = "running"
	Skipped   State = "skipped"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether a job in this state is over.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled }

// JobStatus is a job as users see it.
type JobStatus struct {
	ID    JobID  `json:"id"`
	Name  string `json:"name"`
	Pool  string `json:"pool,omitempty"`
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Invalid says that the job failed because its document is not valid.
	Invalid bool `json:"invalid,omitempty"`
	// Waiting says why none of the job's tasks is running.
	Waiting   string        `json:"waiting,omitempty"`
	Submitted time.Time     `json:"submitted"`
	Ended     time.Time     `json:"ended,omitzero"`
	Stages    []StageStatus `json:"stages"`
	Columns   []Column      `json:"columns,omitempty"`
	Hosts     []string      `json:"hosts,omitempty"`
	Rejected  int64         `json:"rejected_rows,omitempty"`
	// FailedTasks lists the first MaxListedFailures tolerated failures.
	FailedTasks []FailedTask `json:"failed_tasks,omitempty"`
}

// MaxListedFailures bounds JobStatus.FailedTasks.
const MaxListedFailures = 1000

// StageStatus is one stage of a job.
type StageStatus struct {
	StageInfo
	State   State `json:"state"`
	Attempt int   `json:"attempt"`
	Done    int   `json:"done"`
	Running int   `json:"running"`
	// Failures counts failed attempts, and Tolerated the partitions given up on.
	Failures  int     `json:"failures,omitempty"`
	Tolerated int     `json:"tolerated,omitempty"`
	Metrics   Metrics `json:"metrics"`
}

// FailedTask is a partition that the job went on without.
type FailedTask struct {
	Stage     int    `json:"stage"`
	Partition int    `json:"partition"`
	Error     string `json:"error"`
}

// WorkerStatus is a worker as users see it.
type WorkerStatus struct {
	Worker
	// Running counts tasks in slots, and Queued those waiting behind them.
	Running, Queued int
	// Stored is the size of the worker's blocks in bytes.
	Stored             int64
	Draining, Excluded bool
}
