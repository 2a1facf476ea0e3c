package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/remote/remotetest"
)

func s3Keys(t *testing.T, s3 *remotetest.S3) (keys []string) {
	t.Helper()
	for o := range s3.Client.ListObjectsIter(t.Context(), s3.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		if check(t, o.Err); !strings.HasSuffix(o.Key, "/") {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

func TestS3AndObjectStoreRoundTrip(t *testing.T) {
	s3 := remotetest.NewS3(t)
	c := newCluster(t, s3.Env...)
	c.scheduler()
	c.workers("a", "b")
	objects, _ := remotetest.NewObjectStore(t, c.Bus(), jetstream.ObjectStoreConfig{})
	for _, bucket := range []string{s3.URL, objects} {
		write := func(n int, to string) {
			c.rows(c.submit(fmt.Sprintf(`steps: [{range: %d, partitions: 3}, {select: "n, n %% 2 AS odd"}, {write: "%s/%s}]`, n, bucket, to)))
		}
		sum := func(from string) string {
			return c.rows(c.submit(fmt.Sprintf(`steps: [{read: "%s/%s}, {aggregate: "sum(n)::BIGINT AS n, sum(odd)::INT AS odd"}]`, bucket, from)))
		}
		write(100_000, `t", partition_by: odd`)
		write(100_000, `one.csv"`)
		for _, from := range []string{`t"`, `t/*/*.parquet"`, `one.csv", split_size: 100KB`} {
			equal(t, from, sum(from), `{"n":4999950000,"odd":50000}`+"\n")
		}
		write(4, `t", partition_by: odd, mode: overwrite`)
		equal(t, "after overwriting", sum(`t"`), `{"n":6,"odd":2}`+"\n")
		contains(t, c.failure(c.submit(`steps: [{range: 1}, {write: "`+bucket+`/one.csv"}]`)), "already exists")
		contains(t, c.failure(c.submit(`steps: [{read: "`+bucket+`/none/*.csv"}]`)), "matches no object")

		id := c.submit(`steps: [{read: "` + bucket + `/one.csv", columns: {n: UTINYINT}, rejects: "` + bucket + `/bad"}, {aggregate: count(*) AS n}]`)
		equal(t, "good rows", c.rows(id), `{"n":256}`+"\n")
		equal(t, "bad rows", c.rows(c.submit(`steps: [{read: "`+bucket+`/bad"}, {aggregate: "count(*) AS n, min(line) AS line"}]`)), `{"n":99744,"line":258}`+"\n")
	}
	equal(t, "left aside", slices.ContainsFunc(s3Keys(t, s3), func(key string) bool { return strings.Contains(key, ".sluice") }), false)
	equal(t, "a command's environment", strings.Contains(c.rows(c.submit(`steps: [{run: env}]`)), "sluice-test"), false)
}

func TestS3CommitOutlastsItsWorker(t *testing.T) {
	s3 := remotetest.NewS3(t)
	c := newCluster(t, s3.Env...)
	c.scheduler()
	first := c.workers("a")[0]
	var dying sync.Once
	s3.Intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("X-Amz-Copy-Source") != "" {
			dying.Do(first.Kill)
		}
		return false
	}))
	id := c.submit(`steps: [{range: 1000, partitions: 4}, {write: "` + s3.URL + `/out", mode: append}]`)
	c.exit(first)
	equal(t, "marked complete", slices.Contains(s3Keys(t, s3), "out/_SUCCESS"), false)
	c.worker("b")
	contains(t, c.rows(id), `"rows":1000`)
	equal(t, "objects", len(s3Keys(t, s3)), 5)
	equal(t, "rows", c.rows(c.submit(`steps: [{read: "`+s3.URL+`/out"}, {aggregate: count(*) AS n}]`)), `{"n":1000}`+"\n")
}

func TestS3KeepsNothingOfARunThatFails(t *testing.T) {
	s3 := remotetest.NewS3(t)
	c := newCluster(t, s3.Env...)
	for range 3 {
		_, stderr, _ := c.run(`
steps:
  - {range: 8, partitions: 8}
  - select: CASE n WHEN 7 THEN error('the last row') ELSE n END AS n
  - write: `+s3.URL+"/out", "sluice", "run", "-")
		contains(t, stderr, "the last row")
		equal(t, "objects", strings.Join(s3Keys(t, s3), " "), "")
	}
}

func TestFilesAreShippedToEachWorkerOnce(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	c.workers("a")
	workers, user := c.dir, t.TempDir()
	writeFile(t, c.path("bin/own.txt"), "the worker's")
	c.dir = user
	writeFile(t, c.path("lib/word.txt"), "one")
	writeFile(t, c.path("bin/say"), "#!/bin/sh\nset -e; test -e $SLUICE_WORKDIR/gate; echo $(cat lib/word.txt bin/own.txt); mkdir -p made; echo kept > made/new.txt\n")
	check(t, os.Chmod(c.path("bin/say"), 0o700))
	const job = `steps: [{run: bin/say, files: [bin/say, lib], partitions: 3, cache: true, retries: 0}, {distinct: true}]`
	fetched := func() (files []string) {
		files, _ = filepath.Glob(filepath.Join(c.state, "workers", "a", "files", "*"))
		return files
	}

	failed := strings.TrimSpace(c.must(job, "sluice", "submit", "-", "--detach"))
	await(t, "the failure", func() bool {
		status, _, _ := c.run("", "sluice", "status", failed)
		return strings.Contains(status, "exited with status 1")
	})
	before, err := os.Stat(fetched()[0])
	check(t, err)
	writeFile(t, filepath.Join(workers, "gate"), "")
	writeFile(t, c.path("lib/word.txt"), "two")
	contains(t, c.must("", "sluice", "retry", failed), "onethe worker's")
	after, err := os.Stat(fetched()[0])
	check(t, err)
	equal(t, "the same copy", os.SameFile(before, after), true)
	contains(t, c.must(job, "sluice", "submit", "-"), "twothe worker's")
	equal(t, "a file that the command made", strings.Join(readLines(filepath.Join(workers, "made/new.txt")), ""), "kept")
	equal(t, "files on the worker", len(fetched()), 3)

	// A schedule's files outlast those of jobs.
	c.must(job, "sluice", "schedule", "add", "often", "-", "--cron", "* * * * * *")
	expired, err := c.Bus().JS.Stream(t.Context(), "OBJ_sluice-files")
	check(t, err)
	check(t, expired.Purge(t.Context()))
	schedules, err := c.Bus().Schedules(t.Context())
	check(t, err)
	id, err := c.Bus().Submit(t.Context(), schedules[0].Submission)
	check(t, err)
	contains(t, c.rows(id), "twothe worker's")
	c.must("", "sluice", "schedule", "rm", "often")
	kept, err := c.Bus().Store("sluice-files-kept").List(t.Context())
	check(t, err)
	equal(t, "files kept", len(kept), 0)

	writeFile(t, c.path("gate"), "")
	writeFile(t, c.path("bin/own.txt"), " here")
	contains(t, c.must(job, "sluice", "run", "-"), "two here")
	contains(t, c.must(job, "nats", "--context", filepath.Join(c.state, "nats-context.json"), "request", "--raw", "--timeout", "1m", "sluice.run"),
		"nothing matches bin/say")
	_, stderr, _ := c.run(`steps: [{run: x, files: ../x}]`, "sluice", "submit", "-")
	contains(t, stderr, "outside the working directory")
}
