package web_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener/internal/eventtest"
	"github.com/sluice/sluice/listener/internal/history"
	"github.com/sluice/sluice/listener/web"
)

type jobPage struct {
	Status  bus.Status
	History history.Overview
}

type stagePage struct {
	History history.Coverage
	Runs    []history.StageRun
	Summary history.Summary
	Total   int
	Tasks   []history.Task
}

func (s *site) wantJobs(query string, total int, ids ...dag.JobID) {
	s.tb.Helper()
	list := get[struct {
		Total int
		Jobs  []struct{ ID dag.JobID }
	}](s, "jobs?"+query)
	var got []dag.JobID
	for _, job := range list.Jobs {
		got = append(got, job.ID)
	}
	if list.Total != total || !slices.Equal(got, ids) {
		s.tb.Errorf("%q lists %v of %d, want %v of %d", query, got, list.Total, ids, total)
	}
}

func TestTheListFollowsTheStatusBucket(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	s.wantJobs("", 0)
	for id, name := range []string{"Nightly", "adhoc", "nightly-2", "adhoc", "report"} {
		s.Status(dag.JobStatus{ID: dag.JobID(id + 8), Name: name, State: dag.Queued}, "")
	}
	s.wantJobs("", 5, 12, 11, 10, 9, 8)
	s.wantJobs("offset=1&limit=2", 5, 11, 10)
	s.wantJobs("q=NIGHT", 2, 10, 8)
	s.wantJobs("q=11", 1, 11)
	s.Status(dag.JobStatus{ID: 8, Name: "Nightly", State: dag.Failed}, "")
	s.wantJobs("q=night&state=failed", 1, 8)

	bucket, err := s.Bus.JS.KeyValue(t.Context(), s.Bus.Names.StatusBucket())
	if err == nil {
		err = bucket.Delete(t.Context(), "12")
	}
	if err == nil {
		_, err = bucket.PutString(t.Context(), "13", "junk")
	}
	if err != nil {
		t.Fatal(err)
	}
	s.wantJobs("", 4, 11, 10, 9, 8)

	stream, err := s.Bus.JS.Stream(t.Context(), "KV_"+s.Bus.Names.StatusBucket())
	if err == nil {
		err = stream.Purge(t.Context()) // as silent as expiry
	}
	if err != nil {
		t.Fatal(err)
	}
	s.wantJobs("", 0)
}

func TestAStageHasQuantilesSkewAndSortedTasks(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	j := s.begin(1, "skewed")
	j.run(1, 100, skewed)
	j.run(2, 8, evenly(time.Second), 1)
	j.end(dag.Succeeded, "")

	page := get[stagePage](s, "jobs/1/stages/1?sort=-run_ns&offset=1&limit=2")
	const ms = int64(time.Millisecond)
	if got, want := page.Summary.Quantiles["run_ns"], (history.Quantiles{Min: ms, P25: 25 * ms, Median: 50 * ms, P75: 75 * ms, P95: 95 * ms, Max: 5000 * ms, Total: 9950 * ms}); got != want {
		t.Errorf("quantiles are %+v, want %+v", got, want)
	}
	if want := []history.Skew{{Measure: "run_ns", Partition: 99, Worker: "w1"}}; !slices.Equal(page.Summary.Skew, want) {
		t.Errorf("skew is %+v", page.Summary.Skew)
	}
	if page.Total != 100 || len(page.Tasks) != 2 || page.Tasks[0].Partition != 98 || page.Tasks[1].Partition != 97 {
		t.Errorf("got %+v of %d", page.Tasks, page.Total)
	}
	if page.Summary.Locality["host"] != 100 || page.History != (history.Coverage{Final: true}) || len(page.Runs) != 1 {
		t.Errorf("the page is %+v", page)
	}
	if even := get[stagePage](s, "jobs/1/stages/2?outcome=failed"); len(even.Summary.Skew) != 0 || even.Total != 0 {
		t.Errorf("the even stage is %+v", even)
	}
}

