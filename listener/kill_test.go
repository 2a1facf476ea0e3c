package listener_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/eventtest"
)

// With these variables set, the test binary is a named listener that logs to a file.
const dataDirVariable, logVariable = "LISTENER_TEST_DATA_DIR", "LISTENER_TEST_LOG"

func TestMain(m *testing.M) {
	if path := os.Getenv(logVariable); path != "" {
		panic(logUntilKilled(path))
	}
	goleak.VerifyTestMain(m)
}

func logUntilKilled(path string) error {
	b, err := bus.Dial(context.Background(), bus.Options{DataDir: os.Getenv(dataDirVariable)})
	if err != nil {
		return err
	}
	file, err := listener.OpenLog(path)
	if err != nil {
		return err
	}
	return listener.New(b, listener.Options{Name: "audit", After: file.Last}, file).Run(context.Background())
}

func TestSIGKILLLeavesNoGapAndNoRepeatedLine(t *testing.T) {
	t.Parallel()
	leader := eventtest.Start(t)
	path := filepath.Join(t.TempDir(), "events.jsonl")
	size := func() int64 {
		info, err := os.Stat(path)
		if err != nil {
			return 0
		}
		return info.Size()
	}
	for range 5 {
		leader.PostTasks(4000)
		before := size()
		process := exec.CommandContext(t.Context(), os.Args[0])
		process.Env, process.Stderr = append(os.Environ(), dataDirVariable+"="+leader.Options.DataDir, logVariable+"="+path), os.Stderr
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		eventtest.Await(t, "the log to grow", func() bool { return size() > before })
		if err := process.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = process.Wait() // it says "killed"
	}
	records, err := leader.Bus.Listeners(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	file, err := listener.OpenLog(path)
	if err != nil {
		t.Fatal(err)
	}
	if stored := records["audit"].Position.Seq; stored > file.Last.Seq {
		t.Errorf("NATS has position %d, ahead of the file's %d", stored, file.Last.Seq)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	events := parseLog(t, appendLog(t, leader.Bus, "audit", path))
	if account(t, events, 1, leader.Posted()) != 0 {
		t.Error("the log lacks events")
	}
}
