package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/remote/remotetest"
)

// amounts gives a JSON message for each number from one up to another.
func amounts(from, to int) (messages []string) {
	for n := from; n < to; n++ {
		messages = append(messages, fmt.Sprintf(`{"amount":%d,"user":{"id":%d}}`, n, n%3))
	}
	return messages
}

func TestStreamIsReadInParallelAndNeverFromOldOutput(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 2)
	stream := remotetest.NewStream(t, j.Bus(), jetstream.StreamConfig{Name: "ORDERS"})
	equal(t, "no messages", j.rows(j.submit(`steps: [{read: "stream://ORDERS", format: json}, {aggregate: sum(amount) AS total}]`)), `{"total":null}`+"\n")
	remotetest.Publish(t, j.Bus(), "orders.new", amounts(0, 10_000)...)
	remotetest.Publish(t, j.Bus(), "orders.paid", amounts(0, 10)...)
	const job = `
steps:
  - {read: "stream://ORDERS", format: json, split_size: 50KB}
  - {aggregate: "count(*) AS n, sum(amount)::INT AS total, max(seq) AS last", by: subject}
  - sort: subject`
	const paid = `{"subject":"orders.paid","n":10,"total":45,"last":10010}` + "\n"
	id := j.submit(job)
	equal(t, "rows", j.rows(id), `{"subject":"orders.new","n":10000,"total":49995000,"last":10000}`+"\n"+paid)
	if tasks := j.end(id).Stages[0].Tasks; tasks < 3 {
		t.Errorf("the stream was read by %d tasks", tasks)
	}
	contains(t, stageStates(j.end(j.submit(job))), "skipped")
	check(t, stream.DeleteMsg(t.Context(), 5001))
	equal(t, "rows", j.rows(j.submit(job)), `{"subject":"orders.new","n":9999,"total":49990000,"last":10000}`+"\n"+paid)
}

const cursorJob = `
params: {fail: "false"}
steps:
  - {read: "stream://ORDERS", format: json, cursor: daily}
  - aggregate: count(*) AS n, min(amount) AS first, count(user.id) AS users
  - run: |
      cat; touch started
      while [ -e hold ]; do sleep 0.01; done
      ! $fail
    retries: 0
`

func cursorRows(n, first int) string {
	line, _ := json.Marshal(fmt.Sprintf(`{"n":%d,"first":%d,"users":%[1]d}`, n, first))
	return fmt.Sprintf("{\"line\":%s}\n", line)
}

func TestCursorMovesOnlyWhenItsJobSucceeds(t *testing.T) {
	c := newCluster(t)
	c.externalNATS(1, "")
	leader := c.scheduler()
	c.workers("a", "b")
	stream := remotetest.NewStream(t, c.Bus(), jetstream.StreamConfig{Name: "ORDERS"})
	publish := func(from, to int) { remotetest.Publish(t, c.Bus(), "orders.new", amounts(from, to)...) }
	locally := []string{"run", "-", "--format", "jsonl"}

	publish(0, 5)
	c.failure(c.submit(cursorJob, "fail", "true"))
	c.must(cursorJob, "sluice", "explain", "-")
	equal(t, "after a failure", c.rows(c.submit(cursorJob)), cursorRows(5, 0))
	contains(t, c.rows(c.submit(cursorJob)), `\"n\":0`)

	// A job holds the cursor against others, and moves it across a scheduler's death.
	publish(5, 8)
	c.awaitStart()
	writeFile(t, c.path("hold"), "")
	holder := c.submit(cursorJob)
	c.awaitStart()
	publish(8, 12)
	contains(t, c.failure(c.submit(cursorJob)), fmt.Sprintf(`cursor "daily" is in use by job %d`, holder))
	_, stderr, _ := c.run(cursorJob, "sluice", locally...)
	contains(t, stderr, "is in use by job")
	leader.Kill()
	check(t, os.Remove(c.path("hold")))
	c.scheduler()
	equal(t, "the holder's", c.rows(holder), cursorRows(3, 5))

	// So does `sluice run`, until it is killed.
	writeFile(t, c.path("hold"), "")
	cmd := c.command("sluice", locally...)
	cmd.Stdin = strings.NewReader(cursorJob)
	run := c.spawn(cmd)
	c.awaitStart()
	contains(t, c.failure(c.submit(cursorJob)), "is in use by a `sluice run`")
	run.Kill()
	check(t, os.Remove(c.path("hold")))
	equal(t, "sluice run's", c.must(cursorJob, "sluice", locally...), cursorRows(4, 8))
	contains(t, c.rows(c.submit(cursorJob)), `\"n\":0`)

	publish(12, 20)
	check(t, stream.Purge(t.Context(), jetstream.WithPurgeKeep(2)))
	contains(t, c.failure(c.submit(cursorJob)), "is at sequence 13, but the stream now starts at 19", "nats kv del sluice-cursors ORDERS.daily")
	c.must("", "nats", "--server", c.server, "kv", "del", "sluice-cursors", "ORDERS.daily", "--force")
	equal(t, "after a reset", c.rows(c.submit(cursorJob)), cursorRows(2, 18))
}

func (j jobs) retry(id client.ID) client.ID {
	j.t.Helper()
	again, err := j.Retry(j.t.Context(), id)
	check(j.t, err)
	return again
}

