// Package plan holds what the planner tells a task: the program of a stage, and
// the fingerprints that identify datasets. It needs no DuckDB.
package plan

import (
	"fmt"

	"github.com/sluice/sluice/dag"
)

// Program computes the partitions of one stage.
type Program struct {
	// Engine is the planner's EngineVersion. Another may hash rows differently.
	Engine string
	// Nodes lists inputs before their readers. The rows of the last go to Sink.
	Nodes []Node
	Sink  Sink
}

// Origin is the step that a part of a program stands for. It is no part of any
// fingerprint, so a stage that jobs share speaks of the first one's steps.
type Origin struct {
	Step string
	Line int
}

// String gives the origin as messages name it.
func (o Origin) String() string { return fmt.Sprintf("line %d: step %q", o.Line, o.Step) }

// Node is a partitioned relation that a task computes by itself.
type Node struct {
	Op
	Origin     Origin
	Partitions int
	// Columns may be empty: the rows then only count.
	Columns []dag.Column
	Inputs  []Edge
}

// Edge leads to an input of a node.
type Edge struct {
	Node int
	// Over is as in a narrow dag.Dependency.
	Over dag.Span
}

// Kind says how a node gets its rows.
type Kind uint8

// The kinds of node. The last three have no rows: they stand alone in a program
// and answer a question of the planner's with a payload.
const (
	// Query is SQL: the pieces of Text, with an input between each two.
	Query Kind = iota
	// Concat takes the node's columns from the partitions that its edges deal it.
	Concat
	// Spool writes its input to a file, which ends a query that grew too long.
	Spool
	// Literal has a query without input for each partition, in Text.
	Literal
	// Range deals the numbers below N evenly and in order.
	Range
	// Stored reads the output of another stage.
	Stored
	// Read reads a split of files, and Rejects the rows that Read skips.
	Read
	Rejects
	// Command pipes rows through a process.
	Command
	// Function runs a Go function or source.
	Function

	List
	Survey
	Divide
)

// Op is what a node does.
type Op struct {
	Kind Kind
	Text []string `json:",omitempty"`
	// RowWise says that a Query treats each row by itself, so that it may run
	// over several partitions at once.
	RowWise bool  `json:",omitempty"`
	N       int64 `json:",omitempty"`
	// From says what a Stored node reads, of a parent with N partitions.
	From *dag.Dependency `json:",omitempty"`
	// Spec holds, in bus encoding, the settings of a kind that another package
	// implements, and Parts those of each partition. Their bytes are not
	// canonical, so fingerprints take the values before encoding.
	Spec  []byte   `json:"-"`
	Parts [][]byte `json:"-"`
}

// SinkKind says where the rows of a stage go.
type SinkKind uint8

// The kinds of sink.
const (
	// Block stores the rows in pieces, one for each bucket that has any.
	Block SinkKind = iota
	// JSON makes the rows the payload, as JSON Lines.
	JSON
	// Write stages the rows for a commit.
	Write
	// Answer passes on the payload of a node without rows.
	Answer
)

// Sink ends a stage.
type Sink struct {
	Kind   SinkKind
	Origin Origin `json:"-"`
	// Columns are those of the last node that are kept.
	Columns []dag.Column `json:",omitempty"`
	// Buckets is the number of a block's buckets. With more than one, Bucket is
	// the SQL expression that picks one for a row; without it they take turns.
	Buckets int    `json:",omitempty"`
	Bucket  string `json:",omitempty"`
	// GroupRows is the number of rows in each row group of a block's pieces.
	GroupRows int `json:",omitempty"`
	// Large says that JSON may be too much, and must be measured as it is made.
	Large bool `json:",omitempty"`
	// Checkpoint asks for a block to be kept in durable storage.
	Checkpoint bool `json:",omitempty"`
	// Cached says that a block stays on its worker however small it is.
	Cached bool `json:",omitempty"`
	// Spec is as in Op, for Write.
	Spec []byte `json:"-"`
}
