// Package read is the read step: it finds files, works out their columns, cuts
// them into splits, and gives each task a SQL relation over its split.
//
// Planning looks only at a sample, so its Schema is a guess, which every task
// checks as it reads:
//
//	List (on each host, then Merge) → Table.Split → Open, in each task
//
// When the data contradicts the guess, a task fails with dag.Replan and a Hint,
// and the planner takes the exact way, after which no such failure is left:
//
//	List with exact set → Table.Split → Survey, as tasks → Table.Widen → Open
//
// A Replan without a Hint says that a file changed: plan as at first.
//
// Table, Schema, Split and Findings are plain data that msgpack can carry.
// Errors that another attempt would repeat are a *dag.Failure of kind Fatal.
// Messages name file and place; the caller adds the step.
package read

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

var errPending = errors.New("read: not built yet")

// Env is what a slot lends to this package.
type Env struct {
	DB    *duck.DB
	Paths confine.Paths
	// Scratch is a folder for temporary files that DB may read. It is created
	// when needed.
	Scratch string
	// Host is the worker's host name.
	Host string
}

// Table is the input of a read step.
type Table struct {
	// Schema is what all tasks of the step need; it is small.
	Schema Schema
	// Bytes (unpacked) and Rows are estimates.
	Bytes, Rows int64
}

// Schema says which columns a table has and how they are read.
type Schema struct {
	// Columns are the step's output, with those from folders, filename and host.
	// There are none if nothing tells them (allow_empty, or only empty files).
	Columns []duck.Column
	// Open says that a survey might find more columns or struct fields, so SQL
	// that does not bind deserves one.
	Open bool
}

// Split is one task's share of a table.
type Split struct {
	// Host must run the task, if it is set.
	Host string
	// Bytes (unpacked) is an estimate.
	Bytes int64
}

// Findings is what a survey saw in one split.
type Findings struct{}

// List finds the files of spec, whose parameters are already substituted, and
// guesses their schema. With exact, it prepares for a survey.
func List(ctx context.Context, env Env, spec *job.Read, exact bool) (*Table, error) {
	return nil, errPending
}

// Merge joins the tables that several hosts listed for spec. It must be called
// whenever spec has hosts, even for one.
func Merge(spec *job.Read, tables []*Table) (*Table, error) { return nil, errPending }

// Identity is a digest of the files' paths, sizes, times and inodes, and of the
// schema. If reusable is false, a file could change without changing it.
func (t *Table) Identity() (digest []byte, reusable bool) { return nil, false }

// Split cuts the table in row order: into about partitions splits, or else by
// the step's split_size, or else to suit slots. It gives at least one, and does
// no I/O.
func (t *Table) Split(slots, partitions int) []Split { return nil }

// Survey reads all of a split of a table that was listed with exact.
func Survey(ctx context.Context, env Env, schema *Schema, split Split) (Findings, error) {
	return Findings{}, errPending
}

// Widen replaces the guessed schema by the one that the findings of all splits,
// in order, prove. Splits made before stay valid.
func (t *Table) Widen(findings []Findings) error { return errPending }

// Need says which columns a query uses.
type Need struct {
	// Columns are names from Schema.Columns. It may be empty, as for count(*).
	Columns []string
	// Fields optionally narrows a struct column to the fields that are used. The
	// relation may then leave the others out of its type.
	Fields map[string][]string
	// All says that every column reaches the user (or a command, or SELECT *), so
	// that one missing from the schema would be missed. It overrides the above.
	All bool
}

// Scan is a split, open for reading.
type Scan struct {
	// SQL is a SELECT of the needed columns, in schema order, with rows in file
	// order. With no needed column it has one dummy. It may be executed only
	// once, by one query that scans it once: to describe it, use the schema.
	SQL string
	// Bytes is the size of the input as stored.
	Bytes int64
}

// Open prepares a split for one query on env.DB. Call Finish afterwards.
func Open(ctx context.Context, env Env, schema *Schema, split Split, need Need) (*Scan, error) {
	return nil, errPending
}

// OpenOutput is Open for the file at path that a command wrote. Text has the
// column line; other formats have the declared columns, and CSV and TSV may
// start with a header of their names. Messages call the file name.
func OpenOutput(ctx context.Context, env Env, path, name string, format job.Format, columns []job.Column) (*Scan, error) {
	return nil, errPending
}

// Rejects gives a SELECT of the rows that SQL skips when the step has rejects:
// file VARCHAR, line BIGINT, "column" VARCHAR, error VARCHAR, text VARCHAR. It
// may be executed many times, until Finish. The caller enforces max_rejects.
func (s *Scan) Rejects() string { return "" }

// Rows is the number of rows in the split where that is known cheaply, else an
// estimate.
func (s *Scan) Rows() int64 { return 0 }

// Finish takes the outcome of the query, checks that the files did not change,
// and frees the scan. If the input is to blame, it returns a *dag.Failure (Fatal
// or Replan), even when queryErr is nil; otherwise queryErr itself.
func (s *Scan) Finish(ctx context.Context, queryErr error) error { return queryErr }
