package pull_test

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/pull"
)

type fixture struct {
	*testing.T
	js jetstream.JetStream
}

func setup(t *testing.T) fixture {
	t.Helper()
	b, _ := bustest.Start(t)
	f := fixture{t, b.JS}
	_, err := f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, Storage: jetstream.MemoryStorage})
	f.must(err)
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) store(header nats.Header, size int) {
	f.Helper()
	_, err := f.js.PublishMsg(f.Context(), &nats.Msg{Subject: "s", Header: header, Data: make([]byte, size)})
	f.must(err)
}

func (f fixture) open(wait bool) *pull.Consumer {
	f.Helper()
	c, err := pull.Open(f.Context(), f.js, pull.Options{Stream: "S", From: 1, Wait: wait, Batch: 16, Idle: time.Minute})
	f.must(err)
	f.Cleanup(func() { c.Close(f.Context()) })
	return c
}

func TestEveryMessageComesOnceHoweverRequestsEnd(t *testing.T) {
	f := setup(t)
	// Requests end by their bytes among the large messages, and by their count after.
	const large, all = 20, 60
	for range large {
		f.store(nil, 900<<10)
	}
	for range all - large {
		f.store(nats.Header{"Status": {"404"}}, 0)
	}
	for _, wait := range []bool{true, false} {
		c := f.open(wait)
		for seq := uint64(1); seq <= all; seq++ {
			m, err := c.Next(t.Context(), all)
			if f.must(err); m.Seq != seq || m.Pending != all-seq {
				t.Fatalf("got message %d with %d behind it, want message %d", m.Seq, m.Pending, seq)
			}
		}
		if wait {
			continue
		}
		if _, err := c.Next(t.Context(), all); !errors.Is(err, pull.ErrDrained) {
			t.Errorf("got %v at the end", err)
		}
	}
}

func TestWaitingConsumerGetsLaterMessagesUntilItsStreamIsDeleted(t *testing.T) {
	f := setup(t)
	c := f.open(true)
	for seq := uint64(1); seq <= 2; seq++ {
		f.store(nil, 1)
		m, err := c.Next(t.Context(), 16)
		if f.must(err); m.Seq != seq {
			t.Fatalf("got message %d, want %d", m.Seq, seq)
		}
	}
	f.must(f.js.DeleteStream(t.Context(), "S"))
	if _, err := c.Next(t.Context(), 16); err == nil {
		t.Error("the consumer outlived its stream")
	}
}
