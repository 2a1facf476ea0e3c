package listener_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/eventtest"
)

// recorder keeps what it hears. If it has a gate, each call waits until that closes.
type recorder struct {
	gate   chan struct{}
	mu     sync.Mutex
	events []listener.Event
}

func (r *recorder) OnEvent(ctx context.Context, e listener.Event) error {
	if r.gate != nil {
		select {
		case <-r.gate:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
	return nil
}

func (r *recorder) heard() []listener.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// account checks that events account for each Seq from first to last, once and
// in order, and gives the number dropped.
func account(t *testing.T, events []listener.Event, first, last uint64) (dropped uint64) {
	t.Helper()
	at := first - 1
	for _, e := range events {
		step := uint64(1)
		if e.Type == bus.EventsDropped {
			step, dropped = e.Count, dropped+e.Count
		}
		if at += step; e.Seq != at {
			t.Fatalf("got %s with seq %d and count %d, want seq %d", e.Type, e.Seq, e.Count, at)
		}
	}
	if at != last {
		t.Fatalf("events end at %d, want %d", at, last)
	}
	return dropped
}

// catchUp runs a hub over all that is stored.
func catchUp(t *testing.T, b *bus.Bus, o listener.Options) []listener.Event {
	t.Helper()
	var r recorder
	hub := listener.New(b, o, &r)
	hub.Finish()
	if err := hub.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r.heard()
}

func awaitSeq(t *testing.T, hub *listener.Hub, seq uint64) {
	t.Helper()
	eventtest.Await(t, "the hub to deliver", func() bool { return hub.Stats().Position.Seq == seq })
}

func TestWaitHoldsOnlyItsBufferAndLosesNothing(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	stalled, quick := &recorder{gate: make(chan struct{})}, &recorder{}
	slow, other := listener.New(leader.Bus, listener.Options{Buffer: 50}, stalled), listener.New(leader.Bus, listener.Options{}, quick)
	eventtest.Background(t, slow.Run)
	eventtest.Background(t, other.Run)
	leader.PostTasks(5000)

	awaitSeq(t, other, leader.Posted())
	eventtest.Await(t, "a full buffer", func() bool { return slow.Stats().Buffered == 50 })
	close(stalled.gate)
	awaitSeq(t, slow, leader.Posted())
	for _, r := range []*recorder{stalled, quick} {
		if dropped := account(t, r.heard(), 1, leader.Posted()); dropped != 0 {
			t.Errorf("dropped %d events", dropped)
		}
	}
}

func TestDropDiscardsTheNewestAndCountsThem(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	b, logged := eventtest.Dial(t, leader.Options)
	r, read := &recorder{gate: make(chan struct{})}, make(chan struct{})
	hub := listener.New(b, listener.Options{Buffer: 100, Overflow: listener.Drop, Until: func(e listener.Event) bool {
		if e.Seq == 1000 {
			close(read)
		}
		return false
	}}, r)
	eventtest.Background(t, hub.Run)
	for range 9 {
		leader.PostTasks(111)
	}
	<-read
	close(r.gate)
	awaitSeq(t, hub, 1000) // the count comes without waiting for another event
	leader.PostTasks(10)
	awaitSeq(t, hub, 1010)

	events := r.heard()
	if account(t, events, 1, 1010) != 900 || len(events) != 111 || events[100].Count != 900 {
		t.Errorf("got %d events, want 100, one report of 900, and 10", len(events))
	}
	if s := hub.Stats(); s.Delivered != 110 || s.Dropped != 900 || s.Buffered != 0 {
		t.Errorf("stats are %+v", s)
	}
	if n := logged.Count("buffer is full"); n != 1 {
		t.Errorf("logged the overflow %d times", n)
	}
}

func TestEveryEventIsAccountedForAcrossRestarts(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	var events []listener.Event
	for round := range 12 {
		events = append(events, catchUp(t, leader.Bus, listener.Options{Name: "audit", Buffer: 1 + round*round, Overflow: listener.Drop})...)
		leader.PostTasks(40)
		if round%3 == 0 {
			leader.Expire()
		}
		leader.PostTasks(30)
	}
	events = append(events, catchUp(t, leader.Bus, listener.Options{Name: "audit"})...)
	dropped := account(t, events, 1, leader.Posted())
	records, err := leader.Bus.Listeners(t.Context())
	if got := records["audit"]; err != nil || dropped < 160 || got.Dropped != dropped || got.Position.Seq != leader.Posted() {
		t.Errorf("dropped %d, and the record is %+v, %v", dropped, got, err)
	}
}

func TestANewListenerStartsAtTheOldestEventKept(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	leader.PostTasks(9)
	leader.Expire()
	if events := catchUp(t, leader.Bus, listener.Options{}); len(events) != 0 {
		t.Errorf("heard %v from an empty stream", events)
	}
	leader.PostTasks(5)
	if dropped := account(t, catchUp(t, leader.Bus, listener.Options{Name: "new"}), 11, 15); dropped != 0 {
		t.Errorf("dropped %d", dropped)
	}
}

func TestANameBelongsToOneHubAtATime(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	named := listener.Options{Name: "audit"}
	first := listener.New(leader.Bus, named)
	stop := eventtest.Background(t, first.Run)
	awaitSeq(t, first, 1)
	other, _ := eventtest.Dial(t, leader.Options)
	if err := listener.New(other, named).Run(t.Context()); !errors.Is(err, bus.ErrNameTaken) {
		t.Errorf("the second hub got %v", err)
	}
	stop()
	leader.PostTasks(3)
	account(t, catchUp(t, other, named), 2, 4)
}

func TestAFailedEventComesAgain(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	leader.PostTasks(2000)
	full, named := errors.New("disk full"), listener.Options{Name: "audit"}
	err := listener.New(leader.Bus, named, listener.Func(func(_ context.Context, e listener.Event) error {
		if e.Seq == 1500 {
			return full
		}
		return nil
	})).Run(t.Context())
	if !errors.Is(err, full) {
		t.Fatalf("Run returned %v", err)
	}
	events := catchUp(t, leader.Bus, named)
	if first := events[0].Seq; first > 1500 || first < 900 {
		t.Errorf("resumed at %d", first)
	}
	account(t, events, events[0].Seq, 2001)
}

func TestListenersComeAndGoAndPanicWhileEventsFlow(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	leader.PostTasks(99)
	b, logged := eventtest.Dial(t, leader.Options)
	var steady, late recorder
	hub := listener.New(b, listener.Options{}, listener.Func(func(context.Context, listener.Event) error { panic("boom") }))
	var removeLate, removeSelf func()
	removeSelf = hub.Add(listener.Func(func(_ context.Context, e listener.Event) error {
		switch e.Seq {
		case 10:
			removeLate = hub.Add(&late)
		case 20:
			removeLate()
			removeSelf()
			removeSelf()
			hub.Finish()
		case 21:
			t.Error("called after its removal")
		}
		return nil
	}))
	hub.Add(&steady)
	if err := hub.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	account(t, steady.heard(), 1, 100)
	account(t, late.heard(), 11, 19)
	if n := logged.Count("a listener panicked"); n != 7 {
		t.Errorf("logged %d of 100 panics, want 7", n)
	}
	if err := hub.Run(t.Context()); !errors.Is(err, listener.ErrAlreadyRun) {
		t.Errorf("a second Run returned %v", err)
	}
}

func TestStoppingDrainsTheBufferAndReadsNoMore(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	leader.PostTasks(500)
	ctx, cancel := context.WithCancel(t.Context())
	var r recorder
	b, logged := eventtest.Dial(t, leader.Options)
	hub := listener.New(b, listener.Options{Name: "audit", Buffer: 100, Drain: time.Minute})
	hub.Add(listener.Func(func(_ context.Context, e listener.Event) error {
		if e.Seq == 1 {
			eventtest.Await(t, "a full buffer", func() bool { return hub.Stats().Buffered == 100 })
			cancel()
			time.Sleep(1100 * time.Millisecond) // a slow call
		}
		return nil
	}))
	hub.Add(&r)
	if err := hub.Run(ctx); err != nil {
		t.Fatal(err)
	}
	account(t, r.heard(), 1, 100)
	if logged.Count("a listener is slow") == 0 {
		t.Errorf("the log is %q", logged)
	}
	account(t, catchUp(t, leader.Bus, listener.Options{Name: "audit"}), 101, 501)
}

func TestAStuckListenerCannotHoldUpTheStop(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	ctx, cancel := context.WithCancel(t.Context())
	hub := listener.New(leader.Bus, listener.Options{Name: "audit", Drain: time.Millisecond}, listener.Func(func(context.Context, listener.Event) error {
		cancel()
		<-t.Context().Done()
		return nil
	}))
	if err := hub.Run(ctx); err != nil {
		t.Fatal(err)
	}
	account(t, catchUp(t, leader.Bus, listener.Options{Name: "audit"}), 1, 1)
}

func TestUntilWaitsForTheEndOfAJob(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	leader.Post(bus.Event{Type: bus.JobEnded, Job: 6})
	var r recorder
	hub, done := listener.New(leader.Bus, listener.Options{Until: listener.JobEnded(7)}, &r), make(chan error)
	go func() { done <- hub.Run(t.Context()) }()
	awaitSeq(t, hub, 2)
	leader.PostTasks(10)
	leader.Post(bus.Event{Type: bus.JobEnded, Job: 7})
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	account(t, r.heard(), 1, 13)
}

func TestARunningHubSurvivesJunkAndANewStream(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	b, logged := eventtest.Dial(t, leader.Options)
	var r recorder
	hub := listener.New(b, listener.Options{Name: "audit"}, &r)
	eventtest.Background(t, hub.Run)
	if _, err := b.JS.Publish(t.Context(), b.Names.Events(), []byte("hello")); err != nil {
		t.Fatal(err)
	}
	leader.PostTasks(9)
	awaitSeq(t, hub, 10)
	leader.Recreate()
	leader.PostTasks(19)
	awaitSeq(t, hub, 20)
	account(t, r.heard()[:10], 1, 10)
	account(t, r.heard()[10:], 1, 20)
	if logged.Count("skipping junk") != 1 {
		t.Errorf("the log is %q", logged)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	b := eventtest.Start(t).Bus
	for want, o := range map[string]listener.Options{
		"at least one event":   {Buffer: -1},
		"must be wait or drop": {Overflow: "block"},
		"letters, digits":      {Name: "my listener"},
	} {
		if err := listener.New(b, o).Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", o, err, want)
		}
	}
}
