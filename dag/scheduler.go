package dag

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluice/sluice/tracker"
)

// Scheduler is the state machine. It is not safe for concurrent use. It keeps
// the slices inside the events that it is given, and shares its own with the
// actions that it returns: neither may be changed afterwards.
type Scheduler struct {
	config Config

	// Hard state, which facts alone change.
	counters
	jobs    map[JobID]*job
	stages  map[tracker.Key]*stage
	workers map[tracker.WorkerID]*worker
	tracker tracker.Tracker
	// lostHosts says when each host lost its last worker to a crash.
	lostHosts map[string]time.Time
	// closedGroups lists the groups that take no more jobs, oldest first.
	closedGroups []string

	// now is the time of the event in hand.
	now time.Time
	// heldStages counts the stages, other than errands, that a job holds.
	heldStages int
	unsettled  unsettled
	idle       idleStages
	roster     roster
	changes    changes
	out        outbox
	leader
}

// counters are the scalars of the hard state.
type counters struct {
	// seq is that of the latest fact.
	seq uint64
	// lastSerial numbers all stages, and lastID those that users see.
	lastSerial, lastID int
}

// New makes a scheduler that has seen no fact.
func New(config Config) *Scheduler {
	defaults := DefaultConfig()
	config.IdleStages = cmp.Or(config.IdleStages, defaults.IdleStages)
	config.IdleOutputs = cmp.Or(config.IdleOutputs, defaults.IdleOutputs)
	config.IdleDurable = cmp.Or(config.IdleDurable, defaults.IdleDurable)
	return &Scheduler{
		config:    config,
		jobs:      map[JobID]*job{},
		stages:    map[tracker.Key]*stage{},
		workers:   map[tracker.WorkerID]*worker{},
		lostHosts: map[string]time.Time{},
		roster:    roster{places: map[address][]*worker{}, excludedOn: map[string]int{}},
		changes:   changes{jobs: map[*job]bool{}, stages: map[*stage]bool{}},
		out:       outbox{freeing: map[tracker.WorkerID]int{}},
		leader:    leader{attempts: map[tracker.AttemptID]*attempt{}, pools: map[string]*pool{}},
	}
}

// Apply handles one event and says what follows from it. Events are passed by
// value. A fact whose Seq is not above all earlier ones is ignored. The next
// call may reuse the returned slice.
func (s *Scheduler) Apply(event Event) []Action {
	clear(s.out.actions)
	s.out.actions = s.out.actions[:0]
	s.handle(event)
	s.settle()
	s.flush()
	if _, ok := event.(Fact); !ok && !s.wake.IsZero() {
		s.emit(Wake{At: s.wake})
	}
	return s.out.actions
}

func (s *Scheduler) handle(event Event) {
	defer s.contain((*stage)(nil))
	switch e := event.(type) {
	case Tick:
		s.now = e.At
		s.tick()
	case Elected:
		s.now = e.At
		s.elected(e.Term)
	case Fact:
		if at := e.stamp(); at.Seq > s.seq {
			s.seq, s.now = at.Seq, at.At
			s.record(e)
		}
	}
}

func (s *Scheduler) record(fact Fact) {
	switch f := fact.(type) {
	case Submitted:
		s.submitted(f)
	case CancelRequested:
		s.cancelRequested(f)
	case Aborted:
		s.aborted(f)
	case Completed:
		for i := range f.Completions {
			s.completed(f.Worker, &f.Completions[i])
		}
	case Joined:
		s.joined(f)
	case Left:
		s.left(f)
	case Migrated:
		s.migrated(f)
	case Evicted:
		s.evicted(f)
	default:
		panic(fmt.Sprintf("%T is not a fact; pass facts by value", fact))
	}
}

// Holds reports whether a block is a registered output.
func (s *Scheduler) Holds(b tracker.Block) bool {
	st := s.stages[b.Stage]
	return st != nil && st.outputs.Has(b.Partition) && st.outputs.Knows(b)
}
