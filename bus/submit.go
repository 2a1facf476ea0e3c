package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
)

const (
	// paramHeader is KEY=VALUE, once per parameter. A value that is a JSON string
	// is unquoted, which is how a header can carry a line break.
	paramHeader = "Sluice-Param"
	retryHeader = "Sluice-Retry-Of"
	filesHeader = "Sluice-Files"
	// ownIDPrefix marks a Nats-Msg-Id that only protects Submit's own retries.
	ownIDPrefix = "sluice-once-"

	// patience is how long Submit and Cancel try: enough for a NATS cluster to
	// elect a new stream leader, and well within DuplicateWindow.
	patience = 15 * time.Second
)

// Submission is a job document and what goes with it.
type Submission struct {
	Document []byte
	Params   map[string]string
	// ID, if set, makes a repeated submission harmless within DuplicateWindow.
	ID string
	// RetryOf is the first job of those that this one repeats.
	RetryOf dag.JobID
	// Files names the manifest of the files that were shipped, if any were.
	Files string
}

// Submit stores a submission and returns the id of its job. No scheduler has to
// be running.
func (b *Bus) Submit(ctx context.Context, s Submission) (dag.JobID, error) {
	msg := &nats.Msg{Subject: b.Names.Submit(), Data: s.Document, Header: nats.Header{}}
	for key, value := range s.Params {
		quoted, err := json.Marshal(value)
		if err != nil {
			return 0, err
		}
		msg.Header.Add(paramHeader, key+"="+string(quoted))
	}
	if s.RetryOf != 0 {
		msg.Header.Set(retryHeader, jobToken(s.RetryOf))
	}
	if s.Files != "" {
		msg.Header.Set(filesHeader, s.Files)
	}
	if s.ID == "" {
		s.ID = ownIDPrefix + rand.Text()
	}
	msg.Header.Set(jetstream.MsgIDHeader, s.ID)
	seq, err := b.request(ctx, "submit the job", msg)
	return dag.JobID(seq), err
}

// Cancel asks for a job to be cancelled. It does nothing to one that has ended.
func (b *Bus) Cancel(ctx context.Context, id dag.JobID) error {
	_, err := b.request(ctx, "cancel the job", &nats.Msg{Subject: b.Names.Cancel(), Data: []byte(jobToken(id))})
	return err
}

// request stores a user's message in the log.
func (b *Bus) request(ctx context.Context, what string, msg *nats.Msg) (seq uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = b.retryRequest(ctx, what, func(ctx context.Context) error {
		ack, err := b.JS.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		switch {
		case err == nil:
			seq = ack.Sequence
		case errors.Is(err, nats.ErrMaxPayload):
			return Permanent(fmt.Errorf("document and parameters exceed the NATS server's limit of %d bytes", b.Conn.MaxPayload()))
		case errors.Is(err, jetstream.ErrNoStreamResponse):
			if _, err := b.JS.Stream(ctx, b.Names.LogStream()); errors.Is(err, jetstream.ErrStreamNotFound) {
				return Permanent(b.notProvisioned(err))
			}
		}
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", what, err)
	}
	return seq, nil
}

// ReadSubmission takes a submission from a message. It keeps the document even
// if a header is wrong.
func ReadSubmission(header nats.Header, body []byte) (Submission, error) {
	s := Submission{Document: body, Files: header.Get(filesHeader)}
	if id := header.Get(jetstream.MsgIDHeader); !strings.HasPrefix(id, ownIDPrefix) {
		s.ID = id
	}
	for _, param := range header.Values(paramHeader) {
		key, value, ok := strings.Cut(param, "=")
		if !ok {
			return s, fmt.Errorf("header %s must be KEY=VALUE", paramHeader)
		}
		var unquoted string
		if strings.HasPrefix(value, `"`) && json.Unmarshal([]byte(value), &unquoted) == nil {
			value = unquoted
		}
		if s.Params == nil {
			s.Params = map[string]string{}
		}
		s.Params[key] = value
	}
	if text := header.Get(retryHeader); text != "" {
		var err error
		if s.RetryOf, err = ParseJobID(text); err != nil {
			return s, fmt.Errorf("header %s: %w", retryHeader, err)
		}
	}
	return s, nil
}

// ParseJobID reads a job id.
func ParseJobID(text string) (dag.JobID, error) {
	id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil || id == 0 {
		return 0, fmt.Errorf("%.40q is not a job id, which is a number such as 42", text)
	}
	return dag.JobID(id), nil
}

func submissionObject(id dag.JobID) string { return jobToken(id) + ".job" }

// KeepSubmission stores what a job was submitted with, so that it can be retried.
func (b *Bus) KeepSubmission(ctx context.Context, id dag.JobID, s Submission) error {
	encoded, err := Marshal(s)
	if err != nil {
		return err
	}
	if err = b.results.putBytes(ctx, submissionObject(id), encoded); errors.Is(err, errNoRoom) {
		b.Log.Warn("a job's document was not kept, so it cannot be retried", "job", id, "error", err)
		return nil
	}
	return err
}

// KeptSubmission gives what KeepSubmission stored, or ErrNoObject.
func (b *Bus) KeptSubmission(ctx context.Context, id dag.JobID) (s Submission, err error) {
	encoded, err := b.results.getBytes(ctx, submissionObject(id))
	if err != nil {
		return s, err
	}
	return s, Unmarshal(encoded, &s)
}
