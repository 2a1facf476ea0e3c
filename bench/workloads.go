package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/client"
)

//go:embed jobs
var jobs embed.FS

// workload is a job, how to time it, and how to know that its answer is right.
type workload struct {
	job func(context.Context, *cluster) (client.Job, error)
	// run times one trial, by default by submitting the job once.
	run func(context.Context, *cluster, client.Job) (trial, error)
	// unit is "s" by default, "ms", or a rate of count things a second.
	unit           string
	count          int
	warmup, repeat int
	via            string
	needsData      bool

	// answer is one DuckDB query that gives the right rows, with {data} for the input
	// folder and {scale} for that flag. Without it there must be none.
	answer string
	// writes, for a job that writes, gives the totals by which its output is compared.
	writes string
	// sortedBy names a column in whose order the output must be.
	sortedBy string
	// tasks is how many must have run, times the scale.
	tasks int
}

const (
	countWords = `SELECT word, count(*) FROM (SELECT unnest(string_split(line, ' ')) AS word FROM %s) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20`
	lines      = `read_csv('{data}/%s/*', columns = {line: TEXT}, header = false, auto_detect = false)`
	byNation   = `SELECT nation, count(*), sum(amount_cents) FROM %s JOIN '{data}/customers/*.parquet' USING (customer_id) GROUP BY 1 ORDER BY 1`
	orders     = `'{data}/orders/*.parquet'`
)

var workloads = map[string]*workload{
	"tasks":     {job: scaled("tasks", 20_000), unit: "tasks/s", count: 20_000, tasks: 20_000, warmup: 3},
	"tasks-sql": {job: scaled("tasks-sql", 20_000), unit: "tasks/s", count: 20_000, tasks: 20_000},
	"latency":   {job: file("tasks", "tasks", "1"), unit: "ms", tasks: 1, warmup: 2000, repeat: 200},
	"chain":     {job: chain, unit: "ms", tasks: 200, warmup: 20, repeat: 10, answer: `SELECT count(*), sum(n) FROM range(16) t(n)`},
	"wide":      {job: file("wide"), tasks: 2000, answer: `SELECT 1000000`},
	"wordcount": {job: file("wordcount"), needsData: true, answer: fmt.Sprintf(countWords, fmt.Sprintf(lines, "text"))},
	"cold":      {job: file("wordcount", "input", "small"), needsData: true, via: "run", answer: fmt.Sprintf(countWords, fmt.Sprintf(lines, "small"))},
	"jsonl": {job: file("jsonl"), needsData: true,
		answer: `SELECT device.country, count(*), sum(duration_ms) FROM read_ndjson('{data}/events/*') WHERE type = 'click' GROUP BY 1 ORDER BY 1`},
	"join": {job: file("join"), needsData: true, answer: fmt.Sprintf(byNation, orders)},
	"groupby": {job: writing("groupby"), needsData: true,
		answer: `SELECT customer_id, sum(quantity) AS units, avg(price) AS avg_price, count(*) AS sales
			FROM '{data}/sales.csv' WHERE sale_date >= DATE '2024-01-01' GROUP BY 1`,
		writes: `count(*), sum(sales), sum(units)::HUGEINT, sum(customer_id::HUGEINT * units::HUGEINT), round(sum(avg_price))::BIGINT`},
	"sort": {job: writing("sort"), needsData: true, answer: `FROM '{data}/sort/*.parquet'`, sortedBy: "key",
		writes: `count(*), sum(('0x' || md5(key || payload)[:8])::BIGINT)`},
	"recover": {job: file("recover"), run: withWorkerKilled, via: "client", answer: `SELECT 40000000`},

	"tpch2": tpch(2), "tpch4": tpch(4), "tpch9": tpch(9), "tpch14": tpch(14), "tpch21": tpch(21),

	"skew": {job: file("skew"), needsData: true,
		answer: fmt.Sprintf(byNation, `(SELECT if(order_id % 2 = 0, 7, customer_id) AS customer_id, amount_cents FROM `+orders+`)`)},
	"call": {job: file("call"), needsData: true,
		answer: `SELECT status, count(*), sum(amount_cents + amount_cents // 5) FROM ` + orders + ` GROUP BY 1 ORDER BY 1`},
	"pipe": {job: file("pipe"), needsData: true,
		answer: `SELECT count(*), count(*) FILTER (upper(line) >= 'M') FROM ` + fmt.Sprintf(lines, "text")},
	"tiny-files": {job: tinyFiles, answer: `SELECT 2 * count(*), sum(n) + count(*) FROM range(10000 * {scale}) t(n)`},
	"concurrent": {job: file("tasks", "tasks", "4"), run: concurrently, unit: "jobs/s", count: concurrentJobs, via: "client"},
}

