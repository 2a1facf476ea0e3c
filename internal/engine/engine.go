package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/command"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/engine/planner"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/remote"
	"github.com/sluice/sluice/internal/ship"
	"github.com/sluice/sluice/task"
)

// Options configures an Engine.
type Options struct {
	// Scratch is the engine's own folder, for temporary files and spill. The
	// folders of its tasks and their inputs lie below its parent.
	Scratch string
	// Memory bounds DuckDB's memory, in bytes.
	Memory int64
	// Roots lists the folders that jobs may touch. Nil means any.
	Roots []string
	// DataDir, if set, is Sluice's own folder, which jobs may not touch.
	DataDir       string
	Registry      *task.Registry
	AllowCommands bool
	Worker, Host  string
	// Remote and Files are shared by a worker's engines. Without them, jobs reach
	// no NATS, and have shipped nothing.
	Remote *remote.Stores
	Files  *ship.Cache
}

// Engine plans jobs and runs tasks. It is not safe for concurrent use: each slot
// has its own.
type Engine struct {
	options   Options
	functions *function.Set
	commands  command.Runner
	paths     confine.Paths
	// unusable is why Roots could not be resolved. It fails all that the engine is asked.
	unusable error

	// db is nil until it is needed, and again after DuckDB has failed.
	db   *duck.DB
	last lastStatement
	// temporaries counts the temporary files made, and hasScratch says that
	// their folder exists.
	temporaries int
	hasScratch  bool
}

// New makes an engine. It opens DuckDB only when that is first needed.
func New(options Options) *Engine {
	options.Remote, options.Files = cmp.Or(options.Remote, &remote.Stores{}), cmp.Or(options.Files, &ship.Cache{})
	e := &Engine{options: options, functions: function.NewSet(options.Registry)}
	var denied []string
	if options.DataDir != "" {
		denied = []string{options.DataDir}
	}
	e.paths, e.unusable = confine.New(options.Roots, denied)
	return e
}

// Offers lists what a worker with these options can do, for dag.Worker.
func Offers(options Options) []string {
	offers := function.NewSet(options.Registry).Offers()
	if options.AllowCommands {
		offers = append(offers, planner.NeedCommands)
	}
	return offers
}

// Catalog describes a worker's functions and sources to planners, for dag.Worker.
func Catalog(registry *task.Registry) []byte { return function.NewSet(registry).Catalog() }

// Close frees the engine.
func (e *Engine) Close() error {
	e.commands.Close()
	return e.closeDatabase()
}

func (e *Engine) closeDatabase() error {
	db := e.db
	if e.db = nil; db == nil {
		return nil
	}
	return errors.Join(e.last.close(), db.Close())
}

func (e *Engine) spillDir() string { return filepath.Join(e.options.Scratch, "spill") }

func (e *Engine) database(ctx context.Context) (*duck.DB, error) {
	if e.db != nil {
		return e.db, nil
	}
	if err := e.makeScratch(); err != nil {
		return nil, err
	}
	db, err := duck.Open(ctx, e.options.Memory, e.spillDir())
	if err != nil {
		return nil, err
	}
	if err := e.confine(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	e.db = db
	return db, nil
}

// confine keeps DuckDB itself inside the roots and the worker's folders: a
// second fence, behind the checks of SQL and of paths.
func (e *Engine) confine(ctx context.Context, db *duck.DB) error {
	if e.options.Roots == nil {
		return nil
	}
	return db.Confine(ctx, append([]string{filepath.Dir(e.options.Scratch), e.options.DataDir}, e.options.Roots...))
}

func (e *Engine) makeScratch() error {
	if e.hasScratch {
		return nil
	}
	if err := os.MkdirAll(e.options.Scratch, 0o700); err != nil {
		return fmt.Errorf("make the scratch folder: %w", err)
	}
	e.hasScratch = true
	return nil
}

// files is what package read borrows, less the database.
func (e *Engine) files() read.Env {
	return read.Env{Paths: e.paths, Remote: e.options.Remote, Scratch: e.options.Scratch, Host: e.options.Host}
}

func (e *Engine) destination(t *write.Target) write.Destination {
	return t.In(write.Env{Paths: e.paths, Remote: e.options.Remote, Scratch: e.options.Scratch})
}
