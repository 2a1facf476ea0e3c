package write

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/duck"
)

const openName = "open"

// Staged is what one attempt wrote aside.
type Staged struct {
	// Payload is for Commit. Its size does not depend on the number of files.
	Payload     []byte
	Rows, Bytes int64
}

// receipt is the content of a payload.
type receipt struct {
	// Attempt names the attempt's folder.
	Attempt            string
	Rows, Files, Bytes int64
	// First is the path of one of the files, below the attempt's folder now and
	// below the destination later.
	First string
	// Written is the latest modification time of the files.
	Written time.Time
}

// Stage runs query, which gives t.Columns, once, and writes its rows aside. They
// are on disk when it returns, and gone if it fails. DuckDB's errors are returned
// as they are.
func (t *Target) Stage(ctx context.Context, db *duck.DB, paths confine.Paths, query string, attempt dag.TaskRef) (Staged, error) {
	at, err := t.locate(paths)
	if err != nil {
		return Staged{}, err
	}
	r := receipt{Attempt: attempt.Attempt.String()}
	folder := filepath.Join(at.staging, openName, r.Attempt)
	keep := false
	defer func() {
		if !keep {
			abandon(folder)
		}
	}()
	if err := makeAttemptFolder(folder); err != nil {
		return Staged{}, fmt.Errorf("write %s: %w", t.Path, err)
	}
	if r.Rows, err = t.copyInto(ctx, db, folder, query); err != nil {
		return Staged{}, err
	}
	if err := cmp.Or(t.seal(folder, attempt.Partition, &r), context.Cause(ctx)); err != nil {
		return Staged{}, fmt.Errorf("write %s: %w", t.Path, err)
	}
	// An attempt that ends after the commit has nobody to clear up after it.
	done, _ := t.recorded(at.destination)
	keep = done == nil
	payload, err := json.Marshal(r)
	return Staged{Payload: payload, Rows: r.Rows, Bytes: r.Bytes}, err
}

func makeAttemptFolder(folder string) (err error) {
	// Another attempt's abandon can remove a parent that was just made.
	for range 5 {
		if err = cmp.Or(os.RemoveAll(folder), os.MkdirAll(folder, 0o777)); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// abandon removes an attempt's folder, and the two above it if that empties them.
// What it cannot remove goes with the commit or Discard.
func abandon(folder string) {
	_ = os.RemoveAll(folder)
	_ = os.Remove(filepath.Dir(folder))
	_ = os.Remove(filepath.Dir(filepath.Dir(folder)))
}

// copyInto writes at least one file, so that no rows still have columns.
func (t *Target) copyInto(ctx context.Context, db *duck.DB, folder, query string) (int64, error) {
	if len(t.PartitionBy) == 0 {
		path := filepath.Join(folder, "data")
		stop := flushBehind(path)
		rows, err := execute(ctx, db, t.Encoding.Copy(query, path))
		return rows, cmp.Or(err, stop())
	}
	keys, nullFolder := make([]string, len(t.PartitionBy)), folder
	for i, key := range t.PartitionBy {
		keys[i] = duck.Ident(key)
		nullFolder = filepath.Join(nullFolder, strings.ReplaceAll(url.QueryEscape(key), "+", "%20")+"="+nullValue)
	}
	keyed, list := t.Encoding, strings.Join(keys, ", ")
	keyed.Select += ", " + list
	if !t.Unordered {
		// DuckDB scrambles the rows of a folder, unless they come sorted by its keys.
		query = fmt.Sprintf("SELECT * FROM (\n%s\n) ORDER BY %s, row_number() OVER ()", query, list)
	}
	if err := db.ExpectPartitions(ctx, math.MaxInt); err != nil {
		return 0, err
	}
	rows, err := execute(ctx, db, keyed.Copy(query, folder, "PARTITION_BY ("+list+")"))
	if err != nil || rows > 0 {
		return rows, err
	}
	if err := os.MkdirAll(nullFolder, 0o777); err != nil {
		return 0, err
	}
	return execute(ctx, db, t.Encoding.Copy(noRows(t.Columns), filepath.Join(nullFolder, "data")))
}

func noRows(columns []dag.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = fmt.Sprintf("CAST(NULL AS %s) AS %s", c.Type, duck.Ident(c.Name))
	}
	return "SELECT " + strings.Join(list, ", ") + " LIMIT 0"
}

func execute(ctx context.Context, db *duck.DB, statement string) (int64, error) {
	result, err := db.ExecContext(ctx, statement)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// seal gives the files their final names, flushes them, and counts them in r.
func (t *Target) seal(folder string, partition int, r *receipt) error {
	parts, err := t.nameParts(folder, partition, r)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err := syncPath(filepath.Join(folder, part.path)); err != nil {
			return err
		}
	}
	open := filepath.Dir(folder)
	staging := filepath.Dir(open)
	return cmp.Or(syncFolders(folder), syncPath(open), syncPath(staging), syncPath(filepath.Dir(staging)))
}

// nameParts gives the files their final names, and counts them in r.
func (t *Target) nameParts(folder string, partition int, r *receipt) ([]file, error) {
	files, err := listFiles(folder)
	if err != nil {
		return nil, err
	}
	// DuckDB numbers a folder's files without padding.
	slices.SortStableFunc(files, func(a, b file) int { return len(a.Name()) - len(b.Name()) })
	count := map[string]int{}
	for i, f := range files {
		path := filepath.Join(f.folder(), t.partName(partition, count[f.folder()]))
		count[f.folder()]++
		files[i].path = path
		if err := rename(filepath.Join(folder, f.path), filepath.Join(folder, path)); err != nil {
			return nil, err
		}
		r.Files, r.Bytes, r.First = r.Files+1, r.Bytes+f.Size(), cmp.Or(r.First, path)
		if f.ModTime().After(r.Written) {
			r.Written = f.ModTime()
		}
	}
	return files, nil
}
