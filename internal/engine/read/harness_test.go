package read

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// fixture is a working directory and a slot.
type fixture struct {
	tb  testing.TB
	ctx context.Context
	env Env
}

func setup(tb testing.TB) *fixture {
	tb.Helper()
	scratch := tb.TempDir()
	db, err := duck.Open(tb.Context(), 1<<30, scratch)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if left, _ := os.ReadDir(scratch); len(left) > 0 {
			tb.Errorf("scratch files were left: %v", left)
		}
		if err := db.Close(); err != nil {
			tb.Error(err)
		}
	})
	return (&fixture{env: Env{DB: db, Scratch: scratch, Host: "here"}}).in(tb)
}

// in gives the same slot with a new working directory.
func (f *fixture) in(tb testing.TB) *fixture {
	tb.Helper()
	tb.Chdir(tb.TempDir())
	return &fixture{tb: tb, ctx: tb.Context(), env: f.env}
}

type files map[string]string

func (f *fixture) must(err error) {
	f.tb.Helper()
	if err != nil {
		f.tb.Fatal(err)
	}
}

func (f *fixture) write(contents files) {
	f.tb.Helper()
	for path, content := range contents {
		f.must(os.MkdirAll(filepath.Dir(path), 0o755))
		f.must(os.WriteFile(path, []byte(content), 0o644))
	}
}

func (f *fixture) exec(sql string) {
	f.tb.Helper()
	_, err := f.env.DB.ExecContext(f.ctx, sql)
	f.must(err)
}

// carried is a value as another process gets it.
func carried[T any](f *fixture, value T) (copied T) {
	f.tb.Helper()
	data, err := msgpack.Marshal(value)
	f.must(err)
	f.must(msgpack.Unmarshal(data, &copied))
	return copied
}

// result has rows as values separated by "|".
type result struct {
	columns       string
	rows, rejects []string
	splits        int
	surveyed      bool
}

func (r result) String() string { return strings.Join(append([]string{r.columns}, r.rows...), "\n") }

func kindOf(err error) dag.FailureKind {
	if failure, ok := errors.AsType[*dag.Failure](err); ok {
		return failure.Kind
	}
	return dag.Errored
}

// read does what the planner and its tasks do.
func (f *fixture) read(spec job.Read, need Need) (result, error) {
	r, err := f.attempt(spec, need, false)
	if failure, ok := errors.AsType[*dag.Failure](err); ok && failure.Kind == dag.Replan && failure.Hint != nil {
		return f.attempt(spec, need, true)
	}
	return r, err
}

func (f *fixture) attempt(spec job.Read, need Need, exact bool) (r result, err error) {
	table, err := f.list(&spec, exact)
	if err != nil {
		return r, err
	}
	table = carried(f, table)
	if exact {
		var findings []Findings
		for _, split := range table.Split(2, 0) {
			found, err := Survey(f.ctx, f.env, &table.Schema, split)
			if err != nil {
				return r, err
			}
			findings = append(findings, carried(f, found))
		}
		if err := table.Widen(findings); err != nil {
			return r, err
		}
	}
	r, err = f.scan(table, need)
	r.surveyed = exact
	return r, err
}

func (f *fixture) list(spec *job.Read, exact bool) (*Table, error) {
	stream, ok := spec.Stream()
	if !ok {
		return List(f.ctx, f.env, spec, exact)
	}
	messages, err := f.env.Remote.Select(f.ctx, remote.Selection{Stream: stream, Subject: spec.Subject, Since: spec.Since.At})
	if err != nil {
		return nil, err
	}
	return ListMessages(f.ctx, f.env, spec, messages, exact)
}

func (f *fixture) scan(table *Table, need Need) (r result, err error) {
	schema := carried(f, &table.Schema)
	var columns []string
	for _, c := range schema.Columns {
		columns = append(columns, c.Name+" "+c.Type)
	}
	r.columns = strings.Join(columns, ", ")
	// Tasks end in any order, and a wrong cut must not show in the later ones.
	splits := carried(f, table.Split(2, 0))
	r.splits = len(splits)
	var failures []error
	for _, split := range splits {
		scan, err := Open(f.ctx, f.env, schema, split, need)
		if err == nil {
			err = f.drain(scan, &r, schema.Rejects)
		}
		if kindOf(err) == dag.Fatal {
			return r, err
		}
		failures = append(failures, err)
	}
	return r, errors.Join(failures...)
}

func (f *fixture) drain(scan *Scan, r *result, rejects bool) error {
	err := f.query(scan.SQL, &r.rows)
	if err == nil && rejects {
		err = f.query(scan.Rejects(), &r.rejects)
	}
	return scan.Finish(f.ctx, err)
}

func (f *fixture) query(sql string, into *[]string) (err error) {
	rows, err := f.env.DB.QueryContext(f.ctx, fmt.Sprintf("SELECT concat_ws('|', UNPACK(coalesce(COLUMNS(*)::VARCHAR, 'NULL'))) FROM (%s)", sql))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
	for rows.Next() {
		var row string
		if err := rows.Scan(&row); err != nil {
			return err
		}
		*into = append(*into, row)
	}
	return nil
}

func (f *fixture) wantFatal(err error, parts ...string) {
	f.tb.Helper()
	if kindOf(err) != dag.Fatal {
		f.tb.Fatalf("want a fatal failure, got %v", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			f.tb.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

func (f *fixture) want(r result, err error, want string) {
	f.tb.Helper()
	f.must(err)
	if r.String() != want {
		f.tb.Errorf("got\n%.2000s\nwant\n%.2000s", r, want)
	}
}

var everything = Need{All: true}

func paths(names ...string) job.Read { return job.Read{Paths: names} }

func declare(pairs ...string) (columns []job.Column) {
	for i := 0; i < len(pairs); i += 2 {
		columns = append(columns, job.Column{Name: pairs[i], Type: pairs[i+1]})
	}
	return columns
}
