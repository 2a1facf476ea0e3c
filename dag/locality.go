package dag

import (
	"slices"
	"time"
)

// level is a degree of locality, in the order in which a worker is offered tasks.
type level uint8

const (
	// levelPinned holds the tasks that only one host can run. They never wait.
	levelPinned level = iota
	levelWorker
	levelHost
	// levelNone holds the tasks without a preference. They never wait either.
	levelNone
	levelRack
	levelAny
	levels
)

// A stage whose tasks have been timed waits this many task times at each level,
// but at least minLocalityWait: by then a local slot has had its chance to free.
const (
	localityWaitTasks = 2
	minLocalityWait   = time.Millisecond
)

func (l level) locality() Locality {
	return [levels]Locality{OnHost, OnWorker, OnHost, NoPreference, OnRack, Anywhere}[l]
}

// address names the workers that share a name, a host or a rack.
type address struct {
	level level
	name  string
}

func (w *Worker) addresses() [3]address {
	return [3]address{{levelWorker, w.Name}, {levelHost, w.Host}, {levelRack, w.Rack}}
}

// addressesOf widens a place to its host and rack, as far as workers tell them.
func (s *Scheduler) addressesOf(place Place) [3]address {
	near := Worker{Name: place.Worker, Host: place.Host}
	if named := s.workersAt(levelWorker, near.Name); near.Host == "" && len(named) > 0 {
		near.Host = named[0].Host
	}
	if there := s.onHost(near.Host); len(there) > 0 {
		near.Rack = there[0].Rack
	}
	return near.addresses()
}

// nameAt is the name of the stack from which a worker takes tasks at a level.
func (w *worker) nameAt(l level) string {
	return [levels]string{levelPinned: w.Host, levelWorker: w.Name, levelHost: w.Host, levelRack: w.Rack}[l]
}

func (s *Scheduler) workersAt(l level, name string) []*worker {
	if l == levelPinned {
		l = levelHost
	}
	return s.roster.places[address{l, name}]
}

// shelf holds a run's pending partitions at one level, in a stack for each
// place. A partition is in several stacks, and its entries are cleared lazily
// once it is no longer pending.
type shelf struct {
	stacks []*stack
	byName map[string]*stack
}

type stack struct {
	name       string
	partitions []int32
}

func (sh *shelf) push(name string, p int) {
	q := sh.byName[name]
	if q == nil {
		if sh.byName == nil {
			sh.byName = map[string]*stack{}
		}
		q = &stack{name: name}
		sh.byName[name] = q
		sh.stacks = append(sh.stacks, q)
	}
	q.partitions = append(q.partitions, int32(p))
}

func (r *run) hasPending(q *stack) bool {
	n := len(q.partitions)
	for n > 0 && !r.tasks[q.partitions[n-1]].pending {
		n--
	}
	q.partitions = q.partitions[:n]
	return n > 0
}

func (s *Scheduler) shelve(st *stage, p int) {
	if st.errand() {
		return
	}
	shelves := &st.run.shelves
	if host, _ := st.lineage.pin(p); host != "" {
		shelves[levelPinned].push(host, p)
		return
	}
	places := s.preferred(st, p)
	if len(places) == 0 {
		shelves[levelNone].push("", p)
		return
	}
	for _, place := range places {
		for _, at := range s.addressesOf(place) {
			if at.name != "" {
				shelves[at.level].push(at.name, p)
			}
		}
	}
	shelves[levelAny].push("", p)
}

// delay is a stage attempt's wait for slots near its data.
type delay struct {
	// allowed is the worst level at which tasks may launch, since a time.
	allowed level
	since   time.Time
	// best is the best level that had a live worker at the latest review.
	best level
	// These describe the tick in hand: whether a task launched, the best level at
	// which one did, and whether the stage turned down a slot.
	launched, declined bool
	launchedAt         level
}

func (d *delay) allows(l level) bool { return l <= d.allowed || l == levelNone }

// viable reports whether waiting at a level can be of use.
func (s *Scheduler) viable(st *stage, l level) bool {
	if l == levelNone {
		return false
	}
	sh := &st.run.shelves[l]
	for i := 0; i < len(sh.stacks); {
		q := sh.stacks[i]
		switch {
		case !st.run.hasPending(q):
			last := len(sh.stacks) - 1
			sh.stacks[i], sh.stacks = sh.stacks[last], sh.stacks[:last]
			delete(sh.byName, q.name)
		case slices.ContainsFunc(s.workersAt(l, q.name), func(w *worker) bool { return w.suits(st) && !s.shuns(st, w) }):
			// The next search ends at its first step.
			sh.stacks[0], sh.stacks[i] = q, sh.stacks[0]
			return true
		default:
			i++
		}
	}
	return false
}

// recomputeLevels starts the wait, or starts it again if a better level has
// become possible.
func (s *Scheduler) recomputeLevels(st *stage) {
	d := &st.run.delay
	best := levelWorker
	for best < levelAny && !s.viable(st, best) {
		best++
	}
	if best < d.best {
		d.allowed, d.since = best, s.now
	}
	d.best = best
}

func (s *Scheduler) localityWait(r *run) time.Duration {
	if r.pace.samples == 0 {
		return s.config.LocalityWait
	}
	return min(s.config.LocalityWait, max(localityWaitTasks*r.pace.mean, minLocalityWait))
}

// relax allows one more level for each expired wait, and skips useless levels.
func (s *Scheduler) relax(st *stage) {
	r := st.run
	d, wait := &r.delay, s.localityWait(r)
	for ; d.allowed < levelAny; d.allowed++ {
		if s.viable(st, d.allowed) {
			if s.now.Sub(d.since) < wait {
				return
			}
			d.since = d.since.Add(wait)
		}
		r.reconsiderVacancies()
	}
}

// declined notes that a stage with pending tasks left slots empty.
func (s *Scheduler) declined(st *stage) {
	r := st.run
	if r.delay.allowed == levelAny {
		return
	}
	for w := range s.free.all() {
		if w.suits(st) {
			r.delay.declined = true
			s.wakeBy(r.delay.since.Add(s.localityWait(r)))
			return
		}
	}
}

// endOffers restarts the wait of a stage that launched a task and declined no
// slot. Restarting at every launch would keep the rest of the cluster idle.
func (d *delay) endOffers(now time.Time) {
	if d.launched && !d.declined {
		d.allowed, d.since = d.launchedAt, now
	}
	d.launched, d.declined = false, false
}

func (d *delay) noteLaunch(l level) {
	if l != levelPinned && l != levelNone && (!d.launched || l < d.launchedAt) {
		d.launched, d.launchedAt = true, l
	}
}
