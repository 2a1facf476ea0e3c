package metrics_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/eventtest"
	"github.com/sluice/sluice/listener/metrics"
)

// start serves metrics, and gives a function that scrapes them once they account
// for every event.
func start(t *testing.T, leader *eventtest.Leader) (scrape func() string) {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	eventtest.Background(t, func(ctx context.Context) error { return metrics.Serve(ctx, leader.Bus, ln, listener.Options{}) })
	get := func() string {
		response, err := http.Get(fmt.Sprintf("http://%s/metrics", ln.Addr()))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response.Status, string(body), err)
		}
		return string(body)
	}
	return func() string {
		eventtest.Await(t, "no lag", func() bool { return strings.Contains(get(), `sluice_listener_lag_events{listener="(metrics)"} 0`) })
		return get()
	}
}

func expect(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestEventsAreCountedUnderBoundedLabels(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	scrape := start(t, leader)
	before := strings.Count(scrape(), "\n")
	now := time.Now()
	leader.PostTasks(100)
	leader.Post(
		bus.Event{Type: bus.TaskEnded, Outcome: "lost", Metrics: &dag.Metrics{}},
		bus.Event{Type: bus.TaskEnded, Outcome: "from a later release", Metrics: &dag.Metrics{ShuffleRemote: 512, Spilled: 64}},
		bus.Event{Type: bus.TaskStarted, Locality: dag.OnHost},
		bus.Event{Type: bus.StageSkipped},
		bus.Event{Type: bus.JobEnded, Outcome: "failed", Time: now, Submitted: now.Add(-3 * time.Second)},
	)
	text := scrape()
	expect(t, text,
		`sluice_tasks_ended_total{outcome="succeeded"} 100`, `sluice_tasks_ended_total{outcome="other"} 1`, `sluice_task_run_seconds_count 101`,
		`sluice_task_rows_total{direction="in"} 100000`, `sluice_shuffle_read_bytes_total{source="remote"} 512`, `sluice_spill_bytes_total 64`,
		`sluice_tasks_started_total{locality="host"} 1`, `sluice_stages_ended_total{outcome="skipped"} 1`,
		`sluice_jobs_ended_total{outcome="failed"} 1`, `sluice_job_duration_seconds_sum 3`, `sluice_scheduler_up 0`)
	if after := strings.Count(text, "\n"); after != before {
		t.Errorf("the lines grew from %d to %d", before, after)
	}
}

func TestTheSchedulerAndOtherListenersAreReported(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	runOnce := func() {
		hub := listener.New(leader.Bus, listener.Options{Name: "audit"})
		hub.Finish()
		if err := hub.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	runOnce()
	leader.PostTasks(5)
	leader.Expire()
	leader.PostTasks(1)
	runOnce()
	leader.PostTasks(30)
	if _, err := leader.Bus.Conn.Subscribe(leader.Bus.Names.Cluster(), func(m *nats.Msg) {
		_ = m.Respond([]byte(`{"pending_tasks":7,"handled":4,"busy_seconds":0.5,"workers":[{"state":"ready","slots":2},{"state":"draining","slots":1}]}`))
	}); err != nil {
		t.Fatal(err)
	}
	text := start(t, leader)()
	expect(t, text,
		`sluice_scheduler_up 1`, `sluice_tasks_pending 7`, `sluice_scheduler_event_seconds_sum 0.5`, `sluice_scheduler_event_seconds_count 4`,
		`sluice_workers{state="draining"} 1`, `sluice_slots 3`,
		`sluice_listener_lag_events{listener="audit"} 30`, `sluice_listener_dropped_events_total{listener="audit"} 5`)
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}
