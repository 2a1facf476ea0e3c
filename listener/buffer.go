package listener

import (
	"log/slog"
	"slices"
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
	// runs holds parts of the reader's slices, and each events_dropped by itself.
	runs [][]Event
	// held counts the events that are waiting or being delivered.
	held           int
	closed, warned bool
}

func newBuffer(capacity int, overflow Overflow, log *slog.Logger) *buffer {
	b := &buffer{capacity: capacity, overflow: overflow, log: log}
	b.changed.L = &b.mu
	return b
}

// put adds events, of which only the first may be an events_dropped, waiting or
// dropping as it must. Once the buffer is closed it ignores them.
func (b *buffer) put(events []Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(events) > 0 && !b.closed {
		switch room := min(len(events), b.capacity-b.held); {
		case events[0].Type == bus.EventsDropped:
			b.log.Warn("events left the stream before this listener read them", "count", events[0].Count)
			b.markGap(&events[0], events[0].Count)
			events = events[1:]
		case room > 0:
			run := events[:room]
			if b.overflow == Drop && room < len(events) {
				run = slices.Clone(run) // or it would keep the dropped ones in memory
			}
			b.runs, b.held, events = append(b.runs, run), b.held+room, events[room:]
		case b.overflow == Wait:
			b.changed.Wait()
			continue
		default:
			if !b.warned {
				b.warned = true
				b.log.Warn("the listener's buffer is full: dropping the newest events", "buffer", b.capacity)
			}
			b.markGap(&events[len(events)-1], uint64(len(events)))
			events = nil
		}
		b.changed.Broadcast()
	}
}

// markGap records count missed events that end with last.
func (b *buffer) markGap(last *Event, count uint64) {
	if n := len(b.runs); n > 0 && b.runs[n-1][0].Type == bus.EventsDropped {
		count += b.runs[n-1][0].Count
		b.runs = b.runs[:n-1]
	}
	b.runs = append(b.runs, []Event{{Seq: last.Seq, Time: last.Time, Type: bus.EventsDropped, Count: count}})
}

// take waits for events and gives up to most of them. They keep their room until
// release. It gives none once the buffer is closed and empty.
func (b *buffer) take(most int) []Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.runs) == 0 {
		if b.closed {
			return nil
		}
		b.changed.Wait()
	}
	run := b.runs[0]
	if len(run) > most {
		b.runs[0] = run[most:]
		return run[:most]
	}
	b.runs[0] = nil
	b.runs = b.runs[1:]
	return run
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
