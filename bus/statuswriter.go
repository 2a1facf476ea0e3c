package bus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
)

// maxInlineResult is the size of the largest result that a status holds itself.
const maxInlineResult = 128 << 10

// PutStatus stores a job's status, given the revision that this term's last call
// for the job returned, or zero. result is JSON Lines, in parts. A status never
// replaces a later leader's, nor that of an ended job.
func (t *Term) PutStatus(ctx context.Context, job dag.JobStatus, result [][]byte, revision uint64) (uint64, error) {
	b := t.bus
	status := Status{JobStatus: job, Term: t.Number}
	status.Submitted, status.Ended = inUTC(job.Submitted), inUTC(job.Ended)
	if status.Stages == nil {
		status.Stages = []dag.StageStatus{}
	}
	if job.State == dag.Succeeded {
		if err := t.attachResult(ctx, &status, bytes.Join(result, nil)); err != nil {
			return 0, err
		}
	}
	value, err := fit(status, b.inlineLimit())
	if err != nil {
		return 0, err
	}
	key := jobToken(job.ID)
	err = b.retryRequest(ctx, "store a status", func(ctx context.Context) error {
		bucket, err := b.statusBucket(ctx)
		if err != nil {
			return err
		}
		for {
			stored, err := bucket.Update(ctx, key, value, revision)
			if !conflict(err) {
				if err == nil {
					revision = stored
				}
				return err
			}
			var final bool
			if revision, final, err = t.currentRevision(ctx, key); final || err != nil {
				return err
			}
		}
	})
	return revision, err
}

func inUTC(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// currentRevision reads the stream beneath the bucket, where a key that a user
// deleted still has a revision.
func (t *Term) currentRevision(ctx context.Context, key string) (revision uint64, final bool, err error) {
	bucket := t.bus.Names.StatusBucket()
	stream, err := t.bus.JS.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return 0, false, err
	}
	msg, err := stream.GetLastMsgForSubject(ctx, "$KV."+bucket+"."+key)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	current, _ := decodeStatus(msg.Data) // junk is simply replaced
	if current.Term > t.Number {
		return 0, false, Permanent(ErrDeposed)
	}
	return msg.Sequence, current.State.Ended(), nil
}

func (t *Term) attachResult(ctx context.Context, status *Status, lines []byte) error {
	status.RowCount = bytes.Count(lines, []byte{'\n'})
	if len(lines) > min(maxInlineResult, t.bus.inlineLimit()/2) {
		return t.storeResult(ctx, status, lines)
	}
	status.Rows = make([]json.RawMessage, 0, status.RowCount)
	for line := range bytes.Lines(lines) {
		status.Rows = append(status.Rows, line)
	}
	return nil
}

// storeResult fails the job if there is no room, since waiting would hold up the
// status of every other.
func (t *Term) storeResult(ctx context.Context, status *Status, lines []byte) error {
	var final bool
	err := t.bus.retryRequest(ctx, "read a status", func(ctx context.Context) (err error) {
		_, final, err = t.currentRevision(ctx, jobToken(status.ID))
		return err
	})
	if final || err != nil {
		return err // storing it again would cut off whoever is reading it
	}
	status.Result = jobToken(status.ID) + ".jsonl"
	if err = t.bus.results.putBytes(ctx, status.Result, lines); errors.Is(err, errNoRoom) {
		status.loseResult(fmt.Sprintf("the result of %d bytes was not stored: %v", len(lines), err))
		return nil
	}
	return err
}

func (s *Status) loseResult(reason string) {
	s.State, s.Error, s.Rows, s.Result, s.RowCount = dag.Failed, reason, nil, "", 0
}

// fit encodes a status within limit bytes, leaving out detail if it must. One
// that cannot be encoded becomes a failure of its job alone.
func fit(s Status, limit int) ([]byte, error) {
	for {
		longest := slices.MaxFunc([]*string{&s.Error, &s.Waiting, &s.Name, &s.Pool}, func(a, b *string) int { return len(*a) - len(*b) })
		switch value, err := s.Encode(); {
		case err != nil && s.Rows != nil:
			s.loseResult(fmt.Sprintf("the result is not valid JSON: %v", err))
		case err != nil || len(value) <= limit:
			return value, err
		case len(*longest) > limit/64:
			*longest = strings.ToValidUTF8((*longest)[:len(*longest)/2], "")
		case len(s.FailedTasks) > len(s.Stages):
			s.FailedTasks = s.FailedTasks[:len(s.FailedTasks)/2]
		case len(s.Stages) > 0:
			omit := (len(s.Stages) + 1) / 2
			s.Stages, s.StagesOmitted = s.Stages[omit:], s.StagesOmitted+omit
		case s.Hosts != nil:
			s.Hosts = nil
		case s.Columns != nil:
			s.Columns = nil
		default:
			return nil, fmt.Errorf("the status of job %d exceeds the NATS server's max_payload", s.ID)
		}
	}
}
