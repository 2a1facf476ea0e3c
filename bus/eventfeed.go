package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// EventPosition names the last event that a reader has dealt with. Seq starts
// again when the streams are deleted, and Time tells the two histories apart.
// The zero position is just before the oldest event kept.
type EventPosition struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
}

// IsZero reports whether p is the position of a reader that has never started.
func (p EventPosition) IsZero() bool { return p.Seq == 0 && p.Time.IsZero() }

// Position is that of a reader that has dealt with e.
func (e *Event) Position() EventPosition { return EventPosition{Seq: e.Seq, Time: e.Time} }

// EventFeed reads the event stream in order, and puts an events_dropped where
// the stream no longer has events. It is not safe for concurrent use.
type EventFeed struct {
	bus *Bus
	// Position is that of the last event handled.
	Position EventPosition
}

// OpenFeed waits until the event stream exists, and places a feed in it.
func (b *Bus) OpenFeed(ctx context.Context, after EventPosition) (*EventFeed, error) {
	f := &EventFeed{bus: b, Position: after}
	return f, b.Retry(ctx, "find the event stream", func(ctx context.Context) error {
		_, err := f.seek(ctx)
		return err
	})
}

// Follow shows handle each run of events, until it fails or ctx ends.
func (f *EventFeed) Follow(ctx context.Context, handle func([]Event) error) error {
	return f.read(ctx, false, handle)
}

// CatchUp is Follow that returns once it has shown all that is stored now.
func (f *EventFeed) CatchUp(ctx context.Context, handle func([]Event) error) error {
	return f.read(ctx, true, handle)
}

