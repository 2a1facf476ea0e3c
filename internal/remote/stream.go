package remote

import (
	"cmp"
	"context"
	"errors"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// Selection says which messages of a stream a job wants.
type Selection struct {
	Stream string
	// Subject may have wildcards, or be empty.
	Subject string
	// Since is inclusive and Until is not. Either may be zero.
	Since, Until time.Time
	// Cursor, if set, is claimed for Reader, unless that is empty.
	Cursor string
	Reader bus.CursorReader
}

// Range is the messages on a subject from one sequence up to another. It is
// plain data, which is equal only for the same messages.
type Range struct {
	Stream string
	// Created tells the stream from another of its name, in Unix nanoseconds.
	Created  int64
	Subject  string
	From, To uint64
	// Removed counts the messages that the stream had lost, anywhere.
	Removed uint64
	// Spacing is the stream's mean number of bytes per sequence, rounded down to a
	// power of two so that it seldom changes.
	Spacing int64
	// Latest is, for an empty range, the last sequence on the subject, if any.
	Latest uint64
	// Advance is how to move the cursor once the range is read, if there is one.
	Advance *dag.Advance `json:"-"`
}

// Location names the stream.
func (r Range) Location() Location { return Location{Scheme: Stream, Name: r.Stream} }

// Select fixes the range of a selection.
func (s *Stores) Select(ctx context.Context, want Selection) (Range, error) {
	r := Range{Stream: want.Stream, Subject: cmp.Or(want.Subject, ">")}
	l, err := s.readable(ctx, r)
	if err != nil {
		return r, err
	}
	info := l.CachedInfo()
	state := info.State
	r.Created, r.Removed = info.Created.UnixNano(), state.LastSeq-state.Msgs
	r.From, r.To = max(state.FirstSeq, 1), state.LastSeq+1
	r.Spacing = 1 << bits.Len64(state.Bytes/max(r.To-r.From, 1)/2)
	oldest := r.From
	if !want.Until.IsZero() {
		r.To, err = l.search(ctx, r, want.Until)
	}
	if !want.Since.IsZero() && err == nil {
		r.From, err = l.search(ctx, r, want.Since)
	}
	if want.Cursor != "" && err == nil {
		err = s.resume(ctx, l, &r, want, oldest)
	}
	if err == nil {
		err = l.tighten(ctx, &r)
	}
	return r, natsFailure(l.at, orDenied(l.bus, r.Stream, err))
}

// tighten starts a range at its first message, so that others before it may age
// out unmissed. It makes a range without messages empty.
func (l *log) tighten(ctx context.Context, r *Range) error {
	if r.From < r.To {
		first, err := l.first(ctx, r.Subject, r.From)
		if err != nil || first != nil && first.Seq == r.From || !l.holds(ctx, r.From) {
			return err
		}
		if r.From = r.To; first != nil && first.Seq < r.To {
			r.From = first.Seq
			return nil
		}
	}
	latest, err := l.last(ctx, r.Subject)
	switch subjects := l.config.Subjects; {
	case latest != nil:
		r.Latest = latest.Seq
	case err == nil && len(subjects) > 0 && l.config.Sources == nil && l.config.SubjectTransform == nil &&
		!slices.ContainsFunc(subjects, func(subject string) bool { return overlap(subject, r.Subject) }):
		return dag.Fatalf("%s can hold no message on %s: its subjects are %s", l.at, r.Subject, strings.Join(subjects, ", "))
	}
	return err
}

// overlap reports whether some subject matches both patterns.
func overlap(a, b string) bool {
	x, restOfA, moreOfA := strings.Cut(a, ".")
	y, restOfB, moreOfB := strings.Cut(b, ".")
	if x == ">" || y == ">" {
		return true
	}
	return (x == y || x == "*" || y == "*") && moreOfA == moreOfB && (!moreOfA || overlap(restOfA, restOfB))
}

func (s *Stores) readable(ctx context.Context, r Range) (*log, error) {
	at := r.Location()
	b, own, err := s.account(ctx, at)
	if err != nil {
		return nil, err
	}
	if err := own.checkName(at, r.Stream); err != nil {
		return nil, err
	}
	l, err := openLog(ctx, b, at, r.Stream)
	if err != nil {
		return nil, err
	}
	return l, own.checkStream(at, l.config, r.Subject)
}

// holds reports whether the stream is known not to have aged past a sequence.
func (l *log) holds(ctx context.Context, seq uint64) bool {
	info, err := l.Info(ctx)
	return err == nil && info.State.FirstSeq <= seq
}

// search gives the sequence at which the messages of a range that are not older
// than t begin.
func (l *log) search(ctx context.Context, r Range, t time.Time) (uint64, error) {
	for r.From < r.To {
		middle := r.From + (r.To-r.From)/2
		m, err := l.first(ctx, ">", middle)
		switch {
		case err != nil:
			return 0, err
		case m != nil && m.Seq < r.To && m.Time.Before(t):
			r.From = m.Seq + 1
		default:
			r.To = middle
		}
	}
	return r.From, nil
}

// resume narrows a range to what follows its cursor. oldest is the stream's first
// sequence.
func (s *Stores) resume(ctx context.Context, l *log, r *Range, want Selection, oldest uint64) error {
	claim := bus.CursorClaim{
		Stream: r.Stream, Name: want.Cursor, Created: r.Created, Subject: r.Subject,
		Oldest: oldest, From: r.From, To: r.To, Reader: want.Reader,
	}
	// A process that runs a job by itself has no status for others to look up.
	claim.Reader.Detached = s.Data != nil
	err := l.bus.ClaimCursor(ctx, &claim)
	if refusal, refused := errors.AsType[bus.CursorError](err); refused {
		return dag.Fatalf("%s: %v", l.at, refusal)
	}
	r.From, r.To, r.Advance = claim.From, claim.To, claim.Advance()
	return err
}

// Read shows the messages of a range in order. It passes over deleted ones, and
// fails if any may have aged out before it got to them.
func (s *Stores) Read(ctx context.Context, r Range, use func(*Message) error) error {
	if r.From >= r.To {
		return nil
	}
	at := r.Location()
	b, err := s.data(ctx, at)
	if err != nil {
		return err
	}
	l, err := openLog(ctx, b, at, r.Stream)
	if err != nil {
		return err
	}
	// unseen is the first sequence that has not been shown.
	unseen := r.From
	err = l.walk(ctx, walk{subject: r.Subject, next: r.From, last: r.To - 1, use: func(m *Message) error {
		if m.Seq == unseen {
			unseen++
		}
		return use(m)
	}})
	if err != nil {
		return err
	}
	switch info, err := l.Info(ctx); {
	case err != nil:
		return natsFailure(at, err)
	case info.Created.UnixNano() != r.Created:
		return dag.Fatalf("%s was deleted and made again while the job ran", at)
	case unseen < r.To && info.State.FirstSeq > unseen:
		return dag.Fatalf("%s: messages aged out or were purged while the job ran: it needs sequence %d, and the stream now starts at %d; "+
			"start later with `since`, or let the stream keep more", at, unseen, info.State.FirstSeq)
	}
	return nil
}
