package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bus"
)

// ErrAlreadyRun is the answer to a second call of [Hub.Run].
var ErrAlreadyRun = errors.New("a hub runs only once")

const (
	// saveEvery is how often a named hub stores its position, if that has moved.
	saveEvery = 200 * time.Millisecond
	// lastSaveTimeout bounds storing it on the way out.
	lastSaveTimeout = 2 * time.Second
)

// Hub delivers an installation's events to listeners. It is safe for concurrent
// use, and logs to its bus's logger.
type Hub struct {
	bus     *bus.Bus
	options Options
	buffer  *buffer
	started atomic.Bool
	// finishing ends when Finish is called.
	finishing context.Context
	finish    context.CancelFunc

	// members is replaced, under mu, and never changed in place.
	members atomic.Pointer[[]*member]
	mu      sync.Mutex
	stats   Stats
}

// New makes a hub. Events wait in the stream until it runs.
func New(b *bus.Bus, o Options, listeners ...Listener) *Hub {
	o.Buffer, o.Overflow, o.Drain = cmp.Or(o.Buffer, DefaultBuffer), cmp.Or(o.Overflow, Wait), cmp.Or(o.Drain, DefaultDrain)
	h := &Hub{bus: b, options: o, buffer: newBuffer(o.Buffer, o.Overflow, b.Log)}
	h.finishing, h.finish = context.WithCancel(context.Background())
	h.members.Store(new([]*member))
	for _, l := range listeners {
		h.Add(l)
	}
	return h
}

// Finish makes Run return once it has delivered every event stored so far. It
// does not wait, so it may be called before Run, again, or by a listener.
func (h *Hub) Finish() { h.finish() }

// Stats says how the hub is doing.
func (h *Hub) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := h.stats
	stats.Buffered = h.buffer.len()
	return stats
}

// Run delivers events until Finish, a listener's error or the end of ctx. It
// waits for a scheduler's streams to exist, and outlasts restarts of NATS.
//
// When ctx ends it reads no more, delivers what it holds for up to Options.Drain,
// and returns nil. A call that has not returned by then is left behind.
func (h *Hub) Run(ctx context.Context) error {
	switch o := h.options; {
	case h.started.Swap(true):
		return ErrAlreadyRun
	case o.Buffer < 0:
		return fmt.Errorf("a listener's buffer must hold at least one event, not %d", o.Buffer)
	case o.Overflow != Wait && o.Overflow != Drop:
		return fmt.Errorf("overflow must be %s or %s, not %q", Wait, Drop, o.Overflow)
	}
	run := h.runUnnamed
	if h.options.Name != "" {
		run = h.runNamed
	}
	if err := run(ctx); ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
		return err
	}
	return nil
}

func (h *Hub) runUnnamed(ctx context.Context) error {
	feed, err := h.open(ctx, h.options.After)
	if err != nil {
		return err
	}
	return h.pump(ctx, feed)
}

func (h *Hub) runNamed(ctx context.Context) error {
	bookmark, err := h.bus.ClaimBookmark(ctx, h.options.Name)
	if err != nil {
		return err
	}
	defer bookmark.Release()
	feed, err := h.open(ctx, cmp.Or(h.options.After, bookmark.Record.Position))
	if err != nil {
		return err
	}
	droppedBefore := bookmark.Record.Dropped
	save := func(ctx context.Context) error {
		if s := h.Stats(); s.Position != bookmark.Record.Position {
			return bookmark.Save(ctx, s.Position, droppedBefore+s.Dropped)
		}
		return nil
	}
	if err := save(ctx); err != nil {
		return err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	saving := make(chan error, 1)
	go func() {
		defer stop()
		saving <- repeat(running, saveEvery, save)
	}()
	err = h.pump(running, feed)
	stop()
	if lost := <-saving; lost != nil {
		return fmt.Errorf("listener %q: %w", h.options.Name, lost)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
	defer cancel()
	if err := save(last); err != nil {
		h.bus.Log.Warn("cannot store the listener's position: it will repeat some events", "error", err)
	}
	return err
}

// repeat calls do at intervals until ctx ends, and returns any failure before that.
func repeat(ctx context.Context, every time.Duration, do func(context.Context) error) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if err := do(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

func (h *Hub) open(ctx context.Context, after bus.EventPosition) (*bus.EventFeed, error) {
	feed, err := h.bus.OpenFeed(ctx, after)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Position = feed.Position
	return feed, nil
}

// pump reads on this goroutine and delivers on another, which it can leave behind.
func (h *Hub) pump(ctx context.Context, feed *bus.EventFeed) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	context.AfterFunc(reading, h.buffer.close)

	delivering, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	delivered := make(chan error, 1)
	go func() {
		defer stopReading()
		delivered <- h.deliver(delivering)
	}()

	readErr := h.read(reading, feed)
	if reading.Err() != nil {
		readErr = nil
	}
	h.buffer.close()
	<-reading.Done()
	select {
	case err := <-delivered:
		return cmp.Or(err, readErr)
	case <-time.After(h.options.Drain):
		h.bus.Log.Warn("stopping before the listeners have had all that was read", "events", h.buffer.len())
		return readErr
	}
}

// read fills the buffer until ctx ends, or until it has caught up after Finish.
func (h *Hub) read(ctx context.Context, feed *bus.EventFeed) error {
	put := func(events []Event) error {
		h.buffer.put(events)
		if h.options.Until != nil && slices.ContainsFunc(events, h.options.Until) {
			h.Finish()
		}
		return nil
	}
	if h.finishing.Err() == nil {
		following, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(h.finishing, stop)()
		if err := feed.Follow(following, put); ctx.Err() != nil || h.finishing.Err() == nil {
			return err
		}
	}
	return feed.CatchUp(ctx, put)
}
