package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/remote/remotetest"
)

func TestRolesReachTheDataThatTheManualGrants(t *testing.T) {
	c := newCluster(t)
	granted := `, "$O.lake.>", "$JS.API.STREAM.PURGE.OBJ_lake", out.rows`
	for _, stream := range []string{"ORDERS", "OUT", "OBJ_lake"} {
		granted += strings.ReplaceAll(`, "$JS.API.STREAM.INFO.X", "$JS.API.STREAM.MSG.GET.X"`+
			`, "$JS.API.CONSUMER.*.X.>", "$JS.API.CONSUMER.MSG.NEXT.X.*"`, ".X", "."+stream)
	}
	users, err := os.ReadFile("../deploy/nats/sluice.conf")
	check(t, err)
	as := c.withUsers(strings.Replace(string(users), "sluice.knock", "sluice.knock"+granted, 1))
	worker := c.worker("a", "--context", as("worker"))
	remotetest.NewStream(t, c.Bus(), jetstream.StreamConfig{Name: "ORDERS"})
	remotetest.NewStream(t, c.Bus(), jetstream.StreamConfig{Name: "OUT"})
	remotetest.NewObjectStore(t, c.Bus(), jetstream.ObjectStoreConfig{Bucket: "lake"})
	remotetest.Publish(t, c.Bus(), "orders.new", amounts(0, 20_000)...)
	c.env = append(c.env, "SLUICE_NATS_CONTEXT="+as("submitter"))

	writeFile(t, c.path("pass.sh"), "cat\n")
	const job = `
steps:
  - {read: "stream://ORDERS", cursor: all}
  - select: line
  - {run: sh pass.sh, files: pass.sh}
  - {write: "object://lake/orders.txt", id: stored}
  - {read: "object://lake/orders.txt", after: stored}
  - write: nats://out.rows`
	c.must(job, "sluice", "schedule", "add", "yearly", "-", "--cron", "0 0 29 2 *")
	contains(t, c.must(job, "sluice", "submit", "-", "--format", "jsonl"), `"rows":20000`)
	c.must("", "sluice", "schedule", "rm", "yearly")
	equal(t, "a permission is missing", strings.Contains(worker.Output(), "Violation"), false)
	contains(t, c.failure(c.submit(`steps: [{range: 1}, {write: "nats://elsewhere"}]`)), "nats://elsewhere", "lacks a permission")
}
