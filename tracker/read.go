package tracker

import (
	"cmp"
	"iter"
	"slices"
)

// Range is the half-open range [From, To) of partitions or of buckets.
type Range struct {
	From, To int
}

// scanLimit is the number of partitions that are searched without an index.
const scanLimit = 8

// pieceRef finds a piece by its position in its partition's record.
type pieceRef struct {
	bucket, partition, position int32
}

func compareRefs(a, b pieceRef) int {
	return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.partition, b.partition))
}

// Read yields the present pieces in a rectangle of the table, in no promised
// order. When every reader takes a few buckets of many partitions, their total
// cost follows the number of pieces, not partitions times readers.
func (t *Table) Read(partitions, buckets Range) iter.Seq2[Location, Piece] {
	return func(yield func(Location, Piece) bool) {
		partitions := Range{max(partitions.From, 0), min(partitions.To, len(t.records))}
		n := partitions.To - partitions.From
		if n <= scanLimit || (n < t.partitions && buckets.To-buckets.From > 1) {
			t.scan(partitions, buckets, yield)
		} else {
			t.lookUp(partitions, buckets, yield)
		}
	}
}

func (t *Table) scan(partitions, buckets Range, yield func(Location, Piece) bool) {
	for p := partitions.From; p < partitions.To; p++ {
		at, ok := t.Locate(p)
		if !ok {
			continue
		}
		pieces := t.records[p].pieces
		first, _ := slices.BinarySearchFunc(pieces, buckets.From, func(piece Piece, bucket int) int {
			return cmp.Compare(piece.Bucket, bucket)
		})
		for _, piece := range pieces[first:] {
			if piece.Bucket >= buckets.To {
				break
			}
			if !yield(at, piece) {
				return
			}
		}
	}
}

// lookUp serves one bucket of some partitions, or some buckets of them all.
// Either is one run of the index.
func (t *Table) lookUp(partitions, buckets Range, yield func(Location, Piece) bool) {
	index := t.index()
	from, _ := slices.BinarySearchFunc(index, pieceRef{bucket: int32(buckets.From), partition: int32(partitions.From)}, compareRefs)
	end := pieceRef{bucket: int32(buckets.To - 1), partition: int32(partitions.To)}
	for _, ref := range index[from:] {
		if compareRefs(ref, end) >= 0 {
			return
		}
		p := int(ref.partition)
		r := &t.records[p]
		if !yield(Location{t.block(p), r.worker()}, r.pieces[ref.position]) {
			return
		}
	}
}

func (t *Table) index() []pieceRef {
	if t.byBucket == nil {
		t.byBucket = make([]pieceRef, 0, t.pieces)
		for p := range t.records {
			if !t.Has(p) {
				continue
			}
			for i, piece := range t.records[p].pieces {
				t.byBucket = append(t.byBucket, pieceRef{int32(piece.Bucket), int32(p), int32(i)})
			}
		}
		slices.SortFunc(t.byBucket, compareRefs)
	}
	return t.byBucket
}
