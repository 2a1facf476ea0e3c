package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/local"
)

const countTen, tenCounted = "steps: [{range: 10}, {aggregate: count(*) AS n}]", "{\"n\":10}\n"

func TestWorkAndNumberingGoOnAfterTheLogIsDeleted(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1)
	old := j.submit("steps: [{range: 1}]")
	j.rows(old)
	j.events(old)
	before, err := j.Cluster(t.Context())
	check(t, err)
	check(t, j.Bus().JS.DeleteStream(t.Context(), bus.DefaultPrefix.LogStream()))
	await(t, "a new term", func() bool {
		now, err := j.Cluster(t.Context())
		return err == nil && now.Term > before.Term
	})
	id := j.submit(countTen)
	equal(t, "result", j.rows(id), tenCounted)
	j.checkEvents(id)
	equal(t, "the old result", j.rows(old), "{\"n\":0}\n")
}

// Containers made from one image have the same paths, and may be given the same host.
func TestWorkersWithTheSameHostAndPathDoNotReplaceEachOther(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	c.workers("twin")
	check(t, os.Rename(c.state+"/workers/twin", c.state+"/workers/hidden"))
	c.worker("twin")
	c.awaitWorkers(2)
	id := c.submit(countTen)
	equal(t, "result", c.rows(id), tenCounted)
	equal(t, "workers removed", countEvents(c.events(id), func(e bus.Event) bool { return e.Type == bus.WorkerRemoved }), 0)
}

func TestJobWithAHugeRequirementHarmsNoOther(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1, func(o *local.Options) { o.Scheduler.SnapshotEvery = 1 })
	var labels strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&labels, "k%d: %s,", i, strings.Repeat("v", 200))
	}
	id := j.submit("steps: [{range: 1}, {run: cat, labels: {" + labels.String() + "}}]")
	j.awaitStatus(id, "the reason", func(s client.Status) bool { return strings.Contains(s.Waiting, "vvv") })
	equal(t, "result", j.rows(j.submit(countTen)), tenCounted)
}

// Workers and the scheduler, with its NATS, are killed in a random order.
func TestShufflesSurviveKillsOfEveryProcess(t *testing.T) {
	c := newCluster(t)
	scheduler, names := c.scheduler(), []string{"a", "b"}
	workers := c.workers(names...)
	const jobs, tasks = 4, 30
	var ids []client.ID
	for i := range jobs {
		ids = append(ids, c.submit(fmt.Sprintf(`
steps:
  - {range: 3000, partitions: %d}
  - {run: "echo >> ran; cat", checkpoint: %t, retries: 20}
  - {repartition: %[1]d, by: line}
  - {run: "echo >> ran; cat", retries: 20}
  - aggregate: count(DISTINCT line) AS n, sum(line::INT) AS total`, tasks, i%2 == 0)))
	}
	random := rand.New(rand.NewPCG(3, 4))
	for done := 1; done < 2*jobs*tasks; done += 5 + random.IntN(40) {
		await(t, "progress", func() bool { ran, _ := os.ReadFile(c.path("ran")); return len(ran) >= done })
		if victim := random.IntN(3); victim < len(workers) {
			workers[victim].Kill()
			workers[victim] = c.worker(names[victim])
		} else {
			scheduler.Kill()
			scheduler = c.scheduler()
		}
	}
	for _, id := range ids {
		equal(t, "result", c.rows(id), "{\"n\":3000,\"total\":4498500}\n")
		c.checkEvents(id)
	}
}
