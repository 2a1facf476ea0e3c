package integration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/local"
	"github.com/sluice/sluice/internal/remote/remotetest"
)

func TestLogAndObjectsDoNotGrowWithFinishedJobs(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1, func(o *local.Options) { o.Scheduler.SnapshotEvery = 1 })
	for range 20 {
		j.rows(j.submit("{reuse: false, steps: [{range: 10, partitions: 2, checkpoint: true}, {aggregate: sum(n)}]}"))
	}
	await(t, "only an epoch and a snapshot to be left", func() bool {
		objects, err := j.Bus().Objects().List(t.Context())
		check(t, err)
		log, err := j.Bus().JS.Stream(t.Context(), bus.DefaultPrefix.LogStream())
		check(t, err)
		return len(objects) == 0 && log.CachedInfo().State.Msgs == 2
	})
}

func TestAResultWithoutRoomFailsItsJobInEveryWay(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1)
	results, err := j.Bus().JS.Stream(t.Context(), "OBJ_sluice-results")
	check(t, err)
	config := results.CachedInfo().Config
	config.MaxBytes = 200 << 10
	_, err = j.Bus().JS.UpdateStream(t.Context(), config)
	check(t, err)

	remotetest.NewStream(t, j.Bus(), jetstream.StreamConfig{Name: "ORDERS"})
	remotetest.Publish(t, j.Bus(), "orders.new", amounts(7, 8)...)

	var id client.ID
	for i, outcome := range []string{"failed", "succeeded"} {
		id = j.submit(fmt.Sprintf(`steps: [{read: "stream://ORDERS", format: json, cursor: c}, {select: "amount, repeat('x', %d) AS pad"}]`, (1-i)<<20))
		events := j.events(id)
		status, err := j.Status(t.Context(), id)
		check(t, err)
		equal(t, "state", string(status.State), outcome)
		equal(t, "ends that agree with the status", countEvents(events, func(e bus.Event) bool {
			return e.Job == id && e.Type == bus.JobEnded && e.Outcome == outcome && e.Error == status.Error
		}), 1)
	}
	equal(t, "what the cursor still gave", j.rows(id), `{"amount":7,"pad":""}`+"\n")
}

var storeFixture = flag.String("store-fixture", "", "write testdata/stored/`NAME`.tar.gz with this version")

// forever keeps the fixtures' status and events from expiring.
var forever = []string{"SLUICE_RETENTION_JOBS=36500d", "SLUICE_RETENTION_EVENTS=36500d"}

// halfFinished stops after its commands until a worker has the label phase=two.
const halfFinished = `
name: half-finished
steps:
  - {range: 100, partitions: 4}
  - run: echo $SLUICE_PARTITION >> maps; cat
    checkpoint: true
  - select: line::INT AS n, n % 3 AS key
    cache: true
  - aggregate: sum(n) AS total, avg(n) AS mean
    by: key
    partitions: 2
  - {run: cat, output: jsonl, columns: {key: INT, total: BIGINT, mean: DOUBLE}, labels: {phase: two}}
  - sort: key
`

// storeHalfFinishedJobs leaves a data folder with a finished job, one that is half
// done in the snapshot, and one that is half done in the log after it.
func (c *cluster) storeHalfFinishedJobs(archive string) {
	t := c.t
	scheduler, worker := c.scheduler(), c.workers("first")[0]
	c.rows(c.submit("{name: finished, steps: [{range: 2}]}"))
	for i := range 2 {
		c.awaitStatus(c.submit(halfFinished), "the second phase", func(s client.Status) bool { return strings.Contains(s.Waiting, "phase=two") })
		await(t, "a snapshot", func() bool {
			log, err := c.Bus().JS.Stream(t.Context(), bus.DefaultPrefix.LogStream())
			return i > 0 || err == nil && log.CachedInfo().State.Msgs == 2
		})
	}
	scheduler.Kill()
	worker.Kill()
	check(t, os.MkdirAll(filepath.Dir(archive), 0o755))
	check(t, exec.Command("tar", "-C", c.state, "--owner=0", "--group=0", "--exclude", bus.ContextFile, "-czf", archive, ".").Run())
}

// Each archive is a data folder that an earlier version stored. None is ever
// replaced: a release that changes what is stored adds one with -store-fixture.
func TestStoredJobsAreFinishedByThisVersion(t *testing.T) {
	if *storeFixture != "" {
		newCluster(t, forever...).storeHalfFinishedJobs("testdata/stored/" + *storeFixture + ".tar.gz")
	}
	archives, err := filepath.Glob("testdata/stored/*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatal("no fixtures: ", err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			c := newCluster(t, append(forever, "SLUICE_SCHEDULER_LEASE=1s")...)
			check(t, exec.Command("tar", "-C", c.state, "-xzf", archive).Run())
			c.scheduler()
			c.worker("first", "--label", "phase=two")
			jobs, err := c.Jobs(bounded(t), 10)
			check(t, err)
			equal(t, "jobs", len(jobs), 3)
			for _, job := range jobs {
				want := map[string]string{
					"finished":      "{\"n\":0}\n{\"n\":1}\n",
					"half-finished": `{"key":0,"total":1683,"mean":49.5}` + "\n" + `{"key":1,"total":1617,"mean":49.0}` + "\n" + `{"key":2,"total":1650,"mean":50.0}` + "\n",
				}[job.Name]
				equal(t, fmt.Sprint("result of job ", job.ID), c.rows(job.ID), want)
				c.checkEvents(job.ID)
			}
			equal(t, "commands run again", len(readLines(c.path("maps"))), 0)
		})
	}
}
