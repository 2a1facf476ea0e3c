package dag

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/tracker"
)

// changes holds what Changed has yet to report. Stages stand for their jobs, so
// that a task's end costs the same however many jobs share it.
type changes struct {
	all    bool
	jobs   map[*job]bool
	stages map[*stage]bool
	// last is a stage that is known to be in stages.
	last *stage
}

func (s *Scheduler) changed(st *stage) {
	if st != s.changes.last && st.held() {
		s.changes.stages[st], s.changes.last = true, st
	}
}

// Changed lists, in order, the live jobs whose status may have changed since the
// last call.
func (s *Scheduler) Changed() []JobID {
	c := &s.changes
	var ids []JobID
	if c.all {
		ids = slices.Collect(maps.Keys(s.jobs))
	}
	for st := range c.stages {
		for _, h := range st.holds {
			c.jobs[h.job] = true
		}
	}
	for j := range c.jobs {
		if s.jobs[j.id] == j {
			ids = append(ids, j.id)
		}
	}
	*c = changes{jobs: map[*job]bool{}, stages: map[*stage]bool{}}
	return sortedSet(ids)
}

// Status describes a job that has not ended.
func (s *Scheduler) Status(id JobID) (JobStatus, bool) {
	j := s.jobs[id]
	if j == nil {
		return JobStatus{}, false
	}
	status := j.header()
	j.describeStages(&status)
	status.Waiting = s.waiting(j)
	return status, true
}

func (j *job) header() JobStatus {
	status := JobStatus{
		ID: j.id, Name: j.Name, Pool: j.Pool, State: Queued, Invalid: j.Invalid, Submitted: j.Submitted,
		Stages: make([]StageStatus, 0, len(j.holds)), Columns: j.Summary.Columns, Hosts: j.Summary.Hosts, Rejected: j.Summary.Rejected,
	}
	if j.Started {
		status.State = Running
	}
	return status
}

func (st *stage) done() int { return st.outputs.Count(tracker.Present) }

func (j *job) describeStages(status *JobStatus) {
	for _, h := range j.holds {
		st := h.stage
		if st.errand() {
			continue
		}
		described := StageStatus{
			StageInfo: st.info, State: h.state, Attempt: st.attempt(), Done: st.done(),
			Failures: st.failures, Tolerated: len(st.tolerated), Metrics: st.metrics,
		}
		if h.wanting {
			described.Running = st.inSlots
		} else if h.state == Succeeded {
			described.Done = st.info.Tasks
		}
		status.Stages = append(status.Stages, described)
		room := MaxListedFailures - len(status.FailedTasks)
		status.FailedTasks = append(status.FailedTasks, st.tolerated[:min(room, len(st.tolerated))]...)
	}
}

// waiting says why none of a job's stage tasks is in a slot.
func (s *Scheduler) waiting(j *job) string {
	var obstacle, reason string
	consider := func(h *hold) {
		if st := h.stage; h.wanting && st.running {
			if st.run != nil {
				obstacle = cmp.Or(obstacle, st.run.obstacle)
			}
			if reason == "" {
				reason = s.whyNotStarted(st)
			}
		}
	}
	if j.planner != nil {
		consider(j.planner)
	}
	for _, h := range j.holds {
		if h.wanting && h.stage.inSlots > 0 && !h.stage.errand() {
			return ""
		}
		consider(h)
	}
	if s.takingOver() {
		return "the scheduler has just started and is waiting for workers to report"
	}
	return cmp.Or(obstacle, reason, "about to start")
}

func (s *Scheduler) whyNotStarted(st *stage) string {
	r := st.run
	switch {
	case st.kind == PlanTask:
		return "planning"
	case st.kind == CommitTask:
		return "committing output"
	case r == nil || !r.filled:
		return ""
	case r.pending == 0 || s.free.len == 0:
		return "every slot is taken by other jobs"
	case r.delay.allowed < levelAny:
		return fmt.Sprintf("stage %d is waiting for a slot near its data", st.id)
	}
	return fmt.Sprintf("the workers that may run stage %d are busy with other jobs", st.id)
}

// Workers describes the live workers, ordered by name.
func (s *Scheduler) Workers() []WorkerStatus {
	statuses := make([]WorkerStatus, len(s.roster.all))
	for i, w := range s.roster.all {
		running := min(w.slots.len(), w.Slots)
		statuses[i] = WorkerStatus{
			Worker: w.Worker, Running: running, Queued: w.slots.len() - running,
			Stored: s.tracker.Stored(w.ID), Draining: w.draining(), Excluded: s.excluded(w),
		}
	}
	slices.SortFunc(statuses, func(a, b WorkerStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return statuses
}

// Worker describes a live worker.
func (s *Scheduler) Worker(id tracker.WorkerID) (Worker, bool) {
	if w := s.workers[id]; w != nil {
		return w.Worker, true
	}
	return Worker{}, false
}

// Started lists the attempts that are believed to be running on a worker, for
// [Left.Blamed]. It leaves out those that are queued there.
func (s *Scheduler) Started(id tracker.WorkerID) []TaskRef {
	w := s.workers[id]
	if w == nil {
		return nil
	}
	var refs []TaskRef
	for _, l := range w.lanes() {
		for a := range l.started.all() {
			refs = append(refs, a.TaskRef)
		}
		for k, room := l.queued.front, l.width-l.started.len; k != nil && room > 0; k, room = k.next, room-1 {
			refs = append(refs, k.item.TaskRef)
		}
	}
	return refs
}

// Load counts what the scheduler has in hand.
type Load struct {
	// Jobs counts the live jobs, and Stages the stages that they hold.
	Jobs, Stages int
	// Pending counts the tasks that are ready and wait for a slot, here or on a
	// worker, and Running those in slots.
	Pending, Running int
}

// Load takes constant time.
func (s *Scheduler) Load() Load {
	return Load{Jobs: len(s.jobs), Stages: s.heldStages, Pending: s.pending + s.queued, Running: s.started}
}
