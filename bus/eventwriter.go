package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// maxBatch is about as many events of tasks as fit in one message.
const maxBatch = 2000

// EventMark is a place in the event stream.
type EventMark struct {
	// Message is the stream's sequence, and Event the Seq of that batch's last event.
	Message, Event uint64
}

// EventWriter appends to the event stream for one term. Each write expects the
// stream to end with the one before, so the first write of a new leader shuts
// the old one out. It is not safe for concurrent use.
type EventWriter struct {
	term *Term
	// Mark and Covers describe the end of the stream.
	Mark   EventMark
	Covers Progress
}

// OpenEvents takes the event stream over by writing first to it. On the way it
// shows seen every event stored after a mark.
func (t *Term) OpenEvents(ctx context.Context, mark EventMark, first Event, seen func(Event)) (*EventWriter, error) {
	w := &EventWriter{term: t, Mark: mark}
	for stored := false; !stored; {
		err := w.catchUp(ctx, seen)
		if err == nil {
			var body []byte
			if body, err = w.encode([]Event{first}, w.Covers); err == nil {
				stored, err = w.publish(ctx, body, 1)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("take over the event stream: %w", err)
		}
	}
	return w, nil
}

// Write numbers events and stores them, exactly once. covers[i] is the progress
// that events[i] completes.
func (w *EventWriter) Write(ctx context.Context, events []Event, covers []Progress) error {
	n := len(events)
	if n > maxBatch {
		return w.writeLess(ctx, events, covers)
	}
	body, err := w.encode(events, covers[n-1])
	if err != nil {
		return err
	}
	if len(body) > w.term.bus.inlineLimit() {
		return w.writeLess(ctx, events, covers)
	}
	for last := w.Mark.Event + uint64(n); w.Mark.Event < last; {
		stored, err := w.publish(ctx, body, n)
		if err == nil && !stored {
			// The stream ends with junk, a new leader's batch, or this very batch
			// from a try that seemed to time out.
			err = w.catchUp(ctx, func(Event) {})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeLess stores events that are too large for one message.
func (w *EventWriter) writeLess(ctx context.Context, events []Event, covers []Progress) error {
	if half := len(events) / 2; half > 0 {
		if err := w.Write(ctx, events[:half], covers[:half]); err != nil {
			return err
		}
		return w.Write(ctx, events[half:], covers[half:])
	}
	e := events[0]
	brief := Event{Time: e.Time, Type: e.Type, Job: e.Job, Stage: e.Stage, Task: e.Task, Outcome: e.Outcome, Reason: "too large to store in full"}
	return w.Write(ctx, []Event{brief}, covers)
}

func (w *EventWriter) encode(events []Event, covers Progress) ([]byte, error) {
	for i := range events {
		events[i].Seq = w.Mark.Event + uint64(i) + 1
	}
	return Marshal(EventBatch{Term: w.term.Number, Covers: covers, Events: events})
}

// publish stores a batch of n events unless the stream has moved on.
func (w *EventWriter) publish(ctx context.Context, body []byte, n int) (stored bool, err error) {
	b := w.term.bus
	err = b.retryRequest(ctx, "store events", func(ctx context.Context) error {
		ack, err := b.JS.Publish(ctx, b.Names.Events(), body, jetstream.WithExpectLastSequence(w.Mark.Message))
		if err == nil {
			w.Mark, stored = EventMark{Message: ack.Sequence, Event: w.Mark.Event + uint64(n)}, true
		}
		if Conflict(err) {
			return nil
		}
		return err
	})
	return stored, err
}

// catchUp moves Mark to the end of the stream.
func (w *EventWriter) catchUp(ctx context.Context, seen func(Event)) error {
	b := w.term.bus
	return b.Retry(ctx, "read the event stream", func(ctx context.Context) error {
		stream, err := b.JS.Stream(ctx, b.Names.EventStream())
		if err != nil {
			return err
		}
		end := stream.CachedInfo().State.LastSeq
		for w.Mark.Message < end {
			msg, err := stream.GetMsg(ctx, w.Mark.Message+1, jetstream.WithGetMsgSubject(b.Names.Events()))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			if err == nil {
				err = w.pass(msg, seen)
			}
			if err != nil {
				return err
			}
			end = max(end, msg.Sequence)
		}
		w.Mark.Message = end
		return nil
	})
}

// pass moves Mark over one stored message.
func (w *EventWriter) pass(msg *jetstream.RawStreamMsg, seen func(Event)) error {
	var batch EventBatch
	switch err := Unmarshal(msg.Data, &batch); {
	case err != nil || len(batch.Events) == 0:
		w.term.bus.Log.Warn("skipping junk in the event stream", "seq", msg.Sequence, "error", err)
	case batch.Term > w.term.Number:
		return Permanent(ErrDeposed)
	default:
		w.Covers, w.Mark.Event = batch.Covers, batch.Events[len(batch.Events)-1].Seq
		for _, e := range batch.Events {
			seen(e)
		}
	}
	w.Mark.Message = msg.Sequence
	return nil
}
