package scheduler

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

// fire copies the firings of schedules into the log, where each becomes a job.
func (l *leader) fire(ctx context.Context) error {
	if _, ok := receive(ctx, l.elected); !ok {
		return nil
	}
	return l.bus.ReadFirings(ctx, func(f bus.Firing) error {
		var isNew bool
		if l.ask(ctx, func() { isNew = f.At.After(l.lastRuns[f.Schedule.Name].At) }); !isNew {
			return nil
		}
		s := &f.Schedule.Submission
		next, err := f.Schedule.Times()
		if err != nil {
			return err
		}
		s.Params = job.WithScheduledTime(s.Document, s.Params, f.At.In(next(f.At).Location()))
		return l.term.Fire(ctx, f)
	})
}

// scheduled decides what becomes of a firing in the log. It depends on the log
// alone, so each run starts once however many leaders see it. A repeat gives nil.
func (l *leader) scheduled(f *bus.Firing, run dag.Submitted) dag.Fact {
	name := f.Schedule.Name
	last := l.lastRuns[name]
	if !f.At.After(last.At) {
		return nil
	}
	if run.Name == "" {
		run.Name = name
	}
	if _, running := l.dag.Status(last.Job); running && !f.Schedule.Overlap {
		run.Skipped = fmt.Sprintf("skipped, because job %d of schedule %s was still running", last.Job, name)
	} else {
		last.Job = dag.JobID(run.Seq)
	}
	last.At = f.At
	l.lastRuns[name] = last
	return run
}

// retired forgets a schedule, unless one of its name has fired since or has a job
// that a later one must not overlap.
func (l *leader) retired(r *bus.Retired) {
	last := l.lastRuns[r.Name]
	if _, running := l.dag.Status(last.Job); !running && last.At.Equal(r.At) {
		delete(l.lastRuns, r.Name)
	}
}
