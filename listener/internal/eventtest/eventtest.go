// Package eventtest plays the leader for tests of listeners: it puts real events
// and statuses into a real NATS server.
package eventtest

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
)

// Leader writes to an installation.
type Leader struct {
	Bus *bus.Bus
	// Options makes further connections.
	Options   bus.Options
	tb        testing.TB
	term      *bus.Term
	writer    *bus.EventWriter
	revisions map[dag.JobID]uint64
}

// Start runs a server until the test ends, and leads it.
func Start(tb testing.TB) *Leader {
	tb.Helper()
	_, options := bustest.Start(tb)
	return Lead(tb, options)
}

// Lead begins a term, which stores the first event: a leader_changed.
func Lead(tb testing.TB, options bus.Options) *Leader {
	tb.Helper()
	l := &Leader{Bus: bustest.Dial(tb, options), Options: options, tb: tb, revisions: map[dag.JobID]uint64{}}
	l.begin()
	return l
}

// begin starts a term that knows nothing of earlier ones.
func (l *Leader) begin() {
	l.tb.Helper()
	var err error
	l.term, err = l.Bus.BeginTerm(l.tb.Context(), "test")
	l.check(err)
	first := bus.Event{Time: time.Now(), Type: bus.LeaderChanged, Count: l.term.Number}
	l.writer, err = l.term.OpenEvents(l.tb.Context(), bus.EventMark{}, first, func(bus.Event) {})
	l.check(err)
}

// Posted is the Seq of the last event.
func (l *Leader) Posted() uint64 { return l.writer.Mark.Event }

// Post stores events, stamping those that have no time.
func (l *Leader) Post(events ...bus.Event) {
	l.tb.Helper()
	for i := range events {
		if events[i].Time.IsZero() {
			events[i].Time = time.Now()
		}
	}
	for len(events) > 0 {
		n := min(len(events), 2000)
		l.check(l.writer.Write(l.tb.Context(), events[:n], make([]bus.Progress, n)))
		events = events[n:]
	}
}

// PostTasks stores n events of the usual size.
func (l *Leader) PostTasks(n int) {
	l.tb.Helper()
	events := make([]bus.Event, n)
	for i := range events {
		events[i] = bus.Event{
			Type: bus.TaskEnded, Job: 1, Stage: 1, StageAttempt: new(0), Task: "1-12345", Partition: new(i), Attempt: new(0),
			Worker: "worker-1", Host: "host-1", Locality: dag.NoPreference, Outcome: string(dag.TaskSucceeded),
			Metrics: &dag.Metrics{Queued: time.Microsecond, Run: time.Millisecond, RowsIn: 1000, RowsOut: 10},
		}
	}
	l.Post(events...)
}

// Status stores a job's status, with its result as JSON Lines.
func (l *Leader) Status(status dag.JobStatus, result string) {
	l.tb.Helper()
	draft, err := l.term.Draft(l.tb.Context(), status, [][]byte{[]byte(result)})
	l.check(err)
	posted, err := l.term.PutStatus(l.tb.Context(), draft, l.revisions[status.ID])
	l.check(err)
	l.revisions[status.ID] = posted.Revision
}

// Expire removes every event so far, as their age would.
func (l *Leader) Expire() {
	l.tb.Helper()
	stream, err := l.Bus.JS.Stream(l.tb.Context(), l.Bus.Names.EventStream())
	l.check(err)
	l.check(stream.Purge(l.tb.Context()))
}

// Recreate replaces the event stream with one that counts from one again.
func (l *Leader) Recreate() {
	l.tb.Helper()
	l.check(l.Bus.JS.DeleteStream(l.tb.Context(), l.Bus.Names.EventStream()))
	_, err := l.Bus.Provision(l.tb.Context(), bustest.Storage)
	l.check(err)
	l.begin()
}

// Dial makes a connection, and keeps what it logs.
func Dial(tb testing.TB, options bus.Options) (*bus.Bus, *Logged) {
	tb.Helper()
	logged := new(Logged)
	options.Log = slog.New(slog.NewTextHandler(logged, nil))
	return bustest.Dial(tb, options), logged
}

func (l *Leader) check(err error) {
	l.tb.Helper()
	if err != nil {
		l.tb.Fatal(err)
	}
}

// Logged collects text from any goroutine.
type Logged struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Logged) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Logged) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count says how often a phrase occurs.
func (l *Logged) Count(phrase string) int { return strings.Count(l.String(), phrase) }

// Await waits until a condition holds.
func Await(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Background calls run on a goroutine. stop ends its context and waits for it,
// and the end of the test does so too, failing on an error.
func Background(tb testing.TB, run func(context.Context) error) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			tb.Error(err)
		}
	})
	tb.Cleanup(stop)
	return stop
}
