package read

import (
	"sort"

	"github.com/sluice/sluice/internal/job"
)

const (
	// Splits suit the slots within these sizes.
	minSplit, maxSplit = 2 << 20, 256 << 20
	// openCost is how many bytes could be read in the time that opening a file takes.
	openCost = 16 << 10
	// maxSplits bounds what a tiny split_size can ask for.
	maxSplits = 100_000
)

// Split is one task's share of a table.
type Split struct {
	// Host must run the task, if it is set.
	Host string
	// Bytes (unpacked) is an estimate.
	Bytes  int64
	Pieces []Piece
}

// Piece is the records of a file that start at offsets from Start up to End. If
// the file turns out not to be cuttable, the piece that starts at 0 has them all.
type Piece struct {
	// File keeps only the last mark at or before Start.
	File
	Start, End int64
}

func (p *Piece) whole() bool { return p.Start == 0 && p.End == p.Stamp.Size }

// Split cuts the table in row order: into about partitions splits, or else by
// the step's split_size, or else to suit slots. It gives at least one, and does
// no I/O.
func (t *Table) Split(slots, partitions int) []Split {
	var total int64
	for i := range t.Files {
		total += t.weight(&t.Files[i])
	}
	c := cutter{splits: []Split{{}}}
	switch {
	case partitions > 0:
		c.size = divideUp(total, int64(partitions))
	case t.SplitSize > 0:
		c.size = max(t.SplitSize, total/maxSplits)
	default:
		wave := int64(max(slots, 1))
		c.size = max(minSplit, divideUp(total, wave*max(1, divideUp(total, wave*maxSplit))))
		c.slack = c.size / 8 // cutting costs a copy, which is worth a little imbalance
	}
	c.size = max(c.size, 1)
	for i := range t.Files {
		f := &t.Files[i]
		c.add(f, t.weight(f), t.Schema.Format != job.Files && !f.packed())
	}
	return c.splits
}

// weight is the work of reading a file, in bytes.
func (t *Table) weight(f *File) int64 {
	switch {
	case t.Schema.Format == job.Files:
		return openCost
	case t.SplitSize > 0:
		return f.unpackedSize()
	}
	return max(f.unpackedSize(), openCost)
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// cutter lays files end to end, and starts a split at each multiple of size.
type cutter struct {
	size, slack int64
	splits      []Split
	// position is the weight laid so far, and share the multiple that the last split is in.
	position, share int64
}

func (c *cutter) add(f *File, weight int64, cuttable bool) {
	start, end := c.position, c.position+weight
	c.position = end
	if !cuttable || weight != f.Stamp.Size {
		c.put(f, 0, f.Stamp.Size, (start+weight/2)/c.size)
		return
	}
	from := start
	for cut := ((start+c.slack)/c.size + 1) * c.size; cut < end-c.slack; cut += c.size {
		c.put(f, from-start, cut-start, (from+cut)/2/c.size)
		from = cut
	}
	if weight == 0 {
		c.put(f, 0, 0, c.share)
		return
	}
	c.put(f, from-start, weight, (from+end)/2/c.size)
}

func (c *cutter) put(f *File, start, end, share int64) {
	split := &c.splits[len(c.splits)-1]
	if len(split.Pieces) > 0 && (share != c.share || split.Host != f.Host) {
		c.splits = append(c.splits, Split{})
		split = &c.splits[len(c.splits)-1]
	}
	c.share = share
	piece := Piece{File: *f, Start: start, End: end}
	after := sort.Search(len(f.Marks), func(i int) bool { return f.Marks[i].Offset > start })
	piece.Marks = f.Marks[max(after-1, 0):after]
	split.Host = f.Host
	split.Bytes += f.unpackedSize() - f.Stamp.Size + end - start
	split.Pieces = append(split.Pieces, piece)
}
