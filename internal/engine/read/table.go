package read

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// Env is what a slot lends to this package.
type Env struct {
	DB     *duck.DB
	Paths  confine.Paths
	Remote *remote.Stores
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
	// Files are in row order.
	Files []File
	// Unmatched lists the step's paths that gave no file.
	Unmatched []string
	// Sample is what the guessed schema rests on.
	Sample    Findings
	SplitSize int64
	// Unsettled says that a file could change without changing its stamp.
	Unsettled bool
}

// List finds the files of spec, whose parameters are already substituted, and
// guesses their schema. With exact, it prepares for a survey.
func List(ctx context.Context, env Env, spec *job.Read, exact bool) (*Table, error) {
	t := &Table{SplitSize: spec.SplitSize}
	var err error
	if t.Files, t.Unmatched, err = list(ctx, env, spec.Paths); err != nil {
		return nil, err
	}
	perHost := spec.AllHosts || len(spec.Hosts) > 0
	if len(t.Unmatched) > 0 && !spec.AllowEmpty && !perHost {
		if _, ok := remote.Parse(t.Unmatched[0]); ok {
			return nil, dag.Fatalf("%s matches no object; set `allow_empty: true` if that is fine", t.Unmatched[0])
		}
		return nil, dag.Fatalf("%s matches no file on host %s; set `allow_empty: true` if that is fine, or `hosts` if the files are elsewhere",
			t.Unmatched[0], env.Host)
	}
	for i := range t.Files {
		t.Bytes += t.Files[i].unpackedSize()
		if perHost {
			t.Files[i].Host = env.Host
		}
	}
	t.Unsettled = !settle(t.Files)
	if t.Schema.Options, err = newOptions(ctx, env.DB, spec, t.Files); err != nil {
		return nil, err
	}
	if err := t.sample(ctx, env); err != nil {
		return nil, err
	}
	// Rejects would swallow the error by which a task notices a wrong cut.
	if exact || spec.Rejects != "" || t.Sample.Multiline {
		if err := t.mark(ctx, env); err != nil {
			return nil, err
		}
	}
	return t, t.Schema.resolve(t.Sample, t.Files)
}

// Merge joins the tables that several hosts listed for spec. It must be called
// whenever spec has hosts, even for one.
func Merge(spec *job.Read, tables []*Table) (*Table, error) {
	if len(tables) == 0 {
		return nil, dag.Fatalf("there is no host to read from")
	}
	for _, path := range spec.Paths {
		matches := func(t *Table) bool { return !slices.Contains(t.Unmatched, path) }
		if !spec.AllowEmpty && !slices.ContainsFunc(tables, matches) {
			return nil, dag.Fatalf("%s matches no file on any host; set `allow_empty: true` if that is fine", path)
		}
	}
	filled := slices.DeleteFunc(slices.Clone(tables), func(t *Table) bool { return len(t.Files) == 0 })
	if len(filled) == 0 {
		return tables[0], nil
	}
	slices.SortFunc(filled, func(a, b *Table) int { return cmp.Compare(a.Files[0].Host, b.Files[0].Host) })
	merged := &Table{Schema: filled[0].Schema, SplitSize: spec.SplitSize}
	for _, t := range filled {
		merged.Files = append(merged.Files, t.Files...)
		merged.Bytes += t.Bytes
		merged.Rows += t.Rows
		merged.Unsettled = merged.Unsettled || t.Unsettled
		merged.Schema.Marked = merged.Schema.Marked && t.Schema.Marked
		merged.Sample.merge(t.Sample)
	}
	if spec.Format == "" {
		if _, err := commonFormat(merged.Files); err != nil {
			return nil, err
		}
	}
	return merged, merged.Schema.resolve(merged.Sample, merged.Files)
}

// Identity is a digest of the files' paths, sizes, times and inodes or versions, and of the
// schema. If reusable is false, a file could change without changing it.
func (t *Table) Identity() (digest []byte, reusable bool) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%#v\n", t.Schema)
	for _, f := range t.Files {
		fmt.Fprintf(hash, "%s\x00%s\x00%s\x00%d %d %d %d\n",
			f.Host, f.Path, f.Target, f.Stamp.Size, f.Stamp.Modified, f.Stamp.Changed, f.Stamp.Inode)
		if f.Object != nil || f.Messages != nil {
			_ = json.NewEncoder(hash).Encode(f) // it is plain data
		}
	}
	return hash.Sum(nil), !t.Unsettled
}

// Widen replaces the guessed schema by the one that the findings of all splits,
// in order, prove. Splits made before stay valid.
func (t *Table) Widen(findings []Findings) error {
	var all Findings
	for _, f := range findings {
		all.merge(f)
	}
	t.Schema.Exact = true
	return t.Schema.resolve(all, t.Files)
}

// fold gives the form in which column names are compared.
func fold(name string) string { return strings.ToLower(name) }

// Unknown reports whether the table is empty, and nothing tells all its columns.
func (t *Table) Unknown() bool {
	return len(t.Schema.Columns) == 0 || t.Schema.Messages && len(t.Files) == 0 && t.Schema.Format != job.Text
}
