package integration

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/rig"
)

func TestInstallationsWithDifferentPrefixesShareAnAccount(t *testing.T) {
	c := newCluster(t)
	c.externalNATS(1, "")
	other := &cluster{jobs: jobs{t: t}, dir: t.TempDir(), state: t.TempDir(), server: c.server}
	other.env = append(rig.Environment(other.state), "SLUICE_NATS_SERVER="+c.server, "SLUICE_NATS_PREFIX=team-b")
	other.connect(client.Options{Server: c.server, Prefix: "team-b"})
	for name, installation := range map[string]*cluster{"a": c, "b": other} {
		installation.scheduler()
		installation.workers(name)
	}
	for name, installation := range map[string]*cluster{"a": c, "b": other} {
		id := installation.submit("steps: [{run: echo $SLUICE_WORKER}]")
		equal(t, "result", installation.rows(id), "{\"line\":\""+name+"\"}\n")
		installation.checkEvents(id)
	}
}

func TestEmbeddedServerTakesTLSAndNKeysFromItsConfiguration(t *testing.T) {
	c := newCluster(t)
	// The certificate of a test server is valid for 127.0.0.1, and is its own authority.
	https := httptest.NewTLSServer(nil)
	https.Close()
	key, err := x509.MarshalPKCS8PrivateKey(https.TLS.Certificates[0].PrivateKey)
	check(t, err)
	writeFile(t, c.path("key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	writeFile(t, c.path("cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: https.Certificate().Raw})))
	user, err := nkeys.CreateUser()
	check(t, err)
	public, err := user.PublicKey()
	check(t, err)
	seed, err := user.Seed()
	check(t, err)
	writeFile(t, c.path("user.nk"), string(seed))
	writeFile(t, c.path("nats.conf"), fmt.Sprintf("tls {cert_file: cert.pem, key_file: key.pem}\nauthorization {users: [{nkey: %s}]}\n", public))
	address, err := rig.FreeAddress()
	check(t, err)

	context := natsContext(t, map[string]string{"url": "tls://" + address, "ca": c.path("cert.pem"), "nkey": c.path("user.nk")})
	c.spawn(c.command("scheduler", "--nats-config", "nats.conf", "--listen", address))
	c.worker("a", "--context", context)
	c.connect(client.Options{Context: context})
	c.awaitWorkers(1)
	equal(t, "result", c.must("steps: [{range: 1}]", "sluice", "submit", "-", "--format", "csv", "--context", context), "n\n0\n")
	_, stderr, status := c.run("", "sluice", "jobs", "--server", address)
	equal(t, "exit status without credentials", status, 1)
	contains(t, stderr, "certificate")
}

func TestHealthFollowsLeadershipAndContact(t *testing.T) {
	c := newCluster(t, steadyLease)
	c.externalNATS(1, "")
	address := map[string]string{}
	for _, name := range []string{"leader", "standby", "worker"} {
		var err error
		address[name], err = rig.FreeAddress()
		check(t, err)
	}
	expect := func(name, path string, want int) {
		t.Helper()
		await(t, fmt.Sprint(want, " from ", name, path), func() bool {
			response, err := http.Get("http://" + address[name] + path)
			return err == nil && response.Body.Close() == nil && response.StatusCode == want
		})
	}
	c.worker("a", "--health", address["worker"])
	expect("worker", "/healthz", http.StatusOK)
	expect("worker", "/readyz", http.StatusServiceUnavailable)
	leader := c.scheduler("--health", address["leader"])
	c.scheduler("--health", address["standby"])
	expect("worker", "/readyz", http.StatusOK)
	expect("leader", "/readyz", http.StatusOK)
	expect("standby", "/readyz", http.StatusServiceUnavailable)
	leader.Kill()
	expect("standby", "/readyz", http.StatusOK)
}

func TestWorkerFollowsASchedulerWhoseStreamsWereDeleted(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	c.workers("a")
	const job = "{params: {n: 0}, steps: [{range: $n, partitions: 2}, {repartition: 2}, {aggregate: count(*) AS n}]}"
	c.rows(c.submit(job, "n", "10"))
	scheduler.Kill()
	check(t, os.RemoveAll(filepath.Join(c.state, "nats")))
	c.scheduler()
	equal(t, "result", strings.TrimSpace(c.rows(c.submit(job, "n", "20"))), `{"n":20}`)
}
