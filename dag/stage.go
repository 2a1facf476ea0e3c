package dag

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/tracker"
)

// stage is a set of tasks and their outputs. It exists while a job holds it,
// while it has outputs for later jobs, or while a child exists: that child's
// outputs are valid only for as long as reruns of this stage match the
// identities in its table.
//
// Plan and commit tasks are errands: stages of one partition that users do not see.
type stage struct {
	key  tracker.Key
	kind TaskKind
	// serial orders stages by age. The id of an errand is zero.
	serial, id int
	// private marks an errand or a Collect or Commit goal, which belongs to one job.
	private bool
	outputs *tracker.Table
	// parents and children are ordered by serial, and holds by job. A job that
	// holds a stage holds its parents too.
	parents, children []*stage
	holds             []*hold
	// definition is that of the job that took the stage up. An idle stage has none.
	definition
	progress

	// complete is what the table said when the state last settled. missing counts
	// the parents that were not complete, and needers the holds that were wanting.
	complete         bool
	missing, needers int
	// setback and doom are reasons, found while applying the fact in hand, to
	// end the stage's attempt and to abort the stage.
	setback, doom string

	placement
	retention retention
}

type definition struct {
	lineage lineage
	info    StageInfo
	policy  Policy
}

// progress is what facts have said about a stage, beside its outputs.
type progress struct {
	generation uint64
	// touched says that a task of this generation may have run, or that outputs
	// depend on the parents' identities. The parents are then touched too.
	touched bool
	// attempts counts submissions; running says that the latest is still on.
	attempts int
	running  bool
	// strikes counts failed attempts since the last success. struck is the value
	// of attempts at the latest, so that no attempt counts twice.
	strikes, struck int
	// faults holds the counted failures of each unfinished partition, and
	// counted the attempts behind them, so that a repeated report adds none.
	faults    map[int]*Fault
	counted   map[tracker.AttemptID]bool
	failures  int
	tolerated []FailedTask
	metrics   Metrics
	// idleSince is the Seq at which the last job let go.
	idleSince uint64
}

func (st *stage) compare(other *stage) int { return cmp.Compare(st.serial, other.serial) }
func (st *stage) held() bool               { return len(st.holds) > 0 }
func (st *stage) errand() bool             { return st.kind != StageTask }
func (st *stage) attempt() int             { return max(st.attempts-1, 0) }
func (st *stage) program() []byte          { return st.lineage.cut.end().Program }

// sealed reports whether the stage is a goal whose commit has begun.
func (st *stage) sealed() bool {
	return st.private && len(st.children) > 0 && st.children[0].touched
}

// owner is the oldest job that needs the stage, or else that holds it.
func (st *stage) owner() *job {
	for _, h := range st.holds {
		if h.wanting {
			return h.job
		}
	}
	return st.holds[0].job
}

// needing lists the jobs that need the stage computed.
func (st *stage) needing() []*job {
	var jobs []*job
	for _, h := range st.holds {
		if h.wanting {
			jobs = append(jobs, h.job)
		}
	}
	return jobs
}

// takeUp defines a stage that no job holds. Its parents must exist. Outputs
// from an earlier job stay, if they were computed in the same way.
func (s *Scheduler) takeUp(c cut, kind TaskKind, private bool) *stage {
	end := c.end()
	var parents []*stage
	for _, key := range c.parents() {
		parents = append(parents, s.stages[key])
	}
	slices.SortFunc(parents, (*stage).compare)

	st := s.stages[end.Key]
	if st == nil {
		st = s.newStage(end.Key, kind)
	}
	s.unpark(st)
	if st.outputs == nil || private || st.outputs.Partitions() != end.Partitions || !slices.Equal(parents, st.parents) {
		s.rollBack([]*stage{st}, "its definition changed")
		st.outputs = s.tracker.Table(st.key, end.Partitions)
		s.setParents(st, parents)
		s.setComplete(st, st.outputs.Complete())
	}
	st.private, st.generation, st.idleSince = private, s.seq, 0
	st.define(c)
	return st
}

func (s *Scheduler) newStage(key tracker.Key, kind TaskKind) *stage {
	s.lastSerial++
	st := &stage{key: key, kind: kind, serial: s.lastSerial}
	if !st.errand() {
		s.lastID++
		st.id = s.lastID
	}
	s.stages[key] = st
	return st
}

