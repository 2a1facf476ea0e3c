package dag

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/tracker"
)

// JobID identifies a job. Later submissions have higher ids.
type JobID uint64

// TaskKind says what a task does. Plan and commit tasks belong to no stage
// that users see, and take no slot.
type TaskKind uint8

// The kinds of task.
const (
	StageTask TaskKind = iota
	PlanTask
	CommitTask
)

// TaskRef names one attempt, fully enough for a leader that did not launch it.
type TaskRef struct {
	// Stage is the key of the stage. Plan and commit tasks get one of their own.
	Stage tracker.Key
	// Generation is the Seq of the fact that last defined the stage or rolled
	// it back. Work of another generation read other input, and is refused.
	Generation   uint64
	StageAttempt int
	Partition    int
	Attempt      tracker.AttemptID
	// Number counts the partition's attempts from zero.
	Number int
}

// Block names the output that the attempt stores.
func (t TaskRef) Block() tracker.Block {
	return tracker.Block{Stage: t.Stage, Partition: t.Partition, Attempt: t.Attempt}
}

// Task is one attempt, with all that a worker needs beside its stage's program.
type Task struct {
	TaskRef
	// Inputs lists every stored piece that the task reads, once each, ordered
	// by stage, partition and bucket.
	Inputs []Input
	// Planning is set for a plan task.
	Planning *Planning
	// Payloads is set for a commit task: the winner of each partition.
	Payloads [][]byte
}

// Input locates one piece.
type Input struct {
	Block tracker.Block
	Piece tracker.Piece
	// Worker holds the piece. It is empty for one in durable storage.
	Worker tracker.WorkerID
}

// Completion is a worker's report that an attempt is over.
type Completion struct {
	TaskRef
	// Failure is nil on success.
	Failure *Failure
	Output  tracker.Output
	// Plan is the output of a plan task.
	Plan    *Plan
	Metrics Metrics
}

// FailureKind decides what the scheduler does about a failed attempt.
type FailureKind uint8

// The kinds of failure.
const (
	// Errored is counted and retried. Timeouts are of this kind.
	Errored FailureKind = iota
	// Fatal aborts the stage: another attempt would fail the same way.
	Fatal
	// FetchFailed says that Failure.Missing could not be read.
	FetchFailed
	// Replan says that the data contradicts the plan, which is made again.
	Replan
	// DiskFull is counted and retried, after the worker's idle blocks are freed.
	DiskFull
	// Killed says that the attempt was stopped on purpose. It is not counted.
	Killed
	// Returned says that the attempt was given back before it started.
	Returned
)

// Failure says why an attempt failed. It is an error, so that it can be wrapped
// and found again with errors.As.
type Failure struct {
	Kind FailureKind
	// Message is for users, and names the step, the place and the cause.
	Message string
	// Tolerable says that, once out of retries, the partition is to count as
	// empty and be listed in the job's status, instead of failing the job.
	Tolerable bool
	// Missing is set for FetchFailed.
	Missing *Input
	// Hint tells the planner what was wrong, for Replan.
	Hint []byte
}

func (f *Failure) Error() string { return f.Message }

// Fatalf makes a [Failure] of kind [Fatal], with a message as from [fmt.Errorf].
func Fatalf(format string, args ...any) error {
	return &Failure{Kind: Fatal, Message: fmt.Errorf(format, args...).Error()}
}

// Metrics measures one attempt, or totals a stage's winning attempts.
type Metrics struct {
	// Queued is the time between reaching the worker and starting.
	Queued time.Duration `json:"queue_ns"`
	Run    time.Duration `json:"run_ns"`

	RowsIn   int64 `json:"rows_in"`
	BytesIn  int64 `json:"bytes_in"`
	RowsOut  int64 `json:"rows_out"`
	BytesOut int64 `json:"bytes_out"`

	ShuffleLocal  int64 `json:"shuffle_local_bytes"`
	ShuffleRemote int64 `json:"shuffle_remote_bytes"`
	// ShuffleInline is the part of ShuffleLocal that came with the task's launch.
	ShuffleInline int64 `json:"shuffle_inline_bytes,omitempty"`
	Spilled       int64 `json:"spill_bytes"`
}

// Worker describes one incarnation of a worker process.
type Worker struct {
	ID               tracker.WorkerID
	Name, Host, Rack string
	Slots            int
	// Offers lists what Policy.Needs may ask for.
	Offers []string
	// Catalog describes the worker's functions to planners.
	Catalog []byte
	// Dir is where the worker keeps blocks, for readers on the same host.
	Dir string
	// Memory and DiskBudget are in bytes. Idle blocks beyond the budget are
	// freed, least recently used first.
	Memory, DiskBudget int64
}
