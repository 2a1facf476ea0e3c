package integration

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice/sluice/dag"
)

// Each script gets the programs on its PATH and a copy of the examples.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"sluice", "scheduler", "worker"} {
		program(t, name)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/cli",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", binDir+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("SLUICE_DATA_DIR", filepath.Join(env.WorkDir, ".state"))
			env.Setenv("SLUICE_NATS_LISTEN", "127.0.0.1:0")
			return os.CopyFS(filepath.Join(env.WorkDir, "examples"), os.DirFS("../examples"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS PROGRAM ARGS... is exec that expects a status.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}

func TestInterruptCancelsTheJob(t *testing.T) {
	for _, command := range []string{"run", "submit"} {
		t.Run(command, func(t *testing.T) {
			c := newCluster(t)
			if command == "submit" {
				c.scheduler()
				c.workers("a")
			}
			writeFile(t, c.path("job.yaml"), "steps: [{run: 'echo started >&2; sleep 600'}, {write: out}]")
			p := c.spawn(c.command("sluice", command, "job.yaml"))
			await(t, "the command's log", func() bool { return strings.Contains(p.Output(), "started") })
			p.Signal(syscall.SIGINT)
			equal(t, "exit status", c.exit(p), 130)
			contains(t, p.Output(), "was cancelled")
			if command == "submit" {
				jobs, err := c.Jobs(bounded(t), 1)
				check(t, err)
				equal(t, "state", jobs[0].State, dag.Cancelled)
			}
			left, err := filepath.Glob(filepath.Join(c.state, "runs", "*"))
			check(t, err)
			files, err := os.ReadDir(c.dir)
			check(t, err)
			equal(t, "files left behind", len(left)+len(files)-1, 0)
		})
	}
}

func TestInterruptEndsTheWaitForADocument(t *testing.T) {
	c := newCluster(t)
	cmd := c.command("sluice", "run", "-")
	stdin, err := cmd.StdinPipe()
	check(t, err)
	p := c.spawn(cmd)
	// This is more than a pipe holds, so the command has begun to read when it returns.
	_, err = stdin.Write([]byte(strings.Repeat("\n", 256<<10)))
	check(t, err)
	p.Signal(syscall.SIGINT)
	equal(t, "exit status", c.exit(p), 130)
}

func TestClosingTheUIKeepsTheJobsExitStatus(t *testing.T) {
	c := newCluster(t, "SLUICE_LISTENER_LISTEN=127.0.0.1:0")
	for command, want := range map[string]int{"true": 0, "false": 1} {
		writeFile(t, c.path("job.yaml"), "steps: [{run: ["+command+"], retries: 0}]")
		p := c.spawn(c.command("sluice", "run", "job.yaml", "--ui"))
		await(t, "the job's end", func() bool { return strings.Contains(p.Output(), "until you press Ctrl-C") })
		p.Signal(syscall.SIGINT)
		equal(t, "exit status after "+command, c.exit(p), want)
	}
}

func TestAJobThatWaitsForASchedulerCanBeCancelled(t *testing.T) {
	c := newCluster(t)
	c.externalNATS(1, "")
	scheduler := c.scheduler()
	scheduler.Signal(syscall.SIGTERM)
	c.exit(scheduler)
	id := strings.TrimSpace(c.must("steps: [{range: 3}]", "sluice", "submit", "-", "--detach"))
	c.must("", "sluice", "cancel", id)
	c.scheduler()
	await(t, "the cancellation", func() bool {
		_, stderr, _ := c.run("", "sluice", "result", id)
		return strings.Contains(stderr, "was cancelled: by request")
	})
}

func TestFailuresToConnectSayWhatToDoAndShowNoPassword(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	address := c.Bus().Conn.ConnectedAddr()
	try := func(want string) {
		_, stderr, status := c.run("", "sluice", "jobs", "--server", "someone:hunter2@"+address)
		equal(t, "exit status", status, 1)
		equal(t, "the password is shown", strings.Contains(stderr, "hunter2"), false)
		contains(t, stderr, want)
	}
	try("Give credentials with --context")
	scheduler.Kill()
	try("does not answer at " + address)
}

func TestRunOpensNoPort(t *testing.T) {
	c := newCluster(t)
	// The watchdog is the command's parent, and `sluice run` is the watchdog's.
	sockets := c.must(`steps: [{run: 'ls -l /proc/$(ps -o ppid= -p $PPID | tr -d " ")/fd'}, {aggregate: [count(*) > 3 AS seen, "count(*) FILTER (line LIKE '%socket%') AS n"]}]`,
		"sluice", "run", "-", "--format", "csv")
	equal(t, "sockets", sockets, "seen,n\ntrue,0\n")
}
