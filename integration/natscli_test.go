package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/rig"
)

// useNATSCLI points the nats CLI at the embedded server, as the README does.
func (c *cluster) useNATSCLI() {
	c.env = append(c.env, "NATS_CONTEXT="+filepath.Join(c.state, bus.ContextFile))
}

// publish submits with the nats CLI, and gives the sequence that it prints.
func (c *cluster) publish(document string, flags ...string) client.ID {
	c.t.Helper()
	stdout, stderr, _ := c.run(document, "nats", append([]string{"pub", "-J", "--no-templates", "sluice.submit"}, flags...)...)
	match := regexp.MustCompile(`Sequence: ([\d,]+)`).FindStringSubmatch(stdout + stderr)
	if match == nil {
		c.t.Fatalf("nats pub said:\n%s%s", stdout, stderr)
	}
	id, err := bus.ParseJobID(strings.ReplaceAll(match[1], ",", ""))
	check(c.t, err)
	return id
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func TestFourProcessesRunAJobFromTheNATSCLI(t *testing.T) {
	c := newCluster(t)
	c.dir = repository(t)
	events := filepath.Join(t.TempDir(), "events.jsonl")
	// They may start in any order.
	processes := []*rig.Process{c.worker("a"), c.worker("b"), c.spawn(c.command("listener", "log", "--out", events)), c.scheduler()}
	c.awaitWorkers(2)
	c.useNATSCLI()
	document, err := os.ReadFile(c.path("examples/top-words.yaml"))
	check(t, err)

	id := c.publish(string(document))
	var status client.Status
	await(t, "the result", func() bool {
		stdout, _, exit := c.run("", "nats", "kv", "get", "sluice-jobs", fmt.Sprint(id), "--raw")
		if exit == 0 {
			status = decode[client.Status](t, stdout)
		}
		return status.State.Ended()
	})
	var rows strings.Builder
	check(t, c.WriteResult(bounded(t), status, &rows))
	equal(t, "result", rows.String(), c.must("", "sluice", "run", "examples/top-words.yaml", "--format", "jsonl"))
	equal(t, "rows", len(status.Rows), 20)
	await(t, "the listener", func() bool { return strings.Contains(strings.Join(readLines(events), "\n"), `"type":"job_ended"`) })

	for _, p := range processes {
		p.Signal(syscall.SIGTERM)
		equal(t, "exit status", c.exit(p), 0)
	}
}

func TestNATSCLIRunsCancelsAndListsTheService(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	c.workers("a")
	c.useNATSCLI()
	request := func(document string, flags ...string) client.Status {
		return decode[client.Status](t, c.must(document, "nats", append([]string{"request", "--raw", "--no-templates", "--timeout", "1m", "sluice.run"}, flags...)...))
	}

	status := request("{params: {who: nobody}, steps: [{range: 1}, {select: $who AS who}]}", "-H", "Sluice-Param:who=you & me")
	equal(t, "rows", fmt.Sprintf("%s", status.Rows), `[{"who":"you & me"}]`)
	status = request("steps: [{rang: 1}]")
	equal(t, "state", status.State, dag.Failed)
	contains(t, status.Error, "line 1", `"range"`)
	contains(t, c.must("", "nats", "micro", "ls"), "sluice")

	const waits = "steps: [{run: sleep 600}]"
	id := c.publish(waits, "-H", "Nats-Msg-Id:nightly")
	c.must("", "nats", "pub", "-J", "sluice.cancel", fmt.Sprint(id))
	equal(t, "state", c.end(id).State, dag.Cancelled)
	scheduler.Kill()
	c.scheduler()
	equal(t, "id of a repeated submission", c.publish(waits, "-H", "Nats-Msg-Id:nightly"), id)
}

func repository(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs("..")
	check(t, err)
	return dir
}
