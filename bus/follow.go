package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/pull"
)

const (
	followBatch = 512
	// followFarewell is how long a follower waits for its consumer's removal.
	followFarewell = 100 * time.Millisecond
)

// errStop ends a follow without an error.
var errStop = errors.New("stop following")

// follow calls handle for each message of a stream after a sequence, in order and
// once each, until handle fails or ctx ends. An empty filter matches all. It
// starts a new consumer whenever the current one is in any doubt, which is
// quicker than the library's ordered consumer is to recover.
func (b *Bus) follow(ctx context.Context, stream, filter string, after uint64, handle func(*pull.Message) error) error {
	err := b.Retry(ctx, "read stream "+stream, func(ctx context.Context) error {
		return b.followOnce(ctx, stream, filter, after, func(m *pull.Message) error {
			if m.Seq <= after {
				return nil // a consumer on a replica that is behind may start early
			}
			after = m.Seq
			return handle(m)
		})
	})
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// followOnce is follow on a single consumer: it returns when that is in doubt.
// The errors of handle come back as permanent.
func (b *Bus) followOnce(ctx context.Context, stream, filter string, after uint64, handle func(*pull.Message) error) error {
	opening, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := pull.Open(opening, b.JS, pull.Options{
		Stream: stream, Subject: filter, From: after + 1, Wait: true, Batch: followBatch, Idle: time.Minute,
	})
	if err != nil {
		return b.notProvisioned(err)
	}
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), followFarewell)
		defer cancel()
		consumer.Close(closing)
	}()
	for {
		m, err := consumer.Next(ctx, followBatch)
		if err != nil {
			return err
		}
		if err := handle(m); err != nil {
			return Permanent(err)
		}
	}
}

// last gives a stream's latest message on a subject, or nil if there is none.
func (b *Bus) last(ctx context.Context, stream, subject string) (msg *jetstream.RawStreamMsg, err error) {
	err = b.retryRequest(ctx, "read stream "+stream, func(ctx context.Context) error {
		handle, err := b.JS.Stream(ctx, stream)
		if err != nil {
			return err
		}
		msg, err = handle.GetLastMsgForSubject(ctx, subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	return msg, err
}
