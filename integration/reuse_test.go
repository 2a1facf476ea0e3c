package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/local"
)

const totals = `
params: {input: null}
steps:
  - read: $input
    partitions: 2
  - aggregate: sum(amount) AS total
    by: name
    partitions: 2
  - filter: total < 6
`

func writeAmounts(t *testing.T, dir string) {
	t.Helper()
	writeFile(t, filepath.Join(dir, "1.csv"), "name,amount\na,1\nb,2\n")
	writeFile(t, filepath.Join(dir, "2.csv"), "name,amount\na,3\nb,4\n")
}

func TestLaterJobSkipsFinishedStages(t *testing.T) {
	t.Parallel()
	j, dir := startLocal(t, 2), t.TempDir()
	writeAmounts(t, dir)
	equal(t, "stages", stageStates(j.end(j.submit(totals, "input", dir))), "succeeded succeeded")

	edited := j.submit(strings.Replace(totals, "total < 6", "total >= 6", 1), "input", dir)
	equal(t, "result", j.rows(edited), "{\"name\":\"b\",\"total\":6}\n")
	equal(t, "stages after an edit", stageStates(j.end(edited)), "skipped succeeded")
	equal(t, "stage_skipped events", countEvents(j.checkEvents(edited), func(e bus.Event) bool { return e.Type == bus.StageSkipped }), 1)
	equal(t, "stages without reuse", stageStates(j.end(j.submit("reuse: false"+totals, "input", dir))), "succeeded succeeded")
}

func TestChangedInputIsNeverAnsweredFromOldOutput(t *testing.T) {
	t.Parallel()
	j, dir := startLocal(t, 2), t.TempDir()
	writeAmounts(t, dir)
	file := filepath.Join(dir, "1.csv")
	before, err := os.Stat(file)
	check(t, err)
	for amount, total := range []string{"3", "4", "5"} {
		writeFile(t, file, "name,amount\na,"+string(rune('0'+amount))+"\nb,2\n")
		check(t, os.Chtimes(file, before.ModTime(), before.ModTime()))
		equal(t, "result", j.rows(j.submit(totals, "input", dir)), "{\"name\":\"a\",\"total\":"+total+"}\n")
	}
}

const counted = `
params: {dir: null, cache: false}
steps:
  - {range: 10, partitions: 2}
  - run: echo ran >> "$dir/ran"; until [ -e "$dir/gate" ]; do sleep 0.01; done; cat
    cache: $cache
  - aggregate: sum(line::INT) AS total
`

func TestCommandIsReusedOnlyIfCached(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 2)
	for cache, runs := range map[string]int{"false": 4, "true": 2} {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "gate"), "")
		for range 2 {
			equal(t, "result", j.rows(j.submit(counted, "dir", dir, "cache", cache)), "{\"total\":45}\n")
		}
		equal(t, "runs with cache: "+cache, len(readLines(filepath.Join(dir, "ran"))), runs)
	}
}

func TestCancellingOneJobSparesTheStageItShares(t *testing.T) {
	t.Parallel()
	j, dir := startLocal(t, 2), t.TempDir()
	first, second := j.submit(counted, "dir", dir, "cache", "true"), j.submit(counted, "dir", dir, "cache", "true")
	var shared []int
	for _, id := range []client.ID{first, second} {
		status := j.awaitStatus(id, "the shared stage", func(s client.Status) bool { return len(s.Stages) > 0 && s.Stages[0].Running == 2 })
		shared = append(shared, status.Stages[0].ID)
	}
	equal(t, "the second job's stage", shared[1], shared[0])
	check(t, j.Cancel(bounded(t), first))
	equal(t, "state", j.end(first).State, dag.Cancelled)
	writeFile(t, filepath.Join(dir, "gate"), "")
	equal(t, "result", j.rows(second), "{\"total\":45}\n")
	equal(t, "runs", len(readLines(filepath.Join(dir, "ran"))), 2)
}

func TestRetryRunsOnlyWhatIsNeeded(t *testing.T) {
	t.Parallel()
	j, dir := startLocal(t, 2), t.TempDir()
	failed := j.submit(`
params: {dir: null}
steps:
  - {range: 10, partitions: 2}
  - run: echo ran >> "$dir/ran"; cat
  - id: stored
    repartition: 2
  - {id: saved, write: $dir/out, mode: append}
  - {run: 'test -e "$dir/mended" && cat', from: stored, after: saved, retries: 0}
  - aggregate: sum(line::INT) AS total`, "dir", dir)
	contains(t, j.failure(failed), "status 1")
	writeFile(t, filepath.Join(dir, "mended"), "")
	retried, err := j.Retry(bounded(t), failed)
	check(t, err)
	equal(t, "result", j.rows(retried), "{\"total\":45}\n")
	equal(t, "runs", len(readLines(filepath.Join(dir, "ran"))), 2)
	equal(t, "rows appended", j.rows(j.submit("steps: [{read: "+dir+"/out}, {aggregate: count(*) AS n}]")), "{\"n\":10}\n")
}

func TestIdleBlocksAreKeptWithinTheDiskBudget(t *testing.T) {
	t.Parallel()
	const budget = 2 << 20
	var dir string
	j := startLocal(t, 1, func(o *local.Options) { dir, o.Workers[0].Disk = o.Dir, budget })
	const job = "{params: {n: 0}, steps: [{range: $n}, {repartition: 2}, {filter: random() > 2}]}"
	for _, n := range []string{"100000", "100001", "100002", "100003"} { // 0.8 MB each
		j.rows(j.submit(job, "n", n))
	}
	await(t, "eviction", func() bool {
		var total int64
		pieces, _ := filepath.Glob(filepath.Join(dir, "workers/*/blocks/*/*/*"))
		for _, piece := range pieces {
			if info, err := os.Stat(piece); err == nil {
				total += info.Size()
			}
		}
		return total <= budget
	})
	equal(t, "the newest job again", stageStates(j.end(j.submit(job, "n", "100003"))), "skipped succeeded")
	equal(t, "the oldest job again", stageStates(j.end(j.submit(job, "n", "100000"))), "succeeded succeeded")
}
