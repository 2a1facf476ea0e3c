package listener

import (
	"context"
	"fmt"
	"math/bits"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bus"
)

const (
	// slowCall is how long a call may take before it is logged.
	slowCall = time.Second
	// The hub settles after settleEvents events or settleAfter, whichever is first.
	settleEvents = 512
	settleAfter  = 100 * time.Millisecond
)

// member is one addition of a listener to a hub.
type member struct {
	Listener
	removed atomic.Bool
	panics  uint64
}

// Add makes a listener hear the events from the next one on. Add and remove may
// be called at any time, also by a listener, and never wait for one. After
// remove, a call that is under way is the last, and the hub flushes it no more.
func (h *Hub) Add(l Listener) (remove func()) {
	m := &member{Listener: l}
	h.editMembers(func(members []*member) []*member { return append(members, m) })
	return func() {
		m.removed.Store(true)
		h.editMembers(func(members []*member) []*member {
			return slices.DeleteFunc(members, func(other *member) bool { return other == m })
		})
	}
}

func (h *Hub) editMembers(edit func([]*member) []*member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	members := edit(slices.Clone(*h.members.Load()))
	h.members.Store(&members)
}

// deliver empties the buffer into the listeners until it is closed or ctx ends.
func (h *Hub) deliver(ctx context.Context) error {
	for {
		events := h.buffer.take(settleEvents)
		if len(events) == 0 {
			return nil
		}
		for len(events) > 0 {
			n, err := h.deliverSome(ctx, events)
			if err != nil {
				return err
			}
			if err := h.settle(events[:n]); err != nil {
				return err
			}
			events = events[n:]
		}
	}
}

// deliverSome delivers events until it is time to settle, and says how many.
func (h *Hub) deliverSome(ctx context.Context, events []Event) (int, error) {
	start := time.Now()
	var elapsed time.Duration
	for i := range events {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		e := &events[i]
		for _, m := range *h.members.Load() {
			if err := h.call(m, func() error { return m.OnEvent(ctx, *e) }); err != nil {
				return 0, err
			}
			before := elapsed
			if elapsed = time.Since(start); elapsed-before >= slowCall {
				h.bus.Log.Warn("a listener is slow", "listener", m.name(), "event", e.Type, "took", (elapsed - before).Round(time.Millisecond))
			}
		}
		if elapsed >= settleAfter {
			return i + 1, nil
		}
	}
	return len(events), nil
}

// settle flushes the listeners, and then counts events as delivered.
func (h *Hub) settle(events []Event) error {
	for _, m := range *h.members.Load() {
		if f, ok := m.Listener.(Flusher); ok {
			if err := h.call(m, f.Flush); err != nil {
				return err
			}
		}
	}
	delivered, dropped := 0, uint64(0)
	for i := range events {
		if events[i].Type == bus.EventsDropped {
			dropped += events[i].Count
		} else {
			delivered++
		}
	}
	h.buffer.release(delivered)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Position = events[len(events)-1].Position()
	h.stats.Delivered += uint64(delivered)
	h.stats.Dropped += dropped
	return nil
}

// call contains a listener's panics. It logs the first, second, fourth and so
// on, so that one that always panics cannot flood the log.
func (h *Hub) call(m *member, method func() error) error {
	if m.removed.Load() {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			if m.panics++; bits.OnesCount64(m.panics) == 1 {
				h.bus.Log.Error("a listener panicked", "listener", m.name(), "panic", cause, "times", m.panics, "stack", string(debug.Stack()))
			}
		}
	}()
	return method()
}

func (m *member) name() string { return fmt.Sprintf("%T", m.Listener) }
