package dag

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/tracker"
)

// idleStages lists the stages that no job holds, least recently used first,
// except those whose eviction has been asked for. A job lets go of children
// first, so evicting from the front leaves no parent that is kept only for a child.
type idleStages struct {
	list[*stage]
	outputs int
	durable int64
	// epoch rises whenever a stage becomes idle.
	epoch int
	// evictions counts the Evicted facts that are on their way through the log.
	evictions int
	// crowded holds the workers over their disk budget, and cleaning those that
	// get no task until the evictions are back.
	crowded  list[*worker]
	cleaning []*worker
}

// retention is a stage's entry among the idle ones.
type retention struct {
	link    link[*stage]
	outputs int
	durable int64
}

// disk is what is known of a worker's disk.
type disk struct {
	link link[*worker]
	// The disk was last searched for idle blocks at this epoch and this size.
	epoch    int
	stored   int64
	cleaning bool
}

// spareShare is the part of a limit that an eviction leaves unused, so that
// evictions come in batches.
const spareShare = 10

func (s *Scheduler) park(st *stage) {
	st.retention.outputs, st.retention.durable = st.outputs.Size(), st.outputs.DurableBytes()
	s.idle.outputs += st.retention.outputs
	s.idle.durable += st.retention.durable
	s.idle.push(&st.retention.link, st)
	s.idle.epoch++
	s.unsettled.disused.add(st)
}

func (s *Scheduler) unpark(st *stage) {
	s.idle.outputs -= st.retention.outputs
	s.idle.durable -= st.retention.durable
	st.retention.outputs, st.retention.durable = 0, 0
	st.retention.link.unlink()
}

func (st *stage) parked() bool { return st.retention.link.list != nil }

// prune deletes a stage that nothing refers to and that has nothing to offer.
func (s *Scheduler) prune(st *stage) {
	if s.stages[st.key] != st || st.held() || len(st.children) > 0 || st.done()+st.outputs.Count(tracker.Lost) > 0 {
		return
	}
	delete(s.stages, st.key)
	delete(s.changes.stages, st)
	s.unpark(st)
	s.setParents(st, nil)
}

func (s *Scheduler) evicted(f Evicted) {
	for _, key := range f.Stages {
		if st := s.stages[key]; st != nil && !st.held() {
			if st.done() > 0 {
				s.emit(Remark{Kind: OutputEvicted, Stage: st.id})
			}
			s.dropOutputs(st)
			// If a child keeps the stage alive, it still counts towards the limits.
			s.unpark(st)
			s.park(st)
		}
	}
	if s.idle.evictions = max(s.idle.evictions-1, 0); s.idle.evictions == 0 {
		for _, w := range s.idle.cleaning {
			w.disk.cleaning = false
			s.refresh(w)
		}
		s.idle.cleaning = nil
	}
}

// evict asks for the idle stages beyond the limits to go.
func (s *Scheduler) evict() {
	var keys []tracker.Key
	if stages, outputs := s.config.IdleStages, s.config.IdleOutputs; s.idle.len > stages || s.idle.outputs > outputs {
		for s.idle.len > max(stages-stages/spareShare, 0) || s.idle.outputs > max(outputs-outputs/spareShare, 0) {
			st := s.idle.front.item
			s.unpark(st)
			keys = append(keys, st.key)
		}
	}
	if limit := s.config.IdleDurable; s.idle.durable > limit {
		for st := range s.idle.all() {
			if st.retention.durable > 0 && s.idle.durable > limit-limit/spareShare {
				s.unpark(st)
				keys = append(keys, st.key)
			}
		}
	}
	for w := range s.idle.crowded.all() {
		stored, spare := s.tracker.Stored(w.ID), w.DiskBudget/spareShare
		if stored <= w.DiskBudget {
			w.disk.link.unlink()
			w.disk.stored = 0
		} else if w.disk.epoch != s.idle.epoch || stored > w.disk.stored+spare || w.disk.stored == 0 {
			w.disk.epoch, w.disk.stored = s.idle.epoch, stored
			keys = append(keys, s.makeRoom(w, w.DiskBudget-spare)...)
		}
	}
	s.requestEviction(keys)
}

func (s *Scheduler) requestEviction(keys []tracker.Key) {
	if len(keys) > 0 {
		s.idle.evictions++
		s.emit(Log{Fact: Evicted{Stages: keys}})
	}
}

// makeRoom picks idle stages until what stays on the worker fits the target. Of
// one job's stages the last go last, since they save the most work.
func (s *Scheduler) makeRoom(w *worker, target int64) []tracker.Key {
	usage := s.tracker.Usage(w.ID)
	stored := s.tracker.Stored(w.ID)
	var candidates []*stage
	for key := range usage {
		if st := s.stages[key]; st.parked() {
			candidates = append(candidates, st)
		} else if !st.held() {
			stored -= usage[key]
		}
	}
	slices.SortFunc(candidates, func(a, b *stage) int { return cmp.Or(cmp.Compare(a.idleSince, b.idleSince), a.compare(b)) })
	var keys []tracker.Key
	for _, st := range candidates {
		if stored <= target {
			break
		}
		stored -= usage[st.key]
		s.unpark(st)
		keys = append(keys, st.key)
	}
	return keys
}

func (s *Scheduler) checkBudget(w *worker) {
	if w.DiskBudget > 0 && w.disk.link.list == nil && s.tracker.Stored(w.ID) > w.DiskBudget {
		s.idle.crowded.push(&w.disk.link, w)
	}
}

// diskFull frees all of a worker's idle blocks before it gets another task.
func (s *Scheduler) diskFull(w *worker) {
	s.requestEviction(s.makeRoom(w, 0))
	if s.idle.evictions > 0 && !w.disk.cleaning {
		w.disk.cleaning = true
		s.idle.cleaning = append(s.idle.cleaning, w)
	}
}
