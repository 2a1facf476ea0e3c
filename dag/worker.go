package dag

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/tracker"
)

// lostHostMemory is how long planners are told of a host whose last worker crashed.
const lostHostMemory = 10 * time.Minute

// worker is a live incarnation. Only Worker and deadline are hard state.
type worker struct {
	Worker
	deadline time.Time

	// serial orders workers by when this process learnt of them.
	serial int
	gone   bool
	// synced says that the worker has given its account to this leader.
	synced bool
	// inherited says that an earlier leader knew the worker and that it is not
	// synced. heard then holds the attempts that it has reported.
	inherited bool
	heard     map[tracker.AttemptID]bool

	slots, errands lane
	// free, hungry and backlogged are its entries in the leader's lists.
	free, hungry vacancy
	backlogged   link[*worker]
	errandRank   int
	// progressed is when a task last took a slot.
	progressed time.Time
	orders     orders
	conduct    conduct
	disk       disk
	drain      drain
}

func (w *worker) compare(other *worker) int { return cmp.Compare(w.serial, other.serial) }
func (w *worker) draining() bool            { return !w.deadline.IsZero() }
func (w *worker) usable() bool              { return w.synced && !w.gone && !w.draining() }

// open reports whether the worker takes tasks at present.
func (w *worker) open() bool { return w.usable() && !w.disk.cleaning }

func (w *worker) offers(needs []string) bool {
	for _, need := range needs {
		if !slices.Contains(w.Offers, need) {
			return false
		}
	}
	return true
}

// suits reports whether the worker may run the stage's tasks at all.
func (w *worker) suits(st *stage) bool {
	return w.usable() && (w.Slots > 0 || st.errand()) && w.offers(st.policy.Needs)
}

// roster indexes the live workers.
type roster struct {
	// all and the lists in places are ordered by serial.
	all        []*worker
	places     map[address][]*worker
	lastSerial int
	// slots totals those of the workers that are not draining.
	slots int
	// excludedOn counts each host's excluded workers.
	excludedOn map[string]int
	// epoch rises whenever it may have changed who can run what.
	epoch int
	// cluster is the description for planners, good for clusterEpoch and
	// until clusterExpiry.
	cluster       Cluster
	clusterEpoch  int
	clusterExpiry time.Time
}

func (s *Scheduler) rosterChanged() {
	s.roster.epoch++
	s.changes.all = true
}

// anyWorker gives the oldest usable worker that passes a test.
func (s *Scheduler) anyWorker(test func(*worker) bool) *worker {
	for _, w := range s.roster.all {
		if w.usable() && test(w) {
			return w
		}
	}
	return nil
}

func (s *Scheduler) onHost(host string) []*worker { return s.roster.places[address{levelHost, host}] }

func (s *Scheduler) addWorker(desc Worker) *worker {
	r := &s.roster
	r.lastSerial++
	w := &worker{Worker: desc, serial: r.lastSerial, inherited: !s.leading}
	w.slots.width, w.errands.width = desc.Slots, errandsAtOnce
	s.workers[w.ID] = w
	r.all = append(r.all, w)
	r.slots += w.Slots
	for _, at := range w.addresses() {
		r.places[at] = append(r.places[at], w)
	}
	if w.inherited {
		s.awaited++
	}
	return w
}

func (s *Scheduler) removeWorker(w *worker) {
	r := &s.roster
	w.gone = true
	delete(s.workers, w.ID)
	r.all = deleteSorted(r.all, w, (*worker).compare)
	if !w.draining() {
		r.slots -= w.Slots
	}
	for _, at := range w.addresses() {
		if r.places[at] = deleteSorted(r.places[at], w, (*worker).compare); len(r.places[at]) == 0 {
			delete(r.places, at)
		}
	}
}

func (s *Scheduler) startDraining(w *worker, deadline time.Time) {
	if !w.draining() {
		s.roster.slots -= w.Slots
		s.drains.push(&w.drain.link, w)
	}
	w.deadline = deadline
}

