package dag

import "time"

const (
	// aheadTarget is the work that is queued behind each slot: enough to cover the
	// round trip of a completion through the log. A task is short if two fit.
	aheadTarget = 40 * time.Millisecond
	maxAhead    = 1000
	// aheadGrowth is the depth of queue that each timed task earns its stage.
	aheadGrowth = 8
	// A queue is taken back if it holds recallWorth of work for each slot, or
	// has not moved for recallStall. Less is over before it could be moved.
	recallWorth = 4 * time.Millisecond
	recallStall = 20 * time.Millisecond
	// recallMisses bounds the fruitless searches for a queue in one tick.
	recallMisses = 8
)

// pace is what has been seen of a stage's task times.
type pace struct {
	samples int
	// mean favours recent tasks.
	mean time.Duration
	// recent holds the latest times, for the median.
	recent []time.Duration
	// total and inputBytes give the rate at which stored input is processed.
	total      time.Duration
	inputBytes int64
	precedent  *precedent
	// misled says that a task has taken longer than the precedent promised.
	misled bool
}

const (
	meanWindow   = 16
	medianWindow = 128
)

// cost is the share of a worker's queue that one task takes. It is zero for
// tasks that are long, or of which nothing is known: those are never queued.
func (p *pace) cost() time.Duration {
	mean := p.mean
	if p.samples == 0 && !p.misled {
		mean = p.precedent.mean
	}
	if mean == 0 || mean > aheadTarget/2 {
		return 0
	}
	return max(mean, aheadTarget/time.Duration(min(max(p.samples, 1)*aheadGrowth, maxAhead)))
}

func (s *Scheduler) observe(st *stage, a *attempt, took time.Duration) {
	p := &st.run.pace
	if took <= 0 {
		return
	}
	if len(p.recent) < medianWindow {
		p.recent = append(p.recent, took)
	} else {
		p.recent[p.samples%medianWindow] = took
	}
	wasShort := p.cost() > 0
	p.samples++
	p.mean += (took - p.mean) / time.Duration(min(p.samples, meanWindow))
	p.total += took
	p.inputBytes += a.inputBytes
	*p.precedent = precedent{mean: p.mean, at: s.now}
	if wasShort != (p.cost() > 0) {
		st.run.declinedHungry = 0
	}
	s.considerSpeculation(st)
}

// tookLong hears of an attempt that was not short, however it ended. A queue of such
// tasks would keep its worker from stages of higher priority.
func (s *Scheduler) tookLong(st *stage) {
	r := st.run
	if r.pace.misled = true; r.pace.cost() == 0 && st.inFlight > st.inSlots {
		for a := range r.attempts.all() {
			s.recall(a)
		}
	}
}

// hungry reports whether the slots are full and the queue behind them is not.
// Nothing is queued behind tasks that were all launched as long, nor where it would blur the blame
// for a crash.
func (l *lane) hungry() bool {
	return l.len() >= l.width && l.slow < l.width && l.recalled == 0 && l.suspicion[clean] == l.len() &&
		l.backlog < aheadTarget*time.Duration(l.width)
}

// mayQueue reports whether a task may wait on a worker. If it must have a slot
// instead, the worker's queue is left to run dry: otherwise stages of lower
// priority would keep every slot by topping their queues up.
func (s *Scheduler) mayQueue(st *stage, p int, w *worker) bool {
	r := st.run
	if r.pace.cost() == 0 || st.suspicion(p) != clean {
		w.hungry.link.unlink()
		return false
	}
	// When little work is left, a worker gets no more than its share of it.
	left, slots := s.pending+s.queued+s.started, max(s.roster.slots, 1)
	return w.slots.queued.len < (left+slots-1)/slots*w.Slots
}

// takeBack recalls half of a worker's queue when another worker has an empty
// slot that could serve it.
func (s *Scheduler) takeBack() {
	for misses := 0; s.backlogged.len > 0 && s.recalled < s.free.len; {
		if misses >= min(recallMisses, s.backlogged.len*s.free.len) {
			s.wakeBy(s.now.Add(recallStall))
			return
		}
		busy, idle := s.backlogged.front.item, s.free.front.item
		if !s.recallFor(idle, busy) {
			misses++
			s.backlogged.push(&busy.backlogged, busy)
			if misses%s.backlogged.len == 0 || misses == recallMisses {
				s.refresh(idle)
			}
		}
	}
}

func (s *Scheduler) recallFor(idle, busy *worker) bool {
	queue := &busy.slots.queued
	last := queue.back.item
	if last.run != nil && s.now.Sub(busy.progressed) < recallStall &&
		last.run.pace.mean*time.Duration(queue.len) < recallWorth*time.Duration(busy.Slots) {
		return false
	}
	want := (queue.len + 1) / 2
	for k := queue.back; k != nil && want > 0; k = k.prev {
		a := k.item
		if a.run == nil {
			continue
		}
		pinned := a.level == levelPinned || (a.stage.lineage.pinned && a.level == levelNone)
		if (pinned && idle.Host != busy.Host) || !s.welcomes(a.stage, idle, pinned) || !s.permits(a.stage, a.Partition, idle, pinned) {
			break
		}
		s.recall(a)
		want--
	}
	return busy.slots.recalled > 0
}

// recall asks for an attempt back, unless it has started.
func (s *Scheduler) recall(a *attempt) {
	if a.started || a.recalled {
		return
	}
	s.setRecalled(a, true)
	o := s.ordersFor(a.worker)
	o.recalls = append(o.recalls, a.Attempt)
	s.refresh(a.worker)
}

func (s *Scheduler) setRecalled(a *attempt, recalled bool) {
	if a.recalled != recalled {
		a.recalled = recalled
		a.lane().recalled += step(recalled)
		s.recalled += step(recalled)
	}
}

// returned undoes the launch of an attempt that never ran. A slot may be
// standing empty for a short one, so its stage stops waiting for locality.
func (s *Scheduler) returned(st *stage, a *attempt) {
	if int(st.tries[a.Partition]) == a.Number+1 {
		st.tries[a.Partition]--
	}
	if st.run.pace.cost() > 0 {
		st.run.delay.allowed, st.run.delay.best = levelAny, levelWorker
	}
}
