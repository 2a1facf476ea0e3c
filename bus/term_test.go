package bus_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
)

func begin(t *testing.T, b *bus.Bus) *bus.Term {
	t.Helper()
	term, err := b.BeginTerm(t.Context(), "test")
	check(t, err)
	return term
}

// entries reads the log to its end.
func entries(t *testing.T, b *bus.Bus) (all []bus.Entry) {
	t.Helper()
	end := errors.New("end")
	err := b.ReadLog(t.Context(), 0, func(e bus.Entry) error {
		if all = append(all, e); e.Backlog == 0 {
			return end
		}
		return nil
	})
	if !errors.Is(err, end) {
		t.Fatal(err)
	}
	return all
}

func TestDeposedLeaderCanWriteNothing(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, event, job := t.Context(), bus.Event{Type: bus.LeaderChanged}, dag.JobStatus{ID: 1, State: dag.Running}
	old := begin(t, b)
	oldEvents, err := old.OpenEvents(ctx, bus.EventMark{}, event, func(bus.Event) {})
	check(t, err)
	posted, err := putStatus(ctx, old, job, nil, 0)
	check(t, err)

	current := begin(t, b)
	_, err = current.OpenEvents(ctx, bus.EventMark{}, event, func(bus.Event) {})
	check(t, err)
	_, err = putStatus(ctx, current, job, nil, 0)
	check(t, err)

	_, statusErr := putStatus(ctx, old, job, nil, posted.Revision)
	for write, err := range map[string]error{
		"fact":     old.Append(ctx, dag.Aborted{Job: 1}),
		"snapshot": old.SaveSnapshot(ctx, &bus.Snapshot{Seq: 1}),
		"events":   oldEvents.Write(ctx, []bus.Event{event}, []bus.Progress{{}}),
		"status":   statusErr,
	} {
		if !errors.Is(err, bus.ErrDeposed) {
			t.Errorf("writing a %s gave %v", write, err)
		}
	}
}

func TestSnapshotReplacesTheLogButSparesRecentIDs(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx := t.Context()
	begin(t, b)
	term := begin(t, b)
	_, err := b.Submit(ctx, bus.Submission{Document: []byte("covered")})
	check(t, err)
	guarded, err := b.Submit(ctx, bus.Submission{Document: []byte("guarded"), ID: "nightly"})
	check(t, err)
	check(t, term.Append(ctx, dag.Aborted{Job: 1}))
	check(t, b.Cancel(ctx, 9))

	// The large open task makes the snapshot an object.
	snapshot := &bus.Snapshot{Seq: uint64(guarded) + 1, Guarded: []dag.Stamp{{Seq: uint64(guarded)}}, OpenTasks: []bus.Event{{Error: strings.Repeat("x", 2<<20)}}}
	check(t, term.SaveSnapshot(ctx, snapshot))
	var kept []string
	for _, e := range entries(t, b) {
		kept = append(kept, fmt.Sprintf("%d %t %t %T", e.Seq, e.Epoch, e.Submission != nil, e.Fact))
	}
	same(t, "log", kept, []string{"2 true false <nil>", "4 false true <nil>", "6 false false dag.CancelRequested", "7 false false <nil>"})
	_, err = b.JS.Publish(ctx, "sluice.leader.snapshot", []byte("junk"))
	check(t, err)
	loaded, err := begin(t, b).LoadSnapshot(ctx)
	check(t, err)
	if loaded.Seq != snapshot.Seq || len(loaded.OpenTasks[0].Error) != 2<<20 {
		t.Errorf("loaded a snapshot at %d", loaded.Seq)
	}

	objects, err := b.Objects().List(ctx)
	check(t, err)
	same(t, "superseded by itself, and by a later one", []bool{term.Supersedes(snapshot.Seq, objects[0]), term.Supersedes(snapshot.Seq+1, objects[0])}, []bool{false, true})
	check(t, b.Objects().Remove(ctx, objects))
	stream, err := b.JS.Stream(ctx, "OBJ_"+b.Names.ObjectBucket())
	check(t, err)
	same(t, "messages left in the bucket", stream.CachedInfo().State.Msgs, 0)
}

