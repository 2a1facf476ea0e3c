package scheduler

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

// feed reads the log and parses submissions, so that the loop gets only facts.
func (l *leader) feed(ctx context.Context, after uint64) error {
	return l.bus.ReadLog(ctx, after, func(e bus.Entry) error {
		switch {
		case e.Submission != nil:
			e.Fact = admit(l.identity, e)
		case e.Err != nil:
			l.bus.Log.Warn("skipping junk", "seq", e.Seq, "error", e.Err)
		}
		select {
		case l.entries <- e:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// admit turns a submission into a fact. Whatever is wrong with it fails that job.
func admit(identity string, e bus.Entry) (fact dag.Submitted) {
	fact.Stamp = e.Stamp
	defer func() {
		// The log would bring the same document to every later leader.
		if cause := recover(); cause != nil {
			fact.Invalid = fmt.Sprintf("the document could not be read: %v", cause)
		}
	}()
	s := e.Submission
	spec := job.Submission{Document: s.Document, Params: s.Params, Files: s.Files, Scope: scope(identity, dag.JobID(e.Seq))}
	if spec.Salt = spec.Scope; s.RetryOf != 0 {
		spec.Salt = scope(identity, s.RetryOf)
	}
	var parsed *job.Job
	err := e.Err
	if err == nil {
		parsed, err = job.Parse(s.Document, s.Params)
	}
	if err == nil {
		fact.Spec, err = bus.Marshal(spec)
	}
	if err != nil {
		fact.Name, fact.Invalid = job.Name(s.Document), err.Error()
		return fact
	}
	fact.Name, fact.Pool, fact.Timeout = parsed.Name, parsed.Pool, parsed.Timeout
	return fact
}

func scope(identity string, id dag.JobID) string { return fmt.Sprintf("%s-%d", identity, id) }

// resubmission gives the submission that repeats a job, reusing what it computed.
func resubmission(encoded []byte) (bus.Submission, error) {
	var spec job.Submission
	if err := bus.Unmarshal(encoded, &spec); err != nil {
		return bus.Submission{}, err
	}
	_, id, _ := strings.Cut(spec.Salt, "-")
	first, err := bus.ParseJobID(id)
	return bus.Submission{Document: spec.Document, Params: spec.Params, Files: spec.Files, RetryOf: first}, err
}
