package remote

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
)

// A sender has at most this much unacknowledged.
const flightMessages, flightBytes = 256, 4 << 20

// ackPatience allows for a slow disk behind a full flight.
const ackPatience = 15 * time.Second

// sender stores messages in a stream, many at once.
type sender struct {
	bus *bus.Bus
	at  Location
	js  jetstream.JetStream

	flight []jetstream.PubAckFuture
	bytes  int
	// last is the highest sequence acknowledged.
	last uint64
}

func newSender(b *bus.Bus, at Location) *sender { return &sender{bus: b, at: at} }

// send keeps msg until it is acknowledged. Call flush afterwards, whatever happens.
func (s *sender) send(ctx context.Context, msg *nats.Msg) (err error) {
	for len(s.flight) >= flightMessages || s.bytes >= flightBytes {
		if err := s.await(ctx); err != nil {
			return err
		}
	}
	if s.js == nil {
		// The connection's own context has one limit for all its users.
		if s.js, err = jetstream.New(s.bus.Conn, jetstream.WithPublishAsyncTimeout(ackPatience)); err != nil {
			return err
		}
	}
	// The library's retries would change the order.
	ack, err := s.js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0))
	if err != nil {
		return natsFailure(s.at, err)
	}
	s.flight, s.bytes = append(s.flight, ack), s.bytes+len(msg.Data)
	return nil
}

// await waits for the oldest message in flight. If that fails, so have all.
func (s *sender) await(ctx context.Context) (err error) {
	oldest := s.flight[0]
	select {
	case ack := <-oldest.Ok():
		s.flight, s.bytes, s.last = s.flight[1:], s.bytes-len(oldest.Msg().Data), max(s.last, ack.Sequence)
		return nil
	case err = <-oldest.Err():
		err = natsFailure(s.at, orDenied(s.bus, oldest.Msg().Subject, err))
		_ = s.bus.Conn.FlushTimeout(silence) // so that what follows finds the rest settled
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	s.flight, s.bytes = nil, 0
	return err
}

// flush waits until all that was sent is stored.
func (s *sender) flush(ctx context.Context) (err error) {
	for len(s.flight) > 0 && err == nil {
		err = s.await(ctx)
	}
	if s.js != nil {
		s.js.CleanupPublisher()
		s.js = nil
	}
	return err
}
