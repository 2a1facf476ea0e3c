package listener

import (
	"log/slog"
	"sync"

	"github.com/sluice/sluice/bus"
)

// buffer carries events from one reader to one deliverer. An events_dropped
// takes no room, and two are never neighbours, so they are bounded too.
type buffer struct {
	capacity int
	overflow Overflow
	log      *slog.Logger

	mu      sync.Mutex
	changed sync.Cond
	events  []Event
	// held counts the events that are waiting or being delivered.
	held           int
	closed, warned bool
}

func newBuffer(capacity int, overflow Overflow, log *slog.Logger) *buffer {
	b := &buffer{capacity: capacity, overflow: overflow, log: log}
	b.changed.L = &b.mu
	return b
}

// put adds events, waiting or dropping as it must. Once the buffer is closed it
// ignores them.
func (b *buffer) put(events []Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	for i := range events {
		e := &events[i]
		for b.overflow == Wait && b.held == b.capacity && !b.closed {
			b.changed.Broadcast()
			b.changed.Wait()
		}
		switch {
		case b.closed:
			return
		case e.Type == bus.EventsDropped:
			b.log.Warn("events left the stream before this listener read them", "count", e.Count)
			b.markGap(e, e.Count)
		case b.held < b.capacity:
			b.events = append(b.events, *e)
			b.held++
		default:
			if !b.warned {
				b.warned = true
				b.log.Warn("the listener's buffer is full: dropping the newest events", "buffer", b.capacity)
			}
			b.markGap(e, 1)
		}
	}
}

// markGap records count missed events that end with last.
func (b *buffer) markGap(last *Event, count uint64) {
	if n := len(b.events); n > 0 && b.events[n-1].Type == bus.EventsDropped {
		count += b.events[n-1].Count
		b.events = b.events[:n-1]
	}
	b.events = append(b.events, Event{Seq: last.Seq, Time: last.Time, Type: bus.EventsDropped, Count: count})
}

// take waits for events and moves some to into. They keep their room until
// release. It gives none once the buffer is closed and empty.
func (b *buffer) take(into []Event) []Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.events) == 0 && !b.closed {
		b.changed.Wait()
	}
	n := copy(into, b.events)
	clear(b.events[:n])
	b.events = b.events[n:]
	return into[:n]
}

// release frees the room of n delivered events.
func (b *buffer) release(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= n
	b.changed.Broadcast()
}

func (b *buffer) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.changed.Broadcast()
}

func (b *buffer) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held
}
