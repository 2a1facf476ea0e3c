package scheduler

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/tracker"
)

// Workers are judged by pings counted, not by time passed, so a leader that was
// frozen or cut off blames nobody for it.
const (
	pingInterval = 150 * time.Millisecond
	// absentPings is how many pings in a row must find nobody subscribed. It leaves
	// a live worker time to move to another server of a cluster.
	absentPings = 4
	// gracePings follow a takeover or a reconnection, when workers may still be on
	// their way back to NATS.
	gracePings = 14
)

// pulse hears the answers to pings.
type pulse struct {
	conn    *nats.Conn
	inbox   string
	timeout time.Duration

	// grace and reconnects belong to the loop.
	grace      int
	reconnects uint64

	mu *sync.Mutex
	// heard has the vitals of a worker that answered since the last round, and nil
	// for one that NATS found no subscriber for.
	heard map[tracker.WorkerID]*bus.Vitals
}

// health counts the latest pings in a row that went unanswered, and that found
// nobody there.
type health struct {
	silent, absent int
	condemned      bool
}

type loss struct {
	worker tracker.WorkerID
	reason string
}

func newPulse(b *bus.Bus, timeout time.Duration) pulse {
	return pulse{
		conn: b.Conn, inbox: b.Conn.NewInbox() + ".", timeout: timeout,
		grace: gracePings, mu: &sync.Mutex{}, heard: map[tracker.WorkerID]*bus.Vitals{},
	}
}

func (p *pulse) listen() (stop func(), err error) {
	sub, err := p.conn.Subscribe(p.inbox+"*", func(msg *nats.Msg) {
		id := tracker.WorkerID(strings.TrimPrefix(msg.Subject, p.inbox))
		const noResponders = "503"
		var vitals *bus.Vitals
		if msg.Header.Get("Status") != noResponders {
			vitals = &bus.Vitals{}
			_ = bus.Unmarshal(msg.Data, vitals) // any reply is a heartbeat
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.heard[id] = cmp.Or(vitals, p.heard[id])
	})
	return func() { _ = sub.Unsubscribe() }, err // fails only on a closed connection
}

// ping judges the last round of pings and sends the next.
func (r *roster) ping() (lost []loss) {
	if n := r.conn.Stats().Reconnects; n != r.reconnects || !r.conn.IsConnected() {
		r.reconnects, r.grace = n, gracePings
		return nil
	}
	r.grace = max(r.grace-1, 0)
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, m := range r.members {
		vitals, heard := r.heard[id]
		if vitals != nil {
			m.vitals = *vitals
		}
		if reason := r.judge(&m.health, vitals != nil, heard); reason != "" {
			lost = append(lost, loss{worker: id, reason: reason})
		}
		if len(m.next.Items) > 0 {
			r.post(m)
		}
		r.post(m)
	}
	clear(r.heard)
	return lost
}

// judge gives a reason if a worker is to be declared lost now.
func (p *pulse) judge(h *health, answered, heard bool) (reason string) {
	if answered {
		h.silent, h.absent = 0, 0
		return ""
	}
	if h.silent++; heard {
		h.absent++
	}
	switch {
	case h.condemned || p.grace > 0:
		return ""
	case h.absent >= absentPings:
		reason = "it is no longer connected"
	case time.Duration(h.silent)*pingInterval > p.timeout:
		reason = fmt.Sprintf("it has not answered for %s", p.timeout)
	}
	h.condemned = reason != ""
	return reason
}
