package pull

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// One request is open at a time, so its size bounds what waits in memory.
	requestBytes = 8 << 20
	// A request that waits lasts for expiry, and is taken for dead after
	// missedBeats heartbeats. Any other is after patience.
	expiry, heartbeat = 10 * time.Second, 500 * time.Millisecond
	missedBeats       = 3
	patience          = 5 * time.Second
	// notices is the most that the server says of its own during one request.
	notices = int(expiry/heartbeat) + 2
)

// ErrDrained says that a consumer which does not wait has no more messages.
var ErrDrained = errors.New("the consumer has no more messages")

// Options says what a consumer reads.
type Options struct {
	Stream string
	// Subject may have wildcards. Empty matches all.
	Subject string
	// From is the first sequence. A replica that is behind may start earlier.
	From        uint64
	HeadersOnly bool
	// Wait makes the consumer wait for messages that are yet to be stored.
	Wait bool
	// Batch is the most messages that one request asks for.
	Batch int
	// Idle is how long the server keeps a consumer that is not read. Zero leaves
	// that to the stream.
	Idle time.Duration
}

// Consumer reads a stream in order, and acknowledges nothing. It fails as soon as
// it is in any doubt, and is then of no more use. It is not safe for concurrent use.
type Consumer struct {
	js      jetstream.JetStream
	options Options
	name    string

	subscription *nats.Subscription
	inbox        chan *nats.Msg
	reconnected  chan nats.Status
	silence      *time.Timer

	// owedMessages and owedBytes are what is left of the open request.
	owedMessages, owedBytes int
	// delivered is the consumer's own sequence, in which a lost message shows.
	delivered uint64
	message   Message
}

// Open makes a consumer on the server.
func Open(ctx context.Context, js jetstream.JetStream, o Options) (*Consumer, error) {
	conn := js.Conn()
	c := &Consumer{js: js, options: o, name: "sluice-read-" + rand.Text(), inbox: make(chan *nats.Msg, o.Batch+notices)}
	var err error
	if c.subscription, err = conn.ChanSubscribe(conn.NewInbox(), c.inbox); err != nil {
		return nil, err
	}
	c.reconnected, c.silence = conn.StatusChanged(nats.CONNECTED), time.NewTimer(patience)
	_, err = js.CreateConsumer(ctx, o.Stream, jetstream.ConsumerConfig{
		Name: c.name, FilterSubject: o.Subject, HeadersOnly: o.HeadersOnly,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: o.From,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: o.Idle,
	})
	if err != nil {
		c.stopListening()
		return nil, err
	}
	return c, nil
}

// Close removes the consumer. If ctx ends first, the server does so when it is idle.
func (c *Consumer) Close(ctx context.Context) {
	c.stopListening()
	_ = c.js.DeleteConsumer(ctx, c.options.Stream, c.name)
}

func (c *Consumer) stopListening() {
	c.silence.Stop()
	c.js.Conn().RemoveStatusListener(c.reconnected)
	_ = c.subscription.Unsubscribe() // fails only on a closed connection
}

// Next gives a message, which is valid until the next call. If it has to ask the
// server, it asks for no more than wanted.
func (c *Consumer) Next(ctx context.Context, wanted int) (*Message, error) {
	for {
		if c.owedMessages <= 0 || c.owedBytes <= 0 {
			if err := c.request(min(wanted, c.options.Batch)); err != nil {
				return nil, err
			}
		}
		msg, err := c.receive(ctx)
		if err != nil {
			return nil, err
		}
		if msg.Reply != "" {
			c.owedMessages, c.owedBytes = c.owedMessages-1, c.owedBytes-msg.Size()
			return &c.message, c.decode(msg)
		}
		if err := c.heed(msg.Header.Get("Status"), msg.Header.Get("Description")); err != nil {
			return nil, err
		}
	}
}

func (c *Consumer) request(messages int) error {
	conn := c.js.Conn()
	c.owedMessages, c.owedBytes = messages, max(requestBytes, 2*int(conn.MaxPayload()))
	body := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,`, c.owedMessages, c.owedBytes)
	if c.options.Wait {
		body = fmt.Appendf(body, `"expires":%d,"idle_heartbeat":%d}`, expiry, heartbeat)
	} else {
		body = append(body, `"no_wait":true}`...)
	}
	return conn.PublishRequest(api(c.js, "CONSUMER.MSG.NEXT."+c.options.Stream+"."+c.name), c.subscription.Subject, body)
}

func (c *Consumer) receive(ctx context.Context) (*nats.Msg, error) {
	select {
	case msg := <-c.inbox:
		return msg, ctx.Err()
	default:
	}
	if c.options.Wait {
		c.silence.Reset(missedBeats * heartbeat)
	} else {
		c.silence.Reset(patience)
	}
	select {
	case msg := <-c.inbox:
		return msg, nil
	case <-c.silence.C:
		return nil, fmt.Errorf("the consumer is silent: %w", nats.ErrTimeout)
	case <-c.reconnected:
		return nil, errors.New("the connection was lost")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// heed acts on a notice from the server.
func (c *Consumer) heed(status, description string) error {
	const alive, noMessages, expired = "100", "404", "408"
	switch {
	case status == alive || description == "Batch Completed": // of the request before
	case status == expired || description == "Message Size Exceeds MaxBytes":
		c.owedMessages = 0
	case status == noMessages:
		return ErrDrained
	default:
		return fmt.Errorf("the consumer ended: %s %s", status, description)
	}
	return nil
}

// decode reads the numbers in a reply subject, which is
// $JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.TIMES.SEQ.DELIVERED.TIME.PENDING.
func (c *Consumer) decode(msg *nats.Msg) error {
	rest, skip := msg.Reply, 5
	if strings.Count(rest, ".") > 8 {
		skip = 7
	}
	var numbers [4]uint64
	for i := -skip; i < len(numbers); i++ {
		var token string
		if token, rest, _ = strings.Cut(rest, "."); i >= 0 {
			numbers[i], _ = strconv.ParseUint(token, 10, 64) // a zero fails below
		}
	}
	seq, delivered, nanoseconds, pending := numbers[0], numbers[1], numbers[2], numbers[3]
	if c.delivered++; delivered != c.delivered {
		return errors.New("messages were lost on the way")
	}
	c.message = Message{
		Subject: msg.Subject, Seq: seq, Time: time.Unix(0, int64(nanoseconds)).UTC(),
		Header: msg.Header, Data: msg.Data, Pending: pending,
	}
	return nil
}
