package dag

import (
	"slices"
	"time"

	"github.com/sluice/sluice/tracker"
)

// maxHeard bounds the memory that keeps an inherited worker's repeated reports
// from being told twice.
const maxHeard = 1 << 16

// attempt is a task that a worker holds. It keeps its place in the worker's
// lane until the worker reports on it, even after it has been killed.
type attempt struct {
	TaskRef
	worker *worker
	// stage is nil for an adopted attempt of a stage that no job holds.
	stage *stage
	job   JobID
	// run is set while the attempt's output is wanted. twin is then the next such
	// attempt of the same partition.
	run           *run
	twin          *attempt
	pool          *pool
	inLane, inRun link[*attempt]

	startedAt time.Time
	// cost is how long the task is expected to take if it was launched as short, and else zero.
	cost       time.Duration
	inputBytes int64
	level      level
	suspicion  suspicion
	errand     bool
	// quiet keeps the attempt from listeners.
	quiet                                  bool
	started, speculative, copied, recalled bool
}

// lane mirrors a worker's queue: the first width attempts run, the rest wait.
type lane struct {
	width           int
	started, queued list[*attempt]
	// backlog totals the cost of the queued attempts. slow counts the attempts
	// without a cost, and recalled those that have been asked back.
	backlog        time.Duration
	slow, recalled int
	// suspicion counts the attempts of each degree.
	suspicion [suspect + 1]int
}

func (l *lane) len() int { return l.started.len + l.queued.len }

func (a *attempt) lane() *lane {
	if a.errand {
		return &a.worker.errands
	}
	return &a.worker.slots
}

func (w *worker) lanes() [2]*lane { return [2]*lane{&w.slots, &w.errands} }

func (w *worker) attempts() []*attempt {
	var all []*attempt
	for _, l := range w.lanes() {
		all = slices.AppendSeq(slices.AppendSeq(all, l.started.all()), l.queued.all())
	}
	return all
}

// launch sends a worker a new attempt of a partition.
func (s *Scheduler) launch(st *stage, p int, w *worker, at level) {
	r := st.run
	s.lastAttempt++
	task := Task{TaskRef: TaskRef{
		Stage: st.key, Generation: st.generation, StageAttempt: st.attempt(), Partition: p,
		Attempt: tracker.AttemptID{Term: s.term, Serial: s.lastAttempt}, Number: int(st.tries[p]),
	}}
	if fault := st.faults[p]; fault != nil {
		task.Number = max(task.Number, fault.Tries)
	}
	s.equip(st, &task)
	a := &attempt{
		TaskRef: task.TaskRef, worker: w, stage: st, job: r.owner.id, cost: r.pace.cost(), level: at,
		errand: st.errand(), quiet: st.errand(), speculative: r.tasks[p].live != nil,
	}
	for i := range task.Inputs {
		a.inputBytes += task.Inputs[i].Piece.Bytes
	}

	o := s.ordersFor(w)
	if n := len(o.launches); n == 0 || o.launches[n-1].Tasks[0].Stage != st.key {
		o.launches = append(o.launches, Launch{
			Worker: w.ID, Kind: st.kind, Job: a.job, Stage: st.id, Program: st.program(), Timeout: st.policy.Timeout,
		})
	}
	last := &o.launches[len(o.launches)-1]
	last.Tasks = append(last.Tasks, task)

	s.cover(st, a)
	s.enter(a)
	if a.errand {
		s.promoteErrands(w)
	} else {
		s.promote(w)
	}
}

func (s *Scheduler) equip(st *stage, task *Task) {
	switch st.kind {
	case StageTask:
		task.Inputs = s.inputs(st, task.Partition)
	case CommitTask:
		task.Payloads = st.parents[0].outputs.Payloads()
	case PlanTask:
		j := st.run.owner
		task.Planning = &Planning{
			Job: j.id, Spec: j.Spec, Round: j.Round, Memo: j.Memo, Outcomes: j.Outcomes, Replan: j.Replan, Cluster: s.cluster(),
		}
	}
}

// cover makes an attempt responsible for its partition.
func (s *Scheduler) cover(st *stage, a *attempt) {
	r := st.run
	t := &r.tasks[a.Partition]
	s.setPending(st, a.Partition, false)
	a.run, a.twin, t.live = r, t.live, a
	a.suspicion = st.suspicion(a.Partition)
	r.attempts.push(&a.inRun, a)
	st.tries[a.Partition] = max(st.tries[a.Partition], int32(a.Number)+1)
	if !a.errand {
		a.pool = s.poolNamed(s.poolName(r.owner))
	}
}

func (a *attempt) uncover() {
	if a.run == nil {
		return
	}
	at := &a.run.tasks[a.Partition].live
	for *at != a {
		at = &(*at).twin
	}
	*at = a.twin
	a.inRun.unlink()
	a.run, a.twin = nil, nil
}

// enter puts an attempt at the back of its lane.
func (s *Scheduler) enter(a *attempt) {
	s.attempts[a.Attempt] = a
	a.lane().queued.push(&a.inLane, a)
	s.tally(a, true)
}

