package tracker

// Status says what is known of one partition's output.
type Status uint8

// The statuses of an output.
const (
	// Unknown output was never computed, or has been forgotten.
	Unknown Status = iota
	// Present output can be read.
	Present
	// Lost output went with its worker, and counts again if the block turns up.
	Lost
	// Dropped output is gone for good. Only its identity is remembered.
	Dropped
)

// Table holds the outputs of one stage, at most one for each partition.
type Table struct {
	tracker    *Tracker
	key        Key
	partitions int
	// records and payloads are nil until they are first needed.
	records  []record
	payloads [][]byte
	// counts tallies the records of each status.
	counts       [Dropped + 1]int
	pieces       int
	inlineBytes  int
	payloadBytes int
	durableBytes int64
	// byBucket is built on demand, and dropped whenever pieces change.
	byBucket []pieceRef
}

type record struct {
	attempt  AttemptID
	identity uint64
	pieces   []Piece
	// holder is nil unless the output is Present and on a worker, and position
	// is then the output's index in the holder's list.
	holder   *holder
	position int32
	status   Status
}

func (r *record) bytes() int64 {
	var n int64
	for _, piece := range r.pieces {
		n += piece.Bytes
	}
	return n
}

func (r *record) durableBytes() (n int64) {
	if r.status != Present || r.holder != nil {
		return 0
	}
	for i := range r.pieces {
		n += r.pieces[i].Bytes - int64(len(r.pieces[i].Inline))
	}
	return n
}

func (r *record) worker() WorkerID {
	if r.holder == nil {
		return ""
	}
	return r.holder.id
}

// Location says where a block is. Worker is empty for durable storage.
type Location struct {
	Block  Block
	Worker WorkerID
}

// Table makes an empty table for a stage. [Table.Drop] or [Table.Forget] its
// outputs before letting go of it.
func (t *Tracker) Table(key Key, partitions int) *Table {
	table := &Table{tracker: t, key: key, partitions: partitions}
	table.counts[Unknown] = partitions
	return table
}

// Partitions is the number of the stage's partitions.
func (t *Table) Partitions() int { return t.partitions }

// Count is the number of partitions with a status.
func (t *Table) Count(status Status) int { return t.counts[status] }

// Complete reports whether every partition's output is present.
func (t *Table) Complete() bool { return t.counts[Present] == t.partitions }

// Size is the number of records and pieces that the table keeps in memory. An
// inline piece counts as so many more as would take the same room.
func (t *Table) Size() int {
	const pieceBytes = 48
	return len(t.records) + t.pieces + t.inlineBytes/pieceBytes
}

// Status says what is known of a partition.
func (t *Table) Status(p int) Status {
	if p < 0 || p >= len(t.records) {
		return Unknown
	}
	return t.records[p].status
}

// Has reports whether a partition's output is present.
func (t *Table) Has(p int) bool { return t.Status(p) == Present }

// Knows reports whether the block is its partition's latest output, whatever
// has become of it.
func (t *Table) Knows(b Block) bool {
	return t.Status(b.Partition) != Unknown && t.records[b.Partition].attempt == b.Attempt
}

// Locate finds a partition's block. An output with no pieces has none.
func (t *Table) Locate(p int) (Location, bool) {
	if !t.Has(p) || len(t.records[p].pieces) == 0 {
		return Location{}, false
	}
	return Location{t.block(p), t.records[p].worker()}, true
}

func (t *Table) block(p int) Block { return Block{t.key, p, t.records[p].attempt} }

// Payloads gives the payload of each partition, in a new slice.
func (t *Table) Payloads() [][]byte {
	payloads := make([][]byte, t.partitions)
	copy(payloads, t.payloads)
	return payloads
}

// PayloadBytes is the size of all payloads.
func (t *Table) PayloadBytes() int { return t.payloadBytes }

// DurableBytes is the size of the outputs that are in durable storage.
func (t *Table) DurableBytes() int64 { return t.durableBytes }

// Put registers a partition's output, which must not change afterwards. It
// reports whether it differs from an earlier output of that partition.
func (t *Table) Put(p int, attempt AttemptID, worker WorkerID, out Output) (differs bool) {
	if out.Durable {
		worker = ""
	}
	id := identity(out.Pieces)
	differs = t.Status(p) != Unknown && t.records[p].identity != id
	t.set(Record{p, Present, attempt, id, worker, out.Pieces, out.Payload})
	return differs
}

// Move says where a present or lost block is now, and reports whether the
// table has a use for it.
func (t *Table) Move(to Location) bool {
	p := to.Block.Partition
	if !t.Knows(to.Block) || len(t.records[p].pieces) == 0 {
		return false
	}
	r := t.record(p)
	r.Status, r.Worker = Present, to.Worker
	t.set(r)
	return true
}

// Lose marks a present output as [Lost].
func (t *Table) Lose(p int) {
	if t.Has(p) {
		r := t.record(p)
		r.Status, r.Worker = Lost, ""
		t.set(r)
	}
}

// Drop marks an output as [Dropped].
func (t *Table) Drop(p int) {
	if t.Status(p) != Unknown {
		r := &t.records[p]
		t.set(Record{Partition: p, Status: Dropped, Attempt: r.attempt, Identity: r.identity})
	}
}

// Forget makes an output [Unknown], so that no rerun is compared with it.
func (t *Table) Forget(p int) {
	if t.Status(p) != Unknown {
		t.set(Record{Partition: p})
	}
}

// set is the only writer of records.
func (t *Table) set(to Record) {
	if t.records == nil {
		t.records = make([]record, t.partitions)
	}
	p := to.Partition
	r := &t.records[p]
	t.durableBytes -= r.durableBytes()
	t.tracker.detach(r)
	t.counts[r.status]--
	t.counts[to.Status]++
	t.pieces += len(to.Pieces) - len(r.pieces)
	t.inlineBytes += inlineBytes(to.Pieces) - inlineBytes(r.pieces)
	t.byBucket = nil
	*r = record{attempt: to.Attempt, identity: to.Identity, pieces: to.Pieces, status: to.Status}
	if to.Status == Present && to.Worker != "" && len(to.Pieces) > 0 {
		t.tracker.attach(t, p, to.Worker)
	}
	t.durableBytes += r.durableBytes()
	if t.payloads == nil && len(to.Payload) > 0 {
		t.payloads = make([][]byte, t.partitions)
	}
	if t.payloads != nil {
		t.payloadBytes += len(to.Payload) - len(t.payloads[p])
		t.payloads[p] = to.Payload
	}
}

func inlineBytes(pieces []Piece) (n int) {
	for i := range pieces {
		n += len(pieces[i].Inline)
	}
	return n
}

// identity digests which rows went to which bucket. Snapshots store it, so the
// function can never change.
func identity(pieces []Piece) uint64 {
	var h uint64
	for _, piece := range pieces {
		h = mix(mix(h+uint64(piece.Bucket)+1) ^ piece.Checksum)
	}
	return h
}

// mix is the finaliser of SplitMix64, a bijection that spreads every bit.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
