package dag

import (
	"strings"
	"time"
)

const (
	precedentLife = 10 * time.Second
	maxPrecedents = 1024
)

// precedent is the latest pace of the stages that have the same steps, in jobs of the
// same name. It stands in for a stage's own until that has been timed: otherwise each
// task of a burst of small jobs would wait for a round trip through the log.
type precedent struct {
	mean time.Duration
	at   time.Time
}

func (s *Scheduler) precedentFor(st *stage) *precedent {
	if st.errand() || st.owner().Name == "" {
		return &precedent{}
	}
	key := st.owner().Name + "\n" + strings.Join(st.info.Steps, "\n")
	p := s.precedents[key]
	if p == nil || s.now.Sub(p.at) > precedentLife {
		if s.precedents == nil || len(s.precedents) == maxPrecedents {
			s.precedents = map[string]*precedent{}
		}
		p = &precedent{at: s.now}
		s.precedents[key] = p
	}
	return p
}
