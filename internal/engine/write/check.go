package write

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/job"
)

// Check refuses a destination that the commit would refuse, and notes in t what
// is there. Call it before the write's tasks are planned, and then look at t.Done.
func (t *Target) Check(paths confine.Paths) error {
	at, err := t.locate(paths)
	if err != nil {
		return err
	}
	if err := t.checkParent(filepath.Dir(at.destination)); err != nil {
		return err
	}
	if t.Done, err = t.recorded(at.destination); err != nil || t.Done != nil {
		return err
	}
	files, err := t.inspect(at.destination)
	if err != nil {
		return err
	}
	t.Checked = time.Now()
	for _, f := range files {
		if f.ModTime().After(t.Newest) {
			t.Newest = f.ModTime()
		}
	}
	return nil
}

// checkParent checks the nearest folder that exists.
func (t *Target) checkParent(folder string) error {
	err := unix.Access(folder+"/", unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrNotExist) {
		return t.checkParent(filepath.Dir(folder))
	}
	if err != nil {
		return dag.Fatalf("cannot write %s: %s: %v", t.Path, folder, err)
	}
	return nil
}

// inspect lists the files in the destination, or says why they bar the write.
func (t *Target) inspect(destination string) ([]file, error) {
	info, err := os.Lstat(destination)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case t.Single && info.IsDir():
		return nil, dag.Fatalf("cannot write the file %s: it is a folder (end the path with / to write a folder)", t.Path)
	case t.Single && !info.Mode().IsRegular():
		return nil, dag.Fatalf("cannot write %s: it is not an ordinary file", t.Path)
	case t.Single && t.Mode != job.Overwrite:
		return nil, t.exists()
	case t.Single:
		return []file{{info, "."}}, nil
	case !info.IsDir():
		return nil, dag.Fatalf("cannot write the folder %s: it is a file (to write one file, give it an extension such as .csv)", t.Path)
	}
	files, err := listFiles(destination)
	if err != nil {
		return nil, err
	}
	return files, t.admit(files)
}

// admit says why the files of a destination folder bar the write.
func (t *Target) admit(files []file) error {
	switch {
	case t.merges():
		return t.checkLayout(files)
	case t.overwrites():
		return t.checkDisposable(files, ".")
	case len(files) > 0:
		return t.exists()
	}
	return nil
}

func (t *Target) exists() error {
	if t.Single {
		return dag.Fatalf("%s already exists: set mode: overwrite to replace it", t.Path)
	}
	return dag.Fatalf("%s already exists: set mode: overwrite to replace it, or mode: append to add to it", t.Path)
}

// checkDisposable refuses to delete files, listed from folder of the
// destination, unless a write of this format could have made them all.
func (t *Target) checkDisposable(files []file, folder string) error {
	for _, f := range files {
		format, _ := kindOf(f.Name())
		ours := isMarker(f.Name()) || format == t.Encoding.Format && !isHidden(f.Name())
		if !ours || !f.Mode().IsRegular() || slices.Contains(keysOf(f.folder()), "") {
			return dag.Fatalf("will not overwrite %s: it holds %s, which is not part of a %s output",
				t.Path, filepath.Join(folder, f.path), t.Encoding.Format)
		}
	}
	return nil
}

// checkLayout refuses to mix formats or partitionings, which would leave a
// folder that cannot be read, or rows that were meant to be replaced.
func (t *Target) checkLayout(files []file) error {
	for _, f := range files {
		format, _ := kindOf(f.Name())
		keys := keysOf(f.folder())
		switch {
		case format == "" || slices.ContainsFunc(strings.Split(f.path, "/"), isHidden):
		case t.Mode == job.Append && strings.Contains(f.Name(), t.Lineage) && !t.owns(f.Name()):
			return dag.Fatalf("an earlier run of this job has appended to %s, perhaps not all its rows: remove the files named *%s* and retry",
				t.Path, t.Lineage)
		case format != t.Encoding.Format:
			return dag.Fatalf("cannot add %s files to %s: it holds %s", t.Encoding.Format, t.Path, f.path)
		case !slices.Equal(keys, t.PartitionBy):
			return dag.Fatalf("cannot add to %s: it holds %s, but this step partitions by %s",
				t.Path, f.path, cmp.Or(strings.Join(t.PartitionBy, ", "), "nothing"))
		}
	}
	return nil
}

// keysOf gives the key of each key=value in a relative path, and "" for a
// folder of another form.
func keysOf(folder string) []string {
	if folder == "." {
		return nil
	}
	var keys []string
	for name := range strings.SplitSeq(folder, "/") {
		key, _, ok := strings.Cut(name, "=")
		if key, _ = url.PathUnescape(key); !ok {
			key = ""
		}
		keys = append(keys, key)
	}
	return keys
}
