package dag

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/tracker"
)

// placement is the soft state of a stage.
type placement struct {
	// run is set while the stage is needed and this leader has worked on it.
	run *run
	// tries counts each partition's attempts.
	tries []int32
	// inFlight counts the attempts on workers, and inSlots those that have
	// started. onWorker splits inFlight up, if the policy bounds that.
	inFlight, inSlots int
	onWorker          map[*worker]int
	// ranOn is the worker of the latest success.
	ranOn    tracker.WorkerID
	leftover *discard
	// broken says that handling the stage caused a panic.
	broken bool
}

func (st *stage) tally(a *attempt, n int) {
	st.inFlight += n
	if a.started {
		st.inSlots += n
	}
	if st.onWorker == nil && st.policy.MaxPerWorker > 0 {
		st.onWorker = map[*worker]int{}
	}
	if st.onWorker != nil {
		if st.onWorker[a.worker] += n; st.onWorker[a.worker] <= 0 {
			delete(st.onWorker, a.worker)
		}
	}
}

// run is the leader's work on a stage. It outlasts a failed stage attempt, so
// that tasks which are still running are not launched a second time.
type run struct {
	stage *stage
	link  link[*stage]
	owner *job
	tasks []task
	// attempts holds those whose output is wanted.
	attempts list[*attempt]
	// filled says that the stage's attempt is on and that every partition has
	// output, has a live attempt, or is pending.
	filled  bool
	pending int
	shelves [levels]shelf
	delay   delay
	pace    pace
	bars    bars
	// leniency fires when the next bar of a single task lapses.
	leniency timer

	underReview bool
	// pool is where the run waits for slots, at position rank. An errand, or a
	// run on the bench, is in waitLink's list instead.
	pool     *pool
	rank     int
	waitLink link[*stage]
	// declinedFree and declinedHungry are the clocks of the lists of vacancies
	// when the run last turned down all of them.
	declinedFree, declinedHungry uint64

	// obstacle says why no worker may run some pending task, since when.
	obstacle    string
	since       time.Time
	patience    timer
	speculation link[*stage]
}

type task struct {
	// live is the first of the attempts whose output is wanted.
	live    *attempt
	pending bool
}

// reconsiderVacancies makes the run look again at workers that it turned down.
func (r *run) reconsiderVacancies() { r.declinedFree, r.declinedHungry = 0, 0 }

func (s *Scheduler) runOf(st *stage) *run {
	if st.run == nil {
		st.run = &run{stage: st, owner: st.owner(), tasks: make([]task, st.info.Tasks), pace: pace{precedent: s.precedentFor(st)}}
		s.runs.push(&st.run.link, st)
		if st.tries == nil {
			st.tries = make([]int32, st.info.Tasks)
		}
	}
	return st.run
}

// pause stops launching a stage's tasks. Those in slots go on.
func (s *Scheduler) pause(st *stage) {
	r := st.run
	if r == nil {
		return
	}
	s.withdraw(r)
	for a := range r.attempts.all() {
		s.recall(a)
	}
}

// halt kills a stage's tasks.
func (s *Scheduler) halt(st *stage) {
	r := st.run
	if r == nil {
		return
	}
	s.withdraw(r)
	for a := range r.attempts.all() {
		s.kill(a)
	}
	r.link.unlink()
	st.run = nil
}

func (s *Scheduler) withdraw(r *run) {
	for p := 0; r.pending > 0; p++ {
		s.setPending(r.stage, p, false)
	}
	r.filled, r.shelves, r.bars, r.obstacle = false, [levels]shelf{}, bars{}, ""
	r.speculation.unlink()
	s.timers.remove(&r.leniency)
	s.timers.remove(&r.patience)
}

func (s *Scheduler) setPending(st *stage, p int, pending bool) {
	r := st.run
	if r.tasks[p].pending == pending {
		return
	}
	r.tasks[p].pending = pending
	r.pending += step(pending)
	if !st.errand() {
		s.pending += step(pending)
	}
	if r.pending == 0 {
		s.dequeue(r)
	}
}

// requeue makes a partition pending, ahead of the others, if nothing covers it.
func (s *Scheduler) requeue(st *stage, p int) {
	r := st.run
	if r == nil || !r.filled || r.tasks[p].pending || r.tasks[p].live != nil || st.outputs.Has(p) {
		return
	}
	s.setPending(st, p, true)
	s.shelve(st, p)
	s.needsReview(st)
}

// spare stops all work on a partition that has its output.
func (s *Scheduler) spare(st *stage, p int) {
	if r := st.run; r != nil {
		s.setPending(st, p, false)
		for r.tasks[p].live != nil {
			s.kill(r.tasks[p].live)
		}
	}
}

