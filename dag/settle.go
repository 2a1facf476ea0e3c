package dag

import "fmt"

// unsettled lists what the fact in hand has disturbed. It is empty between events.
type unsettled struct {
	// tables may have become complete or incomplete.
	tables agenda[*stage]
	// demands may have begun or ceased to be wanting.
	demands []*hold
	// closing may have an attempt to end, and opening one to begin.
	closing, opening agenda[*stage]
	// retiring may no longer be waited for, and joining may have found their
	// stage under way.
	retiring, joining agenda[*hold]
	// jobs may have reached the end of a round.
	jobs agenda[*job]
	// disused may have no more reason to exist.
	disused agenda[*stage]
}

// settle works out the consequences of a fact. A later case runs only when the
// earlier ones have nothing to do, so nothing starts (a commit least of all)
// for a job that the same fact ends.
func (s *Scheduler) settle() {
	u := &s.unsettled
	for {
		switch {
		case len(u.tables) > 0:
			each(s, u.tables.take(), (*Scheduler).noteTable)
		case len(u.demands) > 0:
			h := u.demands[len(u.demands)-1]
			u.demands[len(u.demands)-1] = nil
			u.demands = u.demands[:len(u.demands)-1]
			s.noteDemand(h)
		case len(u.closing) > 0:
			each(s, u.closing.take(), (*Scheduler).close)
		case len(u.retiring) > 0:
			each(s, u.retiring.take(), (*Scheduler).retire)
		case len(u.jobs) > 0:
			each(s, u.jobs.take(), (*Scheduler).advance)
		case len(u.opening) > 0:
			each(s, u.opening.take(), (*Scheduler).open)
		case len(u.joining) > 0:
			each(s, u.joining.take(), (*Scheduler).join)
		case len(u.disused) > 0:
			each(s, u.disused.take(), (*Scheduler).prune)
		default:
			return
		}
	}
}

// each handles items one by one, so that a panic harms only the item's own jobs.
func each[T concern](s *Scheduler, items []T, handle func(*Scheduler, T)) {
	for _, item := range items {
		func() {
			defer s.contain(item)
			handle(s, item)
		}()
	}
}

func (s *Scheduler) noteTable(st *stage) {
	s.setComplete(st, st.outputs.Complete())
	s.changed(st)
}

func (s *Scheduler) setComplete(st *stage, complete bool) {
	if st.complete == complete {
		return
	}
	st.complete = complete
	for _, child := range st.children {
		child.missing -= step(complete)
		if child.needers > 0 {
			s.reconsider(child)
		}
	}
	for _, h := range st.holds {
		s.unsettled.demands = append(s.unsettled.demands, h)
		if h.goals > 0 {
			h.job.unreached -= h.goals * step(complete)
			s.unsettled.jobs.add(h.job)
		}
	}
}

func (s *Scheduler) reconsider(st *stage) {
	s.unsettled.closing.add(st)
	s.unsettled.opening.add(st)
}

// aim adds a goal to a hold, or takes one away.
func (s *Scheduler) aim(h *hold, on bool) {
	h.goals += step(on)
	if !h.stage.complete {
		h.job.unreached += step(on)
	}
	s.demand(h, on)
	s.unsettled.jobs.add(h.job)
}

func (s *Scheduler) demand(h *hold, more bool) {
	h.demand += step(more)
	s.unsettled.demands = append(s.unsettled.demands, h)
}

func (s *Scheduler) noteDemand(h *hold) {
	wanting := h.demand > 0 && !h.stage.complete
	if wanting == h.wanting {
		return
	}
	h.wanting = wanting
	h.stage.needers += step(wanting)
	for _, parent := range h.parents {
		s.demand(parent, wanting)
	}
	s.reconsider(h.stage)
	s.changes.jobs[h.job] = true
	if wanting {
		s.unsettled.joining.add(h)
	} else {
		s.unsettled.retiring.add(h)
	}
}

