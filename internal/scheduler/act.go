package scheduler

import (
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// act routes the actions of one event. During replay the roster is empty, so
// orders go nowhere: each worker's next Joined fact makes up for them.
func (l *leader) act(actions []dag.Action) {
	for _, action := range actions {
		switch a := action.(type) {
		case dag.TaskStarted:
			l.journal.taskStarted(&a.TaskInfo)
		case dag.TaskEnded:
			l.journal.taskEnded(&a)
		case dag.Launch:
			l.roster.launch(a)
		case dag.Kill:
			l.roster.order(a.Worker, bus.Order{Kill: &a})
		case dag.Migrate:
			l.roster.order(a.Worker, bus.Order{Migrate: &a})
		case dag.Dismiss:
			l.roster.order(a.Worker, bus.Order{Dismiss: true})
		case dag.Discard:
			l.roster.order(a.Worker, bus.Order{Discard: &a})
		case dag.Free:
			l.free(a)
		case dag.Log:
			l.verdicts.put(a.Fact, 1)
		case dag.Wake:
			l.wake.Reset(time.Until(a.At))
		case dag.Remark:
			if l.journal.remark(a); a.Kind == dag.InternalError {
				l.bus.Log.Error("internal error; please report it", "job", a.Job, "error", a.Reason)
			}
		default:
			l.notice(action)
		}
	}
}

func (l *leader) free(a dag.Free) {
	if a.Worker == "" {
		l.compactor.free(a.Blocks)
	} else {
		l.roster.order(a.Worker, bus.Order{Free: &a})
	}
}

// notice handles what follows from facts alone.
func (l *leader) notice(action dag.Action) {
	l.journal.notice(action)
	switch a := action.(type) {
	case dag.JobEnded:
		if posted := l.board.end(a); a.Status.State == dag.Succeeded {
			l.journal.confirm(posted)
		}
		if l.leading {
			l.bus.Log.Debug("job ended", "job", a.Status.ID, "name", a.Status.Name, "state", a.Status.State)
		}
	case dag.StageCompleted:
		l.roster.forget(a.Stage.ID)
	case dag.WorkerAdded:
		if l.leading {
			l.roster.add(a.Worker)
			l.bus.Log.Info("worker added", "worker", a.Worker.Name, "host", a.Worker.Host, "slots", a.Worker.Slots)
		}
	case dag.WorkerRemoved:
		if l.leading {
			l.roster.remove(a.Worker.ID)
			l.journal.endInherited(func(e bus.Event) bool { return e.Worker == a.Worker.Name && e.Host == a.Worker.Host })
			l.bus.Log.Info("worker removed", "worker", a.Worker.Name, "reason", a.Reason)
		}
	}
}
