package remote

import (
	"context"
	"errors"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// headerRoom is what a message's headers may take of its size.
const headerRoom = 128

// Publisher sends messages to one subject, and waits for them to be stored if a
// stream takes it. It is not safe for concurrent use.
type Publisher struct {
	bus *bus.Bus
	at  Location
	// log and out are nil if no stream acknowledges the subject.
	log *log
	out *sender
	// heard says that a plain subject is known to have a subscriber.
	heard bool
	// complaint and reconnects are the connection's from before.
	complaint  error
	reconnects uint64
}

// Publisher opens a subject.
func (s *Stores) Publisher(ctx context.Context, at Location) (*Publisher, error) {
	for token := range strings.SplitSeq(at.Name, ".") {
		if token == "" || token == "*" || token == ">" || strings.ContainsFunc(token, unicode.IsSpace) {
			return nil, dag.Fatalf("%s: give one subject, such as nats://orders.new, without wildcards, spaces or empty parts", at)
		}
	}
	b, own, err := s.account(ctx, at)
	if err != nil {
		return nil, err
	}
	if err := own.checkSubject(at, at.Name); err != nil {
		return nil, err
	}
	p := &Publisher{bus: b, at: at, complaint: b.Conn.LastError(), reconnects: b.Conn.Stats().Reconnects}
	name, err := b.JS.StreamNameBySubject(ctx, at.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) || lacksJetStream(err) {
		return p, nil
	}
	if err != nil {
		return nil, natsFailure(at, err)
	}
	l, err := openLog(ctx, b, at, name)
	if err == nil && !l.config.NoAck {
		p.log, p.out = l, newSender(b, at)
		p.out.last = l.CachedInfo().State.LastSeq
	}
	return p, err
}

// MaxSize is that of the largest message that can be sent.
func (p *Publisher) MaxSize() int {
	limit := int(p.bus.Conn.MaxPayload())
	if p.log != nil && p.log.config.MaxMsgSize > 0 {
		limit = min(limit, int(p.log.config.MaxMsgSize))
	}
	return limit - headerRoom
}

// CheckRoom fails if the stream would refuse some of so many messages and bytes.
func (p *Publisher) CheckRoom(messages, bytes int64) error {
	if p.log == nil || p.log.config.Discard != jetstream.DiscardNew || p.log.config.Retention != jetstream.LimitsPolicy {
		return nil
	}
	config, state := p.log.config, p.log.CachedInfo().State
	// A limit per subject can make room.
	if config.MaxMsgsPerSubject > 0 {
		return nil
	}
	if room := config.MaxMsgs - int64(state.Msgs); config.MaxMsgs > 0 && messages > room {
		return dag.Fatalf("%s: the stream %s is full: it has room for %d messages, not %d", p.at, config.Name, room, messages)
	}
	if room := config.MaxBytes - int64(state.Bytes); config.MaxBytes > 0 && bytes > room {
		return dag.Fatalf("%s: the stream %s is full: it has room for %d bytes, not %d", p.at, config.Name, room, bytes)
	}
	return nil
}

// Mark is a place in the stream: what is sent from now on comes after it.
func (p *Publisher) Mark() uint64 {
	if p.out == nil {
		return 0
	}
	return p.out.last
}

// Stored gives the ids with a prefix that the stream holds after a mark.
func (p *Publisher) Stored(ctx context.Context, prefix string, mark uint64) (map[string]bool, error) {
	ids := map[string]bool{}
	if p.log == nil {
		return ids, nil
	}
	w := walk{subject: p.at.Name, next: mark + 1, last: p.out.last, headersOnly: true, use: func(m *Message) error {
		if id := m.Header.Get(jetstream.MsgIDHeader); strings.HasPrefix(id, prefix) {
			ids[id] = true
		}
		return nil
	}}
	if p.log.config.SubjectTransform != nil {
		w.subject = ">"
	}
	return ids, p.log.walk(ctx, w)
}

// Send keeps data until the next Flush, which must follow whatever happens.
func (p *Publisher) Send(ctx context.Context, id string, data []byte) error {
	msg := &nats.Msg{Subject: p.at.Name, Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: data}
	switch {
	case p.out != nil:
		return p.out.send(ctx, msg)
	case !p.heard:
		return p.sendFirst(msg)
	}
	return natsFailure(p.at, p.bus.Conn.PublishMsg(msg))
}

// sendFirst gives a message a reply subject, on which the server says if nobody got it.
func (p *Publisher) sendFirst(msg *nats.Msg) error {
	inbox, err := p.bus.Conn.SubscribeSync(p.bus.Conn.NewInbox())
	if err != nil {
		return natsFailure(p.at, err)
	}
	defer inbox.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
	msg.Reply = inbox.Subject
	if err := errors.Join(p.bus.Conn.PublishMsg(msg), p.bus.Conn.FlushTimeout(silence)); err != nil {
		return natsFailure(p.at, err)
	}
	if _, err := inbox.NextMsg(0); errors.Is(err, nats.ErrNoResponders) {
		return dag.Fatalf("%s: no stream and no subscriber takes this subject, so its rows would be lost", p.at)
	}
	p.heard = true
	return nil
}

// Flush returns once all that was sent is stored, or has reached the server if
// no stream takes it.
func (p *Publisher) Flush(ctx context.Context) error {
	if p.out != nil {
		return p.out.flush(ctx)
	}
	err := p.bus.Conn.FlushTimeout(silence)
	last := p.bus.Conn.LastError()
	switch {
	case errors.Is(last, nats.ErrPermissionViolation) && !errors.Is(last, p.complaint) && strings.Contains(last.Error(), `"`+p.at.Name+`"`):
		err = last
	case err == nil && p.bus.Conn.Stats().Reconnects != p.reconnects:
		err = nats.ErrDisconnected // and what was on its way may be lost
	}
	return natsFailure(p.at, err)
}
