package dag

import "github.com/sluice/sluice/tracker"

// Plan is one round of a job. A planner that needs to see data before it can
// go on (sizes, samples, a commit) sets goals and leaves Final unset: once they
// are reached it is asked again, with their outcomes.
type Plan struct {
	// Datasets lists parents before children. A dependency may also name a
	// dataset of an earlier round, and repeating one changes nothing. Stored
	// output of every round is held until the job ends.
	Datasets []Dataset
	Goals    []Goal
	// Final says that the job succeeds when the goals are reached.
	Final bool
	// Memo is handed to the next round of planning.
	Memo []byte
	// Summary describes the job for its status.
	Summary Summary
}

// Summary is what the planner has learnt that users want to see.
type Summary struct {
	// Columns describes the result.
	Columns []Column
	// Hosts lists the hosts whose own files are read.
	Hosts []string
	// Rejected counts the input rows that were set aside.
	Rejected int64
	// Advances are for the caller to make if the job succeeds.
	Advances []Advance
}

// Advance moves the cursor of an input past what a job has read.
type Advance struct {
	// Salt identifies the job's claim on the cursor.
	Cursor, Salt string
	To           uint64
}

// Column is a name and a SQL type.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// GoalKind says what is done with a goal's stage once all its tasks succeed.
type GoalKind uint8

// The kinds of goal. The key of a Collect or Commit goal belongs to one job,
// and nothing depends on it.
const (
	// Store leaves the output on workers and reports its sizes.
	Store GoalKind = iota
	// Collect gathers the payload of each partition.
	Collect
	// Commit passes the payloads to a commit task, which runs to its end even
	// if the job is cancelled meanwhile.
	Commit
)

// Goal is a dataset that a round must compute.
type Goal struct {
	Dataset tracker.Key
	Kind    GoalKind
	// Result marks the goal of a final plan whose payloads are the job's result.
	Result bool
	// Commit is the program of a Commit goal's commit task.
	Commit []byte
}

// Outcome is a reached goal, as the next round of planning sees it.
type Outcome struct {
	Dataset tracker.Key
	// Partitions and Buckets total the pieces of a Store goal, each way.
	// Buckets ends at the last one that is not empty.
	Partitions, Buckets []Size
	// Payloads holds one entry per partition for Collect, and the commit task's
	// own for Commit.
	Payloads [][]byte
}

// Size is an amount of data.
type Size struct {
	Rows, Bytes int64
}

// Planning is the input of a plan task.
type Planning struct {
	Job JobID
	// Spec is the submission's, unchanged.
	Spec []byte
	// Round counts from zero.
	Round int
	// Memo is that of the previous round's plan.
	Memo []byte
	// Outcomes holds the previous round's goals that were reached: all of
	// them, unless a Replan failure cut the round short.
	Outcomes []Outcome
	// Replan is the failure that cut the previous round short, if one did.
	Replan  *Failure
	Cluster Cluster
}

// Cluster describes the workers to a planner.
type Cluster struct {
	Slots int
	// SlotMemory is the least memory that any slot has, in bytes.
	SlotMemory int64
	// Hosts lists, sorted, those with a worker and those that lost their last
	// one recently without a clean shutdown.
	Hosts []string
	// Catalogs holds each distinct Worker.Catalog.
	Catalogs [][]byte
}
