// Package history rebuilds what a job's tasks did by replaying its stretch of the
// event stream when somebody asks. It never says what state a job is in: events
// expire, and the status bucket knows.
package history

import (
	"strings"
	"time"
	"unique"

	"github.com/acarl005/stripansi"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

const (
	// maxTasks bounds the attempts that one Job holds, at about 200 bytes each.
	maxTasks = 400_000
	// maxErrors bounds the attempts that keep their error, and maxErrorSize each error.
	maxErrors, maxErrorSize = 2000, 4 << 10
	// maxNotes bounds a job's notes. The latest are kept.
	maxNotes = 200
	// afterword is how long after a job's end its tasks may still report.
	afterword = 30 * time.Second
)

// attempt is a task's events, folded. Times count from the job's submission.
type attempt struct {
	id, err                       string
	start, end                    time.Duration
	metrics                       dag.Metrics
	worker                        *worker
	outcome, locality             unique.Handle[string]
	stage, partition, number, run int32
	speculative                   bool
}

// worker is a place where the job's tasks ran.
type worker struct {
	name, host string
	// busy counts attempts under way, and slots is the most seen at once.
	busy, slots int
}

var (
	running = unique.Make("running")
	// unknown is the outcome of an attempt whose end is not in the history.
	unknown   = unique.Make("unknown")
	succeeded = unique.Make(string(dag.TaskSucceeded))
)

// Job is what the events say of one job.
type Job struct {
	status dag.JobStatus
	// only, if set, is the one stage whose tasks are kept.
	only int

	document       string
	started, ended bool
	// passed says that the replay is well beyond the end of the job.
	passed bool
	// headless says that the stream may have lost events from before the replay.
	headless bool
	dropped  uint64
	loading  bool
	now      time.Duration

	attempts        []attempt
	omitted, errors int
	open            map[string]int
	// newest is the attempt whose start was the last task event, or -1.
	newest  int
	workers map[[2]string]*worker
	// active holds the stages that the job needs now. A shared stage's tasks name
	// just one of its jobs.
	active  map[int]bool
	runs    map[int][]StageRun
	notes   []bus.Event
	failure *Task
}

// StageRun is one attempt of a stage.
type StageRun struct {
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Tasks is how many it had to run.
	Tasks   uint64 `json:"tasks"`
	Outcome string `json:"outcome,omitempty"`
	Error   string `json:"error,omitempty"`
}

func newJob(status dag.JobStatus, only int) *Job {
	return &Job{
		status: status, only: only, newest: -1,
		open: map[string]int{}, workers: map[[2]string]*worker{}, active: map[int]bool{}, runs: map[int][]StageRun{},
	}
}

// complete reports whether no later event can matter.
func (j *Job) complete() bool { return j.passed || j.ended && len(j.open) == 0 }

func (j *Job) apply(e *bus.Event) {
	// These two are not timed by the log, whose replay may be far behind them.
	timed := e.Type != bus.LeaderChanged && e.Type != bus.EventsDropped
	if timed && j.status.State.Ended() && e.Time.Sub(j.status.Ended) > afterword {
		j.passed = true
		return
	}
	switch mine := e.Job == j.status.ID; {
	case e.Type == bus.TaskStarted || e.Type == bus.TaskEnded:
		j.applyTask(e, mine || j.active[e.Stage])
	case j.ended:
	case mine:
		j.applyOwn(e)
	case e.Type == bus.EventsDropped:
		j.dropped += e.Count
		j.forgetOpen()
		j.note(e)
	case e.Job == 0 && e.Time.After(j.status.Submitted) && (e.Stage == 0 || j.runs[e.Stage] != nil):
		j.note(e)
	}
}

func (j *Job) applyOwn(e *bus.Event) {
	switch e.Type {
	case bus.JobStarted:
		j.started, j.document = true, e.Document
	case bus.JobEnded:
		j.ended = true
		clear(j.active)
	case bus.StageSubmitted:
		j.active[e.Stage] = true
		j.runs[e.Stage] = append(j.runs[e.Stage], StageRun{Attempt: value(e.StageAttempt), Started: e.Time, Tasks: e.Count})
	case bus.StageCompleted:
		runs := j.runs[e.Stage]
		if !j.active[e.Stage] {
			runs = append(runs, StageRun{Attempt: value(e.StageAttempt)})
		}
		last := &runs[len(runs)-1]
		last.Ended, last.Outcome, last.Error = e.Time, e.Outcome, shorten(e.Error)
		j.runs[e.Stage] = runs
		delete(j.active, e.Stage)
	case bus.JobPlanned, bus.StageSkipped:
	default:
		j.note(e)
	}
}

func (j *Job) note(e *bus.Event) {
	j.notes = append(j.notes[max(0, len(j.notes)+1-maxNotes):], *e)
}

func (j *Job) applyTask(e *bus.Event, wanted bool) {
	i, open := j.open[e.Task]
	if !open && (!wanted || j.only != 0 && e.Stage != j.only) {
		return
	}
	// An attempt that is reported only when it is over starts and ends in a row,
	// while the next one has its slot already. It must not count as a further slot.
	if j.newest >= 0 && (!open || i != j.newest) {
		w := j.attempts[j.newest].worker
		w.slots = max(w.slots, w.busy)
	}
	j.newest = -1
	if e.Outcome == string(dag.TaskFailed) {
		defer j.noteFailure(e)
	}
	if !open {
		if len(j.attempts) == maxTasks {
			if e.Type == bus.TaskEnded {
				j.omitted++
			}
			return
		}
		i = j.begin(e)
	}
	if e.Type == bus.TaskEnded {
		j.end(&j.attempts[i], e)
	}
}

func (j *Job) begin(e *bus.Event) int {
	key := [2]string{e.Worker, e.Host}
	w := j.workers[key]
	if w == nil {
		w = &worker{name: e.Worker, host: e.Host}
		j.workers[key] = w
	}
	w.busy++
	j.newest, j.open[e.Task] = len(j.attempts), len(j.attempts)
	j.attempts = append(j.attempts, j.attemptOf(e, w))
	return j.newest
}

func (j *Job) attemptOf(e *bus.Event, w *worker) attempt {
	return attempt{
		id: e.Task, worker: w, start: e.Time.Sub(j.status.Submitted), outcome: running,
		stage: int32(e.Stage), run: int32(value(e.StageAttempt)), partition: int32(value(e.Partition)), number: int32(value(e.Attempt)),
		locality: unique.Make(string(e.Locality)), speculative: e.Speculative,
	}
}

func (j *Job) end(a *attempt, e *bus.Event) {
	j.newest = -1
	delete(j.open, a.id)
	a.worker.busy--
	a.finish(e, e.Time.Sub(j.status.Submitted))
	if e.Error != "" && j.errors < maxErrors {
		j.errors++
		a.err = shorten(e.Error)
	}
}

func (a *attempt) finish(e *bus.Event, at time.Duration) {
	a.outcome, a.end, a.metrics = unique.Make(e.Outcome), at, value(e.Metrics)
	if a.metrics.Run > 0 {
		a.start = at - a.metrics.Run
	} else {
		a.metrics.Run = max(0, at-a.start)
	}
}

// noteFailure keeps the latest failed attempt, however many came before it.
func (j *Job) noteFailure(e *bus.Event) {
	a := j.attemptOf(e, &worker{name: e.Worker, host: e.Host})
	a.finish(e, a.start)
	a.err = shorten(e.Error)
	j.failure = new(j.task(&a))
}

// forgetOpen gives up on attempts whose end may have been missed.
func (j *Job) forgetOpen() {
	for _, i := range j.open {
		a := &j.attempts[i]
		a.outcome, a.end, a.worker.busy = unknown, a.start, 0
	}
	clear(j.open)
}

// Overview is a job's history apart from its tasks.
type Overview struct {
	Coverage
	Document string `json:"document,omitempty"`
	// Runs lists each stage's attempts, by its id.
	Runs map[int][]StageRun `json:"stage_runs"`
	// Notes holds the events that explain delays: lost workers, rollbacks, gaps.
	Notes []bus.Event `json:"notes"`
	// Failure is the attempt that failed last.
	Failure *Task `json:"failure,omitempty"`
}

// Coverage says how much of a job a history holds.
type Coverage struct {
	// Loading says that the replay is still under way, and Final that no event
	// will change the history again.
	Loading bool `json:"loading"`
	Final   bool `json:"final"`
	// Gap says that some of the job's events have left the stream.
	Gap bool `json:"gap"`
	// Omitted counts attempts beyond those that memory is spent on.
	Omitted int `json:"omitted_tasks"`
}

// Coverage says how much of the job is held.
func (j *Job) Coverage() Coverage {
	startMissed := !j.started && j.status.State != dag.Queued && (j.complete() || j.headless && !j.loading)
	return Coverage{Loading: j.loading, Final: j.complete(), Gap: startMissed || j.dropped > 0, Omitted: j.omitted}
}

// Overview gives a copy of all but the tasks.
func (j *Job) Overview() Overview {
	o := Overview{Coverage: j.Coverage(), Document: j.document, Runs: map[int][]StageRun{}, Notes: append([]bus.Event{}, j.notes...), Failure: j.failure}
	for stage := range j.runs {
		o.Runs[stage] = j.Runs(stage)
	}
	return o
}

// Runs gives a copy of a stage's attempts.
func (j *Job) Runs(stage int) []StageRun { return append([]StageRun{}, j.runs[stage]...) }

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// shorten drops a terminal's escape sequences, and keeps both ends of a long
// error: the command, and the end of its stderr.
func shorten(text string) string {
	if text = stripansi.Strip(text); len(text) <= maxErrorSize {
		return text
	}
	return strings.ToValidUTF8(text[:maxErrorSize/2]+" … "+text[len(text)-maxErrorSize/2:], "")
}
