package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
)

// Term is one scheduler's time as the leader. Its number is the sequence of the
// epoch message that began it, and NATS refuses its writes once there is a later
// one.
type Term struct {
	Number uint64
	bus    *Bus
}

// termHeader is on each message that a leader adds to the log.
const termHeader = "Sluice-Term"

// BeginTerm deposes any earlier leader. The caller should hold the lease.
func (b *Bus) BeginTerm(ctx context.Context, holder string) (*Term, error) {
	t := &Term{bus: b}
	err := b.retryRequest(ctx, "begin a term", func(ctx context.Context) error {
		ack, err := b.JS.Publish(ctx, b.Names.epoch(), []byte(holder))
		if err == nil {
			t.Number = ack.Sequence
		}
		return err
	})
	return t, err
}

// Conflict reports whether a write was refused for the sequence that it expected.
func Conflict(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
		refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

func (t *Term) publish(ctx context.Context, msg *nats.Msg) error {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(termHeader, strconv.FormatUint(t.Number, 10))
	fence := jetstream.WithExpectLastSequenceForSubject(t.Number, t.bus.Names.epoch())
	return t.bus.retryRequest(ctx, "write to the log", func(ctx context.Context) error {
		_, err := t.bus.JS.PublishMsg(ctx, msg, fence)
		if Conflict(err) {
			return Permanent(ErrDeposed)
		}
		return err
	})
}

// Append adds a leader's fact to the log. It may be stored twice.
func (t *Term) Append(ctx context.Context, fact dag.Fact) error {
	var r Record
	switch f := fact.(type) {
	case dag.Aborted:
		r.Aborted = &f
	case dag.Evicted:
		r.Evicted = &f
	case dag.Left:
		r.Left = &f
	default:
		return fmt.Errorf("a leader does not write %T", fact)
	}
	return t.append(ctx, r)
}

func (t *Term) append(ctx context.Context, r Record) error {
	msg, err := seal(ctx, t.bus, t.bus.Names.verdict(), messageFolder, r)
	if err != nil {
		return err
	}
	return t.publish(ctx, msg)
}

// Snapshot stands in for the log up to Seq.
type Snapshot struct {
	Seq   uint64
	State *dag.Snapshot
	// OpenTasks holds the task_started events up to Events that have no task_ended.
	Events    EventMark
	OpenTasks []Event
	// Guarded lists the recent submissions that have an ID. They stay in the log
	// for DuplicateWindow, since that is where a restarted server finds their IDs.
	Guarded []dag.Stamp
	// LastRuns has an entry for each schedule that has fired, until it is retired.
	LastRuns map[string]LastRun
}

// LoadSnapshot gives the latest snapshot, or an empty one if there is none. It passes
// over junk, but not over a snapshot that a leader wrote and that cannot be read.
func (t *Term) LoadSnapshot(ctx context.Context) (*Snapshot, error) {
	b := t.bus
	var newest *jetstream.RawStreamMsg
	var after uint64
	err := b.Retry(ctx, "find the snapshot", func(ctx context.Context) error {
		log, err := b.JS.Stream(ctx, b.Names.LogStream())
		for err == nil {
			var msg *jetstream.RawStreamMsg
			if msg, err = log.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(b.Names.snapshot())); err == nil {
				if after = msg.Sequence; msg.Header.Get(termHeader) != "" && checkFirstHand(msg.Header) == nil {
					newest = msg
				}
			}
		}
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	var s Snapshot
	if err == nil && newest != nil {
		err = unseal(ctx, b, newest.Header, newest.Data, &s)
	}
	if err != nil {
		return nil, fmt.Errorf("load the snapshot: %w", err)
	}
	return &s, nil
}

// SaveSnapshot stores a snapshot and trims the log behind it. The events and
// statuses of the facts that it covers must be stored already.
func (t *Term) SaveSnapshot(ctx context.Context, s *Snapshot) error {
	n := t.bus.Names
	msg, err := seal(ctx, t.bus, n.snapshot(), snapshotFolder+t.position(s.Seq)+"/", s)
	if err != nil {
		return err
	}
	if err := t.publish(ctx, msg); err != nil {
		return err
	}
	submissions := s.Seq + 1
	if len(s.Guarded) > 0 {
		submissions = s.Guarded[0].Seq
	}
	keepFrom := map[string]uint64{
		n.Submit(): submissions, n.epoch(): t.Number,
		n.Cancel(): s.Seq + 1, n.report(): s.Seq + 1, n.verdict(): s.Seq + 1, n.snapshot(): s.Seq + 1,
	}
	return t.bus.Retry(ctx, "trim the log", func(ctx context.Context) error {
		log, err := t.bus.JS.Stream(ctx, n.LogStream())
		if err != nil {
			return err
		}
		for subject, seq := range keepFrom {
			if err := log.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(seq)); err != nil {
				return err
			}
		}
		return nil
	})
}

// position sorts snapshots in the order in which they were stored.
func (t *Term) position(seq uint64) string { return fmt.Sprintf("%020d-%020d", t.Number, seq) }

// Supersedes reports whether o is the body of a snapshot older than this term's
// snapshot at seq.
func (t *Term) Supersedes(seq uint64, o Object) bool {
	position, ok := strings.CutPrefix(o.Name, snapshotFolder)
	return ok && position < t.position(seq)
}