// close ends the stage's attempt if it has succeeded or cannot go on.
func (s *Scheduler) close(st *stage) {
	setback, doom := st.setback, st.doom
	st.setback, st.doom = "", ""
	switch {
	case st.complete:
		s.endAttempt(st, Succeeded, "", Succeeded)
		s.condemnProven(st)
		s.rest(st)
	case st.needers == 0:
		s.rest(st)
	case doom != "":
		s.endAttempt(st, Failed, doom, Failed)
		for _, h := range st.holds {
			if h.wanting {
				h.state = Failed
				s.stop(h.job, Failed, doom)
			}
		}
		s.rest(st)
	case st.running && (setback != "" || st.missing > 0):
		if setback == "" {
			setback = "some of its input was lost"
		}
		s.endAttempt(st, Failed, setback, Waiting)
		s.pause(st)
	}
}

// rest stops a stage that is finished, aborted or unwanted, and wipes its slate.
func (s *Scheduler) rest(st *stage) {
	st.running, st.strikes, st.faults, st.counted = false, 0, nil, nil
	s.halt(st)
}

func (s *Scheduler) endAttempt(st *stage, outcome State, cause string, next State) {
	if !st.running {
		return
	}
	st.running = false
	for _, h := range st.holds {
		if h.state == Running {
			s.tellCompleted(h, outcome, cause)
			h.state = next
		}
	}
}

// retire tells a job what became of a stage that it does not wait for.
func (s *Scheduler) retire(h *hold) {
	switch {
	case h.wanting || (h.state != Waiting && h.state != Running):
	case h.state == Running:
		s.tellCompleted(h, Cancelled, h.job.reason)
	case h.ran && h.stage.complete:
		// Tasks of a failed attempt, or blocks that turned up, finished the stage.
		s.tellSubmitted(h)
		s.tellCompleted(h, Succeeded, "")
	case h.ran || h.job.closing():
		h.state = Cancelled
	default:
		h.state = Skipped
		if !h.stage.errand() {
			s.emit(StageSkipped{Job: h.job.id, Stage: h.stage.info})
		}
	}
}

// open begins an attempt of a stage that is needed and has all its input.
func (s *Scheduler) open(st *stage) {
	if st.needers > 0 && st.missing == 0 && !st.running {
		st.attempts++
		st.running, st.touched = true, true
		for _, fault := range st.faults {
			fault.Errors = 0
		}
		for _, h := range st.holds {
			s.join(h)
		}
	}
	if st.running {
		s.needsReview(st)
	}
}

func (s *Scheduler) join(h *hold) {
	switch {
	case !h.wanting || h.state == Running:
	case h.stage.running:
		s.tellSubmitted(h)
	default:
		h.state = Waiting
	}
}

func (s *Scheduler) tellSubmitted(h *hold) {
	st := h.stage
	h.state, h.ran = Running, true
	s.changes.jobs[h.job] = true
	if !st.errand() {
		s.emit(StageSubmitted{Job: h.job.id, Stage: st.info, Attempt: st.attempt(), Missing: st.info.Tasks - st.done()})
	}
}

func (s *Scheduler) tellCompleted(h *hold, outcome State, cause string) {
	st := h.stage
	h.state = outcome
	s.changes.jobs[h.job] = true
	if !st.errand() {
		s.emit(StageCompleted{Job: h.job.id, Stage: st.info, Attempt: st.attempt(), State: outcome, Error: cause, Metrics: st.metrics})
	}
}

// strike counts the stage's latest attempt as failed, at most once.
func (s *Scheduler) strike(st *stage, cause string) {
	if st.struck == st.attempts {
		return
	}
	st.struck = st.attempts
	if st.strikes++; st.strikes >= maxStageFailures {
		s.abort(st, fmt.Sprintf("stage %d failed %d times in a row: %s", st.id, st.strikes, cause))
	}
}

// interrupt ends the stage's attempt. Another begins once its input is whole.
func (s *Scheduler) interrupt(st *stage, cause string) {
	if st.setback == "" {
		st.setback = cause
	}
	s.reconsider(st)
}

// abort fails every job that needs the stage.
func (s *Scheduler) abort(st *stage, cause string) {
	if st.doom == "" {
		st.doom = cause
	}
	s.reconsider(st)
}
