package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// One pull is open at a time, so its size bounds what a follower holds.
	pullBatch, pullBytes = 512, 8 << 20
	pullExpiry           = 10 * time.Second
	// A consumer is taken for dead after three heartbeats are missed.
	followHeartbeat = 500 * time.Millisecond
)

// errStop ends a follow without an error.
var errStop = errors.New("stop following")

// delivery is a stored message.
type delivery struct {
	subject string
	header  nats.Header
	data    []byte
	seq     uint64
	at      time.Time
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
			if d.seq <= after {
				return nil // a consumer on a replica that is behind may start early
			}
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
//
// It pulls by itself, because the library takes a stored message with a Status
// header and no body for a word from the server, and would never get past it.
func (b *Bus) followOnce(ctx context.Context, stream, filter string, after uint64, handle func(delivery) error) error {
	reconnected := b.Conn.StatusChanged(nats.CONNECTED)
	defer b.Conn.RemoveStatusListener(reconnected)
	consumer, remove, err := b.createConsumer(ctx, stream, filter, after)
	if err != nil {
		return err
	}
	defer remove()
	inbox := make(chan *nats.Msg, pullBatch+pullExpiry/followHeartbeat+2)
	sub, err := b.Conn.ChanSubscribe(b.Conn.NewInbox(), inbox)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	pull := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`,
		pullBatch, max(pullBytes, 2*b.Conn.MaxPayload()), pullExpiry, followHeartbeat)
	silence := time.NewTimer(0)
	defer silence.Stop()

	for expected, owed := uint64(1), 0; ; {
		if owed == 0 {
			if err := b.Conn.PublishRequest(b.apiPrefix+"CONSUMER.MSG.NEXT."+stream+"."+consumer, sub.Subject, pull); err != nil {
				return err
			}
			owed = pullBatch
		}
		silence.Reset(3 * followHeartbeat)
		var msg *nats.Msg
		select {
		case msg = <-inbox:
		case <-silence.C:
			return errors.New("the consumer is silent")
		case <-reconnected:
			return errors.New("the connection was lost")
		case <-ctx.Done():
			return ctx.Err()
		}
		meta, err := msg.Metadata()
		switch status := msg.Header.Get("Status"); {
		case err == nil && meta.Sequence.Consumer != expected:
			return errors.New("a message was lost in transit")
		case err == nil:
			expected, owed = expected+1, owed-1
			if err := handle(delivery{msg.Subject, msg.Header, msg.Data, meta.Sequence.Stream, meta.Timestamp.UTC(), meta.NumPending}); err != nil {
				return Permanent(err)
			}
		case status == "100" || msg.Header.Get("Description") == "Batch Completed":
		case status == "408" || msg.Header.Get("Description") == "Message Size Exceeds MaxBytes":
			owed = 0
		default:
			return fmt.Errorf("the consumer ended: %s %s", status, msg.Header.Get("Description"))
		}
	}
}

// createConsumer gives the name of a new consumer, and a function that removes it.
func (b *Bus) createConsumer(ctx context.Context, stream, filter string, after uint64) (string, func(), error) {
	creating, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := b.JS.CreateConsumer(creating, stream, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       after + 1,
		FilterSubject:     filter,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: time.Minute,
	})
	if err != nil {
		return "", nil, b.notProvisioned(err)
	}
	name := consumer.CachedInfo().Name
	return name, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 100*time.Millisecond)
		defer cancel()
		_ = b.JS.DeleteConsumer(ctx, stream, name) // otherwise it expires by itself
	}, nil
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
