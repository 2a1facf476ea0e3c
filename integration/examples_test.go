package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/local"
)

func TestEveryExampleIsRunByATest(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Glob("../examples/*.yaml")
	check(t, err)
	tests, err := exec.Command("grep", "-rhoE", `examples/[a-z0-9-]+\.yaml`, ".").Output()
	check(t, err)
	for _, example := range examples {
		contains(t, string(tests), "examples/"+filepath.Base(example))
	}
}

func TestEachHostReadsItsOwnLogs(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	for host, file := range map[string]string{"web1": "access-1.log.gz", "web2": "access-2.log.gz"} {
		log, err := os.ReadFile("../examples/data/logs/" + file)
		check(t, err)
		worker := c.command("worker", "--host", host, "--slots", "1")
		worker.Dir = t.TempDir()
		writeFile(t, filepath.Join(worker.Dir, "access.log.gz"), string(log))
		c.spawn(worker)
	}
	c.awaitWorkers(2)
	document, err := os.ReadFile("../examples/web-logs.yaml")
	check(t, err)
	id := c.submit(string(document), "logs", "*.log.gz")
	c.dir = repository(t)
	equal(t, "result", c.rows(id), c.must("", "sluice", "run", "examples/web-logs.yaml", "--format", "jsonl"))
	equal(t, "hosts read", strings.Join(c.end(id).Hosts, " "), "web1 web2")
}

func TestOneTaskForEachOfTwoThousandFiles(t *testing.T) {
	t.Parallel()
	j, dir := startLocal(t, 1, func(o *local.Options) { o.Workers[0].Slots = 4 }), t.TempDir()
	good, err := os.ReadFile("../examples/data/documents/a.gz")
	check(t, err)
	for i := range 2000 {
		writeFile(t, filepath.Join(dir, fmt.Sprintf("it's $file %04d.gz", i)), map[bool]string{true: "damaged", false: string(good)}[i%500 == 7])
	}
	document, err := os.ReadFile("../examples/each-file.yaml")
	check(t, err)
	id := j.submit(string(document), "input", dir)
	equal(t, "result", j.rows(id), "{\"files\":1996,\"words\":5988}\n")
	failed := j.end(id).FailedTasks
	equal(t, "failed tasks", len(failed), 4)
	contains(t, fmt.Sprint(failed), "0007.gz", "1507.gz", "not in gzip format")

	running, most := 0, 0
	for _, e := range j.checkEvents(id) {
		if e.Stage == failed[0].Stage {
			running += map[bus.EventType]int{bus.TaskStarted: 1, bus.TaskEnded: -1}[e.Type]
			most = max(most, running)
		}
	}
	equal(t, "tasks at once", most, 2)
}

func TestOwnWorkerServesAGoProgram(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	for _, host := range []string{"north", "south"} {
		c.spawn(c.command("geoworker", "--host", host, "--slots", "1"))
	}
	c.worker("plain")
	c.awaitWorkers(3)
	equal(t, "output", c.must("", "trips"), "north: 1112 km\nsouth: 1112 km\n")
	jobs, err := c.Jobs(bounded(t), 1)
	check(t, err)
	contains(t, c.must("", "sluice", "logs", fmt.Sprint(jobs[0].ID)), "depot north on host north", "depot south on host south")
	equal(t, "tasks on their preferred host", countEvents(c.events(jobs[0].ID), func(e bus.Event) bool {
		return e.Type == bus.TaskEnded && e.Locality == dag.OnHost
	}) >= 2, true)

	const job = "steps: [{source: trips, args: {depots: [x], trips: 1}}, {call: measure, args: {radius: 0}}]"
	contains(t, c.must(job, "sluice", "explain", "-"), "length DOUBLE")
	_, err = c.Run(bounded(t), client.Job{Document: []byte(job)})
	contains(t, fmt.Sprint(err), "call-2", "radius must be positive")
}
