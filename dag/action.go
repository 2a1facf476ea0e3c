package dag

import (
	"time"

	"github.com/sluice/sluice/tracker"
)

// Action is something for the caller to do or to tell. Orders to workers may be
// lost, provided that the worker then sends [Joined].
type Action interface {
	action()
}

// Launch gives a worker tasks of one stage, to start in order.
type Launch struct {
	Worker tracker.WorkerID
	Kind   TaskKind
	// Job is the oldest job that needs the stage.
	Job JobID
	// Stage is the id that users see. It is zero for plan and commit tasks.
	Stage   int
	Program []byte
	// Timeout bounds each attempt. The worker enforces it.
	Timeout time.Duration
	Tasks   []Task
}

// Kill stops attempts. The worker still reports a completion for each.
type Kill struct {
	Worker   tracker.WorkerID
	Attempts []tracker.AttemptID
	// OnlyQueued spares attempts that have started. The rest are Returned.
	OnlyQueued bool
}

// Free deletes stored output that nothing will read again.
type Free struct {
	// Worker is empty for output in durable storage.
	Worker tracker.WorkerID
	Blocks []tracker.Block
}

// Migrate asks a draining worker to copy blocks to durable storage, and then
// to log [Migrated].
type Migrate struct {
	Worker tracker.WorkerID
	Blocks []tracker.Block
}

// Dismiss tells a draining worker that no running job needs it any more.
type Dismiss struct {
	Worker tracker.WorkerID
}

// Discard asks a worker to remove what was staged for a commit that will not
// happen. Nobody waits for it.
type Discard struct {
	Worker tracker.WorkerID
	// Program is the goal's Commit.
	Program []byte
}

// Log asks for a fact to be appended to the log: an [Aborted] or an [Evicted].
// It takes effect when it comes back.
type Log struct {
	Fact Fact
}

// Wake asks for a [Tick] at a time. It replaces any earlier request. Each Tick
// that has a timer pending ends with one.
type Wake struct {
	At time.Time
}

func (Launch) action()  {}
func (Kill) action()    {}
func (Free) action()    {}
func (Migrate) action() {}
func (Dismiss) action() {}
func (Discard) action() {}
func (Log) action()     {}
func (Wake) action()    {}
