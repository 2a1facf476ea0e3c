package tracker

import (
	"cmp"
	"slices"
)

// Tracker indexes the outputs of its tables by the worker that holds them. The
// zero value is ready for use. It is not safe for concurrent use.
type Tracker struct {
	holders map[WorkerID]*holder
}

// holder lists the outputs on one worker. It exists only while there are some.
type holder struct {
	id      WorkerID
	bytes   int64
	outputs []output
}

type output struct {
	table     *Table
	partition int
}

// Stored gives the size of the outputs registered on a worker.
func (t *Tracker) Stored(worker WorkerID) int64 {
	if h := t.holders[worker]; h != nil {
		return h.bytes
	}
	return 0
}

// Blocks lists the outputs registered on a worker, by stage and partition.
func (t *Tracker) Blocks(worker WorkerID) []Block {
	h := t.holders[worker]
	if h == nil {
		return nil
	}
	blocks := make([]Block, len(h.outputs))
	for i, o := range h.outputs {
		blocks[i] = o.table.block(o.partition)
	}
	slices.SortFunc(blocks, func(a, b Block) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Partition, b.Partition))
	})
	return blocks
}

// Usage gives the bytes that each stage has on a worker.
func (t *Tracker) Usage(worker WorkerID) map[Key]int64 {
	usage := map[Key]int64{}
	if h := t.holders[worker]; h != nil {
		for _, o := range h.outputs {
			usage[o.table.key] += o.table.records[o.partition].bytes()
		}
	}
	return usage
}

func (t *Tracker) attach(table *Table, p int, worker WorkerID) {
	h := t.holders[worker]
	if h == nil {
		if t.holders == nil {
			t.holders = map[WorkerID]*holder{}
		}
		h = &holder{id: worker}
		t.holders[worker] = h
	}
	r := &table.records[p]
	r.holder, r.position = h, int32(len(h.outputs))
	h.outputs = append(h.outputs, output{table, p})
	h.bytes += r.bytes()
}

func (t *Tracker) detach(r *record) {
	h := r.holder
	if h == nil {
		return
	}
	end := len(h.outputs) - 1
	last := h.outputs[end]
	h.outputs[r.position] = last
	last.table.records[last.partition].position = r.position
	h.outputs[end] = output{}
	h.outputs = h.outputs[:end]
	h.bytes -= r.bytes()
	r.holder = nil
	if end == 0 {
		delete(t.holders, h.id)
	}
}