func TestHistoryFollowsARunningJobAndMarksAGap(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	j := s.begin(1, "live")
	j.submit(1, 3)
	j.publish()
	first, second := j.attempt(1, 0, j.now, time.Second, dag.TaskSucceeded), j.attempt(1, 1, j.now, time.Second, dag.TaskSucceeded)
	outcomes := func(want string, gap bool) {
		t.Helper()
		page := get[stagePage](s, "jobs/1/stages/1")
		if got := fmt.Sprint(page.Summary.Outcomes); got != want || page.History.Gap != gap {
			t.Errorf("got %s and %+v, want %s", got, page.History, want)
		}
	}
	s.Post(first[0], second[0])
	outcomes("map[running:2]", false)
	s.Post(first[1])
	outcomes("map[running:1 succeeded:1]", false)
	s.Post(second[1])
	s.Expire()
	s.Post(j.attempt(1, 2, j.now, time.Second, dag.TaskSucceeded)[1])
	outcomes("map[succeeded:2 unknown:1]", true)
}

func TestAJobsStateOutlastsItsEvents(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	j := s.begin(1, "old")
	j.run(1, 4, evenly(time.Millisecond))
	j.end(dag.Succeeded, "")
	s.Status(dag.JobStatus{ID: 2, State: dag.Queued, Waiting: "no worker", Submitted: time.Now()}, "")
	s.Expire()
	if page := get[jobPage](s, "jobs/1"); page.Status.State != dag.Succeeded || page.Status.Stages[0].Done != 4 || !page.History.Gap {
		t.Errorf("the old job is %+v", page)
	}
	if page := get[jobPage](s, "jobs/2"); page.Status.Waiting != "no worker" || page.History.Gap {
		t.Errorf("the queued job is %+v", page)
	}
	s.begin(3, "new").end(dag.Cancelled, "")
	if page := get[jobPage](s, "jobs/3"); page.History.Gap || !strings.HasPrefix(page.History.Document, "name: new") {
		t.Errorf("the new job is %+v", page)
	}
}

func TestASharedStageShowsInBothItsJobs(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	owner, sharer := s.begin(1, "owner"), s.begin(2, "sharer")
	sharer.submit(1, 6)
	sharer.publish()
	owner.run(1, 6, evenly(time.Second))
	owner.run(2, 4, evenly(time.Second), 1)
	owner.end(dag.Succeeded, "")
	for job, want := range map[int]int{1: 10, 2: 6} {
		if got := countBars(get[history.Timeline](s, fmt.Sprintf("jobs/%d/timeline?from_ns=0&to_ns=9000000000", job))); got.tasks != want {
			t.Errorf("job %d shows %d tasks, want %d", job, got.tasks, want)
		}
	}
}

type barCount struct{ lanes, bars, tasks int }

func countBars(t history.Timeline) (n barCount) {
	for _, w := range t.Workers {
		for _, lane := range w.Lanes {
			n.lanes, n.bars = n.lanes+1, n.bars+len(lane)
			for _, bar := range lane {
				n.tasks += bar.Count
			}
		}
	}
	return n
}

func TestATimelineMergesShortTasksAndZoomsToThem(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	j := s.begin(1, "many")
	j.run(1, 10_000, evenly(time.Millisecond))
	j.end(dag.Succeeded, "")
	if n := countBars(get[history.Timeline](s, "jobs/1/timeline")); n.lanes != 2 || n.bars > 600 || n.tasks != 10_000 {
		t.Errorf("the whole has %+v", n)
	}
	if n := countBars(get[history.Timeline](s, "jobs/1/timeline?stage=1&from_ns=1000500000&to_ns=1009500000")); n != (barCount{2, 20, 20}) {
		t.Errorf("ten milliseconds have %+v", n)
	}
}

func TestAFailedJobLeadsToItsTasksLog(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	s.fail()
	failure := get[jobPage](s, "jobs/1").History.Failure
	if failure == nil || failure.Worker != "w0" || !strings.HasPrefix(failure.Error, "exit status 3") {
		t.Fatalf("the failure is %+v", failure)
	}
	type logs struct {
		Chunks  []struct{ Text string }
		Omitted int `json:"omitted_bytes"`
	}
	if got := get[logs](s, "jobs/1/logs?task="+failure.ID); len(got.Chunks) != 1 || got.Chunks[0].Text != "Traceback é"+markup {
		t.Errorf("its log is %+v", got)
	}
	for range 3 {
		if err := s.Bus.AppendLog(t.Context(), 1, bus.LogChunk{Task: "long", Text: []byte(strings.Repeat("x", 100<<10))}); err != nil {
			t.Fatal(err)
		}
	}
	if got := get[logs](s, "jobs/1/logs?task=long"); len(got.Chunks[0].Text) != 256<<10 || got.Omitted != 44<<10 {
		t.Errorf("kept %d bytes and omitted %d", len(got.Chunks[0].Text), got.Omitted)
	}
}