func (s *Scheduler) needsReview(st *stage) {
	if !s.leading {
		return
	}
	if r := s.runOf(st); !r.underReview {
		r.underReview = true
		s.reviews = append(s.reviews, st)
	}
}

func (s *Scheduler) reviewAll() {
	if s.reviewedEpoch != s.roster.epoch {
		s.reviewedEpoch = s.roster.epoch
		for st := range s.runs.all() {
			s.needsReview(st)
		}
	}
	reviews := s.reviews
	s.reviews = nil
	each(s, reviews, (*Scheduler).review)
}

// review puts a stage in the queue where it belongs. One that no worker suits
// stays out of the queues, where it would slow down every tick.
func (s *Scheduler) review(st *stage) {
	r := st.run
	if r == nil {
		return
	}
	defer func() { r.underReview = false }()
	s.dequeue(r)
	if !st.running || st.broken {
		return
	}
	r.owner = st.owner()
	if !r.filled {
		r.filled, r.delay = true, delay{best: levels}
		for p := range slices.Backward(r.tasks) {
			s.requeue(st, p)
		}
		s.considerSpeculation(st)
	}
	r.reconsiderVacancies()
	s.recomputeLevels(st)
	obstacle, total := s.obstacle(st)
	s.setObstacle(st, obstacle)
	if r.pending > 0 && !total {
		s.enqueue(r)
	}
}

// obstacle says why no worker may run some pending task, and whether that goes
// for all of them.
func (s *Scheduler) obstacle(st *stage) (reason string, total bool) {
	r := st.run
	suits := func(w *worker) bool { return w.suits(st) }
	if r.pending == 0 {
		return "", false
	}
	if !slices.ContainsFunc(s.roster.all, suits) {
		return s.whyUnsuited(st, s.roster.all, ""), true
	}
	for _, q := range r.shelves[levelPinned].stacks {
		if workers := s.onHost(q.name); r.hasPending(q) && !slices.ContainsFunc(workers, suits) {
			return s.whyUnsuited(st, workers, q.name), false
		}
	}
	return "", false
}

func (s *Scheduler) whyUnsuited(st *stage, workers []*worker, host string) string {
	where := ""
	if host != "" {
		where = " on host " + host
	}
	usable := slices.DeleteFunc(slices.Clone(workers), func(w *worker) bool { return !w.usable() })
	switch {
	case len(workers) == 0 && host != "":
		return fmt.Sprintf("host %s has no worker", host)
	case len(workers) == 0:
		return "no workers are connected; start one with `worker`"
	case len(usable) == 0:
		return fmt.Sprintf("every worker%s is shutting down or has yet to report to this scheduler", where)
	}
	for _, need := range st.policy.Needs {
		if !slices.ContainsFunc(usable, func(w *worker) bool { return slices.Contains(w.Offers, need) }) {
			return fmt.Sprintf("no worker%s offers %q%s", where, need, hintFor(need))
		}
	}
	if len(st.policy.Needs) > 1 {
		return fmt.Sprintf("no one worker%s offers all of: %s", where, strings.Join(st.policy.Needs, ", "))
	}
	return fmt.Sprintf("no suitable worker%s has a slot", where)
}

func hintFor(need string) string {
	if label, ok := strings.CutPrefix(need, "label "); ok {
		return "; start one with --label " + label
	}
	if need == "commands" {
		return "; start one with --allow-commands"
	}
	return ""
}

func (s *Scheduler) setObstacle(st *stage, obstacle string) {
	r := st.run
	if (r.obstacle == "") != (obstacle == "") {
		r.since = s.now
		remark := Remark{Kind: StageSchedulable, Job: r.owner.id, Stage: st.id, Reason: obstacle}
		if obstacle != "" {
			remark.Kind = StageUnschedulable
		}
		if !st.errand() {
			s.emit(remark)
		}
		s.changed(st)
	}
	r.obstacle = obstacle
	s.timers.remove(&r.patience)
	wait := s.config.PlacementWait
	if len(s.workers) == 0 {
		wait = s.config.WorkerWait
	}
	if obstacle == "" || wait <= 0 {
		return
	}
	// A job that is still queued waits for its first worker however long it takes.
	var next time.Time
	for _, j := range st.needing() {
		limit := r.since.Add(wait)
		if j.Submitted.After(r.since) {
			limit = j.Submitted.Add(wait)
		}
		if j.Started && limit.After(s.now) {
			next = earlier(next, limit)
		} else if j.Started {
			s.requestAbort(j, fmt.Sprintf("gave up after waiting %v: %s", wait, obstacle), st.kind == CommitTask)
		}
	}
	if !next.IsZero() {
		s.arm(&r.patience, next, func() { s.needsReview(st) })
	}
}
