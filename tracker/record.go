package tracker

import "fmt"

// Record is one partition's entry in a table, as plain data for a snapshot.
type Record struct {
	Partition int
	Status    Status
	Attempt   AttemptID
	Identity  uint64
	Worker    WorkerID
	Pieces    []Piece
	Payload   []byte
}

func (t *Table) record(p int) Record {
	r := &t.records[p]
	out := Record{p, r.status, r.attempt, r.identity, r.worker(), r.pieces, nil}
	if t.payloads != nil && len(t.payloads[p]) > 0 {
		out.Payload = t.payloads[p]
	}
	return out
}

// Records lists the known outputs in partition order. Later changes to the
// table leave the list alone.
func (t *Table) Records() []Record {
	records := make([]Record, 0, t.partitions-t.counts[Unknown])
	for p := range t.records {
		if t.records[p].status != Unknown {
			records = append(records, t.record(p))
		}
	}
	return records
}

// Load fills the table from what [Table.Records] gave.
func (t *Table) Load(records []Record) error {
	for _, r := range records {
		if r.Partition < 0 || r.Partition >= t.partitions || r.Status > Dropped {
			return fmt.Errorf("stage %s has %d partitions, but a record of partition %d with status %d",
				t.key, t.partitions, r.Partition, r.Status)
		}
		t.set(r)
	}
	return nil
}
