package integration

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
)

func ranOn(lines []string, worker string) int {
	return len(slices.DeleteFunc(lines, func(line string) bool { return !strings.HasSuffix(line, " "+worker) }))
}

func TestOnlyAKilledWorkersOutputIsComputedAgain(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	workers := c.workers("a", "b")
	id := c.startGated()
	lost := ranOn(readLines(c.path("maps")), "a")
	workers[0].Kill()
	c.awaitWorkers(1)
	events := c.finishGated(id)
	equal(t, "runs of map tasks", len(readLines(c.path("maps"))), 4+lost)
	equal(t, "lost tasks", countEvents(events, func(e bus.Event) bool { return e.Outcome == string(dag.TaskLost) }), 1)
}

func TestFrozenWorkerIsLostAndJoinsAgainOnWaking(t *testing.T) {
	c := newCluster(t, "SLUICE_SCHEDULER_WORKER_TIMEOUT=2s")
	c.scheduler()
	workers := c.workers("a", "b")
	id := c.startGated()
	workers[0].Signal(syscall.SIGSTOP)
	c.awaitWorkers(1)
	c.finishGated(id)
	workers[0].Signal(syscall.SIGCONT)
	c.awaitWorkers(2)
	await(t, "its blocks to be removed", func() bool { return len(c.pieces("a")) == 0 })
}

func TestDrainingWorkerFinishesItsTaskAndHandsOverItsBlocks(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	workers := c.workers("a", "b")
	id := c.startGated()
	workers[0].Signal(syscall.SIGTERM)
	await(t, "the drain", func() bool {
		cluster, _ := c.Cluster(t.Context())
		return slices.ContainsFunc(cluster.Workers, func(w bus.WorkerInfo) bool { return w.State == "draining" })
	})
	c.finishGated(id)
	c.ranOnce()
	equal(t, "exit status", c.exit(workers[0]), 0)
}

// twoPhases stores the output of its first command, and holds its second at the gate.
const twoPhases = `
params: {checkpoint: false}
steps:
  - {range: 10000, partitions: 2}
  - run: echo $SLUICE_PARTITION >> maps; cat
    checkpoint: $checkpoint
  - repartition: 2
  - run: cat
    labels: {phase: two}
  - aggregate: sum(line::INT) AS total
`

func (c *cluster) startTwoPhases(params ...string) client.ID {
	c.t.Helper()
	id := c.submit(twoPhases, params...)
	status := c.awaitStatus(id, "the second phase", func(s client.Status) bool { return strings.Contains(s.Waiting, "label phase=two") })
	equal(c.t, "state", status.State, dag.Running)
	return id
}

func (c *cluster) finishTwoPhases(id client.ID, maps int) []bus.Event {
	c.t.Helper()
	c.worker("second", "--label", "phase=two")
	equal(c.t, "result", c.rows(id), "{\"total\":49995000}\n")
	equal(c.t, "runs of map tasks", len(readLines(c.path("maps"))), maps)
	return c.checkEvents(id)
}

func TestBlocksOfAWorkerThatHasLeftAreReadFromJetStream(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	first := c.workers("first")[0]
	id := c.startTwoPhases()
	first.Signal(syscall.SIGTERM)
	equal(t, "exit status", c.exit(first), 0)
	c.finishTwoPhases(id, 2)
}

func TestCheckpointOutlivesAKilledWorker(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	first := c.workers("first")[0]
	id := c.startTwoPhases("checkpoint", "true")
	first.Kill()
	c.finishTwoPhases(id, 2)
}

func TestRestartedWorkerOffersItsBlocks(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	first := c.workers("first")[0]
	id := c.startTwoPhases()
	first.Kill()
	c.awaitStatus(id, "the loss", func(s client.Status) bool {
		return strings.Contains(s.Waiting, "no worker") && !strings.Contains(s.Waiting, "phase")
	})
	c.workers("first")
	c.finishTwoPhases(id, 2)
}

