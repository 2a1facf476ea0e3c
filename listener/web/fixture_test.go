package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener/internal/eventtest"
	"github.com/sluice/sluice/listener/web"
)

// markup is text that must never be taken for more.
const markup = `<img src=x onerror="document.title='hacked'"><b>bold</b>`

// site is the UI of an installation whose leader the test plays.
type site struct {
	*eventtest.Leader
	tb  testing.TB
	url string
}

func startSite(tb testing.TB, o web.Options) *site {
	tb.Helper()
	leader := eventtest.Start(tb)
	return &site{Leader: leader, tb: tb, url: serve(tb, leader.Bus, o)}
}

func serve(tb testing.TB, b *bus.Bus, o web.Options) string {
	tb.Helper()
	ln, err := web.Listen("127.0.0.1:0", o.Token)
	if err != nil {
		tb.Fatal(err)
	}
	eventtest.Background(tb, func(ctx context.Context) error { return web.Serve(ctx, b, ln, o) })
	return web.URL(ln, 0)
}

// response is an answer that has been read.
type response struct {
	code   int
	header http.Header
	body   string
}

// request follows no redirect. headers alternates names and values.
func (s *site) request(method, path string, headers ...string) response {
	s.tb.Helper()
	request, err := http.NewRequestWithContext(s.tb.Context(), method, s.url+path, nil)
	if err != nil {
		s.tb.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	answer, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		s.tb.Fatal(err)
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	if err != nil {
		s.tb.Fatal(err)
	}
	return response{answer.StatusCode, answer.Header, string(body)}
}

// get decodes an answer, asking again while its history is still being read.
func get[T any](s *site, path string) (value T) {
	s.tb.Helper()
	var r response
	eventtest.Await(s.tb, path, func() bool {
		r = s.request(http.MethodGet, "api/"+path)
		var page struct {
			Loading bool
			History struct{ Loading bool }
		}
		if err := json.Unmarshal([]byte(r.body), &page); err != nil || r.code != http.StatusOK {
			s.tb.Fatalf("%s: %d %s", path, r.code, r.body)
		}
		return !page.Loading && !page.History.Loading
	})
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		s.tb.Fatal(err)
	}
	return value
}

// lead answers for the scheduler.
func (s *site) lead(cluster bus.Cluster) {
	s.tb.Helper()
	answer, err := json.Marshal(cluster)
	if err == nil {
		_, err = s.Bus.Conn.Subscribe(s.Bus.Names.Cluster(), func(m *nats.Msg) { _ = m.Respond(answer) })
	}
	if err != nil {
		s.tb.Fatal(err)
	}
}

// story tells one job, keeping its events and its status in step. Its stages run
// on two workers with a slot each.
type story struct {
	site   *site
	status dag.JobStatus
	now    time.Time
	serial int
}

func (s *site) begin(id dag.JobID, name string) *story {
	now := time.Now().Truncate(time.Microsecond)
	s.Post(bus.Event{Time: now, Type: bus.JobStarted, Job: id, Name: name, Submitted: now, Document: "name: " + name + "\nsteps:\n  - range: 10\n"})
	return &story{site: s, now: now, status: dag.JobStatus{ID: id, Name: name, State: dag.Running, Submitted: now}}
}

func (j *story) event(kind bus.EventType, stage int) bus.Event {
	return bus.Event{Time: j.now, Type: kind, Job: j.status.ID, Stage: stage, StageAttempt: new(0)}
}

// submit starts a stage, whose status is good until the next one is added.
func (j *story) submit(id, tasks int, parents ...int) *dag.StageStatus {
	info := dag.StageInfo{ID: id, Steps: []string{"read", fmt.Sprint("step", id)}, Parents: parents, Tasks: tasks}
	j.status.Stages = append(j.status.Stages, dag.StageStatus{StageInfo: info, State: dag.Running})
	e := j.event(bus.StageSubmitted, id)
	e.Count = uint64(tasks)
	j.site.Post(e)
	return &j.status.Stages[len(j.status.Stages)-1]
}

