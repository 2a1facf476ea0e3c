package dag

import (
	"fmt"
	"slices"
	"time"
)

// strikesToBar is the number of failures that bar a host for a task, of failed
// tasks that bar a worker, and of barred workers that bar their host.
const strikesToBar = 2

// A task waits barWait for a worker that is not barred for it, and then settles
// for one that is. Its last try waits longer, since it is all that stands between
// a bad worker and the job's failure.
const (
	barWait     = time.Second
	lastTryWait = 5 * time.Second
)

// bars records where a stage attempt's tasks have failed. A bar is only a
// preference: it yields when no other worker could run the task, and a single
// task's bar also yields after a wait.
type bars struct {
	// tasks lists the worker of each failure of an unfinished partition.
	tasks map[int][]*worker
	// lapses says when each of those partitions stops waiting for another worker.
	lapses map[int]time.Time
	// workers counts each one's distinct failed tasks, and hosts the barred workers.
	workers map[*worker]int
	hosts   map[string]int
	// proven has an entry for each failed task that then succeeded elsewhere.
	proven []*worker
	// everywhere says that all suitable workers were shunned at the roster's epoch.
	everywhere bool
	epoch      int
}

// conduct is a worker's record across stages.
type conduct struct {
	// failures counts proven ones, and lapses with the timer.
	failures int
	excluded bool
	timer    timer
}

func (s *Scheduler) bar(st *stage, p int, w *worker) {
	b := &st.run.bars
	if b.tasks == nil {
		b.tasks, b.workers, b.hosts = map[int][]*worker{}, map[*worker]int{}, map[string]int{}
		b.lapses = map[int]time.Time{}
	}
	wait := barWait
	if f := st.faults[p]; f.Errors+f.Crashes+1 >= st.policy.MaxFailures {
		wait = max(lastTryWait, localityWaitTasks*st.run.pace.mean)
	}
	b.lapses[p] = s.now.Add(wait)
	if !slices.Contains(b.tasks[p], w) {
		if b.workers[w]++; b.workers[w] == strikesToBar {
			b.hosts[w.Host]++
			b.epoch = 0
			s.emit(Remark{
				Kind: WorkerExcluded, Job: st.run.owner.id, Stage: st.id, Worker: w.Name, Host: w.Host,
				Reason: fmt.Sprintf("%d tasks of the stage failed on it", strikesToBar),
			})
		}
	}
	b.tasks[p] = append(b.tasks[p], w)
	st.run.reconsiderVacancies()
}

// close ends a partition's record, and gives the distinct workers in it.
func (b *bars) close(p int) []*worker {
	failedOn := agenda[*worker](b.tasks[p])
	delete(b.tasks, p)
	delete(b.lapses, p)
	return failedOn.take()
}

func (b *bars) succeeded(p int, on *worker) {
	if len(b.tasks) == 0 {
		return
	}
	for _, w := range b.close(p) {
		if w != on {
			b.proven = append(b.proven, w)
		}
	}
}

// absolve takes back the failures of a task that failed wherever it ran.
func (s *Scheduler) absolve(st *stage, p int) {
	b := &st.run.bars
	for _, w := range b.close(p) {
		if b.workers[w]--; b.workers[w] == strikesToBar-1 {
			b.hosts[w.Host]--
			b.epoch = 0
			s.emit(Remark{Kind: WorkerReadmitted, Job: st.run.owner.id, Stage: st.id, Worker: w.Name, Host: w.Host})
		}
	}
	st.run.reconsiderVacancies()
}

// condemnProven holds failures against their workers, now that the stage's
// success shows that its code was not at fault.
func (s *Scheduler) condemnProven(st *stage) {
	if st.run == nil || s.config.Exclusion <= 0 {
		return
	}
	for _, w := range st.run.bars.proven {
		if w.gone {
			continue
		}
		if w.conduct.failures++; w.conduct.failures >= strikesToBar {
			s.setExcluded(w, true)
		}
		s.arm(&w.conduct.timer, s.now.Add(s.config.Exclusion), func() { s.setExcluded(w, false) })
	}
}

