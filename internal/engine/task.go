// Package engine turns steps into DuckDB queries: it plans jobs, runs tasks and
// commits output. It knows nothing of scheduling or of moving blocks.
package engine

import (
	"io"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// Task is one attempt at one partition of a stage.
type Task struct {
	dag.TaskRef
	Job dag.JobID
	// Inputs holds the pieces of dag.Task.Inputs as local files, in that order.
	Inputs []Input
	// Dir is where the pieces of the task's block go. It must be empty or absent.
	Dir string
	// Log takes what commands write to stderr, and what functions log.
	Log io.Writer
}

// Input is a piece of a parent stage's output.
type Input struct {
	Stage             tracker.Key
	Partition, Bucket int
	Rows              int64
	// Path names the piece's file, unless it came Inline.
	Path, Inline string
}

// Result is what a task made.
type Result struct {
	// Pieces are in bucket order. Empty buckets have none.
	Pieces []Piece
	// Checkpoint asks for the pieces to be kept in durable storage.
	Checkpoint bool
	// Payload goes to the scheduler. A job's result is JSON Lines.
	Payload []byte
	// Metrics has the rows and bytes read from sources (not from Inputs), those
	// put out in any form, and the bytes spilled.
	Metrics dag.Metrics
}

// Piece is one bucket of a task's block: a file in Task.Dir.
type Piece struct {
	Bucket int
	Rows   int64
	// A tiny block has its pieces Inline instead.
	Path, Inline string
}
