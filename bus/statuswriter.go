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

// Posted describes what the bucket holds for a job.
type Posted struct {
	Revision uint64
	State    dag.State
	Error    string
}

// Draft is a status that is ready to be stored.
type Draft struct {
	// State is not the job's own if its result could not be stored.
	State   dag.State
	id      dag.JobID
	cause   string
	encoded []byte
}

// Draft prepares a job's status, and stores its result if that is large. The result
// is JSON Lines, in parts.
func (t *Term) Draft(ctx context.Context, job dag.JobStatus, result [][]byte) (Draft, error) {
	status := Status{JobStatus: job, Term: t.Number}
	status.Submitted, status.Ended = inUTC(job.Submitted), inUTC(job.Ended)
	if status.Stages == nil {
		status.Stages = []dag.StageStatus{}
	}
	if job.State == dag.Succeeded {
		if err := t.attachResult(ctx, &status, bytes.Join(result, nil)); err != nil {
			return Draft{}, err
		}
	}
	encoded, err := fit(&status, t.bus.inlineLimit())
	return Draft{State: status.State, id: job.ID, cause: status.Error, encoded: encoded}, err
}

// PutStatus stores a status, given the revision that this term's last call for the
// job returned, or zero. It never replaces a later leader's, nor that of an ended job.
func (t *Term) PutStatus(ctx context.Context, status Draft, revision uint64) (Posted, error) {
	b := t.bus
	key, posted := jobToken(status.id), Posted{Revision: revision}
	err := b.retryRequest(ctx, "store a status", func(ctx context.Context) error {
		bucket, err := b.statusBucket(ctx)
		if err != nil {
			return err
		}
		for {
			stored, err := bucket.Update(ctx, key, status.encoded, posted.Revision)
			if !Conflict(err) {
				if err == nil {
					posted = Posted{stored, status.State, status.cause}
				}
				return err
			}
			if posted, err = t.posted(ctx, key); posted.State.Ended() || err != nil {
				return err
			}
		}
	})
	return posted, err
}

func inUTC(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// posted reads the stream beneath the bucket, where a key that a user
// deleted still has a revision.
func (t *Term) posted(ctx context.Context, key string) (Posted, error) {
	bucket := t.bus.Names.StatusBucket()
	stream, err := t.bus.JS.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return Posted{}, err
	}
	msg, err := stream.GetLastMsgForSubject(ctx, "$KV."+bucket+"."+key)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Posted{}, nil
	}
	if err != nil {
		return Posted{}, err
	}
	current, _ := decodeStatus(msg.Data) // junk is simply replaced
	if current.Term > t.Number {
		return Posted{}, Permanent(ErrDeposed)
	}
	return Posted{msg.Sequence, current.State, current.Error}, nil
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
	var posted Posted
	err := t.bus.retryRequest(ctx, "read a status", func(ctx context.Context) (err error) {
		posted, err = t.posted(ctx, jobToken(status.ID))
		return err
	})
	if posted.State.Ended() || err != nil {
		status.State = posted.State
		return err // storing it again would cut off whoever is reading it
	}
	status.Result = jobToken(status.ID) + ".jsonl"
	if err = t.bus.results.putOnce(ctx, status.Result, lines); errors.Is(err, errNoRoom) {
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
func fit(s *Status, limit int) ([]byte, error) {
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
