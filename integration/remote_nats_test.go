package integration

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/remote/remotetest"
)

func TestRunPublishesToAServerWithoutJetStream(t *testing.T) {
	c := newCluster(t)
	plain, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	check(t, err)
	plain.Start()
	t.Cleanup(plain.Shutdown)
	await(t, "the server", func() bool { return plain.Addr() != nil })
	conn, err := nats.Connect(plain.ClientURL())
	check(t, err)
	t.Cleanup(conn.Close)
	subscription, err := conn.SubscribeSync("numbers")
	check(t, err)
	check(t, conn.Flush())

	c.must(`steps: [{range: 10000, partitions: 3}, {write: "nats://numbers"}]`, "sluice", "run", "-", "--server", plain.ClientURL())
	for n := range 10000 {
		m, err := subscription.NextMsg(patience)
		if check(t, err); string(m.Data) != fmt.Sprintf(`{"n":%d}`, n) {
			t.Fatalf("message %d is %s", n, m.Data)
		}
	}
	_, stderr, _ := c.run(`steps: [{read: "stream://ORDERS"}]`, "sluice", "run", "-", "--server", plain.ClientURL())
	contains(t, stderr, "stream://ORDERS", "JetStream")
}

func TestReplicatedStreamsAndBuckets(t *testing.T) {
	c := newCluster(t, "SLUICE_NATS_REPLICAS=3")
	c.externalNATS(3, "")
	c.scheduler()
	c.workers("a", "b")
	remotetest.NewStream(t, c.Bus(), jetstream.StreamConfig{Name: "ORDERS", Replicas: 3})
	remotetest.NewObjectStore(t, c.Bus(), jetstream.ObjectStoreConfig{Bucket: "lake", Replicas: 3})
	for range 3 {
		c.rows(c.submit(`steps: [{range: 2000, partitions: 2}, {write: "nats://orders.new"}]`))
		c.rows(c.submit(`steps: [{read: "stream://ORDERS", format: json, cursor: c, split_size: 50KB}, {write: "object://lake/t", mode: append}]`))
	}
	equal(t, "rows", c.rows(c.submit(`steps: [{read: "object://lake/t"}, {aggregate: "count(*) AS n, count(DISTINCT seq) AS seqs"}]`)), `{"n":6000,"seqs":6000}`+"\n")
}
