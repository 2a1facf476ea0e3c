package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/pull"
)

// statusDelay is how long a job that is being planned may still lack a status.
const statusDelay = time.Minute

// cursor is what the cursor bucket holds, as JSON, under STREAM.NAME.
type cursor struct {
	// Next is the first sequence that no job has read with success.
	Next    uint64 `json:"next"`
	Created int64  `json:"stream_created"`
	Subject string `json:"subject"`
	// Reader is the latest job to claim the cursor, and To where its range ends.
	// The claim binds others only until that job has ended.
	Reader CursorReader `json:"reader"`
	To     uint64       `json:"to"`
}

// CursorReader is a job that reads from a cursor.
type CursorReader struct {
	Job dag.JobID `json:"job"`
	// Scope is unique to the job. Salt is the Scope of the job that it retries, or its own.
	Scope string `json:"scope"`
	Salt  string `json:"salt"`
	// Detached says that the job runs in a process that has a NATS of its own.
	Detached bool `json:"detached,omitempty"`
}

// CursorClaim asks for the messages that follow a cursor.
type CursorClaim struct {
	Stream, Name string
	// Created and Oldest are the stream's time of creation and first sequence.
	Created int64
	Oldest  uint64
	Subject string
	// From is where a new cursor starts, and To is where to stop, exclusive.
	// ClaimCursor sets both to the range that the job is to read.
	From, To uint64
	// Reader has no Job if the cursor is only to be looked at.
	Reader CursorReader
}

// CursorError says why a job may not read from a cursor.
type CursorError string

func (e CursorError) Error() string { return string(e) }

var notInKey = regexp.MustCompile(`[^-_a-zA-Z0-9]`)

func (c *CursorClaim) key() string {
	return notInKey.ReplaceAllStringFunc(c.Stream, func(s string) string { return fmt.Sprintf("=%X", s) }) + "." + c.Name
}

// Advance is what to do once the job has succeeded.
func (c *CursorClaim) Advance() *dag.Advance {
	return &dag.Advance{Cursor: c.key(), Salt: c.Reader.Salt, To: c.To}
}

func (n Names) presence(scope string) string { return n.subject("cursors." + scope) }

// cursors makes the bucket on a NATS where no scheduler has.
func (b *Bus) cursors(ctx context.Context) (jetstream.KeyValue, error) {
	bucket, err := b.JS.KeyValue(ctx, b.Names.cursorBucket())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return b.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: b.Names.cursorBucket()})
	}
	return bucket, err
}

// storedCursor has no revision if there is none.
type storedCursor struct {
	cursor
	revision uint64
	changed  time.Time
}

func (b *Bus) readCursor(ctx context.Context, key string) (s storedCursor, err error) {
	bucket := b.Names.cursorBucket()
	entry, err := pull.Look(ctx, b.JS, "KV_"+bucket, pull.Lookup{LastOn: "$KV." + bucket + "." + key})
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return s, nil
	case err != nil || entry == nil || len(entry.Data) == 0: // which is how a deleted key looks
		return s, err
	case json.Unmarshal(entry.Data, &s.cursor) != nil:
		return s, Permanent(CursorError("the cursor is damaged; " + b.startOver(key)))
	}
	s.revision, s.changed = entry.Seq, entry.Time
	return s, nil
}

// writeCursor fails if the cursor has changed since it was read.
func (b *Bus) writeCursor(ctx context.Context, key string, s storedCursor) error {
	bucket, err := b.cursors(ctx)
	if err != nil {
		return err
	}
	value, err := json.Marshal(s.cursor)
	switch {
	case err != nil:
	case s.revision == 0:
		_, err = bucket.Create(ctx, key, value)
	default:
		_, err = bucket.Update(ctx, key, value, s.revision)
	}
	return err
}

func (b *Bus) startOver(key string) string {
	return fmt.Sprintf("to start again from the stream's first message, or from `since`, run `nats kv del %s %s`", b.Names.cursorBucket(), key)
}

