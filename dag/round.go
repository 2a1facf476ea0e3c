package dag

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/tracker"
)

// The keys of errands. No dataset may have one.
const (
	reservedPrefix = "dag-"
	planPrefix     = reservedPrefix + "plan-"
	commitPrefix   = reservedPrefix + "commit-"
)

func isErrand(key tracker.Key) bool { return strings.HasPrefix(string(key), reservedPrefix) }

func (s *Scheduler) beginPlanning(j *job) {
	key := tracker.Key(fmt.Sprintf("%s%d-%d", planPrefix, j.id, j.Round))
	j.planner = s.newHold(j, s.takeUp(cut{{Key: key, Partitions: 1}}, PlanTask, true))
	s.aim(j.planner, true)
}

// planned begins a round, or fails the job if the plan is malformed.
func (s *Scheduler) planned(j *job, plan *Plan) {
	cuts, err := s.check(j, plan)
	if err != nil {
		s.stop(j, Failed, "the plan is not valid: "+err.Error())
		return
	}
	// The plan task's hold goes at once, so it is settled by hand.
	planner := j.planner
	s.aim(planner, false)
	s.noteDemand(planner)
	s.release(planner, true)
	j.planner, j.Outcomes, j.Replan = nil, nil, nil
	j.Final, j.Memo, j.Summary = plan.Final, plan.Memo, plan.Summary

	first := len(j.holds)
	private := privateGoals(plan)
	for _, c := range cuts {
		s.hold(j, s.takeUp(c, StageTask, private[c.end().Key]))
	}
	for _, g := range plan.Goals {
		h := s.hold(j, s.stages[g.Dataset])
		h.stored = g.Kind == Store
		if g.Kind == Commit {
			h = s.holdCommit(j, h.stage, g.Commit)
		}
		j.goals = append(j.goals, goal{g, h})
		s.aim(h, true)
	}
	added := []StageInfo{}
	for _, h := range j.holds[first:] {
		if !h.stage.errand() {
			added = append(added, h.stage.info)
		}
	}
	s.tellStarted(j, added)
}

func (s *Scheduler) holdCommit(j *job, staged *stage, program []byte) *hold {
	c := cut{{
		Key: commitPrefix + staged.key, Partitions: 1, Program: program,
		Deps:   []Dependency{{Parent: staged.key, Kind: Broadcast}},
		Policy: Policy{Needs: staged.policy.Needs},
	}}
	h := j.holdOn[c.end().Key]
	if h == nil {
		return s.newHold(j, s.takeUp(c, CommitTask, true))
	}
	if !h.stage.touched {
		h.stage.define(c)
	}
	return h
}

func privateGoals(plan *Plan) map[tracker.Key]bool {
	private := map[tracker.Key]bool{}
	for _, g := range plan.Goals {
		if g.Kind != Store {
			private[g.Dataset] = true
		}
	}
	return private
}

// check gives the stages of a plan that no job holds yet. It changes no stage.
func (s *Scheduler) check(j *job, plan *Plan) ([]cut, error) {
	if plan == nil {
		return nil, errors.New("the plan task returned none")
	}
	if err := j.graph.add(plan.Datasets); err != nil {
		return nil, err
	}
	keys := make([]tracker.Key, len(plan.Goals))
	for i, g := range plan.Goals {
		keys[i] = g.Dataset
	}
	cuts, err := j.graph.cut(keys, func(key tracker.Key) bool { return s.heldStage(key) != nil })
	if err != nil {
		return nil, err
	}
	private := privateGoals(plan)
	for _, g := range plan.Goals {
		if err := s.checkGoal(j, g, private[g.Dataset]); err != nil {
			return nil, err
		}
	}
	tasks := j.tasks
	for _, c := range cuts {
		if tasks += c.end().Partitions; tasks > maxJobTasks {
			return nil, fmt.Errorf("the job has more than %d tasks; use fewer partitions", maxJobTasks)
		}
		if err := s.checkCut(j, c, private); err != nil {
			return nil, err
		}
	}
	return cuts, nil
}

func (s *Scheduler) heldStage(key tracker.Key) *stage {
	if st := s.stages[key]; st != nil && st.held() {
		return st
	}
	return nil
}

func (s *Scheduler) checkGoal(j *job, g Goal, private bool) error {
	st := s.heldStage(g.Dataset)
	switch {
	case g.Kind > Commit:
		return fmt.Errorf("goal %q is of unknown kind %d", g.Dataset, g.Kind)
	case g.Result && g.Kind == Store:
		return fmt.Errorf("goal %q is stored, so it cannot be the result", g.Dataset)
	case private != (g.Kind != Store), st != nil && (st.private != private || (private && j.holdOn[st.key] == nil)):
		return fmt.Errorf("dataset %q is collected or committed, so nothing else may use it", g.Dataset)
	}
	return s.checkShared(j, g.Dataset)
}

func (s *Scheduler) checkCut(j *job, c cut, private map[tracker.Key]bool) error {
	for _, key := range c.parents() {
		if st := s.heldStage(key); private[key] || (st != nil && st.private) {
			return fmt.Errorf("dataset %q is collected or committed, so %q cannot read it", key, c.end().Key)
		}
		if err := s.checkShared(j, key); err != nil {
			return err
		}
	}
	l := newLineage(c)
	return l.checkPins()
}

func (s *Scheduler) checkShared(j *job, key tracker.Key) error {
	if st, n := s.heldStage(key), j.graph.get(key).Partitions; st != nil && st.info.Tasks != n {
		return fmt.Errorf("dataset %q has %d partitions here and %d in job %d", key, n, st.info.Tasks, st.owner().id)
	}
	return nil
}

// replan cuts short the round of every job that needs a stage.
func (s *Scheduler) replan(st *stage, cause *Failure) {
	for _, j := range st.needing() {
		if j.closing() {
			continue
		}
		if j.Replans++; j.Replans > maxReplans {
			s.abort(st, fmt.Sprintf("%s (the job was planned again %d times)", cause.Message, maxReplans))
			continue
		}
		j.Replan = cause
		s.cutShort(j)
	}
}

func (s *Scheduler) endRound(j *job) {
	if j.Round++; j.Round >= maxRounds {
		s.stop(j, Failed, fmt.Sprintf("the job needs more than %d rounds of planning", maxRounds))
		return
	}
	for _, g := range j.goals {
		j.Outcomes = append(j.Outcomes, g.outcome())
	}
	s.keepGoals(j, func(goal) bool { return false })
	j.Final = false
	s.beginPlanning(j)
}

func (g goal) outcome() Outcome {
	table := g.hold.stage.outputs
	o := Outcome{Dataset: g.Dataset}
	if g.Kind != Store {
		o.Payloads = table.Payloads()
		return o
	}
	o.Partitions = make([]Size, table.Partitions())
	for p := range o.Partitions {
		for _, piece := range table.Read(tracker.Range{From: p, To: p + 1}, tracker.Range{To: MaxPartitions}) {
			for len(o.Buckets) <= piece.Bucket {
				o.Buckets = append(o.Buckets, Size{})
			}
			o.Partitions[p].add(piece)
			o.Buckets[piece.Bucket].add(piece)
		}
	}
	return o
}

func (s *Size) add(piece tracker.Piece) {
	s.Rows += piece.Rows
	s.Bytes += piece.Bytes
}