func (s *Scheduler) setExcluded(w *worker, excluded bool) {
	if !excluded {
		w.conduct.failures = 0
		s.timers.remove(&w.conduct.timer)
	}
	if w.conduct.excluded == excluded {
		return
	}
	w.conduct.excluded = excluded
	hostWas := s.hostExcluded(w.Host)
	if s.roster.excludedOn[w.Host] += step(excluded); s.roster.excludedOn[w.Host] == 0 {
		delete(s.roster.excludedOn, w.Host)
	}
	remark := Remark{Kind: WorkerReadmitted, Worker: w.Name, Host: w.Host}
	if excluded {
		remark.Kind = WorkerExcluded
		remark.Reason = fmt.Sprintf("tasks that failed there succeeded elsewhere; left unused for %v", s.config.Exclusion.Round(time.Millisecond))
	}
	if !w.gone {
		s.emit(remark)
	}
	if hostWas != s.hostExcluded(w.Host) {
		remark.Worker = ""
		s.emit(remark)
	}
	s.rosterChanged()
}

func (s *Scheduler) hostExcluded(host string) bool { return s.roster.excludedOn[host] >= strikesToBar }
func (s *Scheduler) excluded(w *worker) bool       { return w.conduct.excluded || s.hostExcluded(w.Host) }

// shuns reports whether a worker is barred from all of a stage's tasks.
func (s *Scheduler) shuns(st *stage, w *worker) bool {
	b := &st.run.bars
	return s.excluded(w) || b.workers[w] >= strikesToBar || b.hosts[w.Host] >= strikesToBar
}

// rivals lists the workers that could take a task in place of w.
func (s *Scheduler) rivals(w *worker, pinned bool) []*worker {
	if pinned {
		return s.onHost(w.Host)
	}
	return s.roster.all
}

// welcomes reports whether a worker may take another of the stage's tasks.
func (s *Scheduler) welcomes(st *stage, w *worker, pinned bool) bool {
	if limit := st.policy.MaxPerWorker; !w.suits(st) || (limit > 0 && st.onWorker[w] >= limit) {
		return false
	}
	return !s.shuns(st, w) || s.shunsAll(st, w, pinned)
}

func (s *Scheduler) shunsAll(st *stage, w *worker, pinned bool) bool {
	b := &st.run.bars
	if !pinned && b.epoch == s.roster.epoch {
		return b.everywhere
	}
	all := !slices.ContainsFunc(s.rivals(w, pinned), func(o *worker) bool { return o.suits(st) && !s.shuns(st, o) })
	if !pinned {
		b.everywhere, b.epoch = all, s.roster.epoch
	}
	return all
}

// permits reports whether a worker that the stage welcomes may take one task.
// Of the workers that are barred for it, those where it failed least go first.
func (s *Scheduler) permits(st *stage, p int, w *worker, pinned bool) bool {
	if !w.tolerates(st.suspicion(p)) {
		return false
	}
	r := st.run
	failedOn := r.bars.tasks[p]
	mine := demerit(failedOn, w)
	if mine == 0 {
		return true
	}
	lapse := r.bars.lapses[p]
	better := s.now.Before(lapse) && slices.ContainsFunc(s.rivals(w, pinned), func(o *worker) bool {
		return o.suits(st) && demerit(failedOn, o) < mine && (!s.shuns(st, o) || s.shunsAll(st, o, pinned))
	})
	if better && (r.leniency.rank == 0 || lapse.Before(r.leniency.at)) {
		s.arm(&r.leniency, lapse, r.reconsiderVacancies)
	}
	return !better
}

// demerit is zero for a worker that a task's failures do not bar.
func demerit(failedOn []*worker, w *worker) int {
	here, onHost := 0, 0
	for _, f := range failedOn {
		if f == w {
			here++
		}
		if f.Host == w.Host {
			onHost++
		}
	}
	return 2*here + min(onHost/strikesToBar, 1)
}

// suspicion is how far a task may be the cause of crashes. A crash counts
// against every task that was running, so those blamed again are kept apart:
// then only the guilty one runs out of tries.
type suspicion uint8

const (
	clean suspicion = iota
	blamed
	suspect
)

func (st *stage) suspicion(p int) suspicion {
	f := st.faults[p]
	switch {
	case f == nil || f.Crashes == 0:
		return clean
	case f.Crashes == 1 && f.Errors+2 < st.policy.MaxFailures:
		return blamed
	}
	return suspect
}

func (w *worker) tolerates(degree suspicion) bool {
	holds := func(d suspicion) bool { return w.slots.suspicion[d]+w.errands.suspicion[d] > 0 }
	return degree == clean || (!holds(suspect) && (degree == blamed || !holds(blamed)))
}
