package planner

import (
	"math"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
)

// size is an estimate of a relation's rows. No answer depends on one.
type size struct {
	rows float64
	// text is the mean length of a value whose type has no fixed one.
	text float64
	// bounded says that there are hardly more rows, and reduced that there may
	// be far fewer.
	bounded, reduced bool
}

const (
	defaultText = 24
	// smallBytes is what one task handles faster than several could be arranged.
	smallBytes = 4 << 20
	// maxTaskBytes bounds what a task is meant to read of a shuffle, and
	// maxBroadcastBytes what every task may be given. Both yield to memory.
	maxTaskBytes      = 64 << 20
	maxBroadcastBytes = 128 << 20
	// maxChosen bounds the partitions that the planner chooses by itself.
	maxChosen = 4096
)

// widths gives the bytes of a row's fixed part, and its number of other values.
func widths(columns []duck.Column) (fixed, variable float64) {
	for _, c := range columns {
		if strings.HasSuffix(c.Type, "]") || strings.HasPrefix(c.Type, "STRUCT") || strings.HasPrefix(c.Type, "MAP") ||
			c.Type == "VARCHAR" || c.Type == "BLOB" || c.Type == "JSON" {
			variable++
		} else {
			fixed += 8
		}
	}
	return fixed, variable
}

// sizeOf describes rows that are known to take so many bytes.
func sizeOf(columns []duck.Column, total dag.Size) size {
	z := size{rows: float64(total.Rows), text: defaultText, bounded: true}
	if fixed, variable := widths(columns); variable > 0 && total.Rows > 0 {
		z.text = max((float64(total.Bytes)/z.rows-fixed)/variable, 8)
	}
	return z
}

// unknown describes rows that a step makes from z in some way of its own.
func (z size) unknown() size {
	return size{rows: max(z.rows, 1000), text: max(z.text, 8), reduced: true}
}

func (z size) fewer() size {
	z.reduced = true
	return z
}

func (rel *relation) width() float64 {
	fixed, variable := widths(rel.columns)
	return max(fixed+variable*rel.size.text, 1)
}

func (rel *relation) bytes() float64 { return rel.size.rows * rel.width() }

// groupRows gives the rows of a row group that stays in the processor's cache,
// in DuckDB's vectors of 2048.
func (rel *relation) groupRows() int {
	return 2048 * int(min(max((1<<20)/rel.width()/2048, 1), 60))
}

func (r *round) small(rel *relation) bool {
	return rel.size.bounded && rel.bytes() <= min(smallBytes, r.taskBytes())
}

func total(buckets []dag.Size) (sum dag.Size) {
	for _, b := range buckets {
		sum.Rows += b.Rows
		sum.Bytes += b.Bytes
	}
	return sum
}

func (r *round) taskBytes() float64 { return min(maxTaskBytes, float64(r.memo.SlotMemory)/4) }

// tasksFor gives the number of tasks for so many bytes: enough that each fits
// in memory and all slots work, in whole waves.
func (r *round) tasksFor(bytes float64) int {
	slots := float64(r.memo.Slots)
	worthwhile := math.Ceil(bytes / smallBytes)
	waves := math.Ceil(bytes / r.taskBytes() / slots)
	if worthwhile < slots && bytes <= worthwhile*r.taskBytes() {
		return int(max(worthwhile, 1))
	}
	return int(min(max(waves, 1)*slots, maxChosen))
}

// bucketsFor gives the buckets of a shuffle that will be measured. There are
// more than tasks, so that there is room for a poor estimate and for skew.
func (r *round) bucketsFor(bytes float64) int {
	return min(max(2*r.tasksFor(bytes), 4*r.memo.Slots), maxChosen)
}