// read seeks before each consumer, since the stream may be a new one by then.
func (f *EventFeed) read(ctx context.Context, stopAtEnd bool, handle func([]Event) error) error {
	b := f.bus
	err := b.Retry(ctx, "read the event stream", func(ctx context.Context) error {
		at, err := f.seek(ctx)
		if err != nil {
			return err
		}
		if err := f.show(at.message, at.rest, handle); err != nil {
			return Permanent(err)
		}
		if stopAtEnd && at.message >= at.end {
			return nil
		}
		return b.followOnce(ctx, b.Names.EventStream(), "", at.message, func(d delivery) error {
			events, err := decodeEvents(d.Data())
			if err != nil {
				b.Log.Warn("skipping junk in the event stream", "seq", d.seq, "error", err)
			}
			if err := f.show(d.seq, events, handle); err != nil {
				return err
			}
			if stopAtEnd && (d.seq >= at.end || d.pending == 0) {
				return errStop
			}
			return nil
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

func (f *EventFeed) show(message uint64, events []Event, handle func([]Event) error) error {
	if len(events) == 0 {
		return nil
	}
	first, end := &events[0], events[len(events)-1].Position()
	// A stream that was made again by itself goes on counting from the old one.
	fresh := f.Position.IsZero() || f.Position.Seq == 0 && message == 1
	if !fresh && first.Seq > f.Position.Seq+1 {
		gap := Event{Seq: first.Seq - 1, Time: first.Time, Type: EventsDropped, Count: first.Seq - 1 - f.Position.Seq}
		events = append([]Event{gap}, events...)
	}
	if err := handle(events); err != nil {
		return err
	}
	f.Position = end
	return nil
}

// feedPlace is where a feed goes on: with the rest of one message, and then with
// the messages after it. end is the stream's last.
type feedPlace struct {
	message, end uint64
	rest         []Event
}

func (f *EventFeed) seek(ctx context.Context) (feedPlace, error) {
	stream, err := f.bus.eventStream(ctx)
	if err != nil {
		return feedPlace{}, err
	}
	state := stream.CachedInfo().State
	oldest := feedPlace{message: max(state.FirstSeq, 1) - 1, end: state.LastSeq}
	if f.Position.IsZero() {
		return oldest, f.anchor(ctx, stream)
	}
	message, events, err := f.bus.findBatch(ctx, stream, f.Position.Seq)
	if err != nil || events == nil {
		return oldest, err
	}
	// The batch ends short of the position if messages were deleted or lost.
	i := min(f.Position.Seq-events[0].Seq, uint64(len(events)-1))
	e := &events[i]
	if e.Time.Equal(f.Position.Time) || e.Seq < f.Position.Seq && e.Time.Before(f.Position.Time) {
		return feedPlace{message: message, end: state.LastSeq, rest: events[i+1:]}, nil
	}
	f.bus.Log.Warn("the event stream has been replaced: starting at its oldest event")
	f.Position = EventPosition{Time: e.Time}
	return oldest, nil
}

// anchor gives a new feed a position, so that from now on it knows what it
// misses. That has to wait for the next event if all so far have expired.
func (f *EventFeed) anchor(ctx context.Context, stream jetstream.Stream) error {
	state := stream.CachedInfo().State
	_, events, err := f.bus.nextBatch(ctx, stream, state.FirstSeq, state.LastSeq)
	switch {
	case events != nil:
		f.Position = EventPosition{Seq: events[0].Seq - 1, Time: events[0].Time}
	case state.LastSeq == 0:
		f.Position.Time = stream.CachedInfo().Created
	}
	return err
}

// LastEvent gives the position of the newest event kept, if there is one.
func (b *Bus) LastEvent(ctx context.Context) (EventPosition, error) {
	stream, err := b.eventStream(ctx)
	if err != nil {
		return EventPosition{}, err
	}
	_, events, err := b.findBatch(ctx, stream, math.MaxUint64)
	if events == nil {
		return EventPosition{}, err
	}
	return events[len(events)-1].Position(), err
}

func (b *Bus) eventStream(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, b.Names.EventStream())
	return stream, b.notProvisioned(err)
}

// findBatch bisects the stream for the last batch that starts at or before an
// event. It tries the end first, where most readers are.
func (b *Bus) findBatch(ctx context.Context, stream jetstream.Stream, seq uint64) (message uint64, found []Event, err error) {
	state := stream.CachedInfo().State
	low, high := max(state.FirstSeq, 1), state.LastSeq
	for probe := high; low <= high; probe = low + (high-low)/2 {
		at, events, err := b.nextBatch(ctx, stream, probe, high)
		switch {
		case err != nil:
			return 0, nil, err
		case events == nil || events[0].Seq > seq:
			high = probe - 1
		default:
			message, found, low = at, events, at+1
		}
	}
	return message, found, nil
}

// nextBatch gives the first message from low to high that is not junk, if any.
func (b *Bus) nextBatch(ctx context.Context, stream jetstream.Stream, low, high uint64) (uint64, []Event, error) {
	for low = max(low, 1); low <= high; {
		msg, err := stream.GetMsg(ctx, low, jetstream.WithGetMsgSubject(b.Names.Events()))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Sequence > high {
			break
		}
		if err != nil {
			return 0, nil, err
		}
		if events, err := decodeEvents(msg.Data); err == nil {
			return msg.Sequence, events, nil
		}
		low = msg.Sequence + 1
	}
	return 0, nil, nil
}

func decodeEvents(data []byte) ([]Event, error) {
	var batch EventBatch
	if err := Unmarshal(data, &batch); err != nil {
		return nil, err
	}
	if len(batch.Events) == 0 || batch.Events[0].Seq == 0 {
		return nil, fmt.Errorf("%w: a batch without numbered events", ErrMalformed)
	}
	for i := range batch.Events {
		e := &batch.Events[i]
		if e.Seq != batch.Events[0].Seq+uint64(i) {
			return nil, fmt.Errorf("%w: events out of order", ErrMalformed)
		}
		e.Time, e.Submitted = e.Time.UTC(), e.Submitted.UTC() // msgpack keeps no zone
	}
	return batch.Events, nil
}

// ErrNameTaken says that another process is the listener of that name.
var ErrNameTaken = errors.New("another listener is running under this name")

var listenerNamePattern = regexp.MustCompile(`^[\w-]{1,100}$`)

// ListenerBucket holds a [ListenerRecord] under each listener's name. The first
// named listener creates it.
func (n Names) ListenerBucket() string { return string(n) + "-listeners" }

// ListenerRecord is what NATS keeps for a named listener, as JSON.
type ListenerRecord struct {
	Position EventPosition `json:"position"`
	// Dropped counts all the events that the listener was told it had missed.
	Dropped uint64 `json:"dropped"`
	// Holder is a subject on which the last process to have the name answers
	// while it runs. So a killed one frees the name at once, with no lease.
	Holder string `json:"holder"`
}

// Bookmark is a claim on a listener's name. It is not safe for concurrent use.
type Bookmark struct {
	// Record is as last stored.
	Record   ListenerRecord
	bus      *Bus
	name     string
	bucket   jetstream.KeyValue
	revision uint64
	alive    *nats.Subscription
}

// ClaimBookmark takes a listener's name, or returns ErrNameTaken if its holder
// still answers.
func (b *Bus) ClaimBookmark(ctx context.Context, name string) (*Bookmark, error) {
	if !listenerNamePattern.MatchString(name) {
		return nil, fmt.Errorf("listener name %.110q must be 1 to 100 letters, digits, - or _", name)
	}
	alive, err := b.Conn.Subscribe(b.Names.subject("listeners."+rand.Text()), func(ping *nats.Msg) {
		_ = ping.Respond(nil) // if this is lost, so is the name
	})
	if err != nil {
		return nil, err
	}
	m := &Bookmark{bus: b, name: name, alive: alive}
	if err := b.Retry(ctx, "claim the listener's name", m.claim); err != nil {
		m.Release()
		return nil, fmt.Errorf("listener %q: %w", name, err)
	}
	return m, nil
}

func (m *Bookmark) claim(ctx context.Context) (err error) {
	if m.bucket, err = m.bus.listenerBucket(ctx); err != nil {
		return err
	}
	if err := m.load(ctx); err != nil {
		return err
	}
	if holder := m.Record.Holder; holder != "" && holder != m.alive.Subject {
		ping, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if _, err := m.bus.Conn.RequestWithContext(ping, holder, nil); err == nil {
			return Permanent(ErrNameTaken)
		}
	}
	return m.store(ctx, m.Record)
}

func (m *Bookmark) load(ctx context.Context) error {
	entry, err := m.bucket.Get(ctx, m.name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		m.Record, m.revision = ListenerRecord{}, 0
		return nil
	}
	if err != nil {
		return err
	}
	m.revision = entry.Revision()
	if err := json.Unmarshal(entry.Value(), &m.Record); err != nil {
		return Permanent(fmt.Errorf("its entry in bucket %s is damaged, so delete that: %w", m.bucket.Bucket(), err))
	}
	return nil
}

func (m *Bookmark) store(ctx context.Context, r ListenerRecord) error {
	r.Holder = m.alive.Subject
	value, err := json.Marshal(r)
	if err != nil {
		return Permanent(err)
	}
	var revision uint64
	if m.revision == 0 {
		revision, err = m.bucket.Create(ctx, m.name, value)
	} else {
		revision, err = m.bucket.Update(ctx, m.name, value, m.revision)
	}
	if err == nil {
		m.Record, m.revision = r, revision
	}
	return err
}

// Save stores the listener's progress. It returns ErrNameTaken if another
// process took the name while this one was frozen or cut off.
func (m *Bookmark) Save(ctx context.Context, at EventPosition, dropped uint64) error {
	r := ListenerRecord{Position: at, Dropped: dropped}
	return m.bus.Retry(ctx, "store the listener's position", func(ctx context.Context) error {
		if m.store(ctx, r) == nil {
			return nil
		}
		// The write may have been stored after all, or the bucket may be gone.
		if err := m.claim(ctx); err != nil {
			return err
		}
		return m.store(ctx, r)
	})
}

// Release frees the name.
func (m *Bookmark) Release() {
	_ = m.alive.Unsubscribe() // fails only on a closed connection
	_ = m.bus.Conn.FlushTimeout(100 * time.Millisecond)
}

func (b *Bus) listenerBucket(ctx context.Context) (jetstream.KeyValue, error) {
	bucket, err := b.JS.KeyValue(ctx, b.Names.ListenerBucket())
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, err
	}
	events, err := b.eventStream(ctx)
	if err != nil {
		return nil, err
	}
	like := events.CachedInfo().Config
	return b.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: b.Names.ListenerBucket(), Storage: like.Storage, Replicas: like.Replicas})
}

// Listeners gives the record of every named listener, running or not.
func (b *Bus) Listeners(ctx context.Context) (map[string]ListenerRecord, error) {
	records := map[string]ListenerRecord{}
	bucket, err := b.JS.KeyValue(ctx, b.Names.ListenerBucket())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return records, nil
	}
	if err != nil {
		return nil, err
	}
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer func() { _ = watcher.Stop() }() // otherwise its consumer expires
	for entry := range watcher.Updates() {
		if entry == nil {
			return records, nil
		}
		var r ListenerRecord
		if json.Unmarshal(entry.Value(), &r) == nil {
			records[entry.Key()] = r
		}
	}
	return nil, fmt.Errorf("list the listeners: %w", context.Cause(ctx))
}
