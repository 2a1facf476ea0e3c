package read

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// File is one input file, as it was when it was listed.
type File struct {
	// Path is spelled as the user did; Target is absolute and free of links.
	Path, Target string
	// Host is set if the step has hosts.
	Host  string
	Stamp Stamp
	// Marks are proven starts of records, in order, if the schema is Marked.
	Marks []Mark
	// Object is set for a file in a bucket, whose Target is its Path until it is
	// fetched. Messages is set for a range of a stream. Their Stamp has only a size.
	Object   *remote.Object `json:",omitempty"`
	Messages *remote.Range  `json:",omitempty"`
}

// Stamp changes whenever a file's content does. Times are Unix nanoseconds.
type Stamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

// Mark is the offset at which a record starts, and the number of lines above.
type Mark struct {
	Offset, Lines int64
}

// content is the bytes of a file.
type content interface {
	io.ReaderAt
	io.Closer
}

func (f *File) open() (content, error) {
	file, err := os.Open(f.Target)
	if err != nil {
		return nil, unreachable(f.Path, err)
	}
	return file, nil
}

// open gives the bytes of a piece's file, wherever that is.
func (p *Piece) open(ctx context.Context, env Env) (content, error) {
	if p.Object == nil || p.Target != p.Path {
		return p.File.open()
	}
	bucket, err := p.bucket(ctx, env)
	return remote.NewReader(ctx, bucket, *p.Object, p.End), err
}

func stampOf(path string) (stamp Stamp, regular bool, err error) {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return Stamp{}, false, err
	}
	stamp = Stamp{Size: st.Size, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(), Inode: st.Ino}
	return stamp, st.Mode&unix.S_IFMT == unix.S_IFREG, nil
}

// check fails unless the file is allowed here, and is still the one that was listed.
func (f *File) check(env Env) error {
	if f.Object != nil || f.Messages != nil {
		return nil // every read of these checks
	}
	if err := env.Paths.Check(f.Path, f.Target); err != nil {
		return dag.Fatalf("%v", err)
	}
	stamp, _, err := stampOf(f.Target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &dag.Failure{Kind: dag.Replan, Message: f.Path + " was listed, but does not exist on host " + env.Host + hostsAdvice}
	case err != nil:
		return unreachable(f.Path, err)
	case stamp != f.Stamp:
		return &dag.Failure{Kind: dag.Replan, Message: f.Path + " changed while the job ran, or is another file on host " + env.Host + hostsAdvice}
	}
	return nil
}

const hostsAdvice = "; a path must be the same for all workers, unless `hosts` says whose files to read"

func unreachable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return dag.Fatalf("%s: %v", path, err)
}

// settle waits until a write to any of files would change its stamp, and reports
// whether it could: some file systems count whole seconds, and some clocks are ahead.
func settle(files []File) bool {
	const tick, coarseTick = 20 * time.Millisecond, 2 * time.Second
	var until time.Time
	for i := range files {
		changed := time.Unix(0, files[i].Stamp.Changed)
		step := tick
		if changed.Nanosecond() == 0 {
			step = coarseTick
		}
		if safe := changed.Add(step); safe.After(until) {
			until = safe
		}
	}
	wait := time.Until(until)
	if wait > tick {
		return false
	}
	time.Sleep(wait)
	return true
}

// extensions gives a file's extension, and that of its packing if it has one.
func (f *File) extensions() (format, packing string) {
	name := strings.ToLower(f.Path)
	if ext := filepath.Ext(name); ext == ".gz" || ext == ".zst" {
		name, packing = strings.TrimSuffix(name, ext), ext
	}
	return filepath.Ext(name), packing
}

func (f *File) packed() bool {
	_, packing := f.extensions()
	return packing != ""
}

// unpackedSize is an estimate.
func (f *File) unpackedSize() int64 {
	const usualRatio = 5
	if f.packed() {
		return f.Stamp.Size * usualRatio
	}
	return f.Stamp.Size
}

func (f *File) format() job.Format {
	switch ext, _ := f.extensions(); ext {
	case ".csv":
		return job.CSV
	case ".tsv", ".tab":
		return job.TSV
	case ".jsonl", ".ndjson":
		return job.JSONL
	case ".json":
		return job.JSON
	case ".parquet", ".pq":
		return job.Parquet
	}
	return job.Text
}

func delimited(format job.Format) bool { return format == job.CSV || format == job.TSV }

func isJSON(format job.Format) bool { return format == job.JSON || format == job.JSONL }

// commonFormat is the format that the extensions of files agree on.
func commonFormat(files []File) (job.Format, error) {
	first := files[0].format()
	for i := range files {
		format := files[i].format()
		if format == first || delimited(format) && delimited(first) || isJSON(format) && isJSON(first) {
			continue
		}
		return "", dag.Fatalf("%s is %s, but %s is %s; narrow the path with a glob, or set `format`",
			files[0].Path, first, files[i].Path, format)
	}
	return first, nil
}
