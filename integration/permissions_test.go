package integration

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/rig"
	"github.com/sluice/sluice/tracker"
)

// natsContext writes a nats CLI context and gives its path.
func natsContext(t *testing.T, fields map[string]string) string {
	t.Helper()
	data, err := json.Marshal(fields)
	check(t, err)
	path := filepath.Join(t.TempDir(), "context.json")
	writeFile(t, path, string(data))
	return path
}

// withRoles runs a scheduler on a server with the users of deploy/nats/sluice.conf,
// and gives a function from a role to its context.
func (c *cluster) withRoles() (context func(role string) string) {
	c.t.Helper()
	users, err := os.ReadFile("../deploy/nats/sluice.conf")
	check(c.t, err)
	return c.withUsers(string(users))
}

func (c *cluster) withUsers(users string) (context func(role string) string) {
	c.t.Helper()
	c.externalNATS(1, "SCHEDULER_PASSWORD: pw-scheduler\nWORKER_PASSWORD: pw-worker\nSUBMITTER_PASSWORD: pw-submitter\nLISTENER_PASSWORD: pw-listener\n"+users)
	context = func(role string) string {
		return natsContext(c.t, map[string]string{"url": c.server, "user": role, "password": "pw-" + role, "inbox_prefix": "_INBOX." + role})
	}
	c.connect(client.Options{Context: context("scheduler")})
	c.scheduler("--context", context("scheduler"))
	return context
}

func TestEachRoleDoesItsWorkWithItsOwnPermissions(t *testing.T) {
	c := newCluster(t)
	as := c.withRoles()
	others := []*rig.Process{
		c.worker("a", "--context", as("worker")), c.worker("b", "--context", as("worker")),
		c.spawn(c.command("listener", "log", "--name", "audit", "--out", "events.jsonl", "--context", as("listener"))),
	}
	c.awaitWorkers(2)
	c.env = append(c.env, "SLUICE_NATS_CONTEXT="+as("submitter"))

	// The job shuffles, logs, stores a checkpoint and has a large result.
	writeFile(t, c.path("job.yaml"), `
steps:
  - {range: 100000, partitions: 2}
  - {run: echo noted >&2; cat, checkpoint: true}
  - repartition: 2
  - coalesce: 1`)
	id := strings.TrimSpace(c.must("", "sluice", "submit", "job.yaml", "--detach"))
	equal(t, "rows", strings.Count(c.must("", "sluice", "result", id, "--format", "jsonl"), "\n"), 100000)
	contains(t, c.must("", "sluice", "logs", id), "noted")
	contains(t, c.must("", "sluice", "jobs"), "succeeded")
	contains(t, c.must("", "sluice", "workers"), "ready")
	c.must("", "sluice", "schedule", "add", "yearly", "job.yaml", "--cron", "0 0 29 2 *")
	contains(t, c.must("", "sluice", "schedule", "ls"), "yearly")
	c.must("", "sluice", "schedule", "rm", "yearly")
	await(t, "the listener", func() bool { return strings.Contains(strings.Join(readLines(c.path("events.jsonl")), ""), "job_ended") })
	for _, p := range others {
		if strings.Contains(p.Output(), "Violation") {
			t.Errorf("a permission is missing:\n%s", p.Output())
		}
	}
}

