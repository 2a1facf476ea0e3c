package dag

import "cmp"

// errandsAtOnce is the width of the lane for plan and commit tasks on each worker.
const errandsAtOnce = 2

// errands matches plan and commit tasks with workers.
type errands struct {
	waiting list[*stage]
	// workers holds those that take tasks, the one with the fewest errands first.
	workers ranking[*worker]
}

func (w *worker) position() *int { return &w.errandRank }

func (w *worker) before(other *worker) bool {
	return cmp.Or(cmp.Compare(w.errands.len(), other.errands.len()), w.compare(other)) < 0
}

// promoteErrands starts the errands that a worker has room for, and ranks it anew.
func (s *Scheduler) promoteErrands(w *worker) {
	for a := w.errands.next(); a != nil; a = w.errands.next() {
		s.start(a)
	}
	if w.open() {
		s.errand.workers.put(w)
	} else {
		s.errand.workers.remove(w)
	}
}

func (s *Scheduler) placeErrands() {
	for st := range s.errand.waiting.all() {
		s.placeErrand(st)
	}
}

func (s *Scheduler) placeErrand(st *stage) {
	defer s.contain(st)
	if st.broken {
		s.dequeue(st.run)
	} else if w := s.errandWorker(st); w != nil {
		s.launch(st, 0, w, levelNone)
	}
}

// errandWorker prefers the worker that has the job's state warm, or that is
// known to reach the staged files, and then the least loaded.
func (s *Scheduler) errandWorker(st *stage) *worker {
	able := func(w *worker) bool {
		return w != nil && w.open() && w.errands.suspicion[clean] == w.errands.len() &&
			s.welcomes(st, w, false) && s.permits(st, 0, w, false)
	}
	familiar := st.run.owner.plannedOn
	if st.kind == CommitTask {
		familiar = st.parents[0].ranOn
	}
	if w := s.workers[familiar]; able(w) {
		return w
	}
	var best *worker
	for i, w := range s.errand.workers {
		if (best == nil || w.before(best)) && able(w) {
			if best = w; i == 0 {
				break
			}
		}
	}
	return best
}
