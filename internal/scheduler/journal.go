package scheduler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

const (
	// eventLinger gathers the events of several turns into one synced write, which
	// would otherwise compete for the disk with the facts that jobs wait on.
	eventLinger = 20 * time.Millisecond
	// maxUnstoredEvents is where the loop stops taking facts.
	maxUnstoredEvents = 50_000
)

// journal turns notices into events, so that across all leaders the event stream
// has each notice once, and one task_ended for each task_started.
type journal struct {
	writer *bus.EventWriter
	out    *outbox[page]

	// stored is how far earlier leaders got, and progress how far this one is.
	stored, progress bus.Progress
	// at is the time of the current fact or tick. live says that no earlier leader
	// told any of its events.
	at   time.Time
	live bool
	page page
	// open holds the task_started events that have no end, and inherited the ids of
	// those that no worker has yet confirmed to this leader.
	open      map[string]bus.Event
	inherited map[string]bool
}

// page is one turn's events. covers runs parallel to them.
type page struct {
	events []bus.Event
	covers []bus.Progress
	// successes are the events that wait for their jobs' results to be stored.
	successes []success
	// stored, if set, is told the end of the stream once the page is in it.
	stored chan<- bus.EventMark
}

// success is the index of a job_ended in its page, and word of its status.
type success struct {
	event  int
	posted <-chan bus.Posted
}

func openJournal(ctx context.Context, term *bus.Term, snapshot *bus.Snapshot) (*journal, error) {
	j := &journal{out: newOutbox[page](), open: map[string]bus.Event{}, inherited: map[string]bool{}}
	for _, e := range snapshot.OpenTasks {
		j.track(e)
	}
	first := bus.Event{Time: time.Now(), Type: bus.LeaderChanged, Count: term.Number}
	var err error
	if j.writer, err = term.OpenEvents(ctx, snapshot.Events, first, j.track); err != nil {
		return nil, err
	}
	j.stored = j.writer.Covers
	for id := range j.open {
		j.inherited[id] = true
	}
	return j, nil
}

func (j *journal) track(e bus.Event) {
	switch e.Type {
	case bus.TaskStarted:
		j.open[e.Task] = e
	case bus.TaskEnded:
		delete(j.open, e.Task)
	default:
	}
}

// begin starts the events of a fact.
func (j *journal) begin(fact dag.Stamp) {
	j.progress, j.at, j.live = bus.Progress{Fact: fact.Seq}, fact.At, fact.Seq > j.stored.Fact
}

// beginLive starts events that no fact accounts for.
func (j *journal) beginLive(now time.Time) { j.at, j.live = now, true }

// ahead reports whether this leader has passed what earlier ones stored.
func (j *journal) ahead() bool {
	return j.progress.Fact > j.stored.Fact || j.progress.Fact == j.stored.Fact && j.progress.Notices > j.stored.Notices
}

func (j *journal) add(e bus.Event) {
	if e.Time.IsZero() {
		e.Time = j.at
	}
	covers := j.stored
	if j.ahead() {
		covers = j.progress
	}
	j.page.events, j.page.covers = append(j.page.events, e), append(j.page.covers, covers)
}

// notice tells of something that follows from facts alone. Every leader counts
// these alike, so the count says exactly which have been told.
func (j *journal) notice(action dag.Action) {
	if j.progress.Notices++; j.ahead() {
		j.add(noticeEvent(action))
	}
}

// confirm makes the notice just given, a job's success, agree with its status: a
// job whose result finds no room has failed after all.
func (j *journal) confirm(posted <-chan bus.Posted) {
	if j.ahead() {
		j.page.successes = append(j.page.successes, success{len(j.page.events) - 1, posted})
	}
}

func (j *journal) remark(r dag.Remark) {
	if j.live {
		j.add(bus.Event{Type: bus.EventType(r.Kind), Job: r.Job, Stage: r.Stage, Worker: r.Worker, Host: r.Host, Reason: r.Reason})
	}
}