func TestSubmitterCannotForgeACompletionOrLaunchATask(t *testing.T) {
	c := newCluster(t)
	as := c.withRoles()
	admin := c.Bus()
	orders, err := admin.Conn.SubscribeSync("sluice.orders.*")
	check(t, errors.Join(err, admin.Conn.Flush()))
	worker := c.worker("a", "--context", as("worker"))
	id := c.submit("steps: [{run: 'echo ran >> ran; until [ -e gate ]; do sleep 0.01; done; echo real'}]")

	// The forger is told everything that it could not find out by itself.
	var subject string
	var launch bus.Orders
	for len(launch.Items) == 0 || launch.Items[0].Launch == nil || launch.Items[0].Launch.Kind != dag.StageTask {
		msg, err := orders.NextMsg(patience)
		check(t, err)
		subject, launch = msg.Subject, bus.Orders{}
		check(t, bus.Unmarshal(msg.Data, &launch))
		launch.Items = slices.DeleteFunc(launch.Items, func(o bus.Order) bool { return o.Launch == nil })
	}
	await(t, "the task", func() bool { return len(readLines(c.path("ran"))) == 1 })
	task := launch.Items[0].Launch
	completion, err := bus.Marshal(bus.Record{Completed: &dag.Completed{Worker: task.Worker, Completions: []dag.Completion{
		{TaskRef: task.Tasks[0].TaskRef, Output: tracker.Output{Payload: []byte("{\"line\":\"forged\"}\n")}},
	}}})
	check(t, err)
	launch.Serial++
	again, err := bus.Marshal(launch)
	check(t, err)

	refusals := make(chan error, 10)
	forger := bustest.Dial(t, bus.Options{Context: as("submitter"), NATS: []nats.Option{
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }),
	}})
	for to, body := range map[string][]byte{"sluice.report": completion, "sluice.leader.fact": completion, subject: again} {
		check(t, forger.Conn.Publish(to, body))
		if err := <-refusals; !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("publishing to %s gave %v", to, err)
		}
		// Nor does it help to have NATS send a stored message there, as a reply.
		_, err = admin.JS.Publish(bounded(t), "$KV.sluice-jobs.bait", body)
		check(t, err)
		_, err = forger.Conn.Request("$JS.API.DIRECT.GET.KV_sluice-jobs.$KV.sluice-jobs.bait", nil, patience)
		check(t, err)
		check(t, forger.Conn.PublishRequest("$JS.API.DIRECT.GET.KV_sluice-jobs.$KV.sluice-jobs.bait", to, nil))
		_, err = forger.Conn.Request("$JS.API.DIRECT.GET.KV_sluice-jobs.$KV.sluice-jobs.bait", nil, patience)
		check(t, err)
	}
	await(t, "the worker to refuse", func() bool { return strings.Contains(worker.Output(), "a copy from stream") })
	c.openGate()
	equal(t, "result", c.rows(id), "{\"line\":\"real\"}\n")
	equal(t, "runs", len(readLines(c.path("ran"))), 1)
}

func TestWorkerIsClosedByDefault(t *testing.T) {
	c := newCluster(t)
	c.state = c.path("state") // within the worker's root, and closed all the same
	c.env = append(c.env, "SLUICE_DATA_DIR="+c.state)
	c.scheduler()
	c.spawn(c.command("worker"))
	outside := filepath.Join(t.TempDir(), "secret.csv")
	writeFile(t, outside, "a\nhidden\n")
	writeFile(t, c.path("open.csv"), "a\n1\n")
	check(t, os.Symlink(outside, c.path("link.csv")))
	relative, err := filepath.Rel(c.dir, outside)
	check(t, err)

	equal(t, "a file below the root", c.rows(c.submit("steps: [{read: open.csv}]")), "{\"a\":1}\n")
	for step, says := range map[string]string{
		"read: " + outside:               "--root",
		"read: " + relative:              "--root",
		"read: link.csv":                 "--root",
		"read: 'l*.csv'":                 "--root",
		"read: state/" + bus.ContextFile: "data folder",
		"range: 1}, {write: " + filepath.Dir(outside) + "/out": "--root",
		"range: 1}, {write: state/out":                         "data folder",
		"sql: \"FROM read_csv('" + outside + "')\"":            "read_csv",
		"sql: \"FROM 'open.csv'\"":                             "open.csv",
		"sql: \"COPY (SELECT 1) TO 'out.csv'\"":                "SELECT",
		"range: 1}, {select: \"(FROM read_text('open.csv'))\"": "read_text",
		"range: 1}, {select: \"current_setting('threads')\"":   "current_setting",
	} {
		failure := c.failure(c.submit("steps: [{" + step + "}]"))
		if contains(t, failure, says); strings.Contains(failure, "hidden") {
			t.Errorf("the error shows the file: %s", failure)
		}
	}
}

func TestSecretsStayOutOfEventsStatusLogsAndCommands(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	context, err := os.ReadFile(filepath.Join(c.state, bus.ContextFile))
	check(t, err)
	password := decode[map[string]string](t, string(context))["password"]
	server := strings.Replace(decode[map[string]string](t, string(context))["url"], "//", "//sluice:"+password+"@", 1)
	c.env = append(c.env, "SLUICE_NATS_SERVER="+server, "NATS_PASSWORD="+password, "SLUICE_LOG_LEVEL=debug")
	worker := c.workers("a")[0]

	environment := c.rows(c.submit("steps: [{run: env}]"))
	id := c.submit("{params: {api_token: t0psecret}, steps: [{run: exit 1, retries: 0, env: {KEY: t0psecret}}]}")
	status, err := c.end(id).Encode()
	check(t, err)
	events, err := json.Marshal(c.events(id))
	check(t, err)
	for name, text := range map[string]string{
		"a command's environment": environment, "status": string(status), "events": string(events), "logs": scheduler.Output() + worker.Output(),
	} {
		if strings.Contains(text, password) || strings.Contains(text, "t0psecret") {
			t.Errorf("a secret is in %s:\n%s", name, text)
		}
	}
}
