package listener_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/eventtest"
)

// appendLog brings a log file up to date, and gives its content.
func appendLog(t *testing.T, b *bus.Bus, name, path string) []byte {
	t.Helper()
	file, err := listener.OpenLog(path)
	if err != nil {
		t.Fatal(err)
	}
	hub := listener.New(b, listener.Options{Name: name, After: file.Last}, file)
	hub.Finish()
	if err := hub.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func parseLog(t *testing.T, content []byte) (events []listener.Event) {
	t.Helper()
	for line := range bytes.Lines(content) {
		var e listener.Event
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		events = append(events, e)
	}
	return events
}

func TestALogCutAnywhereResumesToTheSameFile(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	for n := range 4 {
		leader.PostTasks(n + 1)
	}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	want := appendLog(t, leader.Bus, "", path)
	account(t, parseLog(t, want), 1, 11)
	cuts, end := []int{0, 3}, 0
	for line := range bytes.Lines(want) {
		end += len(line)
		cuts = append(cuts, end-40, end-1, end)
	}
	for _, cut := range cuts {
		if err := os.Truncate(path, int64(cut)); err != nil {
			t.Fatal(err)
		}
		if got := appendLog(t, leader.Bus, "", path); !bytes.Equal(got, want) {
			t.Fatalf("cut at byte %d, the log became\n%s", cut, got)
		}
	}
}

func TestALogGoesOnThroughExpiryRotationAndANewStream(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	dir := t.TempDir()
	first, second := filepath.Join(dir, "1.jsonl"), filepath.Join(dir, "2.jsonl")
	appendLog(t, leader.Bus, "audit", first)
	leader.PostTasks(5)
	leader.Expire()
	leader.PostTasks(2)
	if dropped := account(t, parseLog(t, appendLog(t, leader.Bus, "audit", first)), 1, 8); dropped != 5 {
		t.Errorf("dropped %d, want 5", dropped)
	}
	leader.PostTasks(2)
	account(t, parseLog(t, appendLog(t, leader.Bus, "audit", second)), 9, 10)
	leader.Recreate()
	leader.PostTasks(29)
	account(t, parseLog(t, appendLog(t, leader.Bus, "audit", second))[2:], 1, 30)
}

func TestOpenLogLeavesOtherFilesAlone(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "notes")
	for _, content := range []string{"my notes", "my notes\n", `{"a":1}` + "\n", `{"seq":1}` + "\n" + `{"seq":2`} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := listener.OpenLog(path)
		after, _ := os.ReadFile(path)
		if err == nil || !strings.Contains(err.Error(), "other than events") || string(after) != content {
			t.Errorf("%q gave %v and became %q", content, err, after)
		}
	}
}

func TestALogFileHasOneWriter(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "events.jsonl")
	file, err := listener.OpenLog(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := listener.OpenLog(path); err == nil || !strings.Contains(err.Error(), "another listener") {
		t.Errorf("a second writer got %v", err)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
}

// BenchmarkHub measures events a second from the stream to one listener.
func BenchmarkHub(b *testing.B) {
	leader := eventtest.Start(b)
	leader.PostTasks(200_000)
	for name, listeners := range map[string][]listener.Listener{"bare": nil, "log": {listener.NewLog(io.Discard)}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				hub := listener.New(leader.Bus, listener.Options{}, listeners...)
				hub.Finish()
				if err := hub.Run(b.Context()); err != nil || hub.Stats().Delivered != leader.Posted() {
					b.Fatal(err, hub.Stats())
				}
			}
			b.ReportMetric(float64(b.N)*float64(leader.Posted())/b.Elapsed().Seconds(), "events/s")
		})
	}
}
