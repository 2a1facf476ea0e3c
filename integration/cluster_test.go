package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/rig"
)

// cluster is an installation of real processes. dir is their working directory.
type cluster struct {
	jobs
	dir, state string
	env        []string
	// server is empty if the scheduler embeds NATS.
	server string
}

// newCluster starts nothing yet. settings are environment variables.
func newCluster(t *testing.T, settings ...string) *cluster {
	t.Helper()
	t.Parallel()
	address, err := rig.FreeAddress()
	check(t, err)
	c := &cluster{jobs: jobs{t: t}, dir: t.TempDir(), state: t.TempDir()}
	c.env = append(append(rig.Environment(c.state), "SLUICE_NATS_LISTEN="+address), settings...)
	return c
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) command(name string, args ...string) *exec.Cmd {
	c.t.Helper()
	cmd := exec.Command(program(c.t, name), args...)
	cmd.Dir, cmd.Env = c.dir, c.env
	return cmd
}

// spawn runs a command until the test ends, and shows its output if that fails.
func (c *cluster) spawn(cmd *exec.Cmd) *rig.Process {
	c.t.Helper()
	p, err := rig.Start(cmd)
	check(c.t, err)
	c.t.Cleanup(func() {
		p.Kill()
		if output := p.Output(); c.t.Failed() || strings.Contains(output, "panic") {
			c.t.Errorf("%s said:\n%s", cmd, output)
		}
	})
	return p
}

// run runs a program to its end.
func (c *cluster) run(stdin, name string, args ...string) (stdout, stderr string, status int) {
	c.t.Helper()
	var out, errs strings.Builder
	cmd := c.command(name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		check(c.t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// must is run for a program that has to succeed.
func (c *cluster) must(stdin, name string, args ...string) string {
	c.t.Helper()
	stdout, stderr, status := c.run(stdin, name, args...)
	if status != 0 {
		c.t.Fatalf("%s %q exited with %d:\n%s%s", name, args, status, stdout, stderr)
	}
	return stdout
}

// externalNATS starts n servers and makes the cluster use them.
func (c *cluster) externalNATS(n int, config string) (nodes []rig.NATSNode, processes []*rig.Process) {
	c.t.Helper()
	nodes, urls, err := rig.NATSCluster(c.t.TempDir(), n, config)
	check(c.t, err)
	for _, node := range nodes {
		processes = append(processes, c.spawn(node.Command(filepath.Dir(program(c.t, "nats-server")))))
	}
	c.server, c.env = urls, append(c.env, "SLUICE_NATS_SERVER="+urls)
	return nodes, processes
}

// scheduler starts one, and returns when it leads or stands by.
func (c *cluster) scheduler(args ...string) *rig.Process {
	c.t.Helper()
	p := c.spawn(c.command("scheduler", args...))
	await(c.t, "the scheduler", func() bool {
		return strings.Contains(p.Output(), "leading") || strings.Contains(p.Output(), "standing by")
	})
	if c.Client == nil {
		c.connect(client.Options{Server: c.server, DataDir: c.state})
	}
	return p
}

func (c *cluster) connect(o client.Options) {
	c.t.Helper()
	o.Wait = true
	b, err := bus.Dial(bounded(c.t), o)
	check(c.t, err)
	c.t.Cleanup(b.Close)
	c.Client = client.New(b)
}

// worker starts one with a slot, on a host of its own name.
func (c *cluster) worker(name string, args ...string) *rig.Process {
	c.t.Helper()
	return c.spawn(c.command("worker", append([]string{"--name", name, "--host", name, "--slots", "1", "--allow-commands"}, args...)...))
}

// workers starts several and waits until they have joined.
func (c *cluster) workers(names ...string) (processes []*rig.Process) {
	c.t.Helper()
	for _, name := range names {
		processes = append(processes, c.worker(name))
	}
	c.awaitWorkers(len(names))
	return processes
}

// pieces lists the files of a worker's blocks.
func (c *cluster) pieces(worker string) []string {
	files, _ := filepath.Glob(filepath.Join(c.state, "workers", worker, "blocks", "*", "*", "*.parquet"))
	return files
}

// awaitStart waits for a command to make the file "started", and removes it.
func (c *cluster) awaitStart() {
	c.t.Helper()
	await(c.t, "the command to start", func() bool { return os.Remove(c.path("started")) == nil })
}

func (c *cluster) exit(p *rig.Process) int {
	c.t.Helper()
	status, err := p.Wait(bounded(c.t))
	check(c.t, err)
	return status
}

// gatedJob has two stages of four commands. Each notes its run in the file "maps" or
// "reduces". Reducers other than the first then wait for the file "gate".
const gatedJob = `
steps:
  - {range: 8000, partitions: 4}
  - run: echo $SLUICE_PARTITION $SLUICE_WORKER >> maps; cat
  - repartition: 4
    by: line
  - run: |
      echo $SLUICE_PARTITION $SLUICE_WORKER >> reduces
      while [ $SLUICE_PARTITION != 0 ] && [ ! -e gate ]; do sleep 0.01; done
      cat
  - select: line::INT AS n
  - sort: n
    partitions: 1
`

// gatedRows is the result of gatedJob.
var gatedRows = func() string {
	var rows strings.Builder
	for n := range 8000 {
		fmt.Fprintf(&rows, "{\"n\":%d}\n", n)
	}
	return rows.String()
}()

// startGated submits gatedJob, and returns when two workers are both waiting at the gate.
func (c *cluster) startGated() client.ID {
	c.t.Helper()
	id := c.submit(gatedJob)
	await(c.t, "two reducers at the gate", func() bool {
		return len(slices.DeleteFunc(readLines(c.path("reduces")), func(line string) bool { return line[0] == '0' })) >= 2
	})
	return id
}

func (c *cluster) openGate() {
	c.t.Helper()
	check(c.t, os.WriteFile(c.path("gate"), nil, 0o600))
}

// finishGated opens the gate, and checks the job's rows and events.
func (c *cluster) finishGated(id client.ID) []bus.Event {
	c.t.Helper()
	c.openGate()
	if rows := c.rows(id); rows != gatedRows {
		c.t.Errorf("the result has %d rows, and differs from an undisturbed run's", strings.Count(rows, "\n"))
	}
	return c.checkEvents(id)
}

// ranOnce checks that no command of gatedJob ran twice.
func (c *cluster) ranOnce() {
	c.t.Helper()
	equal(c.t, "runs of map tasks", len(readLines(c.path("maps"))), 4)
	equal(c.t, "runs of reduce tasks", len(readLines(c.path("reduces"))), 4)
}
