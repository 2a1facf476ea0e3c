package worker

import (
	"context"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// A leader pings several times a second. A worker that hears nothing for its
// session has been forgotten, and joins again. Its patience doubles each time, so
// that a leader that lags behind the log is not kept from ever catching up.
const (
	firstPatience, lastPatience = time.Second, 30 * time.Second
	checkInterval               = 100 * time.Millisecond
)

// session is the run of orders that the worker accepts. See [bus.Orders].
type session struct {
	term, number, serial uint64
	// announced says that the session's Joined fact has been taken for reporting.
	announced bool
	// heard is when the session last got a message, or began.
	heard time.Time
	// confirmed says that it has got one.
	confirmed bool
	stages    map[tracker.Key]*stage
	// deadline is set once the worker drains.
	deadline time.Time
}

// rejoin opens a new session. The caller holds w.mu.
func (w *worker) rejoin(term uint64) {
	for key := range w.stages {
		w.forget(key)
	}
	w.session = session{term: term, number: w.number + 1, heard: time.Now(), stages: map[tracker.Key]*stage{}, deadline: w.deadline}
	signal(w.reportable)
}

// receive handles one message of orders.
func (w *worker) receive(orders bus.Orders) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if orders.Term >= w.term {
		w.led = time.Now()
	}
	expected := w.serial
	if len(orders.Items) > 0 {
		expected++
	}
	switch {
	case w.ctx.Err() != nil:
	case orders.Term > w.term:
		w.rejoin(orders.Term)
	case orders.Term < w.term:
	case orders.Session != w.number:
		// The new session makes up for all the rest, but not for these.
		for _, order := range orders.Items {
			if order.Discard != nil {
				w.obey(order, nil)
			}
		}
	case orders.Serial == 0: // a ping that says nothing of the run
		w.heard, w.confirmed = time.Now(), true
	case orders.Serial < expected:
	case orders.Serial > expected:
		w.log.Warn("orders were lost on the way; joining again")
		w.rejoin(w.term)
	default:
		w.serial, w.heard, w.confirmed = orders.Serial, time.Now(), true
		for _, order := range orders.Items {
			w.obey(order, orders.Neighbours)
		}
	}
}

// stayInTouch joins again whenever the leader falls silent, until ctx ends.
func (w *worker) stayInTouch(ctx context.Context, log string) error {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for patience := firstPatience; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		w.mu.Lock()
		before := w.session
		w.mu.Unlock()
		if before.confirmed {
			patience = firstPatience
		}
		silent := time.Since(before.heard) > patience
		if w.Connected(before.confirmed && !silent); !silent {
			continue
		}
		welcome, err := w.bus.Knock(ctx)
		if err != nil {
			continue
		}
		if welcome.Log != log {
			return errNewLog
		}
		w.mu.Lock()
		if w.heard.Equal(before.heard) && welcome.Term >= w.term {
			w.rejoin(welcome.Term)
			patience = min(2*patience, lastPatience)
		}
		w.mu.Unlock()
	}
}

// drain gives back queued tasks and waits to be dismissed. With no leader to do
// that, it waits only for running tasks.
func (w *worker) drain() {
	w.log.Info("draining", "at_most", w.Drain)
	w.mu.Lock()
	w.led, w.deadline = time.Now(), time.Now().Add(w.Drain)
	w.slots.giveBack()
	w.chores.giveBack()
	w.rejoin(w.term)
	w.mu.Unlock()

	expired := time.After(w.Drain)
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-w.dismissed:
			return
		case <-expired:
			return
		case <-ticker.C:
		}
		w.mu.Lock()
		alone := time.Since(w.led) > firstPatience && w.slots.idle() && w.chores.idle()
		w.mu.Unlock()
		if alone {
			return
		}
	}
}

// leave says that the worker's end is planned. If that does not get through, the
// leader finds out by itself.
func (w *worker) leave() {
	if !w.bus.Conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.bus.Report(ctx, bus.Record{Left: &dag.Left{Worker: w.self.ID, Reason: "it was stopped", Planned: true}})
}
