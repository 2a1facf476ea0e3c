package dag

import "time"

// Notices are the actions that tell listeners what happened. Job and stage
// notices, WorkerAdded and WorkerRemoved come only from facts. Plan and commit
// tasks have none.

// JobStarted comes once per job: with its first plan, or just before JobEnded
// if it never had one.
type JobStarted struct {
	Job        JobID
	Name, Pool string
	Submitted  time.Time
	Spec       []byte
	Stages     []StageInfo
}

// JobPlanned lists the stages that a later round of planning adds.
type JobPlanned struct {
	Job    JobID
	Stages []StageInfo
}

// JobEnded comes once per job. After it the scheduler has forgotten the job.
type JobEnded struct {
	Status JobStatus
	Spec   []byte
	// Result holds the payloads of the result goal, if the job succeeded.
	Result [][]byte
	// Advances holds those of the last plan's Summary, if the job succeeded.
	Advances []Advance
}

// StageInfo places a stage in its job's graph.
type StageInfo struct {
	// ID counts from one, across jobs. Jobs that share a stage see the same id.
	ID      int      `json:"id"`
	Steps   []string `json:"steps"`
	Parents []int    `json:"parents"`
	Tasks   int      `json:"tasks"`
}

// StageSubmitted starts an attempt of a stage. Every job that needs the stage
// gets one, also a job that joins it midway.
type StageSubmitted struct {
	Job     JobID
	Stage   StageInfo
	Attempt int
	// Missing is the number of partitions left to compute.
	Missing int
}

// StageCompleted ends what a StageSubmitted began.
type StageCompleted struct {
	Job     JobID
	Stage   StageInfo
	Attempt int
	// State is Succeeded, Failed or Cancelled.
	State   State
	Error   string
	Metrics Metrics
}

// StageSkipped says that a job needs nothing computed by a stage.
type StageSkipped struct {
	Job   JobID
	Stage StageInfo
}

// TaskInfo describes an attempt to listeners.
type TaskInfo struct {
	TaskRef
	Job     JobID
	StageID int
	// Worker is the worker's name.
	Worker, Host string
	Locality     Locality
	Speculative  bool
}

// TaskStarted says that an attempt has a slot. One that was queued on its worker
// and is over before that is known gets only a TaskEnded.
type TaskStarted struct {
	TaskInfo
}

// TaskEnded follows every TaskStarted of the same leader once. It also comes for
// the first report of an attempt that an earlier leader launched.
type TaskEnded struct {
	TaskInfo
	Outcome TaskOutcome
	Error   string
	Metrics Metrics
}

// TaskOutcome says how an attempt ended.
type TaskOutcome string

// The outcomes of an attempt.
const (
	TaskSucceeded   TaskOutcome = "succeeded"
	TaskFailed      TaskOutcome = "failed"
	TaskFetchFailed TaskOutcome = "fetch_failed"
	TaskKilled      TaskOutcome = "killed"
	// TaskLost means that the worker died, or the launch never reached it.
	TaskLost TaskOutcome = "lost"
	// TaskSuperseded is a success that came too late to count.
	TaskSuperseded TaskOutcome = "superseded"
)

// Locality says how close to its data a task runs.
type Locality string

// The levels of locality, best first.
const (
	OnWorker     Locality = "worker"
	OnHost       Locality = "host"
	NoPreference Locality = "none"
	OnRack       Locality = "rack"
	Anywhere     Locality = "any"
)

// WorkerAdded says that a worker joined, or came back.
type WorkerAdded struct {
	Worker Worker
}

// WorkerRemoved says that a worker is gone.
type WorkerRemoved struct {
	Worker Worker
	Reason string
}

// Remark is a notice that needs no type of its own.
type Remark struct {
	Kind RemarkKind
	// Job, Stage, Worker (a name) and Host are set where they apply.
	Job          JobID
	Stage        int
	Worker, Host string
	Reason       string
}

// RemarkKind is also the type of the event that listeners get.
type RemarkKind string

// The kinds of remark.
const (
	WorkerDraining     RemarkKind = "worker_draining"
	WorkerExcluded     RemarkKind = "worker_excluded"
	WorkerReadmitted   RemarkKind = "worker_readmitted"
	StageRolledBack    RemarkKind = "stage_rolled_back"
	StageUnschedulable RemarkKind = "stage_unschedulable"
	StageSchedulable   RemarkKind = "stage_schedulable"
	OutputEvicted      RemarkKind = "output_evicted"
	// InternalError reports a panic in the scheduler, with its stack. The caller
	// should log it.
	InternalError RemarkKind = "internal_error"
)

func (JobStarted) action()     {}
func (JobPlanned) action()     {}
func (JobEnded) action()       {}
func (StageSubmitted) action() {}
func (StageCompleted) action() {}
func (StageSkipped) action()   {}
func (TaskStarted) action()    {}
func (TaskEnded) action()      {}
func (WorkerAdded) action()    {}
func (WorkerRemoved) action()  {}
func (Remark) action()         {}