func (j *journal) taskStarted(task *dag.TaskInfo) {
	e := taskEvent(task)
	if _, told := j.open[e.Task]; !told && j.live {
		e.Time = j.at
		j.open[e.Task] = e
		j.add(e)
	}
}

func (j *journal) taskEnded(task *dag.TaskEnded) {
	e := taskEvent(&task.TaskInfo)
	if start, told := j.open[e.Task]; told {
		e = start
	} else if j.live {
		e.Time = j.at.Add(-task.Metrics.Run)
		j.add(e)
	} else {
		return
	}
	metrics := task.Metrics
	e.Metrics, e.Error = &metrics, task.Error
	j.end(e, task.Outcome)
}

// end adds the task_ended that matches a task_started.
func (j *journal) end(e bus.Event, outcome dag.TaskOutcome) {
	delete(j.open, e.Task)
	delete(j.inherited, e.Task)
	e.Type, e.Time, e.Outcome = bus.TaskEnded, j.at, string(outcome)
	j.add(e)
}

// settle ends the tasks of earlier leaders that a fact shows to be over, where
// package dag, which never heard of their launch, does not.
func (j *journal) settle(fact dag.Fact, term uint64) {
	if len(j.inherited) == 0 || j.progress.Fact < j.stored.Fact {
		return
	}
	switch f := fact.(type) {
	case dag.Completed:
		for i := range f.Completions {
			if id := f.Completions[i].Attempt.String(); j.inherited[id] {
				j.end(j.open[id], dag.TaskSuperseded)
			}
		}
	case dag.Joined:
		if f.Term != term {
			return
		}
		running := map[string]bool{}
		for _, task := range f.Running {
			running[task.Attempt.String()] = true
		}
		j.endInherited(func(e bus.Event) bool {
			return e.Worker == f.Worker.Name && e.Host == f.Worker.Host && !running[e.Task]
		})
	}
}

// endOrphans ends the tasks of earlier leaders whose workers are not among these.
func (j *journal) endOrphans(workers []dag.WorkerStatus) {
	j.endInherited(func(e bus.Event) bool {
		return !slices.ContainsFunc(workers, func(w dag.WorkerStatus) bool { return w.Name == e.Worker && w.Host == e.Host })
	})
}

func (j *journal) endInherited(lost func(bus.Event) bool) {
	for _, id := range slices.Sorted(maps.Keys(j.inherited)) {
		if lost(j.open[id]) {
			j.end(j.open[id], dag.TaskLost)
		}
	}
}

// flush ends a turn.
func (j *journal) flush() {
	if len(j.page.events) > 0 || j.page.stored != nil {
		j.out.put(j.page, len(j.page.events))
		j.page = page{}
	}
}

// checkpoint gives the open tasks, and later the place in the stream where they
// were the open ones.
func (j *journal) checkpoint() ([]bus.Event, <-chan bus.EventMark) {
	stored := make(chan bus.EventMark, 1)
	j.page.stored = stored
	j.flush()
	return slices.Collect(maps.Values(j.open)), stored
}

func (j *journal) heavy() bool { return j.out.heavierThan(maxUnstoredEvents) }

// store writes pages to the event stream.
func (j *journal) store(ctx context.Context) error {
	var run page
	return j.out.drain(ctx, func(pages []page) error {
		next := time.Now().Add(eventLinger)
		for i, p := range pages {
			for _, s := range p.successes {
				posted, ok := receive(ctx, s.posted)
				if !ok {
					return nil
				}
				p.events[s.event].Outcome, p.events[s.event].Error = string(posted.State), posted.Error
			}
			run.events, run.covers = append(run.events, p.events...), append(run.covers, p.covers...)
			if len(run.events) > 0 && (p.stored != nil || i == len(pages)-1) {
				if err := j.writer.Write(ctx, run.events, run.covers); err != nil {
					return err
				}
				clear(run.events)
				run.events, run.covers = run.events[:0], run.covers[:0]
			}
			if p.stored != nil {
				p.stored <- j.writer.Mark
			}
		}
		time.Sleep(time.Until(next))
		return nil
	})
}
