// Package tracker records where the output of each finished task lives.
package tracker

import "fmt"

// Key identifies a dataset by its lineage, and with it the stage that ends in
// that dataset. Equal keys mean equal rows, across jobs. A key holds only
// letters, digits and dashes, so that it can name a file.
type Key string

// WorkerID identifies one incarnation of a worker: a restarted process has a
// new one.
type WorkerID string

// AttemptID identifies one execution of one task. Term is that of the leader
// that launched it, so no two leaders issue the same id.
type AttemptID struct {
	Term, Serial uint64
}

// String gives the id as "term-serial".
func (a AttemptID) String() string { return fmt.Sprintf("%d-%d", a.Term, a.Serial) }

// Block names what one attempt stored. It is never rewritten, so outputs of
// different attempts cannot mix.
type Block struct {
	Stage     Key
	Partition int
	Attempt   AttemptID
}

// Piece is one non-empty bucket of a block.
type Piece struct {
	Bucket      int
	Rows, Bytes int64
	Checksum    uint64
	// Inline holds the bytes of a piece so small that it travels with its record.
	// Its output is Durable.
	Inline string
}

// Output is what a successful task leaves behind.
type Output struct {
	// Pieces are in bucket order. Empty buckets have none.
	Pieces []Piece
	// Durable says that the pieces are in storage that outlives workers.
	Durable bool
	// Payload is a value that the task hands to the scheduler, such as result
	// rows. It survives the worker.
	Payload []byte
}
