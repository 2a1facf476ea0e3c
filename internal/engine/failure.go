package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/planner"
	"github.com/sluice/sluice/internal/job"
)

// classified is an error with its final message and kind. Its cause can still
// be found.
type classified struct {
	failure *dag.Failure
	cause   error
}

func (c *classified) Error() string   { return c.failure.Message }
func (c *classified) Unwrap() []error { return []error{c.failure, c.cause} }

// replan makes the failure that has a job planned again.
func replan(doubt planner.Doubt, message string) error {
	hint, err := bus.Marshal(doubt)
	if err != nil {
		return err
	}
	return &dag.Failure{Kind: dag.Replan, Message: message, Hint: hint}
}

// failure gives err its kind, and the place where it happened if that is not
// empty. The first place that an error is given stays.
func (e *Engine) failure(ctx context.Context, place string, err error) error {
	var done *classified
	if err == nil || errors.As(err, &done) {
		return err
	}
	failure := dag.Failure{Kind: dag.Errored}
	message := duck.Cause(err)
	var known *dag.Failure
	var database *duckdb.Error
	switch {
	case errors.As(err, &known):
		failure = *known
	case ctx.Err() != nil:
		err, message = context.Cause(ctx), "stopped while it ran"
	case errors.As(err, &job.Problems{}), errors.As(err, &job.Problem{}), errors.Is(err, confine.ErrRefused):
		failure.Kind = dag.Fatal
	case !errors.As(err, &database):
	case strings.Contains(database.Msg, "No space left on device") || strings.Contains(database.Msg, "max_temp_directory_size"):
		err, message = errors.Join(err, syscall.ENOSPC), "the worker's disk is full"
	case database.Type == duckdb.ErrorTypeOutOfMemory:
		message = fmt.Sprintf("the task needs more than its slot's %s of memory: give workers more --memory, or the step more partitions",
			humanize.IBytes(uint64(e.options.Memory)))
	case database.Type == duckdb.ErrorTypeInternal || database.Type == duckdb.ErrorTypeFatal:
		// DuckDB refuses all further work. The next task opens another.
		message, _, _ = strings.Cut(database.Msg, "\n")
		err = errors.Join(err, e.closeDatabase())
	case deterministic(err):
		failure.Kind = dag.Fatal
	}
	if errors.Is(err, syscall.ENOSPC) {
		failure.Kind = dag.DiskFull
	}
	if failure.Message = message; place != "" {
		failure.Message = place + ": " + message
	}
	return &classified{&failure, err}
}

// deterministic reports whether err is DuckDB's verdict on a query or its data,
// rather than on the machine.
func deterministic(err error) bool {
	var known *dag.Failure
	var database *duckdb.Error
	if errors.As(err, &known) || !errors.As(err, &database) {
		return false
	}
	switch database.Type {
	case duckdb.ErrorTypeIO, duckdb.ErrorTypeOutOfMemory, duckdb.ErrorTypeInterrupt, duckdb.ErrorTypeInternal, duckdb.ErrorTypeFatal:
		return false
	default:
		return true
	}
}