func (s *Scheduler) joined(f Joined) {
	if f.Worker.ID == "" {
		return
	}
	w := s.workers[f.Worker.ID]
	if w == nil {
		w = s.addWorker(f.Worker)
		delete(s.lostHosts, w.Host)
		s.emit(WorkerAdded{Worker: w.Worker})
	}
	if !f.Deadline.IsZero() {
		if !w.draining() {
			s.emit(Remark{Kind: WorkerDraining, Worker: w.Name, Host: w.Host})
		}
		s.startDraining(w, f.Deadline)
	}
	s.takeStock(w, f)
	s.checkBudget(w)
	if s.leading && f.Term == s.term {
		s.sync(w, f.Running)
	}
	s.refresh(w)
	s.rosterChanged()
}

// takeStock makes the tracker agree with the blocks that a worker announces.
func (s *Scheduler) takeStock(w *worker, f Joined) {
	running := make(map[tracker.Block]bool, len(f.Running))
	for _, t := range f.Running {
		running[t.Block()] = true
	}
	listed := make(map[tracker.Block]bool, len(f.Blocks))
	for _, b := range f.Blocks {
		listed[b] = true
		here := tracker.Location{Block: b, Worker: w.ID}
		if s.registered(here) {
			continue
		}
		durable := s.registered(tracker.Location{Block: b})
		if (durable || !s.relocate(here)) && !running[b] {
			s.freeBlock(here)
		}
	}
	for _, b := range s.tracker.Blocks(w.ID) {
		if !listed[b] {
			s.lose(b)
		}
	}
}

func (s *Scheduler) left(f Left) {
	w := s.workers[f.Worker]
	if w == nil {
		return
	}
	cause := fmt.Sprintf("worker %s was lost", w.Name)
	if f.Reason != "" {
		cause += ": " + f.Reason
	}
	s.removeWorker(w)
	if !f.Planned {
		for _, t := range f.Blamed {
			s.blame(t, cause)
		}
	}
	for _, b := range s.tracker.Blocks(w.ID) {
		s.lose(b)
	}
	maps.DeleteFunc(s.lostHosts, func(_ string, at time.Time) bool { return s.now.Sub(at) > lostHostMemory })
	if !f.Planned && len(s.onHost(w.Host)) == 0 {
		s.lostHosts[w.Host] = s.now
	}
	s.abandon(w, cause)
	s.emit(WorkerRemoved{Worker: w.Worker, Reason: f.Reason})
	s.rosterChanged()
}

func (s *Scheduler) migrated(f Migrated) {
	for _, b := range f.Blocks {
		if to := (tracker.Location{Block: b}); !s.relocate(to) {
			s.freeBlock(to)
		}
	}
	for w := range s.drains.all() {
		w.drain.due = time.Time{}
	}
}

// cluster describes the workers to planners.
func (s *Scheduler) cluster() Cluster {
	r := &s.roster
	if r.clusterEpoch == r.epoch && s.now.Before(r.clusterExpiry) {
		return r.cluster
	}
	c := Cluster{Slots: r.slots}
	var catalogs []string
	for _, w := range r.all {
		c.Hosts = append(c.Hosts, w.Host)
		if w.draining() {
			continue
		}
		c.SlotMemory = tighter(c.SlotMemory, w.Memory/int64(max(w.Slots, 1)))
		if len(w.Catalog) > 0 {
			catalogs = append(catalogs, string(w.Catalog))
		}
	}
	r.clusterExpiry = s.now.Add(lostHostMemory)
	for host, at := range s.lostHosts {
		if until := at.Add(lostHostMemory); s.now.Before(until) {
			c.Hosts = append(c.Hosts, host)
			r.clusterExpiry = earlier(r.clusterExpiry, until)
		}
	}
	c.Hosts = sortedSet(c.Hosts)
	for _, catalog := range sortedSet(catalogs) {
		c.Catalogs = append(c.Catalogs, []byte(catalog))
	}
	r.cluster, r.clusterEpoch = c, r.epoch
	return c
}
