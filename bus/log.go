package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/pull"
	"github.com/sluice/sluice/tracker"
)

// Record is a fact that a worker or the leader writes. One of its pointers is
// set, and its Stamp is left to the log.
type Record struct {
	Completed *dag.Completed
	Joined    *dag.Joined
	Left      *dag.Left
	Migrated  *dag.Migrated
	Aborted   *dag.Aborted
	Evicted   *dag.Evicted
	Firing    *Firing
	Retired   *Retired
	// Session and Replaces come with Joined. See [Arrival].
	Session  uint64
	Replaces tracker.WorkerID
}

// Arrival is what a Joined fact tells the leader beyond package dag's concern.
type Arrival struct {
	// Session numbers the run of orders that the worker asks for.
	Session uint64
	// Replaces is the incarnation that had the worker's folder before. The folder's
	// lock proves that it is dead.
	Replaces tracker.WorkerID
}

// fact gives the record's fact, stamped.
func (r Record) fact(stamp dag.Stamp) (dag.Fact, error) {
	switch {
	case r.Completed != nil:
		r.Completed.Stamp = stamp
		return *r.Completed, nil
	case r.Joined != nil:
		r.Joined.Stamp = stamp
		return *r.Joined, checkWorkerID(r.Joined.Worker.ID)
	case r.Left != nil:
		r.Left.Stamp = stamp
		return *r.Left, nil
	case r.Migrated != nil:
		r.Migrated.Stamp = stamp
		return *r.Migrated, nil
	case r.Aborted != nil:
		r.Aborted.Stamp = stamp
		return *r.Aborted, nil
	case r.Evicted != nil:
		r.Evicted.Stamp = stamp
		return *r.Evicted, nil
	}
	return nil, fmt.Errorf("%w: a record without a fact", ErrMalformed)
}

// Report appends a worker's record to the log, trying until it is stored. It may
// be stored twice.
func (b *Bus) Report(ctx context.Context, r Record) error {
	msg, err := seal(ctx, b, b.Names.report(), messageFolder, r)
	if err != nil {
		return err
	}
	options := []jetstream.PublishOpt{jetstream.WithRetryAttempts(0)}
	if r.Joined != nil {
		// A second copy would disown the tasks launched since the first.
		options = append(options, jetstream.WithMsgID(fmt.Sprintf("%s-%d", r.Joined.Worker.ID, r.Session)))
	}
	return b.retryRequest(ctx, "report to the log", func(ctx context.Context) error {
		_, err := b.JS.PublishMsg(ctx, msg, options...)
		return err
	})
}

// Entry is one message of the log. At most one of Fact, Submission, Retired and
// Epoch is set: a snapshot has none, and neither has junk.
type Entry struct {
	dag.Stamp
	Fact dag.Fact
	// Arrival is set beside a Joined fact.
	Arrival
	Submission *Submission
	// Firing is set beside a Submission that a schedule made.
	Firing *Firing
	// Retired names a schedule that is gone.
	Retired *Retired
	// Epoch marks the start of a term, which is this entry's Seq.
	Epoch bool
	// Err says what is wrong with a submission's headers, or why this is junk.
	Err error
	// Backlog counts the entries behind this one.
	Backlog uint64
}

// ReadLog calls handle for each entry after a sequence, in order, until handle
// fails or ctx ends.
func (b *Bus) ReadLog(ctx context.Context, after uint64, handle func(Entry) error) error {
	return b.follow(ctx, b.Names.LogStream(), "", after, func(m *pull.Message) error {
		e := Entry{Stamp: dag.Stamp{Seq: m.Seq, At: m.Time}, Backlog: m.Pending}
		if e.Err = checkFirstHand(m.Header); e.Err != nil {
			return handle(e)
		}
		switch m.Subject {
		case b.Names.report(), b.Names.verdict():
			var r Record
			err := unseal(ctx, b, m.Header, m.Data, &r)
			switch {
			case err != nil:
			case r.Firing != nil:
				e.Firing, e.Submission = r.Firing, &r.Firing.Schedule.Submission
			case r.Retired != nil:
				e.Retired = r.Retired
			default:
				e.Fact, err = r.fact(e.Stamp)
			}
			if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrNewerFormat) {
				return err
			}
			e.Arrival = Arrival{Session: r.Session, Replaces: r.Replaces}
			if e.Err = err; err != nil {
				e.Fact = nil
			}
		case b.Names.Submit():
			s, err := ReadSubmission(m.Header, m.Data)
			e.Submission, e.Err = &s, err
		case b.Names.Cancel():
			var id dag.JobID
			if id, e.Err = ParseJobID(string(m.Data)); e.Err == nil {
				e.Fact = dag.CancelRequested{Stamp: e.Stamp, Job: id}
			}
		case b.Names.epoch():
			e.Epoch = true
		}
		if e.Err != nil && e.Submission == nil {
			e.Err = fmt.Errorf("on %s: %w", m.Subject, e.Err)
		}
		return handle(e)
	})
}
