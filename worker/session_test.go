package worker_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/tracker"
	"github.com/sluice/sluice/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// leader gives a worker its orders by hand, in term 5.
type leader struct {
	t       *testing.T
	bus     *bus.Bus
	worker  tracker.WorkerID
	entries chan bus.Entry
	// stop makes the worker drain.
	stop context.CancelFunc
}

func lead(t *testing.T, drain time.Duration) *leader {
	t.Helper()
	b, options := bustest.Start(t)
	welcome, err := bus.Marshal(bus.Welcome{Log: "log", Term: 5})
	check(t, err)
	// A worker that has joined gets no more welcomes, so silence cannot make it join again.
	reports, err := b.Conn.SubscribeSync("sluice.report")
	check(t, err)
	_, err = b.Conn.Subscribe(b.Names.Knock(), func(msg *nats.Msg) {
		if joins, _, _ := reports.Pending(); joins == 0 {
			_ = msg.Respond(welcome)
		}
	})
	check(t, err)
	l := &leader{t: t, bus: b, entries: make(chan bus.Entry, 100)}
	ended := make(chan error, 2)
	ctx, stop := context.WithCancel(t.Context())
	l.stop = stop
	go func() {
		ended <- worker.Run(ctx, worker.Options{NATS: options, DataDir: options.DataDir, Slots: 1, Drain: drain})
	}()
	go func() { ended <- b.ReadLog(t.Context(), 0, func(e bus.Entry) error { l.entries <- e; return nil }) }()
	t.Cleanup(func() {
		for range 2 {
			if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		}
	})
	l.expectJoined(5, 1)
	return l
}

// launch sends a task that fails at once, and that its attempt's serial identifies.
func (l *leader) launch(term, session, serial, attempt uint64) {
	l.t.Helper()
	task := dag.Task{TaskRef: dag.TaskRef{Stage: "stage", Attempt: tracker.AttemptID{Term: term, Serial: attempt}}}
	l.send(bus.Orders{Term: term, Session: session, Serial: serial, Items: []bus.Order{{Launch: &dag.Launch{Tasks: []dag.Task{task}}}}})
}

func (l *leader) send(orders bus.Orders) {
	l.t.Helper()
	l.bus.NewCourier().Send(l.t.Context(), l.worker, "", orders)
}

func (l *leader) expectJoined(term, session uint64) {
	l.t.Helper()
	e := <-l.entries
	joined, ok := e.Fact.(dag.Joined)
	if !ok || joined.Term != term || e.Session != session {
		l.t.Fatalf("got %+v, want session %d of term %d", e, session, term)
	}
	l.worker = joined.Worker.ID
}

func (l *leader) expectCompleted(attempt uint64) {
	l.t.Helper()
	e := <-l.entries
	if done, ok := e.Fact.(dag.Completed); !ok || len(done.Completions) != 1 || done.Completions[0].Attempt.Serial != attempt {
		l.t.Fatalf("got %+v, want the end of attempt %d", e, attempt)
	}
}

func TestRepeatedOrdersRunOnce(t *testing.T) {
	l := lead(t, 0)
	l.launch(5, 1, 1, 101)
	l.expectCompleted(101)
	l.launch(5, 1, 1, 101)
	l.launch(5, 1, 2, 102)
	l.expectCompleted(102)
}

func TestLostOrdersOpenANewSession(t *testing.T) {
	l := lead(t, 0)
	l.launch(5, 1, 2, 102)
	l.expectJoined(5, 2)
	l.launch(5, 1, 1, 101) // late, and of the old session
	l.launch(5, 2, 1, 103)
	l.expectCompleted(103)
	l.send(bus.Orders{Term: 5, Session: 2, Serial: 2}) // a ping shows that the last were lost
	l.expectJoined(5, 3)
}

func TestOnlyTheLatestTermIsObeyed(t *testing.T) {
	l := lead(t, 0)
	l.send(bus.Orders{Term: 9})
	l.expectJoined(9, 2)
	l.launch(5, 2, 1, 101)
	l.launch(9, 2, 1, 102)
	l.expectCompleted(102)
}

func TestDrainingWorkerWaitsForALeaderThatLagsBehindTheLog(t *testing.T) {
	l := lead(t, time.Minute)
	var pinging sync.WaitGroup
	t.Cleanup(pinging.Wait)
	id := l.worker
	pinging.Go(func() {
		for ticks := time.Tick(50 * time.Millisecond); t.Context().Err() == nil; <-ticks {
			l.bus.NewCourier().Send(t.Context(), id, "", bus.Orders{Term: 5, Session: 1})
		}
	})
	l.stop()
	l.expectJoined(5, 2)
	select {
	case e := <-l.entries:
		t.Fatalf("the worker did not wait: %+v", e)
	case <-time.After(1500 * time.Millisecond): // longer than it waits for a silent leader
	}
	l.send(bus.Orders{Term: 5, Session: 2, Serial: 1, Items: []bus.Order{{Dismiss: true}}})
	if left, ok := (<-l.entries).Fact.(dag.Left); !ok || !left.Planned {
		t.Errorf("got %+v, want a planned exit", left)
	}
}