// ClaimCursor keeps other jobs from a cursor until this one ends. It may be
// repeated, and gives a job and its retries the same range.
func (b *Bus) ClaimCursor(ctx context.Context, c *CursorClaim) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c.Reader.Detached && c.Reader.Job != 0 {
		// This lasts as long as the connection, and so as the process.
		if _, err := b.Conn.Subscribe(b.Names.presence(c.Reader.Scope), func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
			return err
		}
	}
	return b.Retry(ctx, "claim cursor "+c.Name, func(ctx context.Context) error {
		s, err := b.readCursor(ctx, c.key())
		if err != nil {
			return err
		}
		if s.revision == 0 {
			s.cursor = cursor{Next: c.From, Created: c.Created, Subject: c.Subject}
		} else if err := b.checkClaim(ctx, c, &s); err != nil {
			return err
		}
		if s.Reader.Salt != c.Reader.Salt {
			s.To = max(c.To, s.Next)
		}
		if s.Reader = c.Reader; c.Reader.Job != 0 {
			if err := b.writeCursor(ctx, c.key(), s); err != nil {
				return err
			}
		}
		c.From, c.To = s.Next, s.To
		return nil
	})
}

// checkClaim says why a claim on an existing cursor is refused.
func (b *Bus) checkClaim(ctx context.Context, c *CursorClaim, s *storedCursor) error {
	refuse := func(format string, args ...any) error {
		return Permanent(CursorError(fmt.Sprintf("cursor %q ", c.Name) + fmt.Sprintf(format, args...)))
	}
	switch {
	case s.Created != c.Created:
		return refuse("belongs to an earlier stream of this name; %s", b.startOver(c.key()))
	case s.Subject != c.Subject:
		return refuse("follows the subject %q, not %q: give each subject a cursor of its own", s.Subject, c.Subject)
	case s.Next < c.Oldest:
		return refuse("is at sequence %d, but the stream now starts at %d: messages aged out or were purged unread; %s", s.Next, c.Oldest, b.startOver(c.key()))
	case c.Reader.Job == 0 || s.Reader.Scope == c.Reader.Scope:
		return nil
	}
	switch running, err := b.stillReads(ctx, s); {
	case err != nil:
		return err
	case running && s.Reader.Detached:
		return refuse("is in use by a `sluice run`; try again when that has ended")
	case running:
		return refuse("is in use by job %d; try again when that has ended", s.Reader.Job)
	case c.Reader.Salt != c.Reader.Scope && c.Reader.Salt != s.Reader.Salt && !s.Reader.precedes(c.Reader.Salt):
		// The retry would pass over the writes that its job committed, with other messages.
		return refuse("was used by another job since the one that this retries; submit the job anew")
	}
	return nil
}

// precedes reports whether the reader is known to be older than the job of a scope.
func (r CursorReader) precedes(scope string) bool {
	job, err := ParseJobID(jobOfScope.FindString(scope))
	return err == nil && !r.Detached && r.Job < job
}

var jobOfScope = regexp.MustCompile(`\d+$`)

// stillReads reports whether the job that claimed a cursor may yet move it.
func (b *Bus) stillReads(ctx context.Context, s *storedCursor) (bool, error) {
	if s.Next >= s.To {
		return false, nil
	}
	if s.Reader.Detached {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_, err := b.Conn.RequestWithContext(ctx, b.Names.presence(s.Reader.Scope), nil)
		return !errors.Is(err, nats.ErrNoResponders), nil
	}
	status, err := b.Status(ctx, s.Reader.Job)
	if errors.Is(err, ErrNoStatus) || errors.Is(err, ErrNoScheduler) {
		return time.Since(s.changed) < statusDelay, nil
	}
	return !status.State.Ended(), err
}

// AdvanceCursor moves a cursor past what a job has read. It may be repeated at
// any later time, and leaves alone a cursor that was removed or claimed since.
func (b *Bus) AdvanceCursor(ctx context.Context, a dag.Advance) error {
	return b.retryRequest(ctx, "advance cursor "+a.Cursor, func(ctx context.Context) error {
		s, err := b.readCursor(ctx, a.Cursor)
		if _, damaged := errors.AsType[CursorError](err); damaged {
			return nil
		}
		if err != nil || s.Reader.Salt != a.Salt || s.Next >= a.To {
			return err
		}
		s.Next = a.To
		return b.writeCursor(ctx, a.Cursor, s)
	})
}
