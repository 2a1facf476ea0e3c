package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// followBytes bounds what a follower has asked for but not yet handled. It
	// must exceed the largest message.
	followBytes = 8 << 20
	// followHeartbeat is how soon, doubled, a dead consumer is noticed.
	followHeartbeat = 500 * time.Millisecond
)

// errStop ends a follow without an error.
var errStop = errors.New("stop following")

// delivery is a stored message.
type delivery struct {
	jetstream.Msg
	seq uint64
	at  time.Time
	// pending counts the matching messages behind this one.
	pending uint64
}

// follow calls handle for each message of a stream after a sequence, in order and
// once each, until handle fails or ctx ends. An empty filter matches all. It
// starts a new consumer whenever the current one is in any doubt, which is
// quicker than the library's ordered consumer is to recover.
func (b *Bus) follow(ctx context.Context, stream, filter string, after uint64, handle func(delivery) error) error {
	err := b.Retry(ctx, "read stream "+stream, func(ctx context.Context) error {
		return b.followOnce(ctx, stream, filter, after, func(d delivery) error {
			after = d.seq
			return handle(d)
		})
	})
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// followOnce is follow on a single consumer: it returns when that is in doubt.
// The errors of handle come back as permanent.
func (b *Bus) followOnce(ctx context.Context, stream, filter string, after uint64, handle func(delivery) error) error {
	messages, stop, err := b.consume(ctx, stream, filter, after)
	if err != nil {
		return err
	}
	defer stop()
	for next := uint64(1); ; next++ {
		msg, err := messages.Next()
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != next {
			return errors.New("a message was lost in transit")
		}
		if err := handle(delivery{Msg: msg, seq: meta.Sequence.Stream, at: meta.Timestamp.UTC(), pending: meta.NumPending}); err != nil {
			return Permanent(err)
		}
	}
}

// consume starts a consumer whose messages end with ctx, or with the connection.
func (b *Bus) consume(ctx context.Context, stream, filter string, after uint64) (jetstream.MessagesContext, func(), error) {
	reconnected := b.Conn.StatusChanged(nats.CONNECTED)
	messages, name, err := b.startConsumer(ctx, stream, filter, after)
	if err != nil {
		b.Conn.RemoveStatusListener(reconnected)
		return nil, nil, err
	}
	done := make(chan struct{})
	go func() {
		select {
		case <-ctx.Done():
		case <-reconnected:
		case <-done:
		}
		messages.Stop()
	}()
	return messages, func() {
		close(done)
		b.Conn.RemoveStatusListener(reconnected)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 100*time.Millisecond)
		defer cancel()
		_ = b.JS.DeleteConsumer(ctx, stream, name) // otherwise it expires by itself
	}, nil
}

func (b *Bus) startConsumer(ctx context.Context, stream, filter string, after uint64) (jetstream.MessagesContext, string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := b.JS.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       after + 1,
		FilterSubject:     filter,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: time.Minute,
	})
	if err != nil {
		return nil, "", b.notProvisioned(err)
	}
	messages, err := consumer.Messages(
		jetstream.PullMaxBytes(max(followBytes, 2*int(b.Conn.MaxPayload()))),
		jetstream.PullHeartbeat(followHeartbeat),
		jetstream.WithMessagesErrOnMissingHeartbeat(true),
	)
	return messages, consumer.CachedInfo().Name, err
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

// streamState describes a stream as it is now.
func (b *Bus) streamState(ctx context.Context, stream string) (state jetstream.StreamState, err error) {
	err = b.retryRequest(ctx, "read stream "+stream, func(ctx context.Context) error {
		handle, err := b.JS.Stream(ctx, stream)
		if err == nil {
			state = handle.CachedInfo().State
		}
		return err
	})
	return state, err
}
