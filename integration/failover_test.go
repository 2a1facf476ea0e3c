package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/rig"
)

// steadyLease is for tests that need a live leader to stay one, beside a standby.
const steadyLease = "SLUICE_SCHEDULER_LEASE=5s"

func TestKilledSchedulerRunsNoTaskAgain(t *testing.T) {
	for _, nats := range []string{"embedded", "external"} {
		t.Run(nats, func(t *testing.T) {
			c := newCluster(t, "SLUICE_SCHEDULER_LEASE=1s")
			if nats == "external" {
				c.externalNATS(1, "")
			}
			scheduler := c.scheduler()
			c.workers("a", "b")
			id := c.startGated()
			scheduler.Kill()
			c.scheduler()
			c.awaitStatus(id, "the new leader's status", func(s client.Status) bool { return s.Term > uint64(id) })
			c.finishGated(id)
			c.ranOnce()
		})
	}
}

func TestTasksThatEndWhileNoSchedulerRunsCount(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	c.workers("a", "b")
	id := c.startGated()
	scheduler.Kill()
	before := len(c.pieces("a")) + len(c.pieces("b"))
	c.openGate()
	await(t, "the reducers' blocks", func() bool { return len(c.pieces("a"))+len(c.pieces("b")) >= before+2 })
	c.scheduler()
	c.finishGated(id)
	c.ranOnce()
}

// Each kill comes after a random number of tasks, and so at any point of a turn.
func TestSchedulerKilledAgainAndAgain(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	c.workers("a", "b")
	const jobs, tasks = 6, 40
	var ids []client.ID
	for i := range jobs {
		ids = append(ids, c.submit(fmt.Sprintf(`
steps:
  - {range: %d, partitions: %[1]d}
  - run: echo %d $SLUICE_PARTITION >> ran; cat
  - aggregate: sum(line::INT) AS total`, tasks, i)))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for done := 0; done < jobs*tasks; done += 1 + random.IntN(60) {
		await(t, "progress", func() bool { return len(readLines(c.path("ran"))) >= done })
		scheduler.Kill()
		scheduler = c.scheduler()
	}
	for _, id := range ids {
		equal(t, "result", c.rows(id), fmt.Sprintf("{\"total\":%d}\n", tasks*(tasks-1)/2))
		c.checkEvents(id)
	}
	equal(t, "tasks run", len(readLines(c.path("ran"))), jobs*tasks)
}

func TestStandbyTakesOverFromAFrozenLeaderThatDoesNoHarmOnWaking(t *testing.T) {
	c := newCluster(t, steadyLease)
	c.externalNATS(1, "")
	leader, standby := c.scheduler(), c.scheduler()
	c.workers("a", "b")
	id := c.startGated()

	leader.Signal(syscall.SIGSTOP)
	await(t, "the takeover", func() bool { return strings.Contains(standby.Output(), "leading") })
	other := c.submit("steps: [{range: 10}, {aggregate: count(*) AS n}]")
	c.openGate()
	leader.Signal(syscall.SIGCONT)
	await(t, "the old leader to stand by", func() bool { return strings.Contains(leader.Output(), "standing by") })

	events := c.finishGated(id)
	c.ranOnce()
	equal(t, "the other result", c.rows(other), "{\"n\":10}\n")
	c.checkEvents(other)
	equal(t, "leaders", countEvents(events, func(e bus.Event) bool { return e.Type == bus.LeaderChanged }), 2)
}

func TestJobResumesAfterEveryProcessIsRestarted(t *testing.T) {
	c := newCluster(t)
	processes := append([]*rig.Process{c.scheduler()}, c.workers("a", "b")...)
	id := c.startGated()
	for _, p := range processes {
		p.Kill()
	}
	c.worker("a")
	c.worker("b")
	c.scheduler()
	c.finishGated(id)
	equal(t, "runs of map tasks", len(readLines(c.path("maps"))), 4)
}

func TestSubmissionIsKeptWhileNoSchedulerRuns(t *testing.T) {
	c := newCluster(t)
	c.externalNATS(1, "")
	scheduler := c.scheduler()
	scheduler.Signal(syscall.SIGTERM)
	equal(t, "exit status", c.exit(scheduler), 0)

	stdout, stderr, status := c.run("steps: [{range: 2}]", "sluice", "submit", "-", "--detach")
	equal(t, "exit status", status, 0)
	contains(t, stderr, "No scheduler is running")
	id, err := bus.ParseJobID(stdout)
	check(t, err)
	c.worker("a")
	c.scheduler()
	equal(t, "result", c.rows(id), "{\"n\":0}\n{\"n\":1}\n")
}

func TestJobOutlivesTheLeaderOfItsReplicatedStream(t *testing.T) {
	c := newCluster(t, "SLUICE_NATS_REPLICAS=3")
	nodes, servers := c.externalNATS(3, "")
	c.scheduler()
	c.workers("a", "b")
	id := c.startGated()

	log, err := c.Bus().JS.Stream(bounded(t), bus.DefaultPrefix.LogStream())
	check(t, err)
	leader := log.CachedInfo().Cluster.Leader
	servers[slices.IndexFunc(nodes, func(n rig.NATSNode) bool { return n.Name == leader })].Kill()
	c.finishGated(id)
	c.ranOnce()
}
