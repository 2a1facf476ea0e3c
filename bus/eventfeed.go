package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/pull"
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

// Follow shows handle each run of events, until it fails or ctx ends. Only the
// first of a run can be an events_dropped.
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
		return b.followOnce(ctx, b.Names.EventStream(), "", at.message, func(m *pull.Message) error {
			events, err := decodeEvents(m.Data)
			if err != nil {
				b.Log.Warn("skipping junk in the event stream", "seq", m.Seq, "error", err)
			}
			if err := f.show(m.Seq, events, handle); err != nil {
				return err
			}
			if stopAtEnd && (m.Seq >= at.end || m.Pending == 0) {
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
	batch, err := f.bus.findBatch(ctx, stream, func(b storedBatch) bool { return b.events[0].Seq <= f.Position.Seq })
	events := batch.events
	if err != nil || events == nil {
		return oldest, err
	}
	// The batch ends short of the position if messages were deleted or lost.
	i := min(f.Position.Seq-events[0].Seq, uint64(len(events)-1))
	e := &events[i]
	if e.Time.Equal(f.Position.Time) || e.Seq < f.Position.Seq && e.Time.Before(f.Position.Time) {
		return feedPlace{message: batch.message, end: state.LastSeq, rest: events[i+1:]}, nil
	}
	f.bus.Log.Warn("the event stream has been replaced: starting at its oldest event")
	f.Position = EventPosition{Time: e.Time}
	return oldest, nil
}

// anchor gives a new feed a position, so that from now on it knows what it
// misses. That has to wait for the next event if all so far have expired.
func (f *EventFeed) anchor(ctx context.Context, stream jetstream.Stream) error {
	state := stream.CachedInfo().State
	first, err := f.bus.nextBatch(ctx, stream, state.FirstSeq, state.LastSeq)
	switch events := first.events; {
	case events != nil:
		f.Position = EventPosition{Seq: events[0].Seq - 1, Time: events[0].Time}
	case state.LastSeq == 0:
		f.Position.Time = stream.CachedInfo().Created
	}
	return err
}

// LastEvent gives the position of the newest event kept, if there is one.
func (b *Bus) LastEvent(ctx context.Context) (EventPosition, error) {
	return b.lastEvent(ctx, func(storedBatch) bool { return true })
}

// LastEventBefore is LastEvent among those that NATS stored before a time.
func (b *Bus) LastEventBefore(ctx context.Context, t time.Time) (EventPosition, error) {
	return b.lastEvent(ctx, func(batch storedBatch) bool { return batch.at.Before(t) })
}

func (b *Bus) lastEvent(ctx context.Context, early func(storedBatch) bool) (EventPosition, error) {
	stream, err := b.eventStream(ctx)
	if err != nil {
		return EventPosition{}, err
	}
	batch, err := b.findBatch(ctx, stream, early)
	if batch.events == nil {
		return EventPosition{}, err
	}
	return batch.events[len(batch.events)-1].Position(), err
}

func (b *Bus) eventStream(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, b.Names.EventStream())
	return stream, b.notProvisioned(err)
}

// storedBatch is a message of the event stream. Without events it means none.
type storedBatch struct {
	message uint64
	at      time.Time
	events  []Event
}

// findBatch bisects the stream for the last batch that is early enough. It tries
// the end first, where most readers are.
func (b *Bus) findBatch(ctx context.Context, stream jetstream.Stream, early func(storedBatch) bool) (found storedBatch, err error) {
	state := stream.CachedInfo().State
	low, high := max(state.FirstSeq, 1), state.LastSeq
	for probe := high; low <= high; probe = low + (high-low)/2 {
		switch batch, err := b.nextBatch(ctx, stream, probe, high); {
		case err != nil:
			return storedBatch{}, err
		case batch.events != nil && early(batch):
			found, low = batch, batch.message+1
		default:
			high = probe - 1
		}
	}
	return found, nil
}

// nextBatch gives the first message from low to high that is not junk.
func (b *Bus) nextBatch(ctx context.Context, stream jetstream.Stream, low, high uint64) (storedBatch, error) {
	for low = max(low, 1); low <= high; {
		msg, err := stream.GetMsg(ctx, low, jetstream.WithGetMsgSubject(b.Names.Events()))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Sequence > high {
			break
		}
		if err != nil {
			return storedBatch{}, err
		}
		if events, err := decodeEvents(msg.Data); err == nil {
			return storedBatch{message: msg.Sequence, at: msg.Time, events: events}, nil
		}
		low = msg.Sequence + 1
	}
	return storedBatch{}, nil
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
		if e.Seq != batch.Events[0].Seq+uint64(i) || e.Type == EventsDropped {
			return nil, fmt.Errorf("%w: a batch that no scheduler wrote", ErrMalformed)
		}
		e.Time, e.Submitted = e.Time.UTC(), e.Submitted.UTC() // msgpack keeps no zone
	}
	return batch.Events, nil
}
