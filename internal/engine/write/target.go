// Package write is the `write` step: it stages each attempt's files beside the
// destination, and publishes the winners' by renaming them.
//
// One write stages in a hidden folder of its own:
//
//	.sluice-ID/open/ATTEMPT/…      what tasks wrote
//	.sluice-ID/commit-NONCE/…      the same folder, claimed by one commit attempt
//	    gathering/out/…            the winners' files, being moved together
//	    ready/out/…                all of them: what is still here is unpublished
//	.sluice-ID/trash-NONCE/…       the same folder, being removed
//
// Each attempt to commit first renames the folder to a name of its own, and
// changes the destination only by renaming into or out of that folder. So a
// retry finds where the last attempt stopped, and an attempt that was given up
// for dead can do nothing when it wakes.
//
// Buckets and subjects have no rename: see inBucket and onSubject.
//
// Errors name the destination; the caller adds the step.
package write

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// Columns describes [Row].
var Columns = []dag.Column{{Name: "path", Type: "VARCHAR"}, {Name: "rows", Type: "BIGINT"}}

// Row is what a write gives.
type Row struct {
	Path string `json:"path"`
	Rows int64  `json:"rows"`
}

// Target is a planned write: plain data, for its tasks and its commit.
type Target struct {
	// Lineage is the same for the step in a job and in its retries. ID starts
	// with it, and is unique to the job.
	Lineage, ID string
	// Path is as the user gave it.
	Path string
	// Single says that Path is one file, which takes exactly one partition.
	Single      bool
	Mode        job.WriteMode
	PartitionBy []string
	Columns     []dag.Column
	Encoding    Encoding
	// Unordered may be set if the order of rows means nothing, which spares
	// PartitionBy a sort.
	Unordered bool
	// Done is set by Check if the job that this one retries has committed the
	// write. There is then nothing to stage or commit.
	Done *Row
	// Checked is when Check ran, and Newest the latest modification time that it
	// saw in the destination.
	Checked, Newest time.Time
}

// Plan makes the target of a write step, whose input has these columns. It
// touches no file: call Check too.
func Plan(step *job.Step, columns []dag.Column, of job.Submission) (*Target, error) {
	op := step.Op.(*job.Write)
	name, err := fileName(op)
	if err != nil {
		return nil, err
	}
	lineage := sha256.Sum256(fmt.Appendf(nil, "%q %q", cmp.Or(of.Salt, of.Scope), step.ID))
	scope := sha256.Sum256([]byte(of.Scope))
	t := &Target{Lineage: hex.EncodeToString(lineage[:8]), Path: op.Path, Mode: op.Mode, Columns: columns}
	t.ID = t.Lineage + hex.EncodeToString(scope[:4])
	format, compression := kindOf(name)
	t.Single = format != ""
	switch {
	case isSubject(op.Path):
		format = job.JSONL
	case op.Format != "":
		format = op.Format
	case format == "":
		format = job.Parquet
	}
	switch {
	case compression != "" && (!t.Single || format == job.Parquet):
		return nil, dag.Fatalf("cannot write %s: .gz and .zst must follow .csv, .tsv, .jsonl, .json or .txt", op.Path)
	case t.Single && op.Mode == job.Append:
		return nil, dag.Fatalf("cannot append to the single file %s: append to a folder", op.Path)
	case t.Single && len(op.PartitionBy) > 0:
		return nil, dag.Fatalf("partition_by needs a folder, and %s names a file: drop its extension, or end it with /", op.Path)
	}
	if err := t.partitionBy(op.PartitionBy); err != nil {
		return nil, err
	}
	encoding, err := newEncoding(format, t.stored(), true)
	if err != nil {
		return nil, err
	}
	t.Encoding, t.Encoding.Compression = encoding, compression
	return t, nil
}

func isSubject(path string) bool {
	at, _ := remote.Parse(path)
	return at.Scheme == remote.Subject
}

// fileName gives the part of a destination whose extension counts.
func fileName(op *job.Write) (string, error) {
	at, ok := remote.Parse(op.Path)
	switch key := strings.TrimSuffix(at.Key, "/"); {
	case !ok:
		return op.Path, nil
	case at.InBucket() && at.Key != "" && (!fs.ValidPath(key) || key == "."):
		return "", dag.Fatalf("cannot write to %s: no part of a key may be empty, . or ..", op.Path)
	case at.InBucket():
		return at.Key, nil
	case at.Scheme == remote.Stream:
		return "", dag.Fatalf("cannot write to %s: write to one of its subjects, with nats://SUBJECT", op.Path)
	case at.Scheme != remote.Subject:
		return "", dag.Fatalf("cannot write to %s: %s:// is not supported; use a local path, s3://, object:// or nats://", op.Path, at.Scheme)
	case op.Format != "" && op.Format != job.JSON && op.Format != job.JSONL, len(op.PartitionBy) > 0, op.Mode == job.Overwrite:
		return "", dag.Fatalf("%s takes a JSON message for each row: remove `format`, `partition_by` and `mode`", op.Path)
	}
	return "", nil
}

func (t *Target) partitionBy(keys []string) error {
	for _, key := range keys {
		at := slices.IndexFunc(t.Columns, func(c dag.Column) bool { return strings.EqualFold(c.Name, key) })
		if at < 0 {
			return dag.Fatalf("partition_by: there is no column %q", key)
		}
		switch c := t.Columns[at]; {
		case slices.Contains(t.PartitionBy, c.Name):
			return dag.Fatalf("partition_by: %q is given twice", key)
		case isHidden(c.Name):
			return dag.Fatalf("partition_by: readers would skip folders that start with %q: rename the column", key)
		case len(sqltype.Parse(c.Type).Members) > 0:
			return dag.Fatalf("partition_by: %q is %s, which cannot name a folder", key, c.Type)
		default:
			t.PartitionBy = append(t.PartitionBy, c.Name)
		}
	}
	if len(keys) > 0 && len(keys) == len(t.Columns) {
		return dag.Fatalf("partition_by leaves no column for the files")
	}
	return nil
}

// stored lists the columns that are in files, rather than in folders' names.
func (t *Target) stored() []dag.Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c dag.Column) bool { return slices.Contains(t.PartitionBy, c.Name) })
}

func (t *Target) overwrites() bool { return t.Mode == job.Overwrite }

// merges reports whether the write leaves some of an existing folder in place.
func (t *Target) merges() bool {
	return t.Mode == job.Append || t.Mode == job.Overwrite && len(t.PartitionBy) > 0
}

// site is where a target lies for this process. Both paths are absolute and
// free of links.
type site struct {
	destination, staging string
}

func (t *Target) locate(paths confine.Paths) (site, error) {
	destination, err := paths.Resolve(t.Path)
	if err != nil {
		return site{}, dag.Fatalf("cannot write: %v", err)
	}
	staging := filepath.Join(filepath.Dir(destination), ".sluice-"+t.ID)
	if err := paths.Check(staging, staging); err != nil {
		return site{}, dag.Fatalf("cannot write %s: output is prepared in the folder above it, which the worker may not touch: write to a folder inside it", t.Path)
	}
	return site{destination, staging}, nil
}
