// Package listener lets a program hear what happens to Sluice's jobs.
//
// A [Hub] reads the event stream with a consumer of its own, holds a bounded
// number of events, and hands them in order, on one goroutine, to its listeners.
// The scheduler only ever writes to the stream, so nothing that a listener does
// can slow a job or another hub.
//
// [Log] and the packages web, metrics and webhook are the built-in listeners.
package listener

import (
	"context"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// Event is one thing that happened. The listeners of a hub share what its
// pointers and slices refer to, and must not change that.
type Event = bus.Event

// Listener receives events.
type Listener interface {
	// OnEvent is called for one event at a time. ctx ends when the hub gives up
	// waiting for its listeners. A panic is logged and costs only this call. An
	// error stops the hub, and a named one will show the event again.
	OnEvent(ctx context.Context, e Event) error
}

// Flusher is a listener that holds events back. The hub calls Flush whenever it
// pauses, and counts no event as delivered until then.
type Flusher interface {
	Listener
	Flush() error
}

// Func makes a Listener of a function.
type Func func(ctx context.Context, e Event) error

// OnEvent calls f.
func (f Func) OnEvent(ctx context.Context, e Event) error { return f(ctx, e) }

// Overflow says what a hub does when its buffer is full.
type Overflow string

const (
	// Wait leaves the backlog in the stream, and loses only what expires there.
	Wait Overflow = "wait"
	// Drop discards the newest events, and so keeps up with the stream.
	Drop Overflow = "drop"
)

// The defaults of Options.
const (
	DefaultBuffer = 10_000
	DefaultDrain  = 5 * time.Second
)

// Options configures a hub. The zero value is ready to use.
type Options struct {
	// Name makes the hub resume where the last one of that name stopped. After a
	// crash it may repeat its last moments' events, but skips none. Without a name
	// it starts at the oldest event kept.
	Name string
	// After, if set, is where to start whatever the name says. It suits a listener
	// that stores its position together with its output, and so repeats nothing.
	After bus.EventPosition
	// Buffer is the most events that the hub holds.
	Buffer int
	// Overflow is Wait by default.
	Overflow Overflow
	// Drain is how long a stopping hub goes on delivering what it holds.
	Drain time.Duration
	// Until, if set, calls [Hub.Finish] at an event for which it is true.
	Until func(Event) bool
}

// JobEnded gives an Options.Until that is true of a job's job_ended.
func JobEnded(id dag.JobID) func(Event) bool {
	return func(e Event) bool { return e.Type == bus.JobEnded && e.Job == id }
}

// Stats says how a hub is doing.
type Stats struct {
	// Position is that of the last event delivered, or reported as dropped.
	Position bus.EventPosition
	// Delivered and Dropped count events since Run began. Together they account
	// for every event up to Position.
	Delivered, Dropped uint64
	// Buffered counts the events that the hub holds now.
	Buffered int
}
