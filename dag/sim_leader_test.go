package dag_test

import (
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// simLeader drives a scheduler as the real loop does.
type simLeader struct {
	*dag.Scheduler
	w       *world
	term    uint64
	applied int
	reading bool
	wake    time.Time
	// joins holds the number of each worker's latest Joined that was applied.
	joins map[tracker.WorkerID]int
	// open holds the attempts that have started, and false for those that ended.
	open map[tracker.AttemptID]bool
}

func (w *world) depose() {
	if w.leader == nil {
		return
	}
	w.leader, w.marks["failover"] = nil, true
	w.after(w.upTo(50*time.Millisecond), w.elect)
}

func (w *world) elect() {
	w.terms++
	l := &simLeader{Scheduler: dag.New(w.config), w: w, term: w.terms, joins: map[tracker.WorkerID]int{}, open: map[tracker.AttemptID]bool{}}
	if w.saved != nil {
		restored, err := dag.Restore(w.config, recoded(w.saved))
		if err != nil {
			violate("%v", err)
		}
		l.Scheduler, l.applied = restored, int(w.saved.Seq)
	}
	for ; l.applied < len(w.log); l.applied++ {
		w.checkNotices(l.applied, l.Apply(w.log[l.applied]))
	}
	w.leader = l
	l.act(dag.Elected{At: w.clock(), Term: l.term})
	for _, worker := range w.workers {
		worker.later(w.upTo(20*time.Millisecond), func() {
			if worker.term < l.term {
				worker.term = l.term
				worker.join()
			}
		})
	}
}

// recoded passes a snapshot through the encoding that stores it.
func recoded(snap *dag.Snapshot) *dag.Snapshot {
	var decoded dag.Snapshot
	data, err := msgpack.Marshal(snap)
	if err == nil {
		err = msgpack.Unmarshal(data, &decoded)
	}
	if err != nil {
		panic(err)
	}
	return &decoded
}

func (l *simLeader) read() {
	w := l.w
	if l.reading = false; w.leader != l {
		return
	}
	for ; l.applied < len(w.log); l.applied++ {
		fact := w.log[l.applied]
		if joined, ok := fact.(dag.Joined); ok {
			l.joins[joined.Worker.ID] = w.audit.joinNumbers[l.applied]
		}
		w.checkNotices(l.applied, l.act(fact))
	}
	l.act(dag.Tick{At: w.clock()})
	if w.IntN(20) == 0 {
		w.saved = l.Snapshot()
		l.checkStatuses()
	}
}

func (l *simLeader) act(event dag.Event) []dag.Action {
	actions := l.Apply(event)
	if *trace {
		fmt.Printf("%v %T%+v\n", l.w.now, event, event)
	}
	for _, action := range actions {
		if *trace {
			fmt.Printf("\t%T%+v\n", action, action)
		}
		l.perform(action)
	}
	return actions
}

func (l *simLeader) perform(action dag.Action) {
	w := l.w
	switch a := action.(type) {
	case dag.Launch:
		w.checkLaunch(a)
		joins := l.joins[a.Worker]
		l.send(a.Worker, func(to *simWorker) { to.launch(a, joins) })
	case dag.Kill:
		l.send(a.Worker, func(to *simWorker) { to.kill(a) })
	case dag.Free:
		l.free(a)
	case dag.Migrate:
		l.send(a.Worker, func(to *simWorker) { to.migrate(a.Blocks) })
	case dag.Dismiss:
		l.send(a.Worker, (*simWorker).dismissed)
	case dag.Discard:
		w.checkDiscard(a)
	case dag.Log:
		w.after(w.upTo(5*time.Millisecond), func() {
			if w.leader == l {
				w.append(a.Fact)
			}
		})
	case dag.Wake:
		l.wakeAt(a.At)
	default:
		l.checkNotice(action)
	}
}

func (l *simLeader) free(a dag.Free) {
	if a.Worker == "" {
		for _, b := range a.Blocks {
			delete(l.w.durable, b)
		}
		return
	}
	l.send(a.Worker, func(to *simWorker) {
		for _, b := range a.Blocks {
			delete(to.disk, b)
		}
	})
}

func (l *simLeader) wakeAt(at time.Time) {
	if at.Equal(l.wake) {
		return
	}
	l.wake = at
	l.w.after(at.Sub(l.w.clock()), func() {
		if l.w.leader == l && at.Equal(l.wake) {
			l.wake = time.Time{}
			l.act(dag.Tick{At: l.w.clock()})
		}
	})
}

// send delivers orders late but in order. A worker notices when one is lost.
func (l *simLeader) send(id tracker.WorkerID, order func(*simWorker)) {
	w := l.w
	for _, to := range w.workers {
		if to.ID != id {
			continue
		}
		if w.unlucky(w.odds.drop) {
			order = (*simWorker).join
		}
		to.inboxAt = max(to.inboxAt, w.now+w.upTo(2*time.Millisecond))
		to.later(to.inboxAt-w.now, func() {
			if to.term == l.term {
				order(to)
			}
		})
	}
}

// declareLost logs that a worker is gone, as soon as there is a leader to do it.
func (w *world) declareLost(worker *simWorker, then func()) {
	if w.leader == nil {
		w.after(10*time.Millisecond, func() { w.declareLost(worker, then) })
		return
	}
	left := dag.Left{Worker: worker.ID, Reason: "silent", Blamed: w.leader.Started(worker.ID)}
	w.append(left)
	if w.unlucky(w.odds.repeat) {
		w.append(left)
	}
	then()
}
