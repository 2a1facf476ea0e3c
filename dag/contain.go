package dag

import (
	"fmt"
	"runtime/debug"
)

// concern is what a piece of work is about.
type concern interface {
	// quarantine keeps the subject of a panic from causing more, and gives the
	// jobs that must fail for it.
	quarantine() []*job
}

func (j *job) quarantine() []*job  { return []*job{j} }
func (h *hold) quarantine() []*job { return []*job{h.job} }

// quarantine accepts a nil stage, for work that concerns no known job.
func (st *stage) quarantine() []*job {
	if st == nil {
		return nil
	}
	st.broken = true
	jobs := make([]*job, len(st.holds))
	for i, h := range st.holds {
		jobs[i] = h.job
	}
	return jobs
}

// contain is deferred around each piece of work, and turns a panic into the
// failure of the jobs concerned. The failure goes through the log, since a later
// leader may not meet the same panic.
func (s *Scheduler) contain(subject concern) {
	cause := recover()
	if cause == nil {
		return
	}
	reason := fmt.Sprint("internal error in the scheduler: ", cause)
	remark := Remark{Kind: InternalError, Reason: reason + "\n" + string(debug.Stack())}
	for _, j := range subject.quarantine() {
		remark.Job = j.id
		s.requestAbort(j, reason, true)
	}
	s.emit(remark)
}
