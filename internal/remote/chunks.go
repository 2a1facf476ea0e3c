package remote

import (
	"context"
	"io"
	"math"
	"sort"
	"strconv"
)

// maxIndexes bounds the objects whose chunks a bucket remembers.
const maxIndexes = 64

// Chunks says where an Object Store keeps an object's content.
type Chunks struct {
	// Bucket differs from the object's own for some links.
	Bucket, ID string
	Count      int
	// Size is that of the largest chunk allowed.
	Size int64
}

// chunk is the message that holds an object's bytes from an offset on.
type chunk struct {
	offset int64
	seq    uint64
}

func (s *objectStore) Get(ctx context.Context, o Object, from, to int64, out io.Writer) error {
	holder, err := s.sibling(ctx, o.Chunks.Bucket)
	if err != nil || from >= to {
		return err
	}
	gone := changed(s.at.At(o.Key))
	w := walk{subject: holder.chunkSubject(o.Chunks.ID), next: 1, last: math.MaxUint64}
	var index []chunk
	var offset int64
	if o.Chunks.Count > 1 && to-from < o.Size {
		if index, err = holder.index(ctx, o); err != nil {
			return natsFailure(s.at.At(o.Key), err)
		}
		holding := func(at int64) int {
			return sort.Search(len(index), func(i int) bool { return index[i].offset > at }) - 1
		}
		index = index[holding(from) : holding(to-1)+1]
		offset, w.next, w.last = index[0].offset, index[0].seq, index[len(index)-1].seq
	}
	w.use = func(m *Message) error {
		if index != nil {
			if index[0].seq != m.Seq {
				return gone
			}
			index = index[1:]
		}
		size := int64(len(m.Data))
		_, err := out.Write(m.Data[min(max(from-offset, 0), size):min(to-offset, size)])
		if offset += size; err == nil && offset >= to {
			return errEnough
		}
		return err
	}
	w.singly = len(index) == 1 || o.Chunks.Count == 1
	if err = holder.walk(ctx, w); err == nil && offset < to {
		return gone
	}
	return err
}

// index lists the chunks of an object, of which there are several.
func (s *objectStore) index(ctx context.Context, o Object) (index []chunk, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if index = s.indexes[o.Chunks.ID]; index != nil {
		return index, nil
	}
	if index, err = s.regularIndex(ctx, o); err == nil && index == nil {
		index, err = s.scanIndex(ctx, o)
	}
	if len(s.indexes) == maxIndexes {
		clear(s.indexes)
	}
	if err == nil {
		s.indexes[o.Chunks.ID] = index
	}
	return index, err
}

// regularIndex gives nil unless the two ends prove that all chunks but the last
// are full, and that nothing else was stored between them.
func (s *objectStore) regularIndex(ctx context.Context, o Object) ([]chunk, error) {
	subject, count := s.chunkSubject(o.Chunks.ID), o.Chunks.Count
	first, err := s.first(ctx, subject, 1)
	if err != nil || first == nil {
		return nil, err
	}
	last, err := s.last(ctx, subject)
	if err != nil || last == nil || last.Seq-first.Seq != uint64(count-1) || int64(count-1)*o.Chunks.Size+int64(len(last.Data)) != o.Size {
		return nil, err
	}
	index := make([]chunk, count)
	for i := range index {
		index[i] = chunk{int64(i) * o.Chunks.Size, first.Seq + uint64(i)}
	}
	return index, nil
}

// scanIndex has the server tell the size of each chunk.
func (s *objectStore) scanIndex(ctx context.Context, o Object) (index []chunk, err error) {
	var offset int64
	err = s.walk(ctx, walk{subject: s.chunkSubject(o.Chunks.ID), next: 1, last: math.MaxUint64, headersOnly: true, use: func(m *Message) error {
		index = append(index, chunk{offset, m.Seq})
		// A message has its data, or else this header.
		size, _ := strconv.ParseInt(m.Header.Get("Nats-Msg-Size"), 10, 64)
		offset += size + int64(len(m.Data))
		return nil
	}})
	if err == nil && offset != o.Size {
		err = changed(s.at.At(o.Key))
	}
	return index, err
}
