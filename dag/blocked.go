package dag

import "time"

const (
	// maxBlocked is the number of stages that are tried again at every tick after
	// they have turned down all vacancies.
	maxBlocked = 16
	// The others rest for restPerStage each, which caps the share of time spent
	// on them however many they are.
	restPerStage = 20 * time.Microsecond
	minRest      = time.Millisecond
)

// bench holds blocked stages, in order of priority, so that a tick's cost does
// not grow with their number.
type bench struct {
	list[*stage]
	until time.Time
	// blocked counts the blocked stages that the last tick left in the queues.
	blocked int
}

// setAside puts the first of the blocked runs back in their queues, and benches the rest.
func (s *Scheduler) setAside(blocked []*run) {
	b := &s.bench
	b.blocked = max(b.blocked, min(len(blocked), maxBlocked))
	wasEmpty := b.len == 0
	for i, r := range blocked {
		switch {
		case r.pending == 0 || r.stage.broken:
		case i < maxBlocked:
			s.enqueue(r)
		default:
			b.push(&r.waitLink, r.stage)
		}
	}
	if wasEmpty {
		b.until = s.now.Add(max(time.Duration(b.len)*restPerStage, minRest))
	}
}

// callBack returns all benched stages to the queues when their rest is over, and
// until then as many as have ceased to be blocked.
func (s *Scheduler) callBack() {
	b := &s.bench
	n := maxBlocked - b.blocked
	if !s.now.Before(b.until) {
		n = b.len
	}
	for b.blocked = 0; n > 0 && b.len > 0; n-- {
		r := b.front.item.run
		s.dequeue(r)
		s.enqueue(r)
	}
}