func TestDamagedBlockIsComputedAgain(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"missing": os.Remove,
		"cut":     func(path string) error { return os.Truncate(path, 10) },
		"corrupt": func(path string) error {
			data, err := os.ReadFile(path)
			if err == nil {
				data[len(data)/4] ^= 1
				err = os.WriteFile(path, data, 0o600)
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.scheduler()
			c.workers("first")
			id := c.startTwoPhases()
			check(t, damage(c.pieces("first")[0]))
			events := c.finishTwoPhases(id, 4)
			if countEvents(events, func(e bus.Event) bool { return e.Outcome == string(dag.TaskFetchFailed) }) == 0 {
				t.Error("no task reported a failed fetch")
			}
		})
	}
}

// Every run of a map task deals its rows to other reducers. Mixing two runs would
// lose some rows and repeat others.
func TestRerunThatDiffersRollsItsReadersBack(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	workers := c.workers("a", "b")
	id := c.submit(strings.Replace(gatedJob, "by: line", "by: hash(line, random())", 1))
	await(t, "a finished reducer", func() bool { return len(readLines(c.path("reduces"))) >= 3 })
	// The first reducer's output must survive, or there would be nothing to roll back.
	if slices.Contains(readLines(c.path("reduces")), "0 a") {
		workers[1].Kill()
	} else {
		workers[0].Kill()
	}
	c.awaitWorkers(1)
	events := c.finishGated(id)
	if countEvents(events, func(e bus.Event) bool { return e.Type == bus.EventType(dag.StageRolledBack) }) == 0 {
		t.Error("no stage was rolled back")
	}
}

func TestTaskThatKeepsKillingItsWorkerFailsItsJob(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	id := c.submit("steps: [{run: 'touch started; sleep 600', retries: 1}]")
	for range 2 {
		worker := c.worker("a")
		c.awaitStart()
		worker.Kill()
		c.awaitWorkers(0)
	}
	contains(t, c.failure(id), "worker")
}

func TestNoChildProcessOutlivesItsTask(t *testing.T) {
	for _, end := range []string{"cancelled", "timed out", "worker killed"} {
		t.Run(end, func(t *testing.T) {
			c := newCluster(t)
			c.scheduler()
			worker := c.workers("a")[0]
			timeout := map[bool]string{true: "1s", false: "1h"}[end == "timed out"]
			// The grandchild holds the pipe open, so its end shows as end of file.
			check(t, syscall.Mkfifo(c.path("alive"), 0o600))
			// This does not wait for a writer, since a task may time out before it has one.
			pipe, err := os.OpenFile(c.path("alive"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
			check(t, err)
			check(t, pipe.SetReadDeadline(time.Now().Add(patience)))
			id := c.submit("steps: [{run: 'sh -c \"touch started; sleep 600\" > alive & wait', retries: 0, timeout: " + timeout + "}]")
			switch end {
			case "cancelled":
				c.awaitStart()
				check(t, c.Cancel(bounded(t), id))
				equal(t, "state", c.end(id).State, dag.Cancelled)
			case "timed out":
				contains(t, c.failure(id), "timed out after 1s")
			default:
				c.awaitStart()
				worker.Kill()
			}
			_, err = pipe.Read(make([]byte, 1))
			equal(t, "reading the pipe", err, io.EOF)
			check(t, pipe.Close())
		})
	}
}

func TestStatusSaysWhyNothingRuns(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	id := c.submit("steps: [{run: echo hello}]")
	c.awaitStatus(id, "a reason", func(s client.Status) bool { return strings.Contains(s.Waiting, "no worker") })
	c.worker("a", "--allow-commands=false")
	c.awaitStatus(id, "another reason", func(s client.Status) bool { return strings.Contains(s.Waiting, "--allow-commands") })
}

func TestJobThatNoWorkerMayRunFailsWithTheReason(t *testing.T) {
	c := newCluster(t, "SLUICE_SCHEDULER_PLACEMENT_WAIT=1s")
	c.scheduler()
	c.worker("a", "--allow-commands=false")
	c.awaitWorkers(1)
	contains(t, c.failure(c.submit("steps: [{run: echo hello}]")), "--allow-commands")
}
