// Package metrics describes an installation to Prometheus.
//
// Counters come from events, and gauges from the scheduler at each scrape. No
// label holds a job, a step or a worker, so series do not grow with use.
package metrics

import (
	"context"
	"net"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/serve"
)

// DefaultAddress is where metrics are served unless told otherwise.
const DefaultAddress = "127.0.0.1:4041"

// Serve answers GET /metrics until ctx ends, and closes ln.
func Serve(ctx context.Context, b *bus.Bus, ln net.Listener, o listener.Options) error {
	registry := prometheus.NewRegistry()
	hub := listener.New(b, o, newCounters(promauto.With(registry)))
	registry.MustRegister(&gauges{bus: b, hub: hub, name: o.Name})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	return serve.Beside(ctx, hub.Run, ln, mux)
}

// other is the label of a value that this release does not know.
const other = "other"

// family is a counter with one label of known values. Each is there from the
// start, so that a rate sees its first increase.
type family struct {
	values   []string
	counters []prometheus.Counter
}

func newFamily[T ~string](f promauto.Factory, name, help, label string, values ...T) family {
	vec := f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	var fam family
	for _, v := range values {
		fam.values, fam.counters = append(fam.values, string(v)), append(fam.counters, vec.WithLabelValues(string(v)))
	}
	return fam
}

// add counts under a value, or under the last one if it is not known.
func (f family) add(value string, n int64) {
	i := slices.Index(f.values, value)
	if i < 0 {
		i = len(f.values) - 1
	}
	f.counters[i].Add(float64(max(n, 0)))
}

// counters is the listener.
type counters struct {
	jobsStarted, spilled                 prometheus.Counter
	jobs, stages, tasksStarted, tasks    family
	rows, bytes, shuffle, cluster        family
	jobSeconds, runSeconds, queueSeconds prometheus.Histogram
}

func newCounters(f promauto.Factory) *counters {
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	seconds := func(name, help string) prometheus.Histogram { // a millisecond to over four hours
		return f.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 13)})
	}
	return &counters{
		jobsStarted: counter("sluice_jobs_started_total", "Jobs that have started."),
		jobs:        newFamily(f, "sluice_jobs_ended_total", "Jobs that have ended.", "outcome", dag.Succeeded, dag.Failed, dag.Cancelled, other),
		stages: newFamily(f, "sluice_stages_ended_total", "Stage attempts that have ended or were skipped, once for each job that needed them.",
			"outcome", dag.Succeeded, dag.Failed, dag.Cancelled, dag.Skipped, other),
		tasksStarted: newFamily(f, "sluice_tasks_started_total", "Task attempts that have started.",
			"locality", dag.OnWorker, dag.OnHost, dag.OnRack, dag.Anywhere, dag.NoPreference, other),
		tasks: newFamily(f, "sluice_tasks_ended_total", "Task attempts that have ended.",
			"outcome", dag.TaskSucceeded, dag.TaskFailed, dag.TaskFetchFailed, dag.TaskKilled, dag.TaskLost, dag.TaskSuperseded, other),
		rows:    newFamily(f, "sluice_task_rows_total", "Rows that tasks have read and produced.", "direction", "in", "out"),
		bytes:   newFamily(f, "sluice_task_bytes_total", "Bytes that tasks have read and produced.", "direction", "in", "out"),
		shuffle: newFamily(f, "sluice_shuffle_read_bytes_total", "Shuffle bytes read from the task's own host, or over NATS.", "source", "local", "remote"),
		spilled: counter("sluice_spill_bytes_total", "Bytes that tasks have spilled to disk."),
		cluster: newFamily(f, "sluice_cluster_changes_total", "Changes of workers and of the leader.",
			"type", bus.WorkerAdded, bus.WorkerRemoved, bus.EventType(dag.WorkerExcluded), bus.LeaderChanged),
		jobSeconds:   seconds("sluice_job_duration_seconds", "Time from a job's submission to its end."),
		runSeconds:   seconds("sluice_task_run_seconds", "Time that task attempts ran."),
		queueSeconds: seconds("sluice_task_queue_seconds", "Time that task attempts waited on their worker."),
	}
}

func (c *counters) OnEvent(_ context.Context, e listener.Event) error {
	switch e.Type {
	case bus.JobStarted:
		c.jobsStarted.Inc()
	case bus.JobEnded:
		if c.jobs.add(e.Outcome, 1); !e.Submitted.IsZero() {
			c.jobSeconds.Observe(max(0, e.Time.Sub(e.Submitted)).Seconds())
		}
	case bus.StageCompleted:
		c.stages.add(e.Outcome, 1)
	case bus.StageSkipped:
		c.stages.add(string(dag.Skipped), 1)
	case bus.TaskStarted:
		c.tasksStarted.add(string(e.Locality), 1)
	case bus.TaskEnded:
		// An attempt that was lost has no measurements, which is not the same as zeros.
		if c.tasks.add(e.Outcome, 1); e.Metrics != nil && *e.Metrics != (dag.Metrics{}) {
			c.measure(e.Metrics)
		}
	case bus.WorkerAdded, bus.WorkerRemoved, bus.EventType(dag.WorkerExcluded), bus.LeaderChanged:
		c.cluster.add(string(e.Type), 1)
	default:
	}
	return nil
}

func (c *counters) measure(m *dag.Metrics) {
	c.runSeconds.Observe(m.Run.Seconds())
	c.queueSeconds.Observe(m.Queued.Seconds())
	c.rows.add("in", m.RowsIn)
	c.rows.add("out", m.RowsOut)
	c.bytes.add("in", m.BytesIn)
	c.bytes.add("out", m.BytesOut)
	c.shuffle.add("local", m.ShuffleLocal)
	c.shuffle.add("remote", m.ShuffleRemote)
	c.spilled.Add(float64(max(m.Spilled, 0)))
}
