package dag

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/tracker"
)

// Limits of the hard state. They are not in Config, since every leader must
// draw the same conclusions from the log.
const (
	defaultMaxFailures = 4
	maxStageFailures   = 4
	maxRounds          = 20_000
	maxReplans         = 32
	maxJobTasks        = 10 * MaxPartitions
	maxCollected       = 128 << 20
	maxClosedGroups    = 1000
)

// job alternates between planning a round and reaching that round's goals.
type job struct {
	id JobID
	JobRecord
	graph graph
	// holds lists parents before children, and leaves out the plan task's.
	holds  []*hold
	holdOn map[tracker.Key]*hold
	// planner is set while a round is being planned, and goals otherwise.
	planner *hold
	goals   []goal
	// reason is why the job is being stopped.
	reason string

	// unreached counts the goals, or the planner, whose stage is incomplete.
	unreached int
	// tasks and collected total the partitions and payloads of the holds.
	tasks, collected int

	// Soft state.
	timeout timer
	// abort is the fact that has been asked for, or will be on election.
	abort     *Aborted
	plannedOn tracker.WorkerID
}

// JobRecord is the part of a job's state that refers to no stage.
type JobRecord struct {
	Name, Pool, Group string
	Submitted         time.Time
	Timeout           time.Duration
	Spec              []byte
	// Started says that JobStarted has been told.
	Started        bool
	Round, Replans int
	Final          bool
	Summary        Summary
	// Memo, Outcomes and Replan are for the next plan task.
	Memo     []byte
	Outcomes []Outcome
	Replan   *Failure
	// Ending is the state that the job takes once its begun commits are over.
	Ending  State
	Invalid bool
}

// goal is a Goal with the hold that reaches it: for a Commit, that of the errand.
type goal struct {
	Goal
	hold *hold
}

func (j *job) compare(other *job) int { return cmp.Compare(j.id, other.id) }

// closing reports whether the round has been cut short.
func (j *job) closing() bool { return j.Ending != "" || (j.Replan != nil && j.planner == nil) }

func (s *Scheduler) submitted(f Submitted) {
	j := s.newJob(JobID(f.Seq), JobRecord{
		Name: f.Name, Pool: f.Pool, Group: f.Group, Submitted: f.At, Timeout: f.Timeout, Spec: f.Spec, Invalid: f.Invalid != "",
	})
	switch {
	case j.Invalid:
		s.stop(j, Failed, f.Invalid)
	case f.Skipped != "":
		s.stop(j, Cancelled, f.Skipped)
	case slices.Contains(s.closedGroups, j.Group):
		s.stop(j, Cancelled, fmt.Sprintf("group %q was cancelled and takes no more jobs", j.Group))
	default:
		s.beginPlanning(j)
		s.armTimeout(j)
	}
}

func (s *Scheduler) newJob(id JobID, record JobRecord) *job {
	j := &job{id: id, JobRecord: record, holdOn: map[tracker.Key]*hold{}}
	s.jobs[id] = j
	s.changes.jobs[j] = true
	return j
}

func (s *Scheduler) cancelRequested(f CancelRequested) {
	if j := s.jobs[f.Job]; j != nil {
		s.stop(j, Cancelled, "cancelled by request")
	}
	if f.Stage != 0 {
		s.cancelStage(f.Stage)
	}
	if f.Group != "" {
		s.cancelGroup(f.Group, f.Close)
	}
}

func (s *Scheduler) cancelStage(id int) {
	for _, st := range s.stages {
		if st.id == id {
			for _, j := range st.needing() {
				s.stop(j, Cancelled, fmt.Sprintf("stage %d was cancelled by request", id))
			}
			return
		}
	}
}

func (s *Scheduler) cancelGroup(group string, refuseLater bool) {
	for _, j := range s.sortedJobs() {
		if j.Group == group {
			s.stop(j, Cancelled, fmt.Sprintf("group %q was cancelled by request", group))
		}
	}
	if refuseLater && !slices.Contains(s.closedGroups, group) {
		s.closedGroups = append(s.closedGroups, group)
		s.closedGroups = s.closedGroups[max(len(s.closedGroups)-maxClosedGroups, 0):]
	}
}

func (s *Scheduler) aborted(f Aborted) {
	j := s.jobs[f.Job]
	if j == nil {
		return
	}
	defer s.contain(j)
	s.stop(j, Failed, f.Reason)
	if f.Stuck {
		s.keepGoals(j, func(goal) bool { return false })
	}
}

// stop makes a job end, for the first reason given.
func (s *Scheduler) stop(j *job, ending State, reason string) {
	if j.Ending == "" {
		j.Ending, j.reason = ending, reason
	}
	if j.planner != nil && j.planner.goals > 0 {
		s.aim(j.planner, false)
	}
	s.cutShort(j)
}

// cutShort gives up the goals that are not reached, except for commits that
// have begun and not failed.
func (s *Scheduler) cutShort(j *job) {
	s.keepGoals(j, func(g goal) bool {
		st := g.hold.stage
		if g.Kind != Commit {
			return st.complete && j.Ending == ""
		}
		if !st.touched {
			s.discard(st.parents[0], g.Commit)
		}
		return st.touched && g.hold.state != Failed
	})
}

func (s *Scheduler) keepGoals(j *job, keep func(goal) bool) {
	j.goals = slices.DeleteFunc(j.goals, func(g goal) bool {
		if keep(g) {
			return false
		}
		s.aim(g.hold, false)
		return true
	})
	s.unsettled.jobs.add(j)
	s.changes.jobs[j] = true
}

// advance moves a job on once it has reached the goals that it still has.
func (s *Scheduler) advance(j *job) {
	switch {
	case s.jobs[j.id] != j:
	case j.closing() && slices.ContainsFunc(j.goals, goal.undone):
		s.cutShort(j)
	case j.unreached > 0:
	case j.Ending == "" && (!j.Final || j.Replan != nil):
		s.endRound(j)
	case j.Ending == "":
		s.end(j, Succeeded)
	default:
		s.end(j, j.Ending)
	}
}

// undone reports whether a goal that is not a commit lacks some output.
func (g goal) undone() bool { return g.Kind != Commit && !g.hold.stage.complete }

func (s *Scheduler) end(j *job, state State) {
	// The job goes first, so that a panic below cannot keep it alive.
	delete(s.jobs, j.id)
	delete(s.changes.jobs, j)
	s.timers.remove(&j.timeout)
	s.tellStarted(j, []StageInfo{})
	ended := JobEnded{Status: j.header(), Spec: j.Spec}
	ended.Status.State, ended.Status.Error, ended.Status.Ended = state, j.reason, s.now
	if state == Succeeded {
		ended.Advances = j.Summary.Advances
	}
	defer func() { s.emit(ended) }()

	j.describeStages(&ended.Status)
	for i := range ended.Status.Stages {
		ended.Status.Stages[i].Running = 0
	}
	for _, g := range j.goals {
		if g.Result && state == Succeeded {
			ended.Result = g.hold.stage.outputs.Payloads()
		}
	}
	if j.planner != nil {
		s.release(j.planner, false)
	}
	for _, h := range slices.Backward(j.holds) {
		s.release(h, state == Succeeded)
	}
}

func (s *Scheduler) tellStarted(j *job, stages []StageInfo) {
	if !j.Started {
		j.Started = true
		s.emit(JobStarted{Job: j.id, Name: j.Name, Pool: j.Pool, Submitted: j.Submitted, Spec: j.Spec, Stages: stages})
	} else if len(stages) > 0 {
		s.emit(JobPlanned{Job: j.id, Stages: stages})
	}
}
