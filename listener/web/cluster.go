package web

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
)

const maxActivity = 100

// activity is a listener that keeps the latest events that concern the workers
// and the leader, and the gaps among them.
type activity struct {
	// wanted closes, by want, when somebody first asks.
	wanted chan struct{}
	want   func()

	mu     sync.Mutex
	events []bus.Event
}

func newActivity() *activity {
	wanted := make(chan struct{})
	return &activity{wanted: wanted, want: sync.OnceFunc(func() { close(wanted) })}
}

// collect runs a hub. One without a name reads the whole stream, so it waits until
// that is of use.
func (a *activity) collect(ctx context.Context, b *bus.Bus, o listener.Options) error {
	if o.Name != "" {
		a.want()
	}
	select {
	case <-a.wanted:
		return listener.New(b, o, a).Run(ctx)
	case <-ctx.Done():
		return nil
	}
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
	a.want()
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
	Activity  []bus.Event  `json:"activity,omitzero"`
}

func (s *server) cluster(r *http.Request) (clusterPage, error) {
	page, err := s.scheduler(r)
	page.Activity = s.activity.newestFirst()
	return page, err
}

func (s *server) scheduler(r *http.Request) (clusterPage, error) {
	page := clusterPage{Now: time.Now().UTC()}
	if cluster, err := s.bus.Cluster(r.Context()); err != nil {
		page.Problem = explain(err)
	} else {
		cluster.Workers = append([]bus.WorkerInfo{}, cluster.Workers...)
		page.Scheduler = &cluster
	}
	return page, nil
}