// file gives a job of the jobs folder, with parameters as keys and values in turn.
func file(name string, params ...string) func(context.Context, *cluster) (client.Job, error) {
	return func(context.Context, *cluster) (client.Job, error) {
		document, err := jobs.ReadFile("jobs/" + name + ".yaml")
		job := client.Job{Document: document, Params: map[string]string{}}
		for i := 0; i < len(params); i += 2 {
			job.Params[params[i]] = params[i+1]
		}
		return job, err
	}
}

func scaled(name string, tasks int) func(context.Context, *cluster) (client.Job, error) {
	return func(ctx context.Context, c *cluster) (client.Job, error) {
		return file(name, "tasks", strconv.Itoa(tasks*c.scale))(ctx, c)
	}
}

func writing(name string) func(context.Context, *cluster) (client.Job, error) {
	return func(ctx context.Context, c *cluster) (client.Job, error) { return file(name, "out", c.out())(ctx, c) }
}

func chain(_ context.Context, c *cluster) (client.Job, error) {
	document := "name: chain\nsteps:\n  - {range: 16, partitions: 4}\n" + strings.Repeat("  - repartition: 4\n", 50*c.scale-1) + "  - aggregate: count(*) AS n, sum(n) AS total\n"
	return client.Job{Document: []byte(document)}, nil
}

func tinyFiles(ctx context.Context, c *cluster) (client.Job, error) {
	err := os.MkdirAll(c.out(), 0o700)
	for i := 0; err == nil && i < 10_000*c.scale; i++ {
		err = os.WriteFile(filepath.Join(c.out(), fmt.Sprint(i, ".csv")), fmt.Appendf(nil, "name,amount\nfirst,%d\nsecond,1\n", i), 0o600)
	}
	if err != nil {
		return client.Job{}, err
	}
	return file("tiny-files", "input", c.out())(ctx, c)
}

func once(ctx context.Context, c *cluster, job client.Job) (t trial, err error) {
	start := time.Now()
	t.outcome, err = c.submit(ctx, job)
	t.took = time.Since(start)
	return t, err
}

const concurrentJobs = 1000

func concurrently(ctx context.Context, c *cluster, job client.Job) (trial, error) {
	start := time.Now()
	var group errgroup.Group
	for range concurrentJobs * c.scale {
		group.Go(func() error {
			result, err := c.submit(ctx, job)
			if err == nil && (len(result.rows) > 0 || len(result.stages) != 1 || result.stages[0].Done != 4) {
				err = errors.New("a job did not run its four empty tasks")
			}
			return err
		})
	}
	err := group.Wait()
	return trial{took: time.Since(start)}, err
}

// withWorkerKilled times what the loss of a worker and its map output adds to a
// job, halfway through its 20 reducers. A new worker takes its place.
func withWorkerKilled(ctx context.Context, c *cluster, job client.Job) (t trial, err error) {
	for range 2 { // the first warms the worker that replaced the last one killed
		if t, err = once(ctx, c, job); err != nil {
			return t, err
		}
	}
	start := time.Now()
	id, err := c.Submit(ctx, job)
	if err != nil {
		return t, err
	}
	replaced := errors.New("the job ended before a worker could be killed")
	killed := false
	status, err := c.Watch(ctx, id, func(s client.Status) {
		for _, stage := range s.Stages {
			if !killed && stage.Tasks == 20 && 10 <= stage.Done && stage.Done < 20 {
				c.workers[0].Kill()
				killed, c.workers = true, c.workers[1:]
				replaced = c.addWorker()
			}
		}
	})
	t.took, t.undisturbed = time.Since(start)-t.took, t.took
	var rows strings.Builder
	if err := errors.Join(err, replaced, c.WriteResult(ctx, status, &rows)); err != nil {
		return t, err
	}
	t.rows = []byte(rows.String())
	return t, c.awaitWorkers(ctx)
}
