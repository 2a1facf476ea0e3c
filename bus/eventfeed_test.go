package bus_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/bustest"
)

// feedStream holds events 1 to 12 in batches of three, as messages 2, 4, 6 and 8,
// with junk before, between and after them.
func feedStream(t *testing.T) (*bus.Bus, []bus.Event) {
	t.Helper()
	b, _ := bustest.Start(t)
	events := make([]bus.Event, 12)
	for i := range events {
		events[i] = bus.Event{Seq: uint64(i + 1), Time: time.Unix(int64(1000+i), 0), Type: bus.TaskStarted}
	}
	batch := func(events ...bus.Event) []byte {
		body, err := bus.Marshal(bus.EventBatch{Events: events})
		if err != nil {
			t.Fatal(err)
		}
		return body
	}
	for _, body := range [][]byte{
		nil, batch(events[0:3]...), []byte("junk"), batch(events[3:6]...), batch(), batch(events[6:9]...),
		batch(events[5], events[2]), batch(events[9:12]...), batch(bus.Event{}),
	} {
		if _, err := b.JS.Publish(t.Context(), b.Names.Events(), body); err != nil {
			t.Fatal(err)
		}
	}
	return b, events
}

// feedAfter lists the Seq of what follows a position, and a gap as its negated count.
func feedAfter(t *testing.T, b *bus.Bus, after bus.EventPosition) string {
	t.Helper()
	seen := []int{}
	feed, err := b.OpenFeed(t.Context(), after)
	if err == nil {
		err = feed.CatchUp(t.Context(), func(events []bus.Event) error {
			for _, e := range events {
				if e.Type == bus.EventsDropped {
					seen = append(seen, -int(e.Count))
				} else {
					seen = append(seen, int(e.Seq))
				}
			}
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(seen)
}

func TestFeedResumesAfterAnyEvent(t *testing.T) {
	t.Parallel()
	b, events := feedStream(t)
	all := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	for i := range events {
		if got, want := feedAfter(t, b, events[i].Position()), fmt.Sprint(all[i+1:]); got != want {
			t.Errorf("after %d: got %s, want %s", i+1, got, want)
		}
	}
	for _, foreign := range []bus.EventPosition{{}, {Seq: 5, Time: time.Unix(5, 0)}, {Seq: 500, Time: time.Unix(5, 0)}} {
		if got := feedAfter(t, b, foreign); got != fmt.Sprint(all) {
			t.Errorf("after %v of another history: got %s", foreign, got)
		}
	}
}

func TestFeedCountsWhatWasDeleted(t *testing.T) {
	t.Parallel()
	b, events := feedStream(t)
	stream, err := b.JS.Stream(t.Context(), b.Names.EventStream())
	if err == nil {
		err = stream.DeleteMsg(t.Context(), 4)
	}
	if err != nil {
		t.Fatal(err)
	}
	for after, want := range map[int]string{2: "[3 -3 7 8 9 10 11 12]", 4: "[-2 7 8 9 10 11 12]", 6: "[7 8 9 10 11 12]"} {
		if got := feedAfter(t, b, events[after-1].Position()); got != want {
			t.Errorf("after %d: got %s, want %s", after, got, want)
		}
	}
}

func TestLastEventIsFoundByTheTimeItWasStored(t *testing.T) {
	t.Parallel()
	b, _ := feedStream(t)
	stream, err := b.JS.Stream(t.Context(), b.Names.EventStream())
	if err != nil {
		t.Fatal(err)
	}
	for message, want := range map[uint64]uint64{2: 0, 3: 3, 6: 6, 8: 9, 9: 12} {
		msg, err := stream.GetMsg(t.Context(), message)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := b.LastEventBefore(t.Context(), msg.Time); err != nil || got.Seq != want {
			t.Errorf("before message %d: got %d, %v, want %d", message, got.Seq, err, want)
		}
	}
}
