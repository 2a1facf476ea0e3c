package bus

import (
	"context"
	"errors"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/pull"
)

// LogChunk is a run of what one attempt wrote to stderr.
type LogChunk struct {
	Stage, Partition, Attempt int
	// Task is the attempt's id, as in its events.
	Task   string
	Worker string
	Text   []byte
}

// AppendLog stores a chunk of a job's logs. It tries once: logs are not worth
// holding a task up for.
func (b *Bus) AppendLog(ctx context.Context, job dag.JobID, chunk LogChunk) error {
	body, err := Marshal(chunk)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = b.JS.Publish(ctx, b.Names.output(jobToken(job)), body)
	return err
}

// ReadLogs shows a job's chunks to handle, in order. It returns when finish is
// closed and it has shown all that was stored by then.
func (b *Bus) ReadLogs(ctx context.Context, job dag.JobID, finish <-chan struct{}, handle func(LogChunk) error) error {
	stream, subject := b.Names.outputStream(), b.Names.output(jobToken(job))
	var shown uint64
	show := func(m *pull.Message) error {
		shown = m.Seq
		var chunk LogChunk
		if err := Unmarshal(m.Data, &chunk); err != nil {
			b.Log.Warn("skipping junk", "subject", subject, "error", err)
			return nil
		}
		return handle(chunk)
	}

	live, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-finish:
			stop(errStop)
		case <-live.Done():
		}
	}()
	var failed error
	err := b.follow(live, stream, subject, 0, func(m *pull.Message) error {
		failed = show(m)
		return failed
	})
	if failed != nil || !errors.Is(context.Cause(live), errStop) {
		return err
	}

	end, err := b.last(ctx, stream, subject)
	if err != nil || end == nil || end.Sequence <= shown {
		return err
	}
	return b.follow(ctx, stream, subject, shown, func(m *pull.Message) error {
		if err := show(m); err != nil || m.Seq < end.Sequence {
			return err
		}
		return errStop
	})
}
