package remote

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

	"github.com/sluice/sluice/bus"
)

const (
	// One request asks for at most this much, which bounds what waits in memory.
	batchMessages, batchBytes = 16 << 10, 8 << 20
	// firstBatch spares a walk that wants only a sample.
	firstBatch = 512
	// silence is how long a server may take to answer.
	silence = 5 * time.Second
	// natsTries bounds the tries in a row that bring no message.
	natsTries = 6
	// noMessages and maxConsumers are the server's status and error code.
	noMessages                       = "404"
	maxConsumers jetstream.ErrorCode = 10026
)

// Message is a stored message. Its data is valid only while it is being shown.
type Message struct {
	Subject string
	Seq     uint64
	Time    time.Time
	Data    []byte
	header  nats.Header
}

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
	return l.look(ctx, bus.Lookup{Seq: seq, NextOn: subject})
}

// last gives the last message on a subject, or nil.
func (l *log) last(ctx context.Context, subject string) (*Message, error) {
	return l.look(ctx, bus.Lookup{LastOn: subject})
}

func (l *log) look(ctx context.Context, lookup bus.Lookup) (*Message, error) {
	m, err := l.bus.Look(ctx, l.config.Name, lookup)
	if err != nil || m == nil {
		return nil, err
	}
	return &Message{m.Subject, m.Sequence, m.Time, m.Data, m.Header}, nil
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

// consume reads through a consumer of its own, which acknowledges nothing.
func (l *log) consume(ctx context.Context, w *walk) error {
	config := jetstream.ConsumerConfig{
		Name: "sluice-read-" + rand.Text(), DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: w.next,
		AckPolicy: jetstream.AckNonePolicy, HeadersOnly: w.headersOnly, MemoryStorage: true, Replicas: 1,
	}
	if l.config.ConsumerLimits.InactiveThreshold == 0 {
		config.InactiveThreshold = time.Minute
	}
	if w.subject != ">" {
		config.FilterSubject = w.subject
	}
	if _, err := l.bus.JS.CreateConsumer(ctx, l.config.Name, config); err != nil {
		return err
	}
	defer l.bus.JS.DeleteConsumer(context.WithoutCancel(ctx), l.config.Name, config.Name) //nolint:errcheck // It also expires.
	p := puller{
		conn: l.bus.Conn, request: l.bus.API("CONSUMER.MSG.NEXT." + l.config.Name + "." + config.Name),
		reply: l.bus.Conn.NewInbox(), inbox: make(chan *nats.Msg, min(w.last-w.next, batchMessages)+3),
	}
	subscription, err := p.conn.ChanSubscribe(p.reply, p.inbox)
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
	for more := true; more && err == nil; {
		more, err = p.batch(ctx, w)
	}
	if err != nil || !p.drained {
		return err
	}
	// The consumer may be on a replica that lags.
	if m, err := l.first(ctx, w.subject, w.next); err != nil || m == nil || m.Seq > w.last {
		return err
	}
	return errors.New("a replica of the stream is behind")
}

// puller makes a consumer's pull requests. Unlike the library's, they never ask
// for more than the walk has left, and never wait for messages to come.
type puller struct {
	conn           *nats.Conn
	request, reply string
	// inbox has room for a batch, and for the notices that end it and the one before.
	inbox chan *nats.Msg
	// delivered is the consumer's own sequence, in which a lost message shows.
	delivered uint64
	// drained says that the consumer ran out of messages.
	drained bool
	message Message
}

// batch reports whether another is needed.
func (p *puller) batch(ctx context.Context, w *walk) (bool, error) {
	count, size := min(w.last-w.next, firstBatch+3*p.delivered, batchMessages-1)+1, max(batchBytes, 2*int(p.conn.MaxPayload()))
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"no_wait":true}`, count, size)
	if err := p.conn.PublishRequest(p.request, p.reply, request); err != nil {
		return false, err
	}
	for count > 0 && size > 0 {
		msg, err := p.receive(ctx)
		if err != nil {
			return false, err
		}
		if msg.Reply == "" {
			status, text := msg.Header.Get("Status"), msg.Header.Get("Description")
			switch p.drained = status == noMessages; {
			case text == "Batch Completed": // of the request before
				continue
			case p.drained || text == "Request Timeout" || text == "Message Size Exceeds MaxBytes":
				return !p.drained, nil
			}
			return false, fmt.Errorf("the server answers %s %s", status, text)
		}
		count, size = count-1, size-msg.Size()
		if err := p.decode(msg); err != nil || !w.show(&p.message) {
			return false, err
		}
	}
	return true, nil
}

func (p *puller) receive(ctx context.Context) (*nats.Msg, error) {
	select {
	case msg := <-p.inbox:
		return msg, ctx.Err()
	default:
	}
	select {
	case msg := <-p.inbox:
		return msg, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(silence):
		return nil, nats.ErrTimeout
	}
}

// decode reads the numbers in a reply subject, which is
// $JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.TIMES.SEQ.DELIVERED.TIME.PENDING.
func (p *puller) decode(msg *nats.Msg) error {
	rest, skip := msg.Reply, 5
	if strings.Count(rest, ".") > 8 {
		skip = 7
	}
	var numbers [3]uint64
	for i := -skip; i < len(numbers); i++ {
		var token string
		if token, rest, _ = strings.Cut(rest, "."); i >= 0 {
			numbers[i], _ = strconv.ParseUint(token, 10, 64) // a zero fails below
		}
	}
	if p.delivered++; numbers[1] != p.delivered {
		return errors.New("messages were lost on the way")
	}
	p.message = Message{msg.Subject, numbers[0], time.Unix(0, int64(numbers[2])), msg.Data, msg.Header}
	return nil
}