// attempt gives the start and the end of an attempt.
func (j *story) attempt(stage, partition int, start time.Time, run time.Duration, outcome dag.TaskOutcome) []bus.Event {
	j.serial++
	began := j.event(bus.TaskStarted, stage)
	began.Time, began.Task, began.Partition, began.Attempt = start, fmt.Sprintf("%d-%d", j.status.ID, j.serial), &partition, new(0)
	began.Worker, began.Host, began.Locality = fmt.Sprint("w", partition%2), "h", dag.OnHost
	ended := began
	ended.Type, ended.Time, ended.Outcome = bus.TaskEnded, start.Add(run), string(outcome)
	ended.Metrics = &dag.Metrics{Run: run, RowsIn: int64(partition), BytesOut: 1024}
	return []bus.Event{began, ended}
}

// run tells of a whole stage.
func (j *story) run(id, tasks int, took func(partition int) time.Duration, parents ...int) {
	stage := j.submit(id, tasks, parents...)
	var events []bus.Event
	free := [2]time.Time{j.now, j.now}
	for p := range tasks {
		events = append(events, j.attempt(id, p, free[p%2], took(p), dag.TaskSucceeded)...)
		if free[p%2] = free[p%2].Add(took(p)); free[p%2].After(j.now) {
			j.now = free[p%2]
		}
		stage.Metrics.Run += took(p)
	}
	stage.State, stage.Done, stage.Metrics.BytesOut = dag.Succeeded, tasks, 1024*int64(tasks)
	completed := j.event(bus.StageCompleted, id)
	completed.Outcome = string(dag.Succeeded)
	j.site.Post(append(events, completed)...)
}

func (j *story) publish() { j.site.Status(j.status, "") }

func (j *story) end(state dag.State, result string) {
	j.status.State, j.status.Ended = state, j.now
	e := j.event(bus.JobEnded, 0)
	e.Outcome, e.Error = string(state), j.status.Error
	j.site.Post(e)
	j.site.Status(j.status, result)
}

func evenly(run time.Duration) func(int) time.Duration { return func(int) time.Duration { return run } }

// skewed takes 1 to 99 ms for each of the first partitions, and 5 s for the hundredth.
func skewed(partition int) time.Duration {
	if partition == 99 {
		return 5 * time.Second
	}
	return time.Duration(partition+1) * time.Millisecond
}

// fail tells of job 1, whose one task fails, with markup wherever users have a say,
// and colour wherever its stderr shows.
func (s *site) fail() {
	const id, stage, red = 1, 1, "\x1b[1;31m"
	j := s.begin(id, markup)
	status := j.submit(stage, 1)
	status.State, status.Failures, status.Steps = dag.Failed, 1, []string{markup}
	events := j.attempt(stage, 0, j.now, time.Second, dag.TaskFailed)
	events[1].Error, j.status.Error, j.now = "exit status 3 "+red+markup, "step run: "+red+markup, j.now.Add(time.Second)
	s.Post(events...)
	for _, chunk := range []bus.LogChunk{
		{Task: "other", Text: []byte("noise")}, {Task: events[0].Task, Text: []byte("Traceback \xc3")},
		{Task: events[0].Task, Text: []byte("\xa9" + red[:3])}, {Task: events[0].Task, Text: []byte(red[3:] + markup)},
	} {
		if err := s.Bus.AppendLog(s.tb.Context(), id, chunk); err != nil {
			s.tb.Fatal(err)
		}
	}
	j.end(dag.Failed, "")
}

// large tells of a job whose one stage has 100,000 tasks.
func (s *site) large() {
	j := s.begin(1, "large")
	j.run(1, 100_000, func(p int) time.Duration { return time.Duration(1+p*7919%1000) * time.Microsecond })
	j.end(dag.Succeeded, "")
}
