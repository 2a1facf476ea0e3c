package remote

import (
	"context"
	"io"
)

// A Reader's requests grow between these sizes while it is read in order.
const minWindow, maxWindow = 64 << 10, 16 << 20

// Reader reads an object at any offset, a window at a time. It is not safe for
// concurrent use.
type Reader struct {
	ctx    context.Context
	bucket Bucket
	object Object
	end    int64
	// window holds the bytes from start on.
	window filler
	start  int64
}

// NewReader makes a reader that looks ahead as far as end, and little further.
func NewReader(ctx context.Context, bucket Bucket, o Object, end int64) *Reader {
	return &Reader{ctx: ctx, bucket: bucket, object: o, end: end}
}

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if offset < 0 || offset >= r.object.Size {
			return n, io.EOF
		}
		if offset < r.start || offset >= r.start+int64(len(r.window)) {
			if err := r.move(offset, int64(len(p)-n)); err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], r.window[offset-r.start:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

func (r *Reader) move(offset, wanted int64) error {
	size := max(wanted, minWindow)
	if held := int64(len(r.window)); offset == r.start+held {
		size = max(size, min(4*held, maxWindow, r.end-offset))
	}
	size = min(size, r.object.Size-offset)
	if int64(cap(r.window)) < size {
		r.window = make(filler, 0, size)
	}
	r.start, r.window = offset, r.window[:0]
	return r.bucket.Get(r.ctx, r.object, offset, offset+size, &r.window)
}

// Close implements io.Closer. A reader holds nothing open.
func (r *Reader) Close() error { return nil }

// filler appends what is written to it.
type filler []byte

func (f *filler) Write(p []byte) (int, error) {
	*f = append(*f, p...)
	return len(p), nil
}
