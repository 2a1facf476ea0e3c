package dag

import (
	"fmt"

	"github.com/sluice/sluice/tracker"
)

// Fault is the record of one partition's counted failures.
type Fault struct {
	Partition int
	// Errors counts failures within the stage's attempt. Crashes counts the
	// workers that died under the task in any attempt, because a crash that takes
	// the stage's input with it ends the attempt.
	Errors, Crashes int
	// Tries is one more than the highest Number that failed.
	Tries int
}

// verdict is what a report did to the hard state.
type verdict uint8

const (
	ignored verdict = iota
	repeated
	accepted
	counted
	tolerated
)

func (s *Scheduler) completed(from tracker.WorkerID, c *Completion) {
	st, w := s.stages[c.Stage], s.workers[from]
	defer s.contain(st)
	var a *attempt
	if w != nil {
		a = s.reported(w, st, c.TaskRef)
	}
	v := s.judge(st, w, c)
	if v == ignored && c.Failure == nil {
		s.freeOutput(from, c)
	}
	if a != nil {
		s.concluded(a, c, v)
	}
}

func (s *Scheduler) freeOutput(from tracker.WorkerID, c *Completion) {
	if c.Output.Durable {
		from = ""
	}
	if len(c.Output.Pieces) > 0 {
		s.freeBlock(tracker.Location{Block: c.Block(), Worker: from})
	}
}

// awaits reports whether the stage has a use for the attempt's output.
func (st *stage) awaits(t TaskRef) bool {
	return st != nil && st.needers > 0 && st.touched && t.Generation == st.generation &&
		t.Partition >= 0 && t.Partition < st.info.Tasks && !st.outputs.Has(t.Partition)
}

func (s *Scheduler) judge(st *stage, w *worker, c *Completion) verdict {
	switch {
	case st == nil:
		return ignored
	case st.outputs.Knows(c.Block()) || (c.Failure != nil && st.counted[c.Attempt]):
		return repeated
	case w == nil || !st.awaits(c.TaskRef):
		return ignored
	case c.Failure == nil:
		return s.succeeded(st, w, c)
	case c.StageAttempt != st.attempt():
		return ignored
	}
	return s.failed(st, c)
}

func (s *Scheduler) succeeded(st *stage, w *worker, c *Completion) verdict {
	out := c.Output
	switch {
	case st.kind == PlanTask:
		j := st.owner()
		if j.Ending != "" {
			return ignored
		}
		j.plannedOn = w.ID
		s.planned(j, c.Plan)
		return accepted
	case !inBucketOrder(out.Pieces):
		s.abort(st, fmt.Sprintf("partition %d of stage %d reported buckets out of order or out of range", c.Partition, st.id))
		return ignored
	case st.private:
		j := st.owner()
		if j.collected+len(out.Payload) > maxCollected && !st.errand() {
			s.abort(st, fmt.Sprintf("the job collects more than %d MiB of rows: end it with `write` or `limit`", maxCollected>>20))
			return ignored
		}
		j.collected += len(out.Payload)
		s.freeOutput(w.ID, c)
		out = tracker.Output{Payload: out.Payload}
	default:
		out.Payload = nil
	}
	if st.outputs.Status(c.Partition) == tracker.Unknown {
		st.metrics.add(&c.Metrics)
	}
	st.ranOn = w.ID
	s.register(st, c.TaskRef, w.ID, out)
	return accepted
}

func inBucketOrder(pieces []tracker.Piece) bool {
	last := -1
	for _, piece := range pieces {
		if piece.Bucket <= last {
			return false
		}
		last = piece.Bucket
	}
	return last < MaxPartitions
}

func (s *Scheduler) register(st *stage, t TaskRef, on tracker.WorkerID, out tracker.Output) {
	delete(st.faults, t.Partition)
	if st.outputs.Put(t.Partition, t.Attempt, on, out) {
		s.rollBack(st.children, fmt.Sprintf("a rerun of stage %d gave different rows", st.id))
	}
	s.changed(st)
	if st.outputs.Complete() {
		s.unsettled.tables.add(st)
	}
}

func (s *Scheduler) failed(st *stage, c *Completion) verdict {
	f := c.Failure
	switch {
	case f.Kind == Killed || f.Kind == Returned:
	case f.Kind == FetchFailed && f.Missing != nil:
		s.fetchFailed(st, f)
	case !st.running:
	case f.Kind == Replan && !st.errand():
		s.replan(st, f)
	case f.Kind == Fatal || f.Kind == Replan:
		s.count(st, c.TaskRef)
		s.abort(st, f.cause())
		return counted
	default:
		return s.errored(st, c)
	}
	return ignored
}

func (f *Failure) cause() string {
	if f.Message == "" {
		return "a task failed and gave no reason"
	}
	return f.Message
}

func (s *Scheduler) errored(st *stage, c *Completion) verdict {
	fault := s.count(st, c.TaskRef)
	fault.Errors++
	switch {
	case !st.exhausted(fault):
	case c.Failure.Tolerable && !st.errand():
		listed := FailedTask{Stage: st.id, Partition: c.Partition}
		if len(st.tolerated) < MaxListedFailures {
			listed.Error = c.Failure.cause()
		}
		st.tolerated = append(st.tolerated, listed)
		s.register(st, c.TaskRef, "", tracker.Output{})
		return tolerated
	default:
		s.giveUp(st, fault, c.Failure.cause())
	}
	return counted
}

// blame counts a worker's crash against an attempt that was running on it.
func (s *Scheduler) blame(t TaskRef, cause string) {
	st := s.stages[t.Stage]
	if !st.awaits(t) || st.counted[t.Attempt] {
		return
	}
	fault := s.count(st, t)
	if fault.Crashes++; st.exhausted(fault) {
		s.giveUp(st, fault, cause)
	}
}

func (s *Scheduler) count(st *stage, t TaskRef) *Fault {
	if st.faults == nil {
		st.faults, st.counted = map[int]*Fault{}, map[tracker.AttemptID]bool{}
	}
	fault := st.faults[t.Partition]
	if fault == nil {
		fault = &Fault{Partition: t.Partition}
		st.faults[t.Partition] = fault
	}
	fault.Tries = max(fault.Tries, t.Number+1)
	st.counted[t.Attempt] = true
	st.failures++
	s.changed(st)
	return fault
}

func (st *stage) exhausted(f *Fault) bool { return f.Errors+f.Crashes >= st.policy.MaxFailures }

func (s *Scheduler) giveUp(st *stage, f *Fault, cause string) {
	task := fmt.Sprintf("partition %d of stage %d", f.Partition, st.id)
	switch st.kind {
	case PlanTask:
		task = "planning"
	case CommitTask:
		task = "the commit"
	case StageTask:
	}
	times := "once"
	if n := f.Errors + f.Crashes; n > 1 {
		times = fmt.Sprintf("%d times", n)
	}
	s.abort(st, fmt.Sprintf("%s failed %s: %s", task, times, cause))
}
