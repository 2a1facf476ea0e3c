//go:build namespaces

// These tests make network and mount namespaces, so they need Linux and root.

package integration

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
)

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	if output, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput(); err != nil {
		t.Fatalf("ip: %v: %s", err, output)
	}
}

// host is a network namespace.
type host string

func newHost(t *testing.T, name string) host {
	t.Helper()
	h := host(fmt.Sprintf("sluice-%d-%s", os.Getpid(), name))
	ip(t, "netns add %s", h)
	t.Cleanup(func() { ip(t, "netns del %s", h) })
	ip(t, "-n %s link set lo up", h)
	return h
}

// link joins a host to the hub alone. The hub's end is linkN, at 10.0.N.1.
func (h host) link(t *testing.T, hub host, n int) {
	t.Helper()
	ip(t, "-n %s link add link%d type veth peer name uplink netns %s", hub, n, h)
	ip(t, "-n %s addr add 10.0.%d.1/24 dev link%[2]d", hub, n)
	ip(t, "-n %s addr add 10.0.%d.2/24 dev uplink", h, n)
	ip(t, "-n %s link set link%d up", hub, n)
	ip(t, "-n %s link set uplink up", h)
}

// Dial connects from within the namespace.
func (h host) Dial(network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		// The thread must never run other work, nor end: that would kill the
		// processes that were once started from it.
		runtime.LockOSThread()
		defer func() {
			close(done)
			select {}
		}()
		var namespace *os.File
		if namespace, err = os.Open("/run/netns/" + string(h)); err != nil {
			return
		}
		if err = errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close()); err == nil {
			conn, err = net.Dial(network, address)
		}
	}()
	<-done
	return conn, err
}

func wrap(cmd *exec.Cmd, wrapper ...string) *exec.Cmd {
	wrapped := exec.Command(wrapper[0], append(wrapper[1:], cmd.Args...)...)
	wrapped.Dir, wrapped.Env = cmd.Dir, cmd.Env
	return wrapped
}

func (h host) runs(cmd *exec.Cmd) *exec.Cmd { return wrap(cmd, "ip", "netns", "exec", string(h)) }

// workerWithDisk gives a worker a disk of its own, which no other process can see.
func (c *cluster) workerWithDisk(name, size string, args ...string) *exec.Cmd {
	c.t.Helper()
	disk := filepath.Join(c.state, "workers", name)
	check(c.t, os.MkdirAll(disk, 0o700))
	worker := c.command("worker", append([]string{"--name", name, "--host", name, "--slots", "1", "--allow-commands"}, args...)...)
	return wrap(worker, "unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=`+size+` none "$0" && exec "$@"`, disk)
}

func TestNamespacedWorkersShuffleThroughNATSAloneAndOutlastACutLink(t *testing.T) {
	c := newCluster(t, "SLUICE_SCHEDULER_WORKER_TIMEOUT=3s")
	hub, a, b := newHost(t, "hub"), newHost(t, "a"), newHost(t, "b")
	a.link(t, hub, 1)
	b.link(t, hub, 2)
	writeFile(t, c.path("hub.conf"), `
jetstream {domain: hub}
authorization {users: [{user: a, password: pw}]}
leafnodes {port: 7422, authorization {user: b, password: pw}}`)
	writeFile(t, c.path("leaf.conf"), `
listen: 127.0.0.1:4222
leafnodes {remotes: [{url: "nats://b:pw@10.0.2.1:7422"}]}`)
	c.spawn(hub.runs(c.command("scheduler", "--listen", "0.0.0.0:4222", "--nats-config", "hub.conf")))
	c.spawn(b.runs(c.command("nats-server", "--config", "leaf.conf")))
	c.spawn(a.runs(c.workerWithDisk("a", "64m", "--context", natsContext(t, map[string]string{"url": "10.0.1.1", "user": "a", "password": "pw"}))))
	c.spawn(b.runs(c.workerWithDisk("b", "64m", "--context", natsContext(t, map[string]string{"url": "127.0.0.1", "jetstream_domain": "hub"}))))
	c.connect(client.Options{DataDir: c.state, NATS: []nats.Option{nats.SetCustomDialer(hub)}})
	c.awaitWorkers(2)

	events := c.finishGated(c.startGated())
	for _, worker := range []string{"a", "b"} {
		if countEvents(events, func(e bus.Event) bool { return e.Worker == worker && e.Metrics != nil && e.Metrics.ShuffleRemote > 0 }) == 0 {
			t.Errorf("worker %s fetched nothing", worker)
		}
	}

	check(t, errors.Join(os.Remove(c.path("gate")), os.Remove(c.path("reduces"))))
	id := c.startGated()
	ip(t, "-n %s link set link2 down", hub)
	c.awaitWorkers(1)
	ip(t, "-n %s link set link2 up", hub)
	c.awaitWorkers(2)
	c.finishGated(id)

	// Objects, too, cross the leaf node both ways.
	large := c.end(c.submit("steps: [{range: 400000, partitions: 4}, {run: cat, checkpoint: true, max_per_worker: 1}, {repartition: 2}]"))
	equal(t, "rows of a large result", large.RowCount, 400000)
}

func TestNamespacedFullDiskFailsOnlyWhatHasNowhereElseToGo(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	c.spawn(c.workerWithDisk("small", "1m"))
	c.awaitWorkers(1)
	const job = "{params: {n: 0}, steps: [{range: $n, partitions: 2}, {select: 'md5(n::TEXT) AS s'}, {repartition: 2}, {aggregate: count(s) AS n}]}"
	contains(t, c.failure(c.submit(job, "n", "200000")), "disk is full")
	equal(t, "a job that fits", c.rows(c.submit(job, "n", "100")), "{\"n\":100}\n")

	c.worker("large")
	c.awaitWorkers(2)
	status := c.end(c.submit(job, "n", "200000"))
	equal(t, "state "+status.Error, status.State, dag.Succeeded)
}
