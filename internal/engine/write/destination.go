package write

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/remote"
)

// Env is what a worker lends to a write.
type Env struct {
	Paths  confine.Paths
	Remote *remote.Stores
	// Scratch is a folder for the files that wait to be uploaded. DuckDB may write to it.
	Scratch string
}

// Destination is a target as one worker reaches it. Its methods keep the promises
// of those of [Target], which serve local paths.
type Destination interface {
	Check(ctx context.Context) error
	Stage(ctx context.Context, db *duck.DB, query string, attempt dag.TaskRef) (Staged, error)
	Commit(ctx context.Context, payloads [][]byte) (Row, error)
	Discard(ctx context.Context) error
}

// In gives the target's destination.
func (t *Target) In(env Env) Destination {
	switch at, ok := remote.Parse(t.Path); {
	case !ok:
		return onDisk{t, env.Paths}
	case at.InBucket():
		return newInBucket(t, env, at)
	default:
		return &onSubject{t, env, at}
	}
}

type onDisk struct {
	target *Target
	paths  confine.Paths
}

func (d onDisk) Check(context.Context) error   { return d.target.Check(d.paths) }
func (d onDisk) Discard(context.Context) error { return d.target.Discard(d.paths) }

func (d onDisk) Stage(ctx context.Context, db *duck.DB, query string, attempt dag.TaskRef) (Staged, error) {
	return d.target.Stage(ctx, db, d.paths, query, attempt)
}

func (d onDisk) Commit(ctx context.Context, payloads [][]byte) (Row, error) {
	return d.target.Commit(ctx, d.paths, payloads)
}

// stageWith writes an attempt's parts to scratch, and has upload take each away.
func (t *Target) stageWith(ctx context.Context, db *duck.DB, scratch, query string, attempt dag.TaskRef, upload func(part file, content *os.File) error) (Staged, error) {
	folder, err := os.MkdirTemp(scratch, "write-")
	if err != nil {
		return Staged{}, err
	}
	defer os.RemoveAll(folder) //nolint:errcheck // It goes with the scratch folder at the latest.
	r := receipt{Attempt: attempt.Attempt.String()}
	if r.Rows, err = t.copyInto(ctx, db, folder, query); err != nil {
		return Staged{}, err
	}
	parts, err := t.nameParts(folder, attempt.Partition, &r)
	if err != nil {
		return Staged{}, err
	}
	for _, part := range parts {
		content, err := os.Open(filepath.Join(folder, part.path))
		if err != nil {
			return Staged{}, err
		}
		if err := errors.Join(upload(part, content), content.Close()); err != nil {
			return Staged{}, err
		}
	}
	r.Written = time.Now()
	payload, err := json.Marshal(r)
	return Staged{Payload: payload, Rows: r.Rows, Bytes: r.Bytes}, err
}

// tidyPatience is how long clearing up goes on after its task was stopped.
const tidyPatience = 10 * time.Second

// outlast calls use with a context that ends some time after ctx.
func outlast(ctx context.Context, use func(context.Context) error) error {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(tidyPatience, cancel) })()
	return use(longer)
}

// tidy clears up after a failure. What it cannot remove costs only space.
func tidy(ctx context.Context, remove func(context.Context) error) { _ = outlast(ctx, remove) }

// isFinal reports whether no other attempt will follow the one that gave err.
func isFinal(err error) bool {
	failure, ok := errors.AsType[*dag.Failure](err)
	return ok && failure.Kind == dag.Fatal
}

// winners is what the tasks of a write have reported.
type winners struct {
	// receipts are those of the attempts with rows, or else one without.
	receipts []receipt
	rows     int64
	// stamp is when the last file was written, which decides which of two jobs'
	// outputs is newer.
	stamp time.Time
}

func (t *Target) readReceipts(payloads [][]byte) (w winners, err error) {
	for _, payload := range payloads {
		if len(payload) == 0 {
			continue
		}
		var r receipt
		if err := json.Unmarshal(payload, &r); err != nil || !filepath.IsLocal(r.Attempt) || !filepath.IsLocal(r.First) {
			return w, dag.Fatalf("cannot commit %s: a task's report of its files is damaged", t.Path)
		}
		if r.Written.After(w.stamp) {
			w.stamp = r.Written
		}
		w.receipts, w.rows = append(w.receipts, r), w.rows+r.Rows
	}
	switch {
	case len(w.receipts) == 0:
		return w, dag.Fatalf("nothing was written to %s, as none of its tasks succeeded", t.Path)
	case t.Single && len(w.receipts) > 1:
		return w, dag.Fatalf("cannot commit %d partitions to the single file %s", len(w.receipts), t.Path)
	case w.rows == 0:
		w.receipts = w.receipts[:1]
	default:
		w.receipts = slices.DeleteFunc(w.receipts, func(r receipt) bool { return r.Rows == 0 })
	}
	return w, nil
}
