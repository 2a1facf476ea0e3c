package remote

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/pull"
)

const (
	// Requests grow from firstBatch messages, which spares a walk that wants only a
	// sample, to largestBatch.
	firstBatch, largestBatch = 512, 16 << 10
	// silence is how long a server may take to answer.
	silence = 5 * time.Second
	// natsTries bounds the tries in a row that bring no message.
	natsTries = 6
	// maxConsumers is the server's code for a stream with no room for another.
	maxConsumers jetstream.ErrorCode = 10026
)

// Message is a stored message. Its data is valid only while it is being shown.
type Message = pull.Message

// log is a stream, open for reading.
type log struct {
	jetstream.Stream
	bus *bus.Bus
	at  Location
	// config is kept apart because the stream's own copy is not safe to share.
	config jetstream.StreamConfig
}

func openLog(ctx context.Context, b *bus.Bus, at Location, name string) (*log, error) {
	stream, err := b.JS.Stream(ctx, name)
	if err != nil {
		return nil, natsFailure(at, orDenied(b, name, err))
	}
	return &log{stream, b, at, stream.CachedInfo().Config}, nil
}

// walk is the way through the messages on a subject, from next to last inclusive.
type walk struct {
	subject     string
	next, last  uint64
	headersOnly bool
	// singly asks for each message by itself, which suits a few.
	singly bool
	use    func(*Message) error
	// stopped is use's error.
	stopped error
}

// errEnough ends a walk early, without an error.
var errEnough = errors.New("no more messages are needed")

// show passes a message on, and reports whether to go on.
func (w *walk) show(m *Message) bool {
	if m.Seq > w.last {
		return false
	}
	w.next, w.stopped = m.Seq+1, w.use(m)
	return w.stopped == nil && w.next <= w.last
}

// walk shows each message once, in order. It resumes after a lost connection.
func (l *log) walk(ctx context.Context, w walk) error {
	// Where consumers decide what a stream keeps, one more would be felt.
	singly := w.singly || l.config.Retention != jetstream.LimitsPolicy
	for try := 0; w.next <= w.last; try++ {
		read, start := l.consume, w.next
		if singly {
			read = l.getEach
		}
		err := orDenied(l.bus, l.config.Name, read(ctx, &w))
		if w.next > start {
			try = 0
		}
		switch refusal, _ := errors.AsType[*jetstream.APIError](err); {
		case errors.Is(w.stopped, errEnough):
			return nil
		case w.stopped != nil || err == nil:
			return w.stopped
		case refusal != nil && refusal.ErrorCode == maxConsumers:
			singly = true
		case try == natsTries || errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrPermissionViolation):
			return natsFailure(l.at, err)
		}
		if err := pause(ctx, try); err != nil {
			return err
		}
	}
	return nil
}

// first gives the first message on a subject at or after a sequence, or nil.
func (l *log) first(ctx context.Context, subject string, seq uint64) (*Message, error) {
	return pull.Look(ctx, l.bus.JS, l.config.Name, pull.Lookup{Seq: seq, NextOn: subject})
}

// last gives the last message on a subject, or nil.
func (l *log) last(ctx context.Context, subject string) (*Message, error) {
	return pull.Look(ctx, l.bus.JS, l.config.Name, pull.Lookup{LastOn: subject})
}

// getEach asks for each message by itself, which needs no consumer.
func (l *log) getEach(ctx context.Context, w *walk) error {
	for {
		m, err := l.first(ctx, w.subject, w.next)
		if err != nil || m == nil || !w.show(m) {
			return err
		}
	}
}

// consume reads through a consumer of its own, and never asks it for more than
// the walk has left.
func (l *log) consume(ctx context.Context, w *walk) error {
	left := func() int { return int(min(w.last-w.next, largestBatch-1)) + 1 }
	options := pull.Options{Stream: l.config.Name, From: w.next, HeadersOnly: w.headersOnly, Batch: left()}
	if l.config.ConsumerLimits.InactiveThreshold == 0 {
		options.Idle = time.Minute
	}
	if w.subject != ">" {
		options.Subject = w.subject
	}
	consumer, err := pull.Open(ctx, l.bus.JS, options)
	if err != nil {
		return err
	}
	defer consumer.Close(context.WithoutCancel(ctx))
	for shown := 0; ; shown++ {
		m, err := consumer.Next(ctx, min(left(), firstBatch+3*shown))
		if errors.Is(err, pull.ErrDrained) {
			return l.checkDrained(ctx, w)
		}
		if err != nil || !w.show(m) {
			return err
		}
	}
}

// checkDrained asks the stream's leader whether a walk is at its end, since a
// consumer may be on a replica that lags.
func (l *log) checkDrained(ctx context.Context, w *walk) error {
	if m, err := l.first(ctx, w.subject, w.next); err != nil || m == nil || m.Seq > w.last {
		return err
	}
	return errors.New("a replica of the stream is behind")
}