func (st *stage) define(c cut) {
	info := StageInfo{ID: st.id, Steps: c.steps(), Parents: make([]int, len(st.parents)), Tasks: c.end().Partitions}
	for i, parent := range st.parents {
		info.Parents[i] = parent.id
	}
	st.definition = definition{lineage: newLineage(c), info: info, policy: c.policy()}
}

func (s *Scheduler) setParents(st *stage, parents []*stage) {
	for _, parent := range st.parents {
		parent.children = deleteSorted(parent.children, st, (*stage).compare)
		s.unsettled.disused.add(parent)
	}
	st.parents, st.missing = parents, 0
	for _, parent := range parents {
		parent.children = insertSorted(parent.children, st, (*stage).compare)
		if !parent.complete {
			st.missing++
		}
	}
}

// hold is one job's claim on a stage. It keeps the stage's outputs until the
// job ends, whether or not the job needs them at present.
type hold struct {
	job     *job
	stage   *stage
	parents []*hold
	// state is the stage's, as this job sees it. ran says that the job has been
	// told of an attempt, and stored that the stage has been a Store goal.
	state       State
	ran, stored bool
	// goals counts the job's current goals that are this stage. demand adds the
	// wanting holds of its children. A hold is wanting while it is in demand and
	// its stage is incomplete.
	goals, demand int
	wanting       bool
}

func (h *hold) compare(other *hold) int {
	return cmp.Or(h.stage.compare(other.stage), h.job.compare(other.job))
}

// newHold needs the job to hold the stage's parents already.
func (s *Scheduler) newHold(j *job, st *stage) *hold {
	h := &hold{job: j, stage: st, state: Waiting}
	for _, parent := range st.parents {
		h.parents = append(h.parents, j.holdOn[parent.key])
	}
	if !st.held() && !st.errand() {
		s.heldStages++
	}
	st.holds = insertSorted(st.holds, h, (*hold).compare)
	j.holdOn[st.key] = h
	if st.kind != PlanTask {
		j.holds = append(j.holds, h)
		j.tasks += st.outputs.Partitions()
	}
	s.unsettled.retiring.add(h)
	return h
}

// hold makes a job hold a defined stage and its ancestors, parents first.
func (s *Scheduler) hold(j *job, st *stage) *hold {
	for todo := []*stage{st}; len(todo) > 0; {
		n := len(todo)
		top := todo[n-1]
		if j.holdOn[top.key] == nil {
			for _, parent := range slices.Backward(top.parents) {
				if j.holdOn[parent.key] == nil {
					todo = append(todo, parent)
				}
			}
			if len(todo) > n {
				continue
			}
			s.newHold(j, top)
		}
		todo = todo[:n-1]
	}
	return j.holdOn[st.key]
}

// release ends a hold that is not wanting. Its children's must have gone first.
func (s *Scheduler) release(h *hold, succeeded bool) {
	st := h.stage
	st.holds = deleteSorted(st.holds, h, (*hold).compare)
	delete(h.job.holdOn, st.key)
	if st.held() {
		return
	}
	if !st.errand() {
		s.heldStages--
	}
	if st.private || (succeeded && !st.lineage.cut.end().Reusable) {
		s.dropOutputs(st)
	}
	s.forgetTolerated(st)
	s.halt(st)
	st.definition, st.tries, st.broken = definition{}, nil, false
	st.progress = progress{generation: st.generation, touched: st.touched, metrics: st.metrics, idleSince: s.seq}
	s.park(st)
}

// forgetTolerated makes the next job try again the partitions that were given
// up on, and recompute whatever was made without them.
func (s *Scheduler) forgetTolerated(st *stage) {
	if len(st.tolerated) == 0 {
		return
	}
	for _, t := range st.tolerated {
		st.outputs.Forget(t.Partition)
	}
	s.unsettled.tables.add(st)
	s.rollBack(st.children, "it was computed without some failed partitions")
}

func (m *Metrics) add(other *Metrics) {
	m.Queued += other.Queued
	m.Run += other.Run
	m.RowsIn += other.RowsIn
	m.BytesIn += other.BytesIn
	m.RowsOut += other.RowsOut
	m.BytesOut += other.BytesOut
	m.ShuffleLocal += other.ShuffleLocal
	m.ShuffleRemote += other.ShuffleRemote
	m.ShuffleInline += other.ShuffleInline
	m.Spilled += other.Spilled
}
