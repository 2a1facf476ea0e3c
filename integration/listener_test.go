package integration

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/rig"
)

// fetch gives a status of zero if nothing answers.
func fetch(t *testing.T, url string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(bounded(t), http.MethodGet, url, nil)
	check(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer func() { check(t, response.Body.Close()) }()
	text, _ := io.ReadAll(response.Body) // callers ask again
	return response.StatusCode, string(text)
}

func TestKilledLogResumesWithNoGapAndNoRepeat(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	c.workers("a", "b")
	start := func() *rig.Process {
		return c.spawn(c.command("listener", "log", "--name", "audit", "--out", "events.jsonl"))
	}
	listener, id := start(), c.startGated()
	await(t, "the first events", func() bool { return len(readLines(c.path("events.jsonl"))) > 0 })
	listener.Kill()
	// A kill can fall within a write.
	log, err := os.ReadFile(c.path("events.jsonl"))
	check(t, err)
	writeFile(t, c.path("events.jsonl"), string(log[:len(log)-10]))
	c.finishGated(id)

	listener = start()
	await(t, "the job's end in the log", func() bool {
		log, _ := os.ReadFile(c.path("events.jsonl"))
		return strings.Contains(string(log), `"job_ended"`)
	})
	listener.Signal(syscall.SIGTERM)
	equal(t, "exit status", c.exit(listener), 0)
	log, err = os.ReadFile(c.path("events.jsonl"))
	check(t, err)
	if all := c.must("", "listener", "log", "--once"); !strings.HasPrefix(all, string(log)) {
		t.Errorf("the log is not the start of all events:\n%s\nall events:\n%s", log, all)
	}
	if again := c.must("", "listener", "log", "--once", "--name", "audit"); strings.Contains(again, "job_ended") {
		t.Errorf("the name does not resume where it stopped:\n%s", again)
	}
}

func TestListenersStartBeforeTheScheduler(t *testing.T) {
	c := newCluster(t)
	posted := make(chan string, 8)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posted <- string(body)
	}))
	t.Cleanup(receiver.Close)
	listeners := []*rig.Process{c.spawn(c.command("listener", "webhook", "--name", "alerts", receiver.URL))}
	awaitPage := func(url string, want int, part string) {
		await(t, url, func() bool {
			status, body := fetch(t, url)
			return status == want && strings.Contains(body, part)
		})
	}
	urls := map[string]string{}
	for _, kind := range []string{"web", "metrics"} {
		address, err := rig.FreeAddress()
		check(t, err)
		listeners, urls[kind] = append(listeners, c.spawn(c.command("listener", kind, "--listen", address))), "http://"+address
		awaitPage(urls[kind], http.StatusServiceUnavailable, "No scheduler is running")
	}

	c.scheduler()
	c.workers("a")
	c.must("{name: first, steps: [{range: 3}]}", "sluice", "submit", "-")
	awaitPage(urls["web"]+"/api/jobs", http.StatusOK, `"name":"first","state":"succeeded"`)
	awaitPage(urls["metrics"]+"/metrics", http.StatusOK, `sluice_jobs_ended_total{outcome="succeeded"} 1`)
	await(t, "the webhook", func() bool { return len(posted) > 0 })
	contains(t, <-posted, `"type":"job_ended"`, `"name":"first"`)
	for _, listener := range listeners {
		listener.Signal(syscall.SIGINT)
		equal(t, "exit status", c.exit(listener), 0)
	}
}
