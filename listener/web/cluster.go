package web

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
)

const maxActivity = 100

// activity is a listener that keeps the latest events that concern the workers
// and the leader, and the gaps among them.
type activity struct {
	mu     sync.Mutex
	events []bus.Event
}

func (a *activity) OnEvent(_ context.Context, e bus.Event) error {
	if e.Job != 0 || e.Stage != 0 {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.events = append(a.events[max(0, len(a.events)+1-maxActivity):], e)
	return nil
}

func (a *activity) newestFirst() []bus.Event {
	a.mu.Lock()
	defer a.mu.Unlock()
	events := append([]bus.Event{}, a.events...)
	slices.Reverse(events)
	return events
}

type clusterPage struct {
	Now time.Time `json:"now"`
	// Scheduler is nil if none answers, and Problem then says why.
	Scheduler *bus.Cluster `json:"scheduler"`
	Problem   string       `json:"problem,omitempty"`
	Activity  []bus.Event  `json:"activity"`
}

func (s *server) cluster(r *http.Request) (clusterPage, error) {
	page := clusterPage{Now: time.Now().UTC(), Activity: s.activity.newestFirst()}
	if cluster, err := s.bus.Cluster(r.Context()); err != nil {
		page.Problem = explain(err)
	} else {
		cluster.Workers = append([]bus.WorkerInfo{}, cluster.Workers...)
		page.Scheduler = &cluster
	}
	return page, nil
}