func TestRetryKeepsItsRangeAndPublishesNothingTwice(t *testing.T) {
	t.Parallel()
	j, gate := startLocal(t, 2), t.TempDir()+"/gate"
	remotetest.NewStream(t, j.Bus(), jetstream.StreamConfig{Name: "ORDERS"})
	out := remotetest.NewStream(t, j.Bus(), jetstream.StreamConfig{Name: "OUT", Duplicates: 100 * time.Millisecond})
	job := `
steps:
  - {read: "stream://ORDERS", format: json, cursor: copy}
  - select: amount
  - write: nats://out.rows
  - {run: "cat ` + gate + `", retries: 0}`
	remotetest.Publish(t, j.Bus(), "orders.new", amounts(0, 5)...)
	failed := j.submit(job)
	j.failure(failed)
	remotetest.Publish(t, j.Bus(), "orders.new", amounts(5, 9)...)
	writeFile(t, gate, "")
	j.rows(j.retry(failed))
	j.rows(j.submit(job))
	equal(t, "published", j.rows(j.submit(`steps: [{read: "stream://OUT", format: json}, {aggregate: "list(amount ORDER BY seq) AS all_"}]`)),
		`{"all_":[0,1,2,3,4,5,6,7,8]}`+"\n")
	contains(t, j.failure(j.retry(failed)), "was used by another job since")
	first, err := out.GetMsg(t.Context(), 1)
	check(t, err)
	equal(t, "message", string(first.Data), `{"amount":0}`)
	contains(t, first.Header.Get(jetstream.MsgIDHeader), "sluice-")
}

func TestJobsCannotTouchWhatIsSluicesOwn(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1)
	other := &bus.Bus{Names: "other", Conn: j.Bus().Conn, JS: j.Bus().JS, Log: j.Bus().Log}
	_, err := other.Provision(t.Context(), bustest.Storage)
	check(t, err)
	remotetest.NewStream(t, j.Bus(), jetstream.StreamConfig{Name: "COPY", Mirror: &jetstream.StreamSource{Name: "SLUICE"}})
	remotetest.NewStream(t, j.Bus(), jetstream.StreamConfig{Name: "WIDE", Subjects: []string{"*.status.*"}, NoAck: true})
	_, store := remotetest.NewObjectStore(t, j.Bus(), jetstream.ObjectStoreConfig{Bucket: "sluice-data"})
	_, err = store.AddLink(t.Context(), "link", &jetstream.ObjectInfo{Bucket: "sluice-results", ObjectMeta: jetstream.ObjectMeta{Name: "1.job"}})
	check(t, err)

	reads := []string{"stream://COPY", "stream://WIDE", "object://sluice-data/link"}
	writes := []string{"nats://$$JS.API.STREAM.DELETE.WIDE", "nats://$$SYS.REQ.SERVER.PING", "nats://$$KV.b.k", "nats://$$O.b.M.x", "nats://_INBOX.x"}
	for name := range j.Bus().JS.StreamNames(t.Context()).Name() {
		if bucket, ok := strings.CutPrefix(name, "OBJ_"); ok && bucket != "sluice-data" {
			reads, writes = append(reads, "object://"+bucket+"/*"), append(writes, "object://"+bucket+"/out")
		}
		reads = append(reads, "stream://"+name)
	}
	for _, path := range reads {
		contains(t, j.failure(j.submit(`steps: [{read: "`+path+`"}]`)), "jobs may not touch")
	}
	for _, path := range append(writes, "nats://sluice.submit", "nats://other.report") {
		contains(t, j.failure(j.submit(`steps: [{range: 1}, {write: "`+path+`"}]`)), "jobs may not touch")
	}
	contains(t, j.failure(j.submit(`steps: [{range: 1}, {write: "nats://*.submit"}]`)), "without wildcards")
	equal(t, "a subject of the user's", j.rows(j.submit(`steps: [{read: "stream://WIDE", subject: "shop.status.*"}]`)), "")
	j.rows(j.submit(`steps: [{range: 1}, {write: "object://sluice-data/out"}]`))
}

func TestOrdersExample(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	remotetest.NewStream(t, c.Bus(), jetstream.StreamConfig{Name: "ORDERS"})
	remotetest.NewObjectStore(t, c.Bus(), jetstream.ObjectStoreConfig{Bucket: "lake"})
	c.dir = repository(t)
	for _, round := range [][]string{amounts(0, 4), nil, amounts(4, 6)} {
		remotetest.Publish(t, c.Bus(), "orders.new", round...)
		equal(t, "result", c.must("", "sluice", "run", "examples/archive-stream.yaml", "--format", "jsonl"),
			fmt.Sprintf(`{"path":"object://lake/orders","rows":%d}`+"\n", len(round)))
	}
	const total = `steps: [{read: "object://lake/orders"}, {aggregate: "list(amount ORDER BY seq) AS amounts, count(day) AS days"}]`
	equal(t, "archive", c.must(total, "sluice", "run", "-", "--format", "jsonl"), `{"amounts":[0,1,2,3,4,5],"days":6}`+"\n")
	_, stderr, _ := c.run(total, "sluice", "run", "-", "--data-dir", t.TempDir())
	contains(t, stderr, "object://lake", "cannot reach NATS", "--server")
}