func TestParametersKeepEveryCharacter(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	params := map[string]string{"a": " two\r\nlines: \"x\" ", "b": "", "c": "k=v", "d": "ünï %41"}
	_, err := b.Submit(t.Context(), bus.Submission{Document: []byte("doc"), Params: params, RetryOf: 3})
	check(t, err)
	same(t, "submission", *entries(t, b)[0].Submission, bus.Submission{Document: []byte("doc"), Params: params, RetryOf: 3})

	_, err = b.Submit(t.Context(), bus.Submission{Document: make([]byte, 2<<20)})
	if err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("a huge document gave %v", err)
	}
}

func TestEventsAreNumberedAcrossLargeBatchesJunkAndLeaders(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx := t.Context()
	writer, err := begin(t, b).OpenEvents(ctx, bus.EventMark{}, bus.Event{Type: bus.LeaderChanged}, func(bus.Event) {})
	check(t, err)
	mark := writer.Mark
	_, err = b.JS.Publish(ctx, b.Names.Events(), []byte("junk"))
	check(t, err)
	events, covers := make([]bus.Event, 100), make([]bus.Progress, 100)
	for i := range events {
		events[i], covers[i] = bus.Event{Type: bus.JobEnded, Error: strings.Repeat("x", 20_000)}, bus.Progress{Fact: 5, Notices: i + 1}
	}
	events[50].Error = strings.Repeat("x", 2<<20)
	check(t, writer.Write(ctx, events, covers))

	next := mark.Event + 1
	writer, err = begin(t, b).OpenEvents(ctx, mark, bus.Event{Type: bus.LeaderChanged}, func(e bus.Event) {
		same(t, "seq", e.Seq, next)
		next++
	})
	check(t, err)
	same(t, "the next event", next, 102)
	same(t, "last event", writer.Mark.Event, 102)
	same(t, "progress", writer.Covers, covers[99])
}

func TestStatusFitsOneMessageAndAnEndedOneIsFinal(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, term := t.Context(), begin(t, b)
	result := bytes.Repeat([]byte("{\"n\":1}\n"), 100_000)
	_, err := putStatus(ctx, term, dag.JobStatus{ID: 1, State: dag.Succeeded, Stages: make([]dag.StageStatus, 10_000)}, [][]byte{result[:80], result[80:]}, 0)
	check(t, err)
	_, err = putStatus(ctx, begin(t, b), dag.JobStatus{ID: 1, State: dag.Running}, nil, 0)
	check(t, err)

	status, err := b.Watch(ctx, 1, nil)
	check(t, err)
	same(t, "stages", len(status.Stages)+status.StagesOmitted, 10_000)
	same(t, "rows", status.RowCount, 100_000)
	var stored bytes.Buffer
	check(t, b.Results().Get(ctx, status.Result, &stored))
	same(t, "result is whole", bytes.Equal(stored.Bytes(), result), true)
}

func TestLeaseHasOneHolderUntilItIsFreedOrExpires(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx := bounded(t)
	setLease := func(lease time.Duration) {
		storage := bustest.Storage
		storage.Lease = lease
		_, err := b.Provision(ctx, storage)
		check(t, err)
	}
	setLease(time.Hour)
	first, err := b.Acquire(ctx, "first", func() { t.Error("a free lease was not taken") })
	check(t, err)
	keeping, stop := context.WithCancel(ctx)
	kept := make(chan error)
	go func() { kept <- first.Keep(keeping, time.Hour) }()

	second, err := b.Acquire(ctx, "second", stop)
	check(t, errors.Join(err, <-kept))
	_, err = b.Acquire(ctx, "second", func() { t.Error("a holder waited for itself") })
	check(t, err)

	waited := false
	_, err = b.Acquire(ctx, "third", func() { waited = true; setLease(time.Second) })
	check(t, err)
	same(t, "waited for expiry", waited, true)

	setLease(time.Hour)
	_, err = b.Acquire(ctx, "third", func() { t.Error("a holder waited for itself") })
	check(t, err)
	if err := second.Keep(ctx, time.Millisecond); !errors.Is(err, bus.ErrDeposed) {
		t.Errorf("renewing a lost lease gave %v", err)
	}
}

func putStatus(ctx context.Context, term *bus.Term, job dag.JobStatus, result [][]byte, revision uint64) (bus.Posted, error) {
	draft, err := term.Draft(ctx, job, result)
	if err != nil {
		return bus.Posted{}, err
	}
	return term.PutStatus(ctx, draft, revision)
}
