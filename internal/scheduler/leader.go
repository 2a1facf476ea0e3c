package scheduler

import (
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

const (
	// factsPerTurn bounds the facts applied between two rounds of launches.
	factsPerTurn = 256
	// backOff is how soon the loop looks again at an outbox that was heavy.
	backOff = time.Millisecond
)

// leader is a scheduler for the length of one term.
type leader struct {
	Options
	bus      *bus.Bus
	term     *bus.Term
	identity string

	entries   chan bus.Entry
	questions chan func()
	verdicts  *outbox[dag.Fact]

	// Only the loop touches what follows.
	dag       *dag.Scheduler
	roster    *roster
	journal   *journal
	board     *board
	compactor *compactor
	lastRuns  map[string]bus.LastRun
	// elected is closed when replay reaches this term's epoch.
	elected chan struct{}
	leading bool
	wake    *time.Timer

	handled, backlog uint64
	busy             time.Duration
}

// lead begins a term and serves it until ctx ends or it is deposed.
func lead(ctx context.Context, b *bus.Bus, identity string, o Options) error {
	term, err := b.BeginTerm(ctx, o.Holder)
	if err != nil {
		return err
	}
	snapshot, err := term.LoadSnapshot(ctx)
	if err != nil {
		return err
	}
	l := &leader{
		Options: o, bus: b, term: term, identity: identity,
		entries:   make(chan bus.Entry, factsPerTurn),
		questions: make(chan func()),
		verdicts:  newOutbox[dag.Fact](),
		dag:       dag.New(o.DAG),
		roster:    newRoster(b, term.Number, o.WorkerTimeout),
		board:     newBoard(b, term, o.Data),
		compactor: newCompactor(snapshot, o.SnapshotEvery),
		lastRuns:  map[string]bus.LastRun{},
		elected:   make(chan struct{}),
		wake:      stoppedTimer(),
	}
	maps.Copy(l.lastRuns, snapshot.LastRuns)
	if snapshot.State != nil {
		if l.dag, err = dag.Restore(o.DAG, snapshot.State); err != nil {
			return fmt.Errorf("restore the snapshot: %w", err)
		}
	}
	if l.journal, err = openJournal(ctx, term, snapshot); err != nil {
		return err
	}
	after := snapshot.Seq

	parent := ctx
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{
		func(ctx context.Context) error { return l.feed(ctx, after) },
		l.loop, l.serve, l.fire, l.appendVerdicts, l.compact, l.roster.send, l.journal.store, l.board.store,
	} {
		group.Go(func() error { return part(ctx) })
	}
	if err := group.Wait(); parent.Err() == nil {
		return err
	}
	return context.Cause(parent)
}

func stoppedTimer() *time.Timer {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return timer
}

// loop is the scheduler goroutine. Each pass is one turn.
func (l *leader) loop(ctx context.Context) error {
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	for {
		entries, relief := l.entries, (<-chan time.Time)(nil)
		if l.journal.heavy() || l.board.heavy() {
			entries, relief = nil, time.After(backOff)
		}
		select {
		case <-ctx.Done():
			return nil
		case e := <-entries:
			if err := l.turn(e); err != nil {
				return err
			}
		case <-l.wake.C:
			l.tick()
		case <-pings.C:
			l.checkWorkers()
		case <-l.board.due.C:
			l.board.refresh(l.dag)
		case answer := <-l.questions:
			answer()
		case <-relief:
		}
		l.roster.flush()
		l.journal.flush()
		l.snapshotIfDue()
	}
}

// turn applies a run of facts and then launches what they allow.
func (l *leader) turn(first bus.Entry) error {
	start := time.Now()
	err := l.apply(first)
	for n := 1; err == nil && n < factsPerTurn && len(l.entries) > 0; n++ {
		err = l.apply(<-l.entries)
	}
	l.busy += time.Since(start)
	if err == nil {
		l.tick()
	}
	return err
}

func (l *leader) apply(e bus.Entry) error {
	l.backlog = e.Backlog
	l.compactor.saw(e)
	if run, ok := e.Fact.(dag.Submitted); ok && e.Firing != nil {
		e.Fact = l.scheduled(e.Firing, run)
	}
	switch {
	case e.Epoch && e.Seq > l.term.Number:
		return bus.ErrDeposed
	case e.Epoch && e.Seq == l.term.Number:
		l.takeOver()
	case e.Retired != nil:
		l.retired(e.Retired)
	case e.Fact != nil:
		l.handled++
		l.journal.begin(e.Stamp)
		l.act(l.dag.Apply(e.Fact))
		l.journal.settle(e.Fact, l.term.Number)
		if joined, ok := e.Fact.(dag.Joined); ok && l.leading {
			l.welcome(joined, e.Arrival)
		}
	}
	return nil
}

// takeOver ends the replay.
func (l *leader) takeOver() {
	l.leading = true
	l.journal.beginLive(time.Now())
	l.act(l.dag.Apply(dag.Elected{At: time.Now(), Term: l.term.Number}))
	workers := l.dag.Workers()
	for _, w := range workers {
		l.roster.add(w.Worker)
	}
	l.journal.endOrphans(workers)
	close(l.elected)
	l.bus.Log.Info("leading", "term", l.term.Number, "jobs", l.dag.Load().Jobs, "workers", len(workers))
}

func (l *leader) tick() {
	if !l.leading {
		return
	}
	now := time.Now()
	l.journal.beginLive(now)
	l.act(l.dag.Apply(dag.Tick{At: now}))
	l.board.touch(now)
	l.handled++
	l.busy += time.Since(now)
}

// welcome opens a worker's session, and retires the incarnation that it replaces.
func (l *leader) welcome(joined dag.Joined, arrival bus.Arrival) {
	if joined.Term == l.term.Number {
		l.roster.open(joined.Worker, arrival.Session)
	}
	if _, listed := l.dag.Worker(arrival.Replaces); listed {
		l.declareLost(loss{worker: arrival.Replaces, reason: "it was restarted"})
	}
}

func (l *leader) checkWorkers() {
	for _, lost := range l.roster.ping() {
		l.declareLost(lost)
	}
}

func (l *leader) declareLost(lost loss) {
	l.verdicts.put(dag.Left{Worker: lost.worker, Reason: lost.reason, Blamed: l.dag.Started(lost.worker)}, 1)
}

func (l *leader) appendVerdicts(ctx context.Context) error {
	return l.verdicts.drain(ctx, func(facts []dag.Fact) error {
		for _, fact := range facts {
			if err := l.term.Append(ctx, fact); err != nil {
				return err
			}
		}
		return nil
	})
}

// ask runs a question on the loop, and reports whether it did.
func (l *leader) ask(ctx context.Context, question func()) bool {
	done := make(chan struct{})
	select {
	case l.questions <- func() { question(); close(done) }:
		<-done
		return true
	case <-ctx.Done():
		return false
	}
}
