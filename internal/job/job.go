// Package job reads and checks job documents. It knows neither SQL nor files.
package job

import "time"

// Job is a checked document with its parameters applied.
type Job struct {
	Name, Pool string
	Timeout    time.Duration
	Reuse      bool
	Params     map[string]Param
	// Steps lists every step after all that it reads or waits for.
	Steps []*Step
	// Last is the document's last step, whose rows are the result.
	Last *Step
}

// Param is the value of a parameter.
type Param struct {
	// Type is VARCHAR, BIGINT, DOUBLE, BOOLEAN, DATE or TIMESTAMP, after the
	// default's spelling. Text casts to it.
	Type string
	Text string
}

// Pos is a place in the document. Both numbers count from one.
type Pos struct {
	Line, Column int
}

// SQL is a piece of SQL and where it was written. Parameters are still `$name`.
// Expressions given as a list arrive as one comma-separated text.
type SQL struct {
	Text string
	Pos  Pos
}

// Step is one operation and its settings.
type Step struct {
	// ID is the given id, or else the operation's name and the step's number in
	// the document, such as "select-2".
	ID  string
	Pos Pos
	Op  Op
	// Input is the step named by `from`, or else the one above. It is nil for a
	// source, a union, and a command or query without input.
	Input *Step
	After []*Step

	// Partitions is zero unless set.
	Partitions        int
	Cache, Checkpoint bool
	// Retries is nil unless set.
	Retries      *int
	Timeout      time.Duration
	Labels       map[string]string
	MaxPerWorker int
	// Speculate is nil unless set.
	Speculate *bool
}
