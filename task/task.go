package task

import (
	"io"

	"github.com/sluice/sluice/internal/udf"
)

// Task is one attempt at one partition, with the step's arguments.
type Task[A any] struct {
	Info
	Args A
}

// Info says what is running, and where.
type Info struct {
	Job uint64
	// Step is the step's id.
	Step string
	// Partition and Attempt count from zero.
	Partition, Attempt int
	Worker, Host       string
	// Log takes text for `sluice logs`. It is never nil in a function or source.
	Log io.Writer
}

// None stands for no arguments, no input columns or no output columns.
type None = struct{}

// Permanent marks err as one that another attempt would repeat, so that the job
// fails at once. The mark survives wrapping. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return udf.PermanentError{Err: err}
}
