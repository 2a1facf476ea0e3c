package dag

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/tracker"
)

// Restore makes a scheduler in the state of a snapshot, whose slices it keeps.
// Apply the facts after the snapshot's Seq, and then [Elected].
func Restore(config Config, snap *Snapshot) (*Scheduler, error) {
	s := New(config)
	if err := s.restore(snap); err != nil {
		return nil, fmt.Errorf("the scheduler's snapshot is damaged: %w", err)
	}
	return s, nil
}

func (s *Scheduler) restore(snap *Snapshot) error {
	if snap == nil {
		return errors.New("it is empty")
	}
	s.counters = counters{snap.Seq, snap.LastSerial, snap.LastID}
	s.closedGroups = slices.Clone(snap.ClosedGroups)
	for _, saved := range snap.Workers {
		if w := s.addWorker(saved.Worker); !saved.Deadline.IsZero() {
			s.startDraining(w, saved.Deadline)
		}
	}
	for _, lost := range snap.LostHosts {
		s.lostHosts[lost.Host] = lost.At
	}
	for i := range snap.Stages {
		if err := s.restoreStage(&snap.Stages[i]); err != nil {
			return err
		}
	}
	for i := range snap.Stages {
		if err := s.linkStage(&snap.Stages[i]); err != nil {
			return err
		}
	}
	for i := range snap.Jobs {
		if err := s.restoreJob(&snap.Jobs[i]); err != nil {
			return fmt.Errorf("job %d: %w", snap.Jobs[i].ID, err)
		}
	}
	idle := slices.DeleteFunc(s.sortedStages(), (*stage).held)
	slices.SortFunc(idle, func(a, b *stage) int { return cmp.Or(cmp.Compare(a.idleSince, b.idleSince), b.compare(a)) })
	for _, st := range idle {
		s.park(st)
	}
	// The saved state was settled, so this only recounts demand.
	s.settle()
	return nil
}

func (s *Scheduler) restoreStage(saved *SavedStage) error {
	if saved.Partitions < 0 || saved.Partitions > MaxPartitions || s.stages[saved.Key] != nil {
		return fmt.Errorf("stage %s is listed twice or has a bad number of partitions", saved.Key)
	}
	st := &stage{
		key: saved.Key, kind: saved.Kind, serial: saved.Serial, id: saved.ID, private: saved.Private,
		outputs:  s.tracker.Table(saved.Key, saved.Partitions),
		progress: progress{generation: saved.Generation, touched: saved.Touched, metrics: saved.Metrics, idleSince: saved.IdleSince},
	}
	s.stages[st.key] = st
	if err := st.outputs.Load(saved.Outputs); err != nil {
		return err
	}
	st.complete = st.outputs.Complete()
	return nil
}

func (s *Scheduler) linkStage(saved *SavedStage) error {
	st := s.stages[saved.Key]
	var parents []*stage
	for _, key := range saved.Parents {
		if s.stages[key] == nil {
			return fmt.Errorf("stage %s has an unknown parent %s", st.key, key)
		}
		parents = append(parents, s.stages[key])
	}
	s.setParents(st, parents)
	held := saved.Held
	if held == nil {
		return nil
	}
	var c cut
	for i := range held.Datasets {
		c = append(c, &held.Datasets[i])
	}
	if len(c) == 0 || c.end().Partitions != saved.Partitions {
		return fmt.Errorf("stage %s does not match its datasets", st.key)
	}
	st.define(c)
	st.running, st.attempts, st.strikes, st.struck = held.Running, held.Attempts, held.Strikes, held.Struck
	st.failures, st.tolerated = held.Failures, slices.Clone(held.Tolerated)
	st.faults, st.counted = map[int]*Fault{}, map[tracker.AttemptID]bool{}
	for _, fault := range held.Faults {
		st.faults[fault.Partition] = &fault
	}
	for _, id := range held.Counted {
		st.counted[id] = true
	}
	return nil
}

func (s *Scheduler) restoreJob(saved *SavedJob) error {
	j := s.newJob(saved.ID, saved.Record)
	j.reason = saved.Reason
	if err := j.graph.add(saved.Datasets); err != nil {
		return err
	}
	for _, sh := range saved.Holds {
		st := s.stages[sh.Stage]
		if st == nil || st.lineage.cut == nil || slices.ContainsFunc(st.parents, func(p *stage) bool { return j.holdOn[p.key] == nil }) {
			return fmt.Errorf("stage %s or one of its parents is missing", sh.Stage)
		}
		h := s.newHold(j, st)
		h.state, h.ran, h.stored = sh.State, sh.Ran, sh.Stored
		j.collected += st.outputs.PayloadBytes()
		if st.kind == PlanTask {
			j.planner = h
			s.aim(h, true)
		}
	}
	for _, g := range saved.Goals {
		key := g.Dataset
		if g.Kind == Commit {
			key = commitPrefix + key
		}
		h := j.holdOn[key]
		if h == nil {
			return fmt.Errorf("goal %s is missing", key)
		}
		j.goals = append(j.goals, goal{g, h})
		s.aim(h, true)
	}
	return nil
}