func TestEscapeSequencesAreNotShown(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	s.fail()
	for _, path := range []string{"jobs", "jobs/1", "jobs/1/stages/1", "jobs/1/logs"} {
		if body := s.request(http.MethodGet, "api/"+path).body; strings.Contains(body, `\u001b`) || strings.Contains(body, "31m") {
			t.Errorf("%s gives %s", path, body)
		}
	}
}

func TestAPreviewKeepsValuesExact(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	const row = `{"z":9007199254740993,"a":"x\"y","n":null,"l":[1,2]}` + "\n"
	for id, rows := range map[dag.JobID]int{1: 1, 2: 60_000} {
		s.Status(dag.JobStatus{ID: id, State: dag.Succeeded, Columns: []dag.Column{{Name: "z"}, {Name: "a"}, {Name: "n"}, {Name: "l"}}}, strings.Repeat(row, rows))
		body := s.request(http.MethodGet, fmt.Sprintf("api/jobs/%d/result", id)).body
		if strings.Count(body, `["9007199254740993","x\"y",null,"[1,2]"]`) != min(rows, 100) || !strings.Contains(body, fmt.Sprintf(`"row_count":%d`, rows)) {
			t.Errorf("the preview of %d rows is %.300s", rows, body)
		}
	}
}

func TestTheClusterIsShownWithOrWithoutAScheduler(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	type page struct {
		Scheduler *bus.Cluster
		Problem   string
		Activity  []bus.Event
	}
	if got := get[page](s, "cluster"); got.Scheduler != nil || got.Problem != bus.ErrNoScheduler.Error() {
		t.Errorf("got %+v", got)
	}
	s.lead(bus.Cluster{Workers: []bus.WorkerInfo{{Name: "w0"}}})
	s.PostTasks(3)
	s.Post(bus.Event{Type: bus.WorkerAdded, Worker: "w0"})
	eventtest.Await(t, "the worker's event", func() bool { return len(get[page](s, "cluster").Activity) == 2 })
	if got := get[page](s, "cluster"); got.Scheduler.Workers[0].Name != "w0" || got.Activity[0].Type != bus.WorkerAdded {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesInARequestAreNamed(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	s.fail()
	for path, want := range map[string]string{
		"jobs/9":                       "404 job 9: no such job",
		"jobs/x":                       "400 is not a job id",
		"jobs/1/stages/2":              "404 job 1 has no stage",
		"jobs/1/stages/1?sort=size":    "400 choose one of attempt",
		"jobs/1/stages/1?offset=-1":    "400 offset must be",
		"jobs/1/timeline?from_ns=soon": "400 from_ns must be",
		"jobs?limit=1001":              "400 from 0 to 1000",
		"jobs?state=done":              "400 state must be one of",
	} {
		if r := s.request(http.MethodGet, "api/"+path); fmt.Sprint(r.code) != want[:3] || !strings.Contains(r.body, want[4:]) {
			t.Errorf("%s: got %d %s, want %s", path, r.code, r.body, want)
		}
	}
}

// BenchmarkOpenLargeStage measures the requests of a stage's page, to a server
// that has not seen its 100,000 tasks before.
func BenchmarkOpenLargeStage(b *testing.B) {
	s := startSite(b, web.Options{})
	s.large()
	for b.Loop() {
		s.url = serve(b, s.Bus, web.Options{})
		if page := get[stagePage](s, "jobs/1/stages/1?sort=-run_ns"); page.Total != 100_000 {
			b.Fatalf("got %d tasks", page.Total)
		}
		get[history.Timeline](s, "jobs/1/timeline?stage=1")
	}
}
