package scheduler

import (
	"context"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// roster is the leader's line to each worker. The loop gathers a turn's orders in
// it; send publishes them.
type roster struct {
	bus  *bus.Bus
	term uint64
	out  *outbox[letter]

	members map[tracker.WorkerID]*member
	// programs lists, by stage id, the members that hold the stage's program.
	programs map[int]*program
	// due lists the members with orders that cannot wait for the next ping.
	due []*member
	pulse
}

type member struct {
	dag.Worker
	// next gathers orders. Its Session is zero until the worker opens one, and its
	// Serial is that of the last orders sent.
	next   bus.Orders
	due    bool
	vitals bus.Vitals
	health
}

type program struct {
	key tracker.Key
	// sessions holds the session in which each member was sent the program.
	sessions map[*member]uint64
}

type letter struct {
	to     tracker.WorkerID
	orders bus.Orders
}

func newRoster(b *bus.Bus, term uint64, timeout time.Duration) *roster {
	return &roster{
		bus: b, term: term, out: newOutbox[letter](),
		members:  map[tracker.WorkerID]*member{},
		programs: map[int]*program{},
		pulse:    newPulse(b, timeout),
	}
}

// add pings a worker at once, which tells it of this term.
func (r *roster) add(w dag.Worker) {
	if r.members[w.ID] != nil {
		return
	}
	m := &member{Worker: w, next: bus.Orders{Term: r.term}}
	r.members[w.ID] = m
	r.markDue(m)
}

func (r *roster) remove(id tracker.WorkerID) {
	if m := r.members[id]; m != nil {
		m.next = bus.Orders{}
		delete(r.members, id)
		for other := range r.members {
			r.order(other, bus.Order{Gone: id})
		}
	}
}

// open starts a new session. Orders gathered so far go with it: they include the
// answer to the Joined fact that opened it. A repeat of that fact must not start
// the numbering again, or the worker would take new orders for ones it has had.
func (r *roster) open(w dag.Worker, session uint64) {
	if m := r.members[w.ID]; m != nil && session > m.next.Session {
		m.next.Session, m.next.Serial, m.health = session, 0, health{}
	}
}

func (r *roster) order(to tracker.WorkerID, order bus.Order) {
	if m := r.members[to]; m != nil {
		m.next.Items = append(m.next.Items, order)
		r.markDue(m)
	}
}

func (r *roster) markDue(m *member) {
	if !m.due {
		m.due, r.due = true, append(r.due, m)
	}
}

func (r *roster) launch(launch dag.Launch) {
	m := r.members[launch.Worker]
	if m == nil || len(launch.Tasks) == 0 {
		return
	}
	if launch.Kind == dag.StageTask && !r.firstUse(m, launch.Stage, launch.Tasks[0].Stage) {
		launch.Program = nil
	}
	for i := range launch.Tasks {
		for _, input := range launch.Tasks[i].Inputs {
			if holder := r.members[input.Worker]; holder != nil && holder != m && holder.Host == m.Host {
				if m.next.Neighbours == nil {
					m.next.Neighbours = map[tracker.WorkerID]string{}
				}
				m.next.Neighbours[holder.ID] = holder.Dir
			}
		}
	}
	r.order(m.ID, bus.Order{Launch: &launch})
}

// firstUse notes that a member holds a stage's program, and reports whether that
// is news.
func (r *roster) firstUse(m *member, stage int, key tracker.Key) bool {
	p := r.programs[stage]
	if p == nil {
		p = &program{key: key, sessions: map[*member]uint64{}}
		r.programs[stage] = p
	}
	held := p.sessions[m] == m.next.Session
	p.sessions[m] = m.next.Session
	return !held
}

// forget lets workers drop a stage's program, with their next orders or ping.
func (r *roster) forget(stage int) {
	if p := r.programs[stage]; p != nil {
		for m := range p.sessions {
			m.next.Items = append(m.next.Items, bus.Order{Forget: p.key})
		}
		delete(r.programs, stage)
	}
}

// flush ends a turn.
func (r *roster) flush() {
	for _, m := range r.due {
		if m.due = false; r.members[m.ID] == m {
			r.post(m)
		}
	}
	r.due = r.due[:0]
}

// post sends what a member has gathered, or a ping if that is nothing.
func (r *roster) post(m *member) {
	if m.next.Session == 0 {
		m.next.Items = nil
	}
	if len(m.next.Items) > 0 {
		m.next.Serial++
	}
	r.out.put(letter{to: m.ID, orders: m.next}, 1)
	m.next.Items, m.next.Neighbours = nil, nil
}

// send publishes orders, and hears the answers to pings.
func (r *roster) send(ctx context.Context) error {
	stop, err := r.listen()
	if err != nil {
		return err
	}
	defer stop()
	courier := r.bus.NewCourier()
	return r.out.drain(ctx, func(letters []letter) error {
		for _, l := range letters {
			var reply string
			if len(l.orders.Items) == 0 {
				reply = r.inbox + string(l.to)
			}
			courier.Send(ctx, l.to, reply, l.orders)
		}
		return nil
	})
}
