package read

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// bufferSize is the unit of reading, and how much of a file shows its layout.
const bufferSize = 256 << 10

var (
	byteOrderMark = []byte("\uFEFF")
	newline       = []byte("\n")
	readers       = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, bufferSize) }}
)

// source is a piece of a file of lines, open as UTF-8 at its first record.
type source struct {
	piece  *Piece
	schema *Schema
	layout
	in *bufio.Reader
	// at is where in starts. Its count of lines is right only if proven.
	at Mark
	// proven says that the records read are the ones that reading the file from its
	// start would give. Otherwise the piece was cut at line breaks, in the hope that
	// they are outside quotes.
	proven bool
	// direct says that in gives the file's own bytes, so that offsets are the file's.
	direct bool
	// crlf says how the file's first line ends.
	crlf    bool
	units   *unitsRow
	content content
	closers []func()
	buffers []*bufio.Reader
	// messages is set, in place of content and in, for a piece of a stream.
	messages func(use func(*remote.Message) error) error
}

// withSource opens a piece for use, unless it has no records.
func withSource(ctx context.Context, env Env, schema *Schema, piece *Piece, use func(*source) error) (err error) {
	if piece.Messages != nil {
		return use(messageSource(ctx, env, schema, piece))
	}
	s := &source{piece: piece, schema: schema, proven: true, direct: true}
	if s.content, err = piece.open(ctx, env); err != nil {
		return err
	}
	defer s.close()
	if err := s.decode(); err != nil {
		return s.damaged(err)
	}
	head, err := s.head()
	if err != nil {
		return s.damaged(err)
	}
	s.crlf = bytes.HasSuffix(head[:bytes.IndexByte(head, '\n')+1], []byte("\r\n"))
	if s.layout, err = detectLayout(schema, &piece.File, head); err != nil {
		return err
	}
	if !s.cuttable() && piece.Start > 0 {
		return nil
	}
	s.units = s.findUnits(head)
	if err := s.seek(); err != nil {
		return s.damaged(err)
	}
	return use(s)
}

func (s *source) cuttable() bool { return s.direct && !s.document }

func (s *source) close() {
	for _, release := range s.closers {
		release()
	}
	for _, buffer := range s.buffers {
		buffer.Reset(nil)
		readers.Put(buffer)
	}
	_ = s.content.Close() // it was only read
}

func (s *source) damaged(err error) error {
	if _, known := errors.AsType[*dag.Failure](err); known {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return dag.Fatalf("%s is damaged: it is cut short", s.piece.Path)
	}
	return dag.Fatalf("%s cannot be read: %v", s.piece.Path, err)
}

// readFrom makes r, which may read from the present s.in, the new s.in.
func (s *source) readFrom(r io.Reader) {
	s.in = readers.Get().(*bufio.Reader)
	s.in.Reset(r)
	s.buffers = append(s.buffers, s.in)
}

func (s *source) translate(r io.Reader) {
	s.direct = false
	s.readFrom(r)
}

// head gives the first bytes without consuming them.
func (s *source) head() ([]byte, error) {
	head, err := s.in.Peek(bufferSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}

// decode stacks readers until s.in gives UTF-8 with line feeds.
func (s *source) decode() error {
	s.readFrom(io.NewSectionReader(s.content, 0, s.piece.Stamp.Size))
	if err := s.unpack(); err != nil {
		return err
	}
	charset, err := s.schema.charset()
	if err != nil {
		return err
	}
	head, err := s.head()
	switch {
	case err != nil:
		return err
	case bytes.HasPrefix(head, byteOrderMark):
		s.at.Offset = int64(len(byteOrderMark))
		_, err = s.in.Discard(len(byteOrderMark))
	case charset != unicode.UTF8 || bytes.HasPrefix(head, []byte{0xff, 0xfe}) || bytes.HasPrefix(head, []byte{0xfe, 0xff}):
		s.translate(transform.NewReader(s.in, unicode.BOMOverride(charset.NewDecoder())))
	}
	if err != nil {
		return err
	}
	if head, err = s.head(); !s.schema.Output && endsLinesWithReturn(head) {
		s.translate(returnsAsFeeds{s.in})
	}
	return err
}

func (s *source) unpack() error {
	switch _, packing := s.piece.extensions(); packing {
	case ".gz":
		r, err := gzip.NewReader(s.in)
		if err != nil {
			return err
		}
		s.translate(r)
	case ".zst":
		r, err := zstd.NewReader(s.in, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		s.closers = append(s.closers, r.Close)
		s.translate(r)
	}
	return nil
}

func endsLinesWithReturn(head []byte) bool {
	return !bytes.Contains(head, newline) && bytes.Contains(head[:max(len(head)-1, 0)], []byte("\r"))
}

type returnsAsFeeds struct{ io.Reader }

func (r returnsAsFeeds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), newline))
	return n, err
}

