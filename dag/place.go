package dag

import (
	"math"
	"slices"
)

const (
	// fairBatch is how many tasks a pool queues ahead before the pools are ranked again.
	fairBatch = 16
	// Up to fewVacancies workers are searched in order, which spreads tasks best.
	fewVacancies = 16
)

// vacancies lists the workers with room for a task, in the order in which their
// room last changed. A stage remembers the clock at which it turned all of them
// down, and is from then on offered only the later ones.
type vacancies struct {
	list[*worker]
	clock uint64
}

type vacancy struct {
	link link[*worker]
	at   uint64
}

func (v *vacancies) set(entry *vacancy, w *worker, vacant bool) {
	if !vacant {
		entry.link.unlink()
		return
	}
	v.clock++
	entry.at = v.clock
	v.push(&entry.link, w)
}

// refresh puts a worker in the lists where it belongs.
func (s *Scheduler) refresh(w *worker) {
	l := &w.slots
	open := w.open()
	s.free.set(&w.free, w, open && l.len() < l.width)
	s.hungry.set(&w.hungry, w, open && l.hungry())
	if l.queued.len == 0 || l.recalled > 0 || !w.usable() {
		w.backlogged.unlink()
	} else if w.backlogged.list == nil {
		s.backlogged.push(&w.backlogged, w)
	}
	s.promoteErrands(w)
}

func (s *Scheduler) place() {
	s.reviewAll()
	s.placeErrands()
	s.callBack()
	s.distribute(false)
	s.speculate()
	s.takeBack()
	s.distribute(true)
	if s.bench.len > 0 {
		s.wakeBy(s.bench.until)
	}
}

// distribute offers the free slots, or the room in workers' queues, to the
// stages in order of priority.
func (s *Scheduler) distribute(ahead bool) {
	room, batch := &s.free, 1
	if ahead {
		room, batch = &s.hungry, fairBatch
	}
	var offered, blocked []*run
	for room.len > 0 && len(s.ready) > 0 {
		o := offer{Scheduler: s, run: s.ready[0].runs[0], room: room, ahead: ahead, quota: math.MaxInt}
		if len(s.ready) > 1 {
			o.quota = batch
		}
		offered = append(offered, o.run)
		if !o.make() {
			s.dequeue(o.run)
			blocked = append(blocked, o.run)
		}
	}
	s.setAside(blocked)
	for _, r := range offered {
		r.delay.endOffers(s.now)
	}
}

// offer is one stage's turn at the vacancies.
type offer struct {
	*Scheduler
	run   *run
	room  *vacancies
	ahead bool
	// quota is the number of tasks that may still be launched in this turn.
	quota int
	// after is the clock up to which the stage has turned the vacancies down.
	after uint64
}

func (o *offer) over() bool { return o.quota == 0 || o.run.pending == 0 || o.room.len == 0 }

func (o *offer) entry(w *worker) *vacancy {
	if o.ahead {
		return &w.hungry
	}
	return &w.free
}

// make launches tasks, best locality first. It reports false if the stage
// turned down all the room that is left.
func (o *offer) make() bool {
	r, st := o.run, o.run.stage
	defer o.contain(st)
	o.relax(st)
	declined := &r.declinedFree
	if o.ahead {
		declined = &r.declinedHungry
	}
	o.after = *declined
	for l := range levels {
		if len(r.shelves[l].stacks) > 0 && r.delay.allows(l) {
			o.atLevel(l)
		}
		if o.over() {
			return true
		}
	}
	*declined = o.room.clock
	if !o.ahead {
		o.declined(st)
	}
	return false
}

// atLevel deals tasks round the workers, starting from the tasks' places or
// from the vacancies, whichever are fewer.
func (o *offer) atLevel(l level) {
	stacks := o.run.shelves[l].stacks
	if l != levelNone && l != levelAny && o.after == 0 && o.room.len > max(len(stacks), fewVacancies) {
		for _, q := range stacks {
			o.deal(l, q)
		}
		return
	}
	k := o.room.front
	if o.after > 0 {
		k = nil
		for at := o.room.back; at != nil && o.entry(at.item).at > o.after; at = at.prev {
			k = at
		}
	}
	// A worker that takes a task and still has room moves to the back, so it
	// comes round again.
	for k != nil && !o.over() {
		next := k.next
		if o.give(l, k.item) && next == nil && k.list != nil {
			next = k
		}
		k = next
	}
}

func (o *offer) deal(l level, q *stack) {
	for again := true; again; {
		again = false
		for _, w := range o.workersAt(l, q.name) {
			if o.over() || !o.run.hasPending(q) {
				return
			}
			if o.entry(w).link.list != nil && o.give(l, w) {
				again = true
			}
		}
	}
}

// give launches one task of a level on a worker, if there is one for it.
func (o *offer) give(l level, w *worker) bool {
	r, st := o.run, o.run.stage
	q := r.shelves[l].byName[w.nameAt(l)]
	if q == nil || !r.hasPending(q) || !o.welcomes(st, w, l == levelPinned) {
		return false
	}
	for i, entry := range slices.Backward(q.partitions) {
		p := int(entry)
		if !r.tasks[p].pending || !o.permits(st, p, w, l == levelPinned) {
			continue
		}
		if o.ahead && !o.mayQueue(st, p, w) {
			return false
		}
		q.partitions = slices.Delete(q.partitions, i, i+1)
		o.launch(st, p, w, l)
		o.quota--
		if !o.ahead {
			r.delay.noteLaunch(l)
		}
		return true
	}
	return false
}
