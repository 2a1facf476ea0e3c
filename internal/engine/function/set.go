// Package function describes users' Go functions and sources to the planner,
// and runs them in tasks without starting DuckDB.
//
// Errors name the function; the caller adds the step.
package function

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/udf"
	"github.com/sluice/sluice/task"
)

type entry = udf.Entry[task.Info]

// Partition is one task's share of a source, and where it prefers to run.
type Partition = udf.Partition

// Set is a registry made ready to run. It is safe for concurrent use.
type Set struct {
	// signatures is sorted by name.
	signatures []Signature
	byName     map[string]*registered
}

type registered struct {
	entry
	signature Signature
}

// NewSet takes what a registry holds now. The registry may be nil.
func NewSet(registry *task.Registry) *Set {
	s := &Set{byName: map[string]*registered{}}
	for _, e := range (*udf.Registry[task.Info])(registry).Entries() {
		r := &registered{entry: e, signature: newSignature(e)}
		s.byName[e.Name] = r
		s.signatures = append(s.signatures, r.signature)
	}
	slices.SortFunc(s.signatures, func(a, b Signature) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// Catalog describes the set to [Find]. Equal sets give equal bytes.
func (s *Set) Catalog() []byte {
	if len(s.signatures) == 0 {
		return nil
	}
	catalog, _ := json.Marshal(s.signatures) // Strings and integers always encode.
	return catalog
}

// Offers lists the [Signature.Need] of everything in the set.
func (s *Set) Offers() []string {
	var offers []string
	for _, signature := range s.signatures {
		offers = append(offers, signature.Need())
	}
	return offers
}

// Partitions asks a source to divide itself. Only a worker that offers the
// source can do that.
func (s *Set) Partitions(ctx context.Context, call Call) ([]Partition, error) {
	r, err := s.lookup(call)
	if err != nil {
		return nil, err
	}
	var partitions []Partition
	err = catch(func() (err error) {
		partitions, err = r.List(ctx, call.Args)
		return err
	})
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, r.failure(err)
	case len(partitions) > dag.MaxPartitions:
		return nil, dag.Fatalf("source %q has %d partitions, and the limit is %d", r.Name, len(partitions), dag.MaxPartitions)
	}
	return partitions, nil
}

// Input is what a task reads. The zero value is no rows.
type Input struct {
	// Files are Parquet files, read in order, that have the signature's columns
	// in its types: see [Signature.Select] and [Signature.Takes].
	Files []string
	// Without Files, the rows are From to To-1 in the BIGINT column n.
	From, To int64
	// Key is that of a source's partition.
	Key []byte
}

// Output is where a task's rows go. With neither field set they are counted.
type Output struct {
	// Path is a Parquet file. It and its folder are made at the first row, and
	// the file is removed if the task fails.
	Path string
	// JSON takes JSON Lines instead. An error from it ends the task.
	JSON io.Writer
}

// Counts says how much a task put out.
type Counts struct {
	Rows, Bytes int64
}

// Run runs a function or source over one partition. If ctx ends, the error is
// its cause.
func (s *Set) Run(ctx context.Context, call Call, info task.Info, in Input, out Output) (Counts, error) {
	r, err := s.lookup(call)
	if err != nil {
		return Counts{}, err
	}
	info.Log = cmp.Or(info.Log, io.Discard)
	rows := &stream{ctx: ctx, function: r, in: in, out: out}
	err = catch(func() error {
		return r.Run(ctx, udf.Call[task.Info]{Info: info, Args: call.Args, Key: in.Key, Stream: rows})
	})
	if err != nil {
		err = r.failure(err)
	}
	return rows.finish(err)
}

func (s *Set) lookup(call Call) (*registered, error) {
	r := s.byName[call.Name]
	switch {
	case r == nil:
		return nil, fmt.Errorf("this worker has no function or source %q", call.Name)
	case r.signature.Digest != call.Digest:
		return nil, fmt.Errorf("this worker's %s is not the version that the job was planned with", r)
	}
	return r, nil
}

func (r *registered) String() string { return fmt.Sprintf("%s %q", r.signature.Kind, r.Name) }

// failure blames the user's code. It does not wrap err, so that a failure which
// that code met elsewhere cannot choose this one's kind.
func (r *registered) failure(err error) error {
	failure := &dag.Failure{Message: fmt.Sprintf("%s: %v", r, err)}
	if _, ok := errors.AsType[udf.PermanentError](err); ok {
		failure.Kind = dag.Fatal
	}
	return failure
}

// maxStack keeps a deep recursion out of the job's status.
const maxStack = 4 << 10

// catch turns a panic into an error, with the frames between the panic and here.
func catch(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			stack := string(debug.Stack())
			if _, below, ok := strings.Cut(stack, "\npanic("); ok {
				stack = "panic(" + below
			}
			if end := strings.Index(stack, "/function.catch("); end >= 0 {
				stack = stack[:strings.LastIndexByte(stack[:end], '\n')+1]
			}
			err = fmt.Errorf("panic: %v\n%s", value, strings.TrimSpace(stack[:min(len(stack), maxStack)]))
		}
	}()
	return f()
}
