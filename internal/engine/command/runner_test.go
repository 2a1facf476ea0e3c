package command

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/task"
)

// TestMain lets a test start this binary as a worker that runs one script.
func TestMain(m *testing.M) {
	if script := os.Getenv("TEST_WORKER_SCRIPT"); script != "" {
		fmt.Println(new(Runner).Run(context.Background(), &Command{Shell: script}, Process{Info: task.Info{Log: os.Stdout}}))
		return
	}
	os.Exit(m.Run())
}

func newRunner(tb testing.TB) *Runner {
	tb.Helper()
	r := new(Runner)
	tb.Cleanup(r.Close)
	return r
}

func plan(tb testing.TB, op job.Run, params map[string]job.Param, columns ...dag.Column) *Command {
	tb.Helper()
	if op.OKExit == nil {
		op.OKExit = []int{0}
	}
	c, err := Plan(&op, params, columns)
	must(tb, err)
	return &c
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// output runs a command and gives its stdout.
func output(t *testing.T, r *Runner, c *Command, p Process) (string, error) {
	t.Helper()
	p.Stdout = filepath.Join(t.TempDir(), "out")
	err := r.Run(t.Context(), c, p)
	text, _ := os.ReadFile(p.Stdout)
	return string(text), err
}

func TestOutput(t *testing.T) {
	stdin := filepath.Join(t.TempDir(), "in")
	large := strings.Repeat("a line\n", 1<<19)
	must(t, os.WriteFile(stdin, []byte(large), 0o600))
	r := newRunner(t)
	for _, c := range []struct {
		name        string
		op          job.Run
		stdin, want string
	}{
		{"large input, output and stderr", job.Run{Shell: "tee /dev/stderr"}, stdin, large},
		{"stops reading early", job.Run{Shell: "cat | head -n 1"}, stdin, "a line\n"},
		{"SIGPIPE is not ignored", job.Run{Shell: "while :; do echo y; done | head -n 1"}, "", "y\n"},
		{"no input", job.Run{Shell: "cat; echo end"}, "", "end\n"},
		{"reopens stdout", job.Run{Shell: "echo a; echo b > /dev/stdout; echo c"}, "", "a\nb\nc\n"},
		{"arguments stay text", job.Run{Argv: []string{"printf", "%s|", "$HOME; *", ""}}, "", "$HOME; *||"},
		{"accepted status", job.Run{Shell: "echo a; exit 1", OKExit: []int{0, 1}}, "", "a\n"},
		{"no other descriptors", job.Run{Shell: "for n in 3 4 5 6 7 8 9; do (: >&$n) 2>&- && echo $n; done; true"}, "", ""},
	} {
		if got, err := output(t, r, plan(t, c.op, nil), Process{Stdin: c.stdin}); err != nil || got != c.want {
			t.Errorf("%s: got %.40q, %v", c.name, got, err)
		}
	}
}

func TestFailure(t *testing.T) {
	r := newRunner(t)
	for _, c := range []struct {
		op   job.Run
		want string
	}{
		{job.Run{Shell: "echo bad >&2\nexit 3"}, "command `echo bad >&2 exit 3` exited with status 3; its stderr ends:\nbad"},
		{job.Run{Shell: "true", OKExit: []int{1}, Continue: true}, "exited with status 0"},
		{job.Run{Shell: "kill -9 $$"}, "was killed by SIGKILL (killed)"},
		{job.Run{Shell: "kill 0"}, "was killed by SIGTERM (terminated)"},
		{job.Run{Shell: "exit 139"}, "how a shell reports SIGSEGV"},
		{job.Run{Shell: "seq 100000 >&2; false"}, "ends:\n99981\n"},
		{job.Run{Argv: []string{"./absent", "a b"}, Continue: true}, "`./absent \"a b\"` cannot start"},
		{job.Run{Argv: []string{"true"}, Env: map[string]string{"PATH": t.TempDir()}}, "not found in $PATH"},
		{job.Run{Shell: "true", Env: map[string]string{"big": strings.Repeat("x", 1<<17)}}, `"big" has 131076 bytes`},
	} {
		_, err := output(t, r, plan(t, c.op, nil), Process{})
		failure, ok := errors.AsType[*dag.Failure](err)
		if !ok || !strings.Contains(failure.Message, c.want) || failure.Kind != dag.Errored || failure.Tolerable != c.op.Continue {
			t.Errorf("got %#v, want %q", err, c.want)
		}
	}
}

func TestFullDiskFailsACommandThatIgnoresIt(t *testing.T) {
	err := newRunner(t).Run(t.Context(), plan(t, job.Run{Shell: "yes; true"}, nil), Process{Stdout: "/dev/full"})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("SLUICE_NATS_TOKEN", "secret")
	t.Setenv("NATS_PASSWORD", "secret")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_PROFILE", "secret")
	t.Setenv("OTHER", "kept")
	op := job.Run{Shell: "env", EachRow: true, Env: map[string]string{"mode": "step", "NATS_URL": "given"}}
	c := plan(t, op, map[string]job.Param{"day": {Text: "$(date)"}, "mode": {Text: "param"}}, dag.Column{Name: "path"})
	info := task.Info{Job: 7, Step: "s", Partition: 2, Attempt: 1, Worker: "w", Host: "h"}
	env, err := output(t, newRunner(t), c, Process{Info: info, Row: []string{"a b;c"}})
	must(t, err)
	for _, want := range []string{
		"OTHER=kept", "day=$(date)", "mode=step", "NATS_URL=given", "path=a b;c",
		"SLUICE_JOB=7", "SLUICE_STEP=s", "SLUICE_PARTITION=2", "SLUICE_ATTEMPT=1", "SLUICE_WORKER=w", "SLUICE_HOST=h",
	} {
		if !strings.Contains("\n"+env, "\n"+want+"\n") {
			t.Errorf("%s is missing", want)
		}
	}
	if strings.Contains(env, "=secret") {
		t.Error("a credential was inherited")
	}
}

func TestDataCannotSteerTheCommand(t *testing.T) {
	for _, name := range []string{"PATH", "LD_PRELOAD", "BASH_ENV", "BASH_FUNC_ls%%", "IFS", "PYTHONPATH", "SLUICE_JOB", "PATH=x:"} {
		if _, err := Plan(&job.Run{EachRow: true}, nil, []dag.Column{{Name: name}}); err == nil {
			t.Errorf("the column %s was accepted", name)
		}
		if _, err := Plan(&job.Run{}, map[string]job.Param{name: {}}, nil); err == nil {
			t.Errorf("the parameter %s was accepted", name)
		}
	}
}

// family starts a child, a grandchild and a daemon in a session of its own, all
// holding stderr, and prints their ids there on one line.
const family = `sleep 60 & a=$!
b=$( (sleep 60 >&2 & echo $!) )
c=$(setsid sh -c 'sleep 60 >&2 & echo $!')
echo $$ $a $b $c >&2
`

func living(line string) []int {
	var pids []int
	for word := range strings.FieldsSeq(line) {
		if pid, err := strconv.Atoi(word); err != nil || syscall.Kill(pid, 0) == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestNothingOutlivesTheCommand(t *testing.T) {
	var log bytes.Buffer
	must(t, newRunner(t).Run(t.Context(), plan(t, job.Run{Shell: family}, nil), Process{Info: task.Info{Log: &log}}))
	if len(strings.Fields(log.String())) != 4 || len(living(log.String())) > 0 {
		t.Fatalf("of %q, %v live on", &log, living(log.String()))
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(text []byte) (int, error) {
	f(text)
	return len(text), nil
}

func TestCancelKillsEverythingAndTheRunnerGoesOn(t *testing.T) {
	r, cause := newRunner(t), errors.New("timed out")
	ctx, cancel := context.WithCancelCause(t.Context())
	var line string
	log := writerFunc(func(text []byte) {
		line += string(text)
		cancel(cause)
	})
	err := r.Run(ctx, plan(t, job.Run{Shell: "trap '' TERM;" + family + "wait"}, nil), Process{Info: task.Info{Log: log}})
	if !errors.Is(err, cause) || len(living(line)) > 0 {
		t.Fatalf("got %v, and %v live on", err, living(line))
	}
	must(t, r.Run(t.Context(), plan(t, job.Run{Shell: "true"}, nil), Process{}))
}

func TestNothingOutlivesAKilledWorker(t *testing.T) {
	worker := exec.Command(os.Args[0])
	worker.Env = append(os.Environ(), "TEST_WORKER_SCRIPT="+family+"wait")
	worker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := worker.StdoutPipe()
	must(t, err)
	stderr, err := worker.StderrPipe()
	must(t, err)
	must(t, worker.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	if len(living(line)) != 4 {
		t.Errorf("the command printed %q", line)
	}
	must(t, syscall.Kill(-worker.Process.Pid, syscall.SIGKILL))
	// The watchdog shares the worker's stderr, which therefore ends when it does.
	must(t, stderr.(*os.File).SetReadDeadline(time.Now().Add(30*time.Second)))
	_, err = io.Copy(io.Discard, stderr)
	must(t, err)
	if worker.Wait() == nil || len(living(line)) > 0 {
		t.Fatalf("%v live on", living(line))
	}
}

func TestAKilledWatchdogFailsOneTask(t *testing.T) {
	r := newRunner(t)
	kill := writerFunc(func([]byte) { must(t, r.watchdog.process.Process.Kill()) })
	err := r.Run(t.Context(), plan(t, job.Run{Shell: "echo >&2; exec sleep 60"}, nil), Process{Info: task.Info{Log: kill}})
	if err == nil || !strings.Contains(err.Error(), "watchdog") {
		t.Fatal(err)
	}
	must(t, r.Run(t.Context(), plan(t, job.Run{Shell: "true"}, nil), Process{}))
}

func TestRelayDoesNotWaitForASurvivor(t *testing.T) {
	var got bytes.Buffer
	r, err := startRelay(&got)
	must(t, err)
	survivor, err := syscall.Dup(int(r.writer.Fd()))
	must(t, err)
	_, err = r.writer.WriteString("last words")
	must(t, errors.Join(err, r.finish(), syscall.Close(survivor)))
	if got.String() != "last words" {
		t.Fatalf("got %q", &got)
	}
}

func BenchmarkRun(b *testing.B) {
	for name, script := range map[string]string{"true": "true", "100MB": "head -c 100000000 /dev/zero"} {
		b.Run(name, func(b *testing.B) {
			r, c, p := newRunner(b), plan(b, job.Run{Shell: script}, nil), Process{Stdout: filepath.Join(b.TempDir(), "out")}
			for b.Loop() {
				must(b, r.Run(b.Context(), c, p))
			}
		})
	}
}
