package bus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
)

// ErrNoStatus says that a job has no status: no scheduler has seen it yet, it
// has expired, or there never was such a job.
var ErrNoStatus = errors.New("no such job")

// Status is the JSON that the status bucket holds for a job.
type Status struct {
	dag.JobStatus
	// Rows holds the result of a job that succeeded, unless it is large. Then
	// Result names an object of the result bucket that holds it as JSON Lines.
	Rows     []json.RawMessage `json:"rows,omitzero"`
	Result   string            `json:"result,omitempty"`
	RowCount int               `json:"row_count,omitempty"`
	// StagesOmitted counts the earliest stages, if they did not fit.
	StagesOmitted int `json:"stages_omitted,omitempty"`
	// Term is that of the leader that wrote this.
	Term uint64 `json:"term"`
}

// Encode gives the status as one line of JSON.
func (s Status) Encode() ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(s)
	return line.Bytes(), err
}

func (b *Bus) statusBucket(ctx context.Context) (jetstream.KeyValue, error) {
	bucket, err := b.statuses.get(ctx, b.Names.StatusBucket(), b.JS.KeyValue)
	return bucket, b.notProvisioned(err)
}

func decodeStatus(data []byte) (s Status, err error) {
	if err := json.Unmarshal(data, &s); err != nil {
		return s, fmt.Errorf("%w: status: %w", ErrMalformed, err)
	}
	return s, nil
}

// Status gives a job's latest status.
func (b *Bus) Status(ctx context.Context, id dag.JobID) (Status, error) {
	bucket, err := b.statusBucket(ctx)
	if err != nil {
		return Status{}, err
	}
	entry, err := bucket.Get(ctx, jobToken(id))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return Status{}, fmt.Errorf("job %d: %w", id, ErrNoStatus)
	}
	if err != nil {
		return Status{}, err
	}
	return decodeStatus(entry.Value())
}

// JobIDs lists the jobs that have a status, newest first.
func (b *Bus) JobIDs(ctx context.Context) ([]dag.JobID, error) {
	bucket, err := b.statusBucket(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := bucket.ListKeys(ctx)
	if err != nil {
		return nil, err
	}
	var ids []dag.JobID
	for key := range keys.Keys() {
		if id, err := ParseJobID(key); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	slices.Reverse(ids)
	return ids, ctx.Err()
}

// statusPoll is how often a watcher reads the bucket, in case it missed an
// announcement while disconnected.
const statusPoll = 500 * time.Millisecond

// Watch shows a job's status to changed, if that is not nil, until the job ends,
// and returns the last one. It outlasts restarts of the scheduler and of NATS.
func (b *Bus) Watch(ctx context.Context, id dag.JobID, changed func(Status)) (Status, error) {
	announced := make(chan *nats.Msg, 16)
	sub, err := b.Conn.ChanSubscribe(b.Names.status(jobToken(id)), announced)
	if err != nil {
		return Status{}, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	poll := time.NewTicker(statusPoll)
	defer poll.Stop()

	var last Status
	status, err := b.pollStatus(ctx, id)
	for {
		if errors.Is(err, nats.ErrConnectionClosed) {
			return last, err
		}
		if err == nil && status.ID == id {
			if last.ID == id && !status.Submitted.Equal(last.Submitted) {
				return last, fmt.Errorf("job %d: %w, and another job has its id", id, ErrLogLost)
			}
			if last = status; changed != nil {
				changed(status)
			}
			if status.State.Ended() {
				return status, nil
			}
		}
		select {
		case <-ctx.Done():
			return last, context.Cause(ctx)
		case msg := <-announced:
			status, err = decodeStatus(msg.Data)
		case <-poll.C:
			status, err = b.pollStatus(ctx, id)
		}
	}
}

func (b *Bus) pollStatus(ctx context.Context, id dag.JobID) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return b.Status(ctx, id)
}
