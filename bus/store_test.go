package bus_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
)

const resultBucket = "sluice-results"

// bounded ends long after anything that works has, and long before a hang would.
func bounded(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func streamOf(t *testing.T, b *bus.Bus, bucket string) jetstream.Stream {
	t.Helper()
	stream, err := b.JS.Stream(t.Context(), "OBJ_"+bucket)
	check(t, err)
	return stream
}

// setRoom limits a bucket to so many bytes. With -1 it has no limit.
func setRoom(t *testing.T, b *bus.Bus, bucket string, bytes int64) {
	t.Helper()
	config := streamOf(t, b, bucket).CachedInfo().Config
	config.MaxBytes = bytes
	_, err := b.JS.UpdateStream(t.Context(), config)
	check(t, err)
}

func fileOf(t *testing.T, size int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, make([]byte, size), 0o600))
	return path
}

func TestWhatStorageHasNoRoomForFailsItsJobAlone(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx := bounded(t)
	setRoom(t, b, resultBucket, 200<<10)
	setRoom(t, b, b.Names.ObjectBucket(), 200<<10)

	_, err := putStatus(ctx, begin(t, b), dag.JobStatus{ID: 1, State: dag.Succeeded}, [][]byte{bytes.Repeat([]byte("{\"n\":1}\n"), 100_000)}, 0)
	check(t, err)
	status, err := b.Status(ctx, 1)
	check(t, err)
	if status.State != dag.Failed || status.Result != "" || !strings.Contains(status.Error, "no room") {
		t.Errorf("the status is %+v", status)
	}
	check(t, b.KeepSubmission(ctx, 1, bus.Submission{Document: make([]byte, 1<<20)}))
	if err := b.Objects().PutFile(ctx, "block", fileOf(t, 1<<20)); err == nil || !strings.Contains(err.Error(), "no room") {
		t.Errorf("storing a block gave %v", err)
	}
}

func TestObjectWithoutItsChunksIsMissing(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, bucket := bounded(t), b.Names.ObjectBucket()
	check(t, b.Objects().PutFile(ctx, "block", fileOf(t, 1<<20)))
	check(t, streamOf(t, b, bucket).Purge(ctx, jetstream.WithPurgeSubject("$O."+bucket+".C.*")))
	if err := b.Objects().Get(ctx, "block", io.Discard); !errors.Is(err, bus.ErrNoObject) {
		t.Errorf("reading it gave %v", err)
	}
}

func TestChunksOfAnInterruptedUploadAreListedAndRemoved(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, bucket := bounded(t), b.Names.ObjectBucket()
	check(t, b.Objects().PutFile(ctx, "whole", fileOf(t, 300<<10)))
	_, err := b.JS.Publish(ctx, "$O."+bucket+".C.interrupted", []byte("chunk"))
	check(t, err)
	objects, err := b.Objects().List(ctx)
	check(t, err)
	same(t, "objects", len(objects), 2)
	check(t, b.Objects().Remove(ctx, objects))
	same(t, "messages left in the bucket", streamOf(t, b, bucket).CachedInfo().State.Msgs, 0)
}

func TestReplayLeavesAStoredResultAlone(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	var stored [3]uint64
	for i := range stored {
		term := begin(t, b)
		status, err := term.Draft(t.Context(), dag.JobStatus{ID: 1, State: dag.Succeeded}, [][]byte{bytes.Repeat([]byte("{}\n"), 100_000)})
		check(t, err)
		// The first leader dies between the result and the status.
		if i > 0 {
			_, err = term.PutStatus(t.Context(), status, 0)
			check(t, err)
		}
		stored[i] = streamOf(t, b, resultBucket).CachedInfo().State.LastSeq
	}
	same(t, "the ends of the result bucket", stored, [3]uint64{stored[0], stored[0], stored[0]})
}

func TestStatusIsStoredHoweverLongItsTexts(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	term, long := begin(t, b), strings.Repeat("x", 900<<10)
	for i, job := range []dag.JobStatus{{Waiting: long}, {Hosts: []string{long}}, {Name: long}, {Pool: long}, {Error: long}} {
		job.ID = dag.JobID(i + 1)
		_, err := putStatus(t.Context(), term, job, nil, 0)
		check(t, err)
	}
}

func TestNewLogNumbersOnFromWhatTheOldOneLeft(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, first := bounded(t), bus.Event{Type: bus.LeaderChanged}
	for name, leave := range map[string]func(*bus.Term, uint64) error{
		"status": func(term *bus.Term, seq uint64) error {
			_, err := putStatus(ctx, term, dag.JobStatus{ID: dag.JobID(seq), State: dag.Succeeded}, nil, 0)
			return err
		},
		"event": func(term *bus.Term, seq uint64) error {
			writer, err := term.OpenEvents(ctx, bus.EventMark{}, first, func(bus.Event) {})
			check(t, err)
			return writer.Write(ctx, []bus.Event{first}, []bus.Progress{{Fact: seq}})
		},
	} {
		old := begin(t, b)
		check(t, leave(old, old.Number+40))
		check(t, b.JS.DeleteStream(ctx, b.Names.LogStream()))
		for range 2 { // the second is an update
			_, err := b.Provision(ctx, bustest.Storage)
			check(t, err)
		}
		same(t, "the term after an old "+name, begin(t, b).Number, old.Number+41)
	}
}

func TestWatcherDoesNotTakeAnotherJobsResultForItsOwn(t *testing.T) {
	t.Parallel()
	b, _ := bustest.Start(t)
	ctx, term := bounded(t), begin(t, b)
	_, err := putStatus(ctx, term, dag.JobStatus{ID: 2, State: dag.Running, Submitted: time.Unix(1, 0)}, nil, 0)
	check(t, err)
	_, err = b.Watch(ctx, 2, func(bus.Status) {
		_, err := putStatus(ctx, term, dag.JobStatus{ID: 2, State: dag.Succeeded, Submitted: time.Unix(2, 0)}, nil, 0)
		check(t, err)
	})
	if !errors.Is(err, bus.ErrLogLost) {
		t.Errorf("watching gave %v", err)
	}
}
