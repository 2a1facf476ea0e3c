package command

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// This file is the watchdog's own side.

// init takes over before the program's main function, whoever wrote that.
func init() {
	if len(os.Args) == 1 && os.Args[0] == watchdogName {
		supervise()
		syscall.Exit(0)
	}
}

// stderrGrace bounds the wait for more of stderr once the command is gone. Only
// a process that could not be killed can still hold it open.
const stderrGrace = 100 * time.Millisecond

func supervise() {
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(reportsFD)
	adoptOrphans()
	// A service manager signals every process of a worker, which then drains. A
	// caught signal, unlike an ignored one, is not handed down to commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)

	ctx, dismissed := context.WithCancel(context.Background())
	orders := make(chan order)
	go func() {
		defer close(orders)
		defer dismissed()
		for decoder := gob.NewDecoder(os.NewFile(ordersFD, "orders")); ; {
			var o order
			if decoder.Decode(&o) != nil {
				return
			}
			orders <- o
		}
	}()
	encoder := gob.NewEncoder(os.NewFile(reportsFD, "reports"))
	send := func(r report) { _ = encoder.Encode(r) } // A worker that is gone also ends the orders.
	for o := range orders {
		status, err := o.carryOut(ctx, send)
		end := &ending{Status: status}
		if err != nil {
			end.Error = err.Error()
		}
		send(report{End: end})
	}
}

func (o order) carryOut(ctx context.Context, send func(report)) (syscall.WaitStatus, error) {
	stderr, writer, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer stderr.Close() //nolint:errcheck // It is only read.
	pid, err := o.start(writer)
	_ = writer.Close() // The command has its own copy.
	if err != nil {
		return 0, err
	}
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		send(report{Group: pid})
		relay(stderr, send)
	}()
	stop := context.AfterFunc(ctx, func() {
		killGroup(pid)
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have joined another group.
	})
	status, err := waitFor(pid)
	stop()
	killGroup(pid)
	killOrphans()
	_ = stderr.SetReadDeadline(time.Now().Add(stderrGrace)) // Pipes take deadlines.
	<-relayed
	return status, err
}

// start makes the command the leader of a new process group.
func (o order) start(stderr *os.File) (int, error) {
	if err := os.Chdir(o.Dir); err != nil {
		return 0, err
	}
	stdin, err := os.Open(cmp.Or(o.Stdin, os.DevNull))
	if err != nil {
		return 0, err
	}
	defer stdin.Close() //nolint:errcheck // The command has its own copy.
	stdout, err := createStdout(cmp.Or(o.Stdout, os.DevNull))
	if err != nil {
		return 0, err
	}
	defer stdout.Close() //nolint:errcheck // As above.
	// The program is looked up in the command's own PATH.
	for _, entry := range o.Env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			_ = os.Setenv("PATH", path) // The worker has checked the value.
		}
	}
	process := exec.Command(o.Argv[0], o.Argv[1:]...)
	if errors.Is(process.Err, exec.ErrDot) {
		process.Err = nil
	}
	process.Env, process.Stdin, process.Stdout, process.Stderr = o.Env, stdin, stdout, stderr
	process.SysProcAttr = commandAttributes()
	if err := process.Start(); err != nil {
		return 0, err
	}
	pid := process.Process.Pid
	_ = process.Process.Release() // waitFor collects it.
	return pid, nil
}

func createStdout(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
}

// waitFor also collects the orphans that end meanwhile.
func waitFor(pid int) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		if ended == pid || err != nil && !errors.Is(err, syscall.EINTR) {
			return status, err
		}
	}
}

// relay passes stderr on until its end, or until soon after the command is gone.
func relay(stderr *os.File, send func(report)) {
	buffer := make([]byte, 64<<10)
	for last := false; ; {
		n, err := stderr.Read(buffer)
		if n > 0 {
			send(report{Stderr: buffer[:n]})
		}
		if last || err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		// A slow log may have used up the grace, with a pipeful still unread.
		if last = err != nil; last {
			_ = stderr.SetReadDeadline(time.Now().Add(stderrGrace))
		}
	}
}
