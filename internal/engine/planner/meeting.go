package planner

import (
	"slices"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

// meeting decides how the matching rows of a join get into the same task.
type meeting struct {
	*round
	*joining
	step *step
	// A side is plain where it stays in its stage, and sifted where it moves.
	plain, sifted sides[*relation]
}

// arrange gives two relations whose partitions are to be joined pairwise, and a
// note on the choice. They are nil while it waits for a measurement.
func (m meeting) arrange() (met sides[*relation], note string) {
	s := m.step
	lesser, mayBroadcast := m.lesserSide()
	free := mayBroadcast && m.Broadcast == nil && s.Partitions == 0
	switch {
	case m.plain[left].partitions == 1 && m.plain[right].partitions == 1 && s.Partitions <= 1:
		return m.plain, ""
	case m.How == job.Cross, m.Broadcast != nil && *m.Broadcast,
		free && m.sifted[lesser].size.bounded && m.worthBroadcasting(lesser, m.sifted[lesser].bytes()):
		return m.broadcast(lesser, store(s, m.sifted[lesser]))
	}
	for side := range m.plain {
		if met, ok := m.follow(side); ok {
			return met, "keeps the partitions of " + s.inputs[side].ID
		}
	}
	partitions := s.Partitions
	if partitions == 0 && m.small(m.sifted[left]) && m.small(m.sifted[right]) {
		partitions = 1
	}
	if partitions == 0 {
		return m.bySize(lesser, free)
	}
	for side, in := range m.sifted {
		met[side] = m.hashInto(s, in, m.compared[side], partitions)
	}
	return met, ""
}

// lesserSide gives the side to broadcast, if either can be.
func (m meeting) lesserSide() (side int, ok bool) {
	asked := m.Broadcast != nil && *m.Broadcast
	if m.preserves(right) && (!m.preserves(left) || !asked && m.sifted[left].bytes() < m.sifted[right].bytes()) {
		return left, true
	}
	return right, m.preserves(left)
}

// worthBroadcasting weighs reading a side in every task against moving the other.
func (m meeting) worthBroadcasting(side int, bytes float64) bool {
	other := m.plain[1-side]
	fits := bytes <= min(maxBroadcastBytes, float64(m.memo.SlotMemory)/8)
	return fits && (bytes <= smallBytes/4 || bytes*float64(other.partitions) <= 2*other.bytes())
}

func (m meeting) broadcast(side int, st *stage) (met sides[*relation], note string) {
	met[1-side] = m.plain[1-side]
	if m.step.Partitions > 0 {
		met[1-side] = m.resize(m.step, m.sifted[1-side])
	}
	met[side] = st.broadcast(m.step, met[1-side].partitions)
	return met, "broadcasts " + m.step.inputs[side].ID
}

// follow leaves a side where it is, if it is already divided by its keys, and
// brings the other side to it.
func (m meeting) follow(side int) (met sides[*relation], ok bool) {
	s, staying, other := m.step, m.plain[side], m.plain[1-side]
	h := staying.hashed
	tooFew := h != nil && h.spans != nil && staying.partitions < m.tasksFor(other.bytes())
	if h == nil || s.Partitions == 0 && tooFew || s.Partitions > 0 && s.Partitions != staying.partitions {
		return met, false
	}
	wanted := &hashing{buckets: h.buckets, spans: h.spans}
	for _, c := range h.columns {
		i := slices.Index(m.compared[side], c)
		if i < 0 {
			return met, false
		}
		wanted.columns = append(wanted.columns, m.compared[1-side][i])
	}
	if !wanted.equal(other.hashed) {
		other = m.scatterByHash(s, m.sifted[1-side], wanted.columns, h.buckets).shuffle(s, h.spans)
		other.hashed = wanted
	}
	met[side], met[1-side] = staying, other
	return met, true
}

func (h *hashing) equal(other *hashing) bool {
	return other != nil && h.buckets == other.buckets && slices.Equal(h.spans, other.spans) &&
		slices.Equal(h.columns, other.columns)
}

// bySize shuffles both sides and lets their sizes decide the partitions. If the
// lesser side may turn out small, it goes first, since the other need not move then.
func (m meeting) bySize(lesser int, mayBroadcast bool) (met sides[*relation], note string) {
	s := m.step
	buckets := m.bucketsFor(m.sifted[left].bytes() + m.sifted[right].bytes())
	var stages sides[*stage]
	var measured sides[[]dag.Size]
	for _, side := range []int{lesser, 1 - lesser} {
		stages[side] = m.scatterByHash(s, m.sifted[side], m.compared[side], buckets)
		measured[side] = m.measure(s, stages[side])
		if side == lesser && mayBroadcast && m.sifted[side].size.reduced {
			if measured[side] == nil {
				return met, ""
			}
			if m.worthBroadcasting(side, float64(total(measured[side]).Bytes)) {
				met, note = m.broadcast(side, stages[side])
				met[side].size = sizeOf(met[side].columns, total(measured[side]))
				return met, note + ", by its measured size"
			}
		}
	}
	if measured[left] == nil || measured[right] == nil {
		return met, ""
	}
	reads, spans := m.divide(stages, measured)
	for side, st := range stages {
		met[side] = st.read(s, dag.Dependency{Kind: dag.Shuffle, Slices: reads[side]}, len(reads[side]))
		met[side].size = sizeOf(met[side].columns, total(measured[side]))
		if len(spans) == len(reads[side]) {
			met[side].hashed = &hashing{columns: m.compared[side], buckets: buckets, spans: spans}
		}
	}
	if m.preserves(left) || m.preserves(right) {
		return met, measuredNote + ", and splits a skewed one"
	}
	return met, measuredNote
}

// divide merges small buckets into spans, and gives what each partition reads of
// each side. A span that is still too large is split: each part gets some of the
// blocks of its heavy side, and all of the other's.
func (m meeting) divide(stages sides[*stage], measured sides[[]dag.Size]) (reads sides[[]dag.Slice], spans []dag.Span) {
	both := slices.Clone(measured[left])
	for i, b := range measured[right] {
		both[i].Bytes += b.Bytes
	}
	bytes := float64(total(both).Bytes)
	share := max(bytes/float64(m.tasksFor(bytes)), 1)
	spans = m.mergeBuckets(both)
	for _, span := range spans {
		var load sides[float64]
		for side := range load {
			load[side] = float64(total(measured[side][span.From:span.To]).Bytes)
		}
		heavy, parts := left, 1
		if load[right] > load[left] {
			heavy = right
		}
		if m.preserves(heavy) && load[heavy] > skew*share && load[heavy] > 2*load[1-heavy] {
			parts = min(int(2*load[heavy]/share), stages[heavy].from.partitions)
		}
		for part := range parts {
			for side, st := range stages {
				blocks := dag.Span{To: st.from.partitions}
				if side == heavy {
					blocks = dag.Span{From: part * blocks.To / parts, To: (part + 1) * blocks.To / parts}
				}
				reads[side] = append(reads[side], dag.Slice{Partitions: blocks, Buckets: span})
			}
		}
	}
	return reads, spans
}

// skew is how many times its share a partition must hold to be split.
const skew = 1.25
