package dag

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/tracker"
)

// leader is the soft state: what has been launched where, and the timers. It
// reads the hard state and changes it only through [Log].
type leader struct {
	leading bool
	term    uint64
	// lastAttempt is the serial of the latest attempt launched.
	lastAttempt uint64
	attempts    map[tracker.AttemptID]*attempt
	// Launches are held until takeoverEnd while inherited workers are awaited.
	awaited     int
	takeoverEnd time.Time

	// reviews lists the running stages whose place in the queues is out of date.
	// All were reviewed at the roster's reviewedEpoch.
	reviews       []*stage
	runs          list[*stage]
	reviewedEpoch int
	// stirred lists the workers whose lanes have changed since the last tick.
	stirred agenda[*worker]

	pools  map[string]*pool
	ready  ranking[*pool]
	errand errands
	bench  bench
	// free holds the workers with an empty slot, hungry those that could queue
	// more tasks, and backlogged those that have some queued.
	free, hungry vacancies
	backlogged   list[*worker]
	drains       list[*worker]
	speculation  speculation
	precedents   map[string]*precedent
	// owed holds the discards that no worker could be asked for.
	owed []*discard

	// pending counts the stage tasks that are not launched, queued those waiting
	// on workers, started those in slots, and recalled those asked back.
	pending, queued, started, recalled int

	timers ranking[*timer]
	// wake is when the next tick is due, or zero.
	wake time.Time
}

type timer struct {
	at   time.Time
	fire func()
	rank int
}

func (t *timer) before(other *timer) bool { return t.at.Before(other.at) }
func (t *timer) position() *int           { return &t.rank }

func (s *Scheduler) arm(t *timer, at time.Time, fire func()) {
	t.at, t.fire = at, fire
	s.timers.put(t)
}

// wakeBy asks for a tick no later than a time. The request lasts one tick.
func (s *Scheduler) wakeBy(at time.Time) { s.wake = earlier(s.wake, at) }

// earlier gives the earlier of two times, of which zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func (s *Scheduler) elected(term uint64) {
	if s.leading && term == s.term {
		return
	}
	s.leading, s.term = true, term
	s.takeoverEnd, s.wake = s.now.Add(s.config.TakeoverWait), s.now
	s.awaited = len(s.roster.all)
	for _, w := range s.roster.all {
		w.synced, w.inherited = false, true
		s.refresh(w)
		s.checkBudget(w)
	}
	for _, j := range s.sortedJobs() {
		s.armTimeout(j)
		if j.abort != nil {
			s.emit(Log{Fact: *j.abort})
		}
	}
	for _, st := range s.sortedStages() {
		if st.running {
			s.needsReview(st)
		}
	}
	s.rosterChanged()
}

func (s *Scheduler) sortedJobs() []*job {
	return slices.SortedFunc(maps.Values(s.jobs), (*job).compare)
}

func (s *Scheduler) sortedStages() []*stage {
	return slices.SortedFunc(maps.Values(s.stages), (*stage).compare)
}

func (s *Scheduler) takingOver() bool { return !s.leading || !s.takeoverEnd.IsZero() }

func (s *Scheduler) tick() {
	s.wake = time.Time{}
	if !s.leading {
		return
	}
	for len(s.timers) > 0 && !s.timers[0].at.After(s.now) {
		t := s.timers[0]
		s.timers.remove(t)
		t.fire()
	}
	if s.takingOver() && (s.awaited == 0 || !s.now.Before(s.takeoverEnd)) {
		s.takeoverEnd = time.Time{}
		s.rosterChanged()
	}
	for _, w := range s.stirred.take() {
		s.promote(w)
	}
	s.evict()
	if s.takingOver() {
		s.wakeBy(s.takeoverEnd)
	} else {
		s.place()
	}
	s.tendDrains()
	if len(s.timers) > 0 {
		s.wakeBy(s.timers[0].at)
	}
}

func (s *Scheduler) armTimeout(j *job) {
	if s.leading && j.Timeout > 0 {
		s.arm(&j.timeout, j.Submitted.Add(j.Timeout), func() {
			s.requestAbort(j, fmt.Sprintf("the job did not finish within its timeout of %v", j.Timeout), false)
		})
	}
}

// requestAbort asks for a job to be failed, once.
func (s *Scheduler) requestAbort(j *job, reason string, stuck bool) {
	if j.abort != nil && (j.abort.Stuck || !stuck) {
		return
	}
	j.abort = &Aborted{Job: j.id, Reason: reason, Stuck: stuck}
	if s.leading {
		s.emit(Log{Fact: *j.abort})
	}
}

// sync makes the leader's view of a worker's lanes agree with the worker's own.
func (s *Scheduler) sync(w *worker, running []TaskRef) {
	listed := make(map[tracker.AttemptID]bool, len(running))
	for _, t := range running {
		listed[t.Attempt] = true
	}
	for _, a := range slices.Backward(w.attempts()) {
		s.setRecalled(a, false)
		if !listed[a.Attempt] {
			s.lost(a, "the launch did not reach the worker")
		} else if a.run == nil {
			s.sendKill(a)
		}
	}
	for _, t := range running {
		if s.attempts[t.Attempt] == nil {
			s.adopt(w, t)
		}
	}
	w.synced, w.drain.asked, w.drain.dismissed, w.drain.due = true, nil, false, time.Time{}
	s.stopAwaiting(w)
	s.stirred.add(w)
	s.sendOwedDiscards()
}

func (s *Scheduler) stopAwaiting(w *worker) {
	if w.inherited {
		w.inherited, w.heard = false, nil
		s.awaited--
	}
}

// adopt takes charge of an attempt that this leader did not launch or had given
// up for lost. It is killed if nothing needs it, but has its place until it ends.
func (s *Scheduler) adopt(w *worker, t TaskRef) {
	st := s.stages[t.Stage]
	a := s.stranger(w, st, t)
	a.quiet = a.quiet || !w.inherited || w.heard[t.Attempt]
	if st.awaits(t) && s.runOf(st).tasks[t.Partition].live == nil {
		s.cover(st, a)
	} else {
		s.sendKill(a)
	}
	s.enter(a)
	if a.lane().next() == a {
		// If it is in a slot, the leader that launched it has said so.
		s.start(a)
	}
}

// stranger describes an attempt from its reference alone.
func (s *Scheduler) stranger(w *worker, st *stage, t TaskRef) *attempt {
	a := &attempt{TaskRef: t, worker: w, errand: isErrand(t.Stage), level: levelNone, quiet: true}
	if st != nil && st.held() {
		a.stage, a.job, a.quiet = st, st.owner().id, a.errand
	}
	return a
}

// abandon ends all that the leader had to do with a worker that is gone.
func (s *Scheduler) abandon(w *worker, cause string) {
	for _, a := range slices.Backward(w.attempts()) {
		s.lost(a, cause)
	}
	s.stopAwaiting(w)
	s.setExcluded(w, false)
	w.disk.link.unlink()
	w.drain.link.unlink()
	s.refresh(w)
}
