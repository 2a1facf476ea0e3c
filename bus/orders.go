package bus

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// Welcome is the leader's answer to a worker that knocks.
type Welcome struct {
	// Log is the identity of the log. Terms and block names mean nothing across logs.
	Log  string
	Term uint64
}

// Knock asks who leads.
func (b *Bus) Knock(ctx context.Context) (w Welcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := b.Conn.RequestWithContext(ctx, b.Names.Knock(), nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return w, ErrNoScheduler
	}
	if err != nil {
		return w, err
	}
	return w, Unmarshal(reply.Data, &w)
}

// Orders is one turn's work for one worker. Core NATS may lose it, so orders are
// numbered within the session that the worker opened with its last Joined fact.
// A worker that sees a gap, or a later term, opens a new session and ignores the
// rest of the old one.
//
// Orders without any item are a ping. It repeats the latest Serial, which shows
// a loss at the end of the run, and the worker's reply is its heartbeat. A ping
// that overtakes large orders loses its Serial.
type Orders struct {
	Term, Session, Serial uint64
	Items                 []Order
	// Neighbours gives the block folders of workers on the same host that the
	// tasks read from.
	Neighbours map[tracker.WorkerID]string
}

// Vitals is a worker's reply to a ping.
type Vitals struct {
	// Resident is the memory that the worker uses, in bytes, or zero if it cannot tell.
	Resident int64
}

// Order has one of its fields set.
type Order struct {
	// Launch has a Program only the first time in a session that it names a stage.
	Launch *dag.Launch
	// Forget drops the program of a stage.
	Forget  tracker.Key
	Kill    *dag.Kill
	Free    *dag.Free
	Migrate *dag.Migrate
	Dismiss bool
	// Gone names a worker that is lost, so that nobody waits for its blocks.
	Gone    tracker.WorkerID
	Discard *dag.Discard
}

// Courier sends orders without waiting. Large ones go by way of the object store,
// which holds up later orders to the same worker, but no ping and no other worker.
type Courier struct {
	bus   *Bus
	lines lines
}

// NewCourier makes a courier.
func (b *Bus) NewCourier() *Courier { return &Courier{bus: b} }

// Send publishes orders, with a subject for the reply if they are a ping. If that
// fails, the worker will see the gap and open a new session.
func (c *Courier) Send(ctx context.Context, to tracker.WorkerID, reply string, orders Orders) {
	b, ping := c.bus, len(orders.Items) == 0
	if ping && c.lines.busy(to) {
		orders.Serial = 0
	}
	body, err := Marshal(orders)
	if err != nil {
		b.Log.Error("orders were not sent", "worker", to, "error", err)
		return
	}
	publish := func() {
		msg, err := b.enclose(ctx, b.Names.Orders(to), messageFolder, body)
		if err == nil {
			msg.Reply = reply
			err = b.Conn.PublishMsg(msg)
		}
		if err != nil {
			b.Log.Debug("orders were not sent", "worker", to, "error", err)
		}
	}
	if ping {
		publish()
	} else {
		c.lines.pass(to, len(body) > b.inlineLimit(), publish)
	}
}

// ReceiveOrders answers a worker's pings and shows handle its orders, in order,
// until the connection closes. Only a ping may be shown at the same time as others.
func (b *Bus) ReceiveOrders(ctx context.Context, id tracker.WorkerID, vitals func() Vitals, handle func(Orders)) error {
	var waiting lines
	_, err := b.Conn.Subscribe(b.Names.Orders(id), func(msg *nats.Msg) {
		var orders Orders
		read := func() bool {
			err := b.readOrders(ctx, msg, &orders)
			if err != nil && ctx.Err() == nil {
				b.Log.Warn("skipping junk", "subject", msg.Subject, "error", err)
			}
			return err == nil
		}
		switch object := msg.Header.Get(referenceHeader); {
		case object != "":
			waiting.pass(id, true, func() {
				if read() {
					handle(orders)
					// A wide shuffle would fill the store long before the leader's sweep.
					_ = b.objects.removeNamed(ctx, object)
				}
			})
		case !read():
		case len(orders.Items) > 0:
			waiting.pass(id, false, func() { handle(orders) })
		default:
			reply, _ := Marshal(vitals()) // even an empty reply is a heartbeat
			_ = msg.Respond(reply)        // the next ping is on its way
			if waiting.busy(id) {
				orders.Serial = 0
			}
			handle(orders)
		}
	})
	return err
}

func (b *Bus) readOrders(ctx context.Context, msg *nats.Msg, orders *Orders) error {
	if msg.Subject != msg.Sub.Subject {
		return fmt.Errorf("%w: a consumer delivered it from %.80q", ErrMalformed, msg.Subject)
	}
	if name := msg.Header.Get(referenceHeader); name != "" && !(Object{Name: name}).IsMessage() {
		return fmt.Errorf("%w: object %.80q holds no orders", ErrMalformed, name)
	}
	if err := checkFirstHand(msg.Header); err != nil {
		return err
	}
	return unseal(ctx, b, msg.Header, msg.Data, orders)
}

// lines keeps the steps for each worker in order. One goroutine adds to it.
type lines struct {
	mu sync.Mutex
	// waiting has an entry for each worker with a slow step under way.
	waiting map[tracker.WorkerID][]func()
}

func (l *lines) busy(w tracker.WorkerID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, busy := l.waiting[w]
	return busy
}

// pass takes a step itself only if that is quick, and nothing is ahead of it.
func (l *lines) pass(w tracker.WorkerID, slow bool, step func()) {
	l.mu.Lock()
	ahead, busy := l.waiting[w]
	switch {
	case busy:
		l.waiting[w] = append(ahead, step)
	case slow:
		if l.waiting == nil {
			l.waiting = map[tracker.WorkerID][]func(){}
		}
		l.waiting[w] = nil
		go func() {
			for ; step != nil; step = l.next(w) {
				step()
			}
		}()
	default:
		defer step() // after unlocking
	}
	l.mu.Unlock()
}

func (l *lines) next(w tracker.WorkerID) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := l.waiting[w]
	if len(steps) == 0 {
		delete(l.waiting, w)
		return nil
	}
	l.waiting[w] = steps[1:]
	return steps[0]
}

var workerIDPattern = regexp.MustCompile(`^[\w-]{1,200}$`)

// checkWorkerID makes sure that an id is one token of a subject.
func checkWorkerID(id tracker.WorkerID) error {
	if !workerIDPattern.MatchString(string(id)) {
		return fmt.Errorf("%w: worker id %.40q", ErrMalformed, id)
	}
	return nil
}
