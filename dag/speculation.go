package dag

import (
	"slices"
	"time"
)

const (
	speculationInterval = 100 * time.Millisecond
	// Once speculationQuantile of a stage's tasks have succeeded, one that has
	// run for speculationFactor medians, and at least minStraggle, is copied.
	speculationQuantile = 0.75
	speculationFactor   = 3
	minStraggle         = 500 * time.Millisecond
	// A task that may still be reading at normalRate of the stage's speed is
	// large rather than slow, and gets twice as long.
	normalRate = 0.75
)

// speculation lists the stages that are watched for slow tasks.
type speculation struct {
	watched list[*stage]
	due     time.Time
}

func (s *Scheduler) considerSpeculation(st *stage) {
	r := st.run
	if !s.config.Speculation || st.policy.NoSpeculation || st.errand() || !r.filled || r.speculation.list != nil {
		return
	}
	if r.pace.samples > 0 || (len(r.tasks) == 1 && s.config.SpeculateAfter > 0) {
		s.speculation.watched.push(&r.speculation, st)
	}
}

// speculate gives the slots that ordinary tasks left empty to copies of slow ones.
func (s *Scheduler) speculate() {
	sp := &s.speculation
	if sp.watched.len == 0 || s.free.len == 0 {
		return
	}
	if !s.now.Before(sp.due) {
		sp.due = s.now.Add(speculationInterval)
		each(s, slices.Collect(sp.watched.all()), (*Scheduler).copyStragglers)
	}
	s.wakeBy(sp.due)
}

func (s *Scheduler) copyStragglers(st *stage) {
	r := st.run
	if r.pending > 0 || st.broken {
		return
	}
	var median time.Duration
	if n := len(r.pace.recent); n > 0 {
		median = slices.Sorted(slices.Values(r.pace.recent))[n/2]
	}
	for _, a := range slices.Collect(r.attempts.all()) {
		if !a.started || a.copied || a.speculative {
			continue
		}
		doomed := a.worker.draining() && a.startedAt.Add(median).After(a.worker.deadline)
		if doomed || s.straggles(a, median) {
			s.copy(a, doomed)
		}
	}
}

func (s *Scheduler) straggles(a *attempt, median time.Duration) bool {
	r, age := a.run, s.now.Sub(a.startedAt)
	if len(r.tasks) == 1 {
		return s.config.SpeculateAfter > 0 && age >= s.config.SpeculateAfter
	}
	threshold := max(speculationFactor*median, minStraggle)
	if a.stage.done() < int(speculationQuantile*float64(len(r.tasks))) || age <= threshold {
		return false
	}
	if r.pace.inputBytes > 0 {
		expected := float64(r.pace.total) * float64(a.inputBytes) / float64(r.pace.inputBytes)
		if float64(age)*normalRate <= expected {
			return age > 2*threshold
		}
	}
	return true
}

// copy launches a twin on a host that the task has not tried. If only its worker
// is the trouble, the same host will do.
func (s *Scheduler) copy(a *attempt, sameHost bool) {
	st, p := a.stage, a.Partition
	pin, _ := st.lineage.pin(p)
	for w := range s.free.all() {
		tried := w.Host == a.worker.Host ||
			slices.ContainsFunc(st.run.bars.tasks[p], func(f *worker) bool { return f.Host == w.Host })
		if (tried && !sameHost) || (pin != "" && w.Host != pin) || s.shuns(st, w) ||
			!s.welcomes(st, w, pin != "") || !s.permits(st, p, w, pin != "") {
			continue
		}
		a.copied = true
		s.launch(st, p, w, s.levelOf(st, p, w, pin != ""))
		return
	}
}

// levelOf says how near a worker is to a task's data.
func (s *Scheduler) levelOf(st *stage, p int, w *worker, pinned bool) level {
	if pinned {
		return levelPinned
	}
	places := s.preferred(st, p)
	if len(places) == 0 {
		return levelNone
	}
	best := levelAny
	for _, place := range places {
		for _, at := range s.addressesOf(place) {
			if at.name != "" && at.name == w.nameAt(at.level) {
				best = min(best, at.level)
			}
		}
	}
	return best
}
