package read

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

const (
	fetchesAtOnce = 8
	// tailSize is likely to hold a Parquet file's footer.
	tailSize = 256 << 10
	// minGap is the least that is worth another request to leave out.
	minGap = 128 << 10
)

// bucket opens the one that holds a file's object.
func (f *File) bucket(ctx context.Context, env Env) (remote.Bucket, error) {
	at, _ := remote.Parse(f.Path)
	return env.Remote.Bucket(ctx, at)
}

// fetch copies the objects that a split needs whole, and what it needs of Parquet
// objects, to scratch. Other pieces are read from their store as they are copied.
func (s *Scan) fetch(ctx context.Context) error {
	if s.schema.Format == job.Files || !slices.ContainsFunc(s.pieces, func(p Piece) bool { return p.Object != nil }) {
		return nil
	}
	s.pieces = slices.Clone(s.pieces)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchesAtOnce)
	for i := range s.pieces {
		piece := &s.pieces[i]
		if piece.Object == nil || !piece.whole() && s.schema.Format != job.Parquet || ctx.Err() != nil {
			continue
		}
		file, err := s.scratch.file()
		group.Go(func() error {
			if err != nil {
				return err
			}
			return cmp.Or(s.fetchPiece(ctx, piece, file), file.Close())
		})
	}
	return group.Wait()
}

func (s *Scan) fetchPiece(ctx context.Context, piece *Piece, file *os.File) error {
	c, err := newCopy(ctx, s.env, &piece.File, file)
	if err != nil {
		return err
	}
	if s.schema.Format != job.Parquet {
		return c.fill(span{0, c.missing})
	}
	footer, err := c.footer()
	if err != nil {
		return err
	}
	at := int64(0)
	for _, gap := range s.unneeded(footer, piece) {
		if err := c.fill(span{at, gap.from}); err != nil {
			return err
		}
		at = gap.to
	}
	return c.fill(span{at, c.missing})
}

// span is the bytes from one offset up to another.
type span struct{ from, to int64 }

// objectCopy is a file as large as an object, with holes for what is not fetched.
type objectCopy struct {
	ctx    context.Context
	bucket remote.Bucket
	of     *File
	file   *os.File
	// missing is where the end that has been fetched begins.
	missing int64
}

// newCopy makes file the target of f.
func newCopy(ctx context.Context, env Env, f *File, file *os.File) (*objectCopy, error) {
	bucket, err := f.bucket(ctx, env)
	f.Target = file.Name()
	return &objectCopy{ctx, bucket, f, file, f.Stamp.Size}, err
}

func (c *objectCopy) fill(s span) error {
	return c.bucket.Get(c.ctx, *c.of.Object, s.from, min(s.to, c.missing), io.NewOffsetWriter(c.file, s.from))
}

// fillTail fetches at least the last n bytes.
func (c *objectCopy) fillTail(n int64) error {
	from := max(c.of.Stamp.Size-n, 0)
	if from < minGap {
		from = 0
	}
	err := c.fill(span{from, c.missing})
	c.missing = min(c.missing, from)
	return err
}

func (c *objectCopy) footer() (*format.FileMetaData, error) {
	if err := c.fillTail(tailSize); err != nil {
		return nil, err
	}
	var tail [8]byte
	if _, err := c.file.ReadAt(tail[:], c.of.Stamp.Size-int64(len(tail))); err == nil && string(tail[4:]) == parquetMagic {
		if err := c.fillTail(int64(binary.LittleEndian.Uint32(tail[:])) + int64(len(tail))); err != nil {
			return nil, err
		}
	}
	return readFooter(c.of)
}

// withFooter shows use a file that has at least its footer on this machine.
func withFooter(ctx context.Context, env Env, f File, use func(*File, *format.FileMetaData) error) (err error) {
	if f.Object == nil {
		footer, err := readFooter(&f)
		if err != nil {
			return err
		}
		return use(&f, footer)
	}
	temporary := scratch{parent: env.Scratch}
	defer temporary.remove()
	file, err := temporary.file()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	c, err := newCopy(ctx, env, &f, file)
	if err != nil {
		return err
	}
	footer, err := c.footer()
	if err != nil {
		return err
	}
	return use(&f, footer)
}

// unneeded gives, in order, the longer runs of column chunks that no query of a
// piece will read: those of other row groups, and of columns that are not used.
func (s *Scan) unneeded(footer *format.FileMetaData, piece *Piece) []span {
	uses := map[string]int{}
	for _, f := range s.content {
		uses[fold(f.Key)]++
	}
	// A name that the schema lacks, as when DuckDB tells two spellings apart, is fetched.
	known := map[string]string{}
	from, to := rowRange(footer, piece)
	for _, element := range footer.Schema {
		if name := fold(element.Name); name == "file_row_number" {
			from, to = 0, footer.NumRows
		} else if other, taken := known[name]; taken && other != element.Name {
			uses[name]++
		} else {
			known[name] = element.Name
		}
	}
	var gaps []span
	var row int64
	for _, group := range footer.RowGroups {
		for _, chunk := range group.Columns {
			meta := &chunk.MetaData
			if row >= from && row < to && (len(meta.PathInSchema) == 0 || uses[fold(meta.PathInSchema[0])] > 0 || !s.schema.has(meta.PathInSchema[0])) {
				continue
			}
			start := meta.DataPageOffset
			if dictionary := meta.DictionaryPageOffset; dictionary > 0 {
				start = min(start, dictionary)
			}
			gaps = append(gaps, span{start, start + meta.TotalCompressedSize})
		}
		row += group.NumRows
	}
	return longRuns(gaps)
}

func (s *Schema) has(key string) bool {
	return slices.ContainsFunc(s.Fields, func(f Field) bool { return f.Key == key })
}

// longRuns joins the spans that touch, and drops the short ones.
func longRuns(spans []span) (runs []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for _, s := range spans {
		if last := len(runs) - 1; last >= 0 && s.from <= runs[last].to {
			runs[last].to = max(runs[last].to, s.to)
		} else if s.from > 0 {
			runs = append(runs, s)
		}
	}
	return slices.DeleteFunc(runs, func(s span) bool { return s.to-s.from < minGap })
}