// seek moves to the piece's first record, or to a proven one before it.
func (s *source) seek() error {
	if _, err := s.in.Discard(int(s.data.Offset)); err != nil {
		return err
	}
	s.at = Mark{s.at.Offset + s.data.Offset, s.data.Lines}
	if !s.cuttable() || s.piece.whole() {
		return nil
	}
	end := s.piece.Stamp.Size
	if !s.schema.Marked {
		start, startErr := s.lineStart(s.piece.Start)
		stop, stopErr := s.lineStart(s.piece.End)
		if err := cmp.Or(startErr, stopErr); err != nil {
			return err
		}
		s.at.Offset, end, s.proven = start, stop, false
	} else if len(s.piece.Marks) > 0 {
		s.at = s.piece.Marks[0]
	}
	s.in.Reset(io.NewSectionReader(s.content, s.at.Offset, end-s.at.Offset))
	return nil
}

// lineStart gives the first start of a line of data at or after offset.
func (s *source) lineStart(offset int64) (int64, error) {
	if offset <= s.at.Offset {
		return s.at.Offset, nil
	}
	var buffer [4096]byte
	for offset--; ; {
		n, err := s.content.ReadAt(buffer[:], offset)
		if i := bytes.IndexByte(buffer[:n], '\n'); i >= 0 {
			return offset + int64(i) + 1, nil
		}
		if offset += int64(n); errors.Is(err, io.EOF) {
			return offset, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// each calls use with the piece's records, leaving out blank ones.
func (s *source) each(use func(*record) error) error {
	if s.messages != nil {
		return s.eachMessage(use)
	}
	if s.document {
		return s.eachElement(use)
	}
	f := framer{in: s.in, at: s.at, delimiter: []byte(s.delimiter)}
	for {
		if s.direct && f.at.Offset >= s.piece.End {
			return nil
		}
		r, err := f.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errTooLong):
			return s.refuse(r, &badRow{cause: err.Error()})
		case err != nil:
			return s.damaged(err)
		case r.start.Offset < s.piece.Start || s.skips(r):
			continue
		}
		if s.units != nil && r.start.Offset == s.units.offset {
			r.bad = s.units.bad
		}
		if r.bad == nil && delimited(s.schema.Format) {
			r.bad = cmp.Or(s.checkWidth(r), s.checkTotal(r))
		}
		if err := use(r); err != nil {
			return err
		}
	}
}

func (s *source) skips(r *record) bool {
	switch {
	case s.schema.Format == job.Text:
		return false
	case isJSON(s.schema.Format):
		return len(bytes.TrimSpace(r.text)) == 0
	case s.schema.Output:
		return len(r.text) == 0 && len(s.names) > 1
	}
	return s.decoration(r.text)
}

// refuse gives the failure for a bad record, which may be only the effect of a wrong cut.
func (s *source) refuse(r *record, bad *badRow) error {
	if !s.proven {
		return contradicted("%s: %s", s.piece.Path, bad.cause)
	}
	return bad.at(s.piece.Path, r.line())
}
