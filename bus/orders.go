package bus

import (
	"context"
	"errors"
	"fmt"
	"regexp"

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
// a loss at the end of the run, and the worker's reply is its heartbeat.
type Orders struct {
	Term, Session, Serial uint64
	Items                 []Order
	// Neighbours gives the block folders of workers on the same host that the
	// tasks read from.
	Neighbours map[tracker.WorkerID]string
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

// SendOrders publishes orders, with a subject for the reply if they are a ping.
func (b *Bus) SendOrders(ctx context.Context, to tracker.WorkerID, reply string, orders Orders) error {
	msg, err := seal(ctx, b, b.Names.Orders(to), messageFolder, orders)
	if err != nil {
		return err
	}
	msg.Reply = reply
	return b.Conn.PublishMsg(msg)
}

// ReadOrders decodes what SendOrders published.
func (b *Bus) ReadOrders(ctx context.Context, msg *nats.Msg) (orders Orders, err error) {
	if msg.Subject != msg.Sub.Subject {
		return orders, fmt.Errorf("%w: a consumer delivered it from %.80q", ErrMalformed, msg.Subject)
	}
	if err := checkFirstHand(msg.Header); err != nil {
		return orders, err
	}
	return orders, unseal(ctx, b, msg.Header, msg.Data, &orders)
}

var workerIDPattern = regexp.MustCompile(`^[\w-]{1,200}$`)

// checkWorkerID makes sure that an id is one token of a subject.
func checkWorkerID(id tracker.WorkerID) error {
	if !workerIDPattern.MatchString(string(id)) {
		return fmt.Errorf("%w: worker id %.40q", ErrMalformed, id)
	}
	return nil
}
