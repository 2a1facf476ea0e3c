package metrics

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
)

const (
	scrapeTimeout = 4 * time.Second
	// maxListeners bounds the names that label a listener's series.
	maxListeners = 100
	// ownName labels this listener if it has no name. No other's can be this.
	ownName = "(metrics)"
)

// gauges asks NATS and the scheduler at each scrape. What does not answer is left
// out, so that it cannot be mistaken for a zero.
type gauges struct {
	bus  *bus.Bus
	hub  *listener.Hub
	name string
}

// Describe describes nothing, as a collector whose series come and go does.
func (*gauges) Describe(chan<- *prometheus.Desc) {}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	g.collectScheduler(ctx, out)
	g.collectListeners(ctx, out)
}

// scrape takes the samples of one scrape.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.CounterValue, value)
}

func (g *gauges) collectScheduler(ctx context.Context, out scrape) {
	const upHelp = "Whether a scheduler answered."
	c, err := g.bus.Cluster(ctx)
	if err != nil {
		out.gauge("sluice_scheduler_up", upHelp, 0, nil)
		return
	}
	out.gauge("sluice_scheduler_up", upHelp, 1, nil)
	out.gauge("sluice_jobs_active", "Jobs that are queued or running.", float64(c.Jobs), nil)
	out.gauge("sluice_stages_active", "Stages that are under way.", float64(c.Stages), nil)
	out.gauge("sluice_tasks_pending", "Tasks that no worker has yet.", float64(c.Pending), nil)
	out.gauge("sluice_tasks_running", "Tasks that a worker has.", float64(c.Running), nil)
	out.gauge("sluice_scheduler_backlog", "Facts that are stored but not yet handled.", float64(c.Backlog), nil)
	out <- prometheus.MustNewConstSummary(
		prometheus.NewDesc("sluice_scheduler_event_seconds", "Time that the scheduler spent on the facts and ticks of its term.", nil, nil),
		c.Handled, c.BusySeconds, nil)

	states := map[string]int{"ready": 0, "draining": 0, "excluded": 0}
	var slots, stored int64
	for _, w := range c.Workers {
		if _, known := states[w.State]; known {
			states[w.State]++
		}
		slots, stored = slots+int64(w.Slots), stored+w.Disk
	}
	for state, n := range states {
		out.gauge("sluice_workers", "Workers that the scheduler knows.", float64(n), prometheus.Labels{"state": state})
	}
	out.gauge("sluice_slots", "Slots of all workers.", float64(slots), nil)
	out.gauge("sluice_block_bytes", "Size of the blocks that workers hold.", float64(stored), nil)
}

func (g *gauges) collectListeners(ctx context.Context, out scrape) {
	own := g.hub.Stats()
	out.gauge("sluice_listener_buffered_events", "Events in this listener's buffer.", float64(own.Buffered), nil)
	records, err := g.bus.Listeners(ctx)
	if err != nil {
		return
	}
	last, err := g.bus.LastEvent(ctx)
	if err != nil {
		return
	}
	if g.name == "" {
		records[ownName] = bus.ListenerRecord{Position: own.Position, Dropped: own.Dropped}
	}
	names := slices.Sorted(maps.Keys(records))
	for _, name := range names[:min(len(names), maxListeners)] {
		r, labels := records[name], prometheus.Labels{"listener": name}
		out.gauge("sluice_listener_lag_events", "Events stored that a listener has not dealt with.", float64(last.Seq-min(r.Position.Seq, last.Seq)), labels)
		out.counter("sluice_listener_dropped_events_total", "Events that a listener dropped, or that expired before it read them.", float64(r.Dropped), labels)
	}
}
