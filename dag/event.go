package dag

import (
	"time"

	"github.com/sluice/sluice/tracker"
)

// Event is something that happened: a [Fact], [Elected] or [Tick].
type Event interface {
	event()
}

// Fact is an event that is in the log. The state that a snapshot holds, and
// every job and stage notice, follow from facts alone: any process that applies
// the same facts agrees on them.
type Fact interface {
	Event
	stamp() Stamp
}

// Stamp is a fact's place in the log. The log sets it.
type Stamp struct {
	// Seq rises with each fact.
	Seq uint64
	At  time.Time
}

func (Stamp) event()         {}
func (s Stamp) stamp() Stamp { return s }

// Submitted starts a job, whose id is the fact's Seq.
type Submitted struct {
	Stamp
	Name, Pool string
	// Group names jobs that can be cancelled together.
	Group string
	// Timeout bounds the whole job. Zero means no bound.
	Timeout time.Duration
	// Spec is handed to plan tasks.
	Spec []byte
	// Invalid, if set, is the reason why the job fails at once.
	Invalid string
	// Skipped, if set, is the reason why the job is cancelled at once.
	Skipped string
}

// CancelRequested ends jobs at a user's request: those that any of its fields
// selects.
type CancelRequested struct {
	Stamp
	Job JobID
	// Stage selects every job that needs the stage with this id.
	Stage int
	// Group selects its jobs, and with Close also those submitted later.
	Group string
	Close bool
}

// Aborted fails a job for a reason that is not in the log, such as a timeout.
type Aborted struct {
	Stamp
	Job    JobID
	Reason string
	// Stuck says that no worker can run the job, so that it does not wait even
	// for a commit that has begun.
	Stuck bool
}

// Completed reports attempts that ended on one worker.
type Completed struct {
	Stamp
	Worker      tracker.WorkerID
	Completions []Completion
}

// Joined is a worker's full account of itself. It is sent at start, to each new
// leader, after any order may have been lost, and on starting to drain. A worker
// that was declared lost comes back by sending one.
type Joined struct {
	Stamp
	Worker Worker
	// Term is that of the leader it is meant for. Any other leader takes Blocks
	// from it, but neither believes Running nor launches on the worker.
	Term uint64
	// Running lists the attempts that the worker holds, in the order in which
	// they start, and those whose completions will follow this fact. Whatever
	// else was launched on it never will complete.
	Running []TaskRef
	// Blocks lists what is on the worker's disk.
	Blocks []tracker.Block
	// Deadline, if set, says that the worker is draining and when it will exit.
	Deadline time.Time
}

// Left says that a worker is gone, with its blocks.
type Left struct {
	Stamp
	Worker tracker.WorkerID
	Reason string
	// Planned marks a clean shutdown.
	Planned bool
	// Blamed lists the attempts that a crash counts against: see
	// [Scheduler.Started].
	Blamed []TaskRef
}

// Migrated says that blocks of a draining worker are now in durable storage.
type Migrated struct {
	Stamp
	Blocks []tracker.Block
}

// Evicted frees the stored output of those of the stages that no job holds.
type Evicted struct {
	Stamp
	Stages []tracker.Key
}

// Elected makes the scheduler the leader, after it has applied the whole log.
// Until then it launches nothing.
type Elected struct {
	At   time.Time
	Term uint64
}

func (Elected) event() {}

// Tick places tasks and acts on timers. The caller sends one after each run of
// facts, so that launches leave in batches, and at the time of the latest [Wake].
type Tick struct {
	At time.Time
}

func (Tick) event() {}
