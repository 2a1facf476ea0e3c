package dag

import (
	"slices"

	"github.com/sluice/sluice/tracker"
)

// fetchFailed gives up on a block, and on all else that its worker serves. If
// the block has moved or been replaced since the launch, the task just runs again.
func (s *Scheduler) fetchFailed(reader *stage, f *Failure) {
	named := tracker.Location{Block: f.Missing.Block, Worker: f.Missing.Worker}
	if !s.registered(named) {
		return
	}
	blocks := []tracker.Block{named.Block}
	w := s.workers[named.Worker]
	if w != nil {
		blocks = s.tracker.Blocks(w.ID)
	}
	for _, b := range blocks {
		st := s.stages[b.Stage]
		s.dropOutput(st, b.Partition)
		s.outputGone(st, b.Partition)
	}
	s.interrupt(reader, f.cause())
	if w == nil || !w.draining() {
		s.strike(reader, f.cause())
	}
}

func (s *Scheduler) registered(at tracker.Location) bool {
	st := s.stages[at.Block.Stage]
	if st == nil {
		return false
	}
	known, ok := st.outputs.Locate(at.Block.Partition)
	return ok && known == at
}

// lose forgets where a block is, but not what it holds.
func (s *Scheduler) lose(b tracker.Block) {
	st := s.stages[b.Stage]
	st.outputs.Lose(b.Partition)
	s.outputGone(st, b.Partition)
}

func (s *Scheduler) outputGone(st *stage, p int) {
	s.unsettled.tables.add(st)
	s.unsettled.disused.add(st)
	s.requeue(st, p)
}

// relocate registers a known block at a new place, and reports whether it did.
func (s *Scheduler) relocate(to tracker.Location) bool {
	st := s.stages[to.Block.Stage]
	if st == nil || !st.outputs.Move(to) {
		return false
	}
	delete(st.faults, to.Block.Partition)
	s.unsettled.tables.add(st)
	s.spare(st, to.Block.Partition)
	return true
}

func (s *Scheduler) dropOutput(st *stage, p int) {
	if at, ok := st.outputs.Locate(p); ok {
		s.freeBlock(at)
	}
	st.outputs.Drop(p)
}

// dropOutputs frees a stage's outputs and remembers their identities.
func (s *Scheduler) dropOutputs(st *stage) {
	if st.outputs.Count(tracker.Unknown) == st.outputs.Partitions() {
		return
	}
	for p := range st.outputs.Partitions() {
		s.dropOutput(st, p)
	}
	s.unsettled.tables.add(st)
	s.unsettled.disused.add(st)
}

// rollBack discards all that the stages and their descendants have computed. A
// stage is untouched from then until its input is whole again, so a recovery
// rolls it back once however many partitions differ.
func (s *Scheduler) rollBack(stages []*stage, cause string) {
	for todo := slices.Clone(stages); len(todo) > 0; todo = todo[1:] {
		st := todo[0]
		if !st.touched || st.sealed() {
			continue
		}
		if st.held() {
			s.emit(Remark{Kind: StageRolledBack, Job: st.owner().id, Stage: st.id, Reason: cause})
			s.interrupt(st, cause)
			s.strike(st, cause)
		}
		s.reset(st)
		todo = append(todo, st.children...)
	}
}

// reset starts a new generation of a stage, with no outputs.
func (s *Scheduler) reset(st *stage) {
	if st.private && st.held() {
		st.owner().collected -= st.outputs.PayloadBytes()
	}
	s.dropOutputs(st)
	st.outputs = s.tracker.Table(st.key, st.outputs.Partitions())
	st.generation, st.touched = s.seq, false
	st.tolerated, st.metrics = nil, Metrics{}
	s.unsettled.disused.add(st)
	s.halt(st)
}

// discard has a goal's staged files removed, and forgets the tasks that wrote them.
func (s *Scheduler) discard(staged *stage, program []byte) {
	if staged.attempts == 0 {
		return
	}
	d := &discard{program: program, needs: staged.policy.Needs, ranOn: staged.ranOn}
	s.sendDiscard(d)
	if staged.inFlight > 0 {
		// Tasks that are being killed may still write, so it is sent again after them.
		staged.leftover = d
	}
	s.reset(staged)
}

type discard struct {
	program []byte
	needs   []string
	ranOn   tracker.WorkerID
}

// maxOwedDiscards bounds the discards that wait for a worker.
const maxOwedDiscards = 1000

// sendDiscard keeps a discard that no worker can take, as during replay.
func (s *Scheduler) sendDiscard(d *discard) {
	w := s.workers[d.ranOn]
	// A draining worker will do: it is dismissed only after its tasks, and so after this.
	if w == nil || !w.synced || w.gone || w.drain.dismissed {
		w = s.anyWorker(func(w *worker) bool { return w.offers(d.needs) })
	}
	if w != nil {
		s.out.discards = append(s.out.discards, Discard{Worker: w.ID, Program: d.program})
	} else {
		s.owed = append(s.owed[max(len(s.owed)+1-maxOwedDiscards, 0):], d)
	}
}

func (s *Scheduler) sendOwedDiscards() {
	owed := s.owed
	s.owed = nil
	for _, d := range owed {
		s.sendDiscard(d)
	}
}
