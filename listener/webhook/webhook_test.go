package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/eventtest"
)

func TestSignatureMatchesTheSpecificationsExample(t *testing.T) {
	hook, err := New(Options{URL: "http://127.0.0.1/", Secret: encodedKeyPrefix + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"})
	if err != nil {
		t.Fatal(err)
	}
	got := sign(hook.key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEndedJobsArePostedInOrderUntilAnswered(t *testing.T) {
	var (
		mu      sync.Mutex
		answers = []int{503, 302, 204, 400, 404, 200}
		jobs    []dag.JobID
		ids     []string
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		id := r.Header.Get("Webhook-Id")
		var m message
		if err := json.Unmarshal(body, &m); err != nil || r.Header.Get("Webhook-Signature") != sign([]byte("key"), id, r.Header.Get("Webhook-Timestamp"), body) {
			t.Errorf("got %s with %v", body, r.Header)
		}
		if m.Name != "<!channel>" || strings.Contains(m.Text, "channel") {
			t.Errorf("the name belongs in its own field alone: %s", body)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(answers[len(jobs)])
		jobs, ids = append(jobs, m.Job), append(ids, id)
	}))
	defer receiver.Close()

	leader := eventtest.Start(t)
	for id := range dag.JobID(3) {
		leader.PostTasks(2)
		leader.Post(bus.Event{Type: bus.JobEnded, Job: id + 1, Name: "<!channel>", Outcome: "failed"})
	}
	hook, err := New(Options{URL: receiver.URL, Secret: "key"})
	if err != nil {
		t.Fatal(err)
	}
	hub := listener.New(leader.Bus, listener.Options{}, hook)
	hub.Finish()
	if err := hub.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if want := []dag.JobID{1, 1, 1, 2, 3, 3}; !slices.Equal(jobs, want) || len(slices.Compact(ids)) != 3 {
		t.Errorf("posted jobs %v under %v, want %v under three ids", jobs, ids, want)
	}
}

func TestSecretsInTheURLAreNeverShown(t *testing.T) {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer receiver.Close()
	logged := new(eventtest.Logged)
	hook, err := New(Options{
		URL: "http://hunter2:hunter2@" + receiver.Listener.Addr().String() + "/hunter2?key=hunter2", Log: slog.New(slog.NewTextHandler(logged, nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	stop := eventtest.Background(t, func(ctx context.Context) error {
		if err := hook.OnEvent(ctx, listener.Event{Type: bus.EventsDropped, Count: 1}); !errors.Is(err, context.Canceled) {
			t.Errorf("an event that was never posted gave %v", err)
		}
		return nil
	})
	eventtest.Await(t, "a second try", func() bool { return logged.Count("trying again") >= 2 })
	stop()
	if logged.Count("hunter2") > 0 {
		t.Errorf("the log is %s", logged)
	}
	for _, url := range []string{"hunter2", "ftp://host/hunter2", "http://host:port/hunter2", "https:///hunter2"} {
		if _, err := New(Options{URL: url}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}
