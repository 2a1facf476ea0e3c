package bus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
		if err := b.attachResult(ctx, &status, bytes.Join(result, nil)); err != nil {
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

func (b *Bus) attachResult(ctx context.Context, status *Status, lines []byte) error {
	status.RowCount = bytes.Count(lines, []byte{'\n'})
	if len(lines) > min(maxInlineResult, b.inlineLimit()/2) {
		status.Result = jobToken(status.ID) + ".jsonl"
		return b.results.putBytes(ctx, status.Result, lines)
	}
	status.Rows = make([]json.RawMessage, 0, status.RowCount)
	for line := range bytes.Lines(lines) {
		status.Rows = append(status.Rows, line)
	}
	return nil
}

// fit encodes a status within limit bytes, leaving out detail if it must. One
// that cannot be encoded becomes a failure of its job alone.
func fit(s Status, limit int) ([]byte, error) {
	for {
		switch value, err := s.Encode(); {
		case err != nil && s.Rows != nil:
			s.State, s.Error, s.Rows, s.RowCount = dag.Failed, fmt.Sprintf("the result is not valid JSON: %v", err), nil, 0
		case err != nil || len(value) <= limit:
			return value, err
		case len(s.FailedTasks) > len(s.Stages):
			s.FailedTasks = s.FailedTasks[:len(s.FailedTasks)/2]
		case len(s.Stages) > 0:
			omit := (len(s.Stages) + 1) / 2
			s.Stages, s.StagesOmitted = s.Stages[omit:], s.StagesOmitted+omit
		case len(s.Error) > 0 || len(s.Columns) > 0:
			s.Error, s.Columns = s.Error[:len(s.Error)/2], nil
		default:
			return nil, fmt.Errorf("the status of job %d exceeds the NATS server's max_payload", s.ID)
		}
	}
}