// leave takes an attempt out of its lane.
func (s *Scheduler) leave(a *attempt) {
	delete(s.attempts, a.Attempt)
	s.setRecalled(a, false)
	a.inLane.unlink()
	s.tally(a, false)
	if a.pool != nil {
		s.dropIfUnused(a.pool)
	}
	if a.errand {
		s.promoteErrands(a.worker)
	}
	if !a.errand || a.suspicion != clean {
		s.stirred.add(a.worker)
	}
	if st := a.stage; st != nil && st.inFlight == 0 && st.leftover != nil {
		if !st.touched {
			s.sendDiscard(st.leftover)
		}
		st.leftover = nil
	}
}

func (s *Scheduler) start(a *attempt) {
	s.setRecalled(a, false)
	s.tally(a, false)
	a.started, a.startedAt = true, s.now
	a.lane().started.push(&a.inLane, a)
	s.tally(a, true)
}

// tally adds an attempt to every count that it belongs in, or takes it out.
func (s *Scheduler) tally(a *attempt, in bool) {
	n, l := step(in), a.lane()
	l.suspicion[a.suspicion] += n
	if a.cost == 0 {
		l.slow += n
	}
	load := aheadTarget
	if !a.started {
		load = a.cost
		l.backlog += time.Duration(n) * a.cost
	}
	if a.pool != nil {
		s.charge(a.pool, n, load)
	}
	if !a.errand && a.started {
		s.started += n
	} else if !a.errand {
		s.queued += n
	}
	if st := a.stage; st != nil {
		st.tally(a, n)
		if a.started {
			s.changed(st)
		}
	}
}

// next gives the queued attempt that the lane has room to start, if any.
func (l *lane) next() *attempt {
	if l.started.len >= l.width || l.queued.len == 0 {
		return nil
	}
	return l.queued.front.item
}

// promote starts the queued tasks that a worker has slots for by now.
func (s *Scheduler) promote(w *worker) {
	for a := w.slots.next(); a != nil; a = w.slots.next() {
		s.start(a)
		w.progressed = s.now
		if !a.quiet {
			s.emit(TaskStarted{a.info()})
		}
	}
	s.refresh(w)
}

func (a *attempt) info() TaskInfo {
	return TaskInfo{
		TaskRef: a.TaskRef, Job: a.job, StageID: a.stage.id, Worker: a.worker.Name, Host: a.worker.Host,
		Locality: a.level.locality(), Speculative: a.speculative,
	}
}

// reported finds the attempt that a report is about, and takes it off its worker.
func (s *Scheduler) reported(w *worker, st *stage, t TaskRef) *attempt {
	if a := s.attempts[t.Attempt]; a != nil && a.worker == w {
		a.uncover()
		s.leave(a)
		return a
	}
	a := s.stranger(w, st, t)
	a.quiet = a.quiet || !w.inherited || w.heard[t.Attempt]
	if !a.quiet {
		if w.heard == nil || len(w.heard) >= maxHeard {
			w.heard = map[tracker.AttemptID]bool{}
		}
		w.heard[t.Attempt] = true
	}
	return a
}

// concluded acts on a report, after the hard state has had its say.
func (s *Scheduler) concluded(a *attempt, c *Completion, v verdict) {
	returned := c.Failure != nil && c.Failure.Kind == Returned
	if !a.quiet && (a.started || (v != repeated && !returned)) {
		ended := TaskEnded{TaskInfo: a.info(), Outcome: outcomeOf(c, v), Metrics: c.Metrics}
		if c.Failure != nil {
			ended.Error = c.Failure.Message
		}
		s.emit(ended)
	}
	st := a.stage
	if st == nil || !s.leading {
		return
	}
	if v == accepted {
		s.checkBudget(a.worker)
	} else if v != repeated && c.Failure != nil && c.Failure.Kind == DiskFull {
		s.diskFull(a.worker)
	}
	if st.run == nil || a.Partition < 0 || a.Partition >= len(st.run.tasks) {
		return
	}
	switch v {
	case accepted:
		s.observe(st, a, c.Metrics.Run)
		st.run.bars.succeeded(a.Partition, a.worker)
	case counted:
		s.bar(st, a.Partition, a.worker)
	case tolerated:
		s.absolve(st, a.Partition)
	case ignored, repeated:
	}
	if c.Metrics.Run > aheadTarget/2 {
		s.tookLong(st)
	}
	if returned {
		s.returned(st, a)
	}
	if st.outputs.Has(a.Partition) {
		s.spare(st, a.Partition)
	} else {
		s.requeue(st, a.Partition)
	}
}

func outcomeOf(c *Completion, v verdict) TaskOutcome {
	switch {
	case c.Failure == nil && v == accepted:
		return TaskSucceeded
	case c.Failure == nil:
		return TaskSuperseded
	case c.Failure.Kind == FetchFailed:
		return TaskFetchFailed
	case c.Failure.Kind == Killed || c.Failure.Kind == Returned:
		return TaskKilled
	}
	return TaskFailed
}

// lost ends an attempt that its worker will never report on.
func (s *Scheduler) lost(a *attempt, cause string) {
	wanted := a.run != nil
	a.uncover()
	s.leave(a)
	if a.started && !a.quiet {
		s.emit(TaskEnded{TaskInfo: a.info(), Outcome: TaskLost, Error: cause})
	}
	if wanted {
		s.requeue(a.stage, a.Partition)
	}
}

func (s *Scheduler) kill(a *attempt) {
	a.uncover()
	s.sendKill(a)
}

func (s *Scheduler) sendKill(a *attempt) {
	o := s.ordersFor(a.worker)
	o.kills = append(o.kills, a.Attempt)
}
