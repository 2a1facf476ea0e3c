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
)

// This file is the watchdog's own side.

// init takes over before the program's main function, whoever wrote that.
func init() {
	if len(os.Args) == 1 && os.Args[0] == watchdogName {
		supervise()
		syscall.Exit(0)
	}
}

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
	reports := reporter{gob.NewEncoder(os.NewFile(reportsFD, "reports"))}
	for o := range orders {
		var end ending
		if err := o.carryOut(ctx, reports, &end); err != nil {
			end.Error = err.Error()
			end.Errno, _ = errors.AsType[syscall.Errno](err)
		}
		reports.send(report{End: &end})
	}
}

// reporter sends reports, from any goroutine. What is written to it is stderr.
type reporter struct {
	encoder *gob.Encoder
}

func (r reporter) send(message report) {
	_ = r.encoder.Encode(message) // A worker that is gone also ends the orders.
}

func (r reporter) Write(text []byte) (int, error) {
	r.send(report{Stderr: text})
	return len(text), nil
}

// carryOut returns when the command is gone and its output is passed on.
func (o order) carryOut(ctx context.Context, reports reporter, end *ending) (err error) {
	output, err := os.Create(cmp.Or(o.Stdout, os.DevNull))
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, output.Close()) }()
	// Given the file itself, a command would empty it by opening /dev/stdout, and
	// might overlook a full disk.
	stdout, err := startRelay(output)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, stdout.finish()) }()
	stderr, err := startRelay(reports)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, stderr.finish()) }()

	pid, err := o.start(stdout.writer, stderr.writer)
	if err != nil {
		return err
	}
	end.Started = true
	stop := context.AfterFunc(ctx, func() {
		killGroup(pid)
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have joined another group.
	})
	reports.send(report{Group: pid})
	end.Status, err = waitFor(pid)
	stop()
	killGroup(pid)
	killOrphans()
	return err
}

// start makes the command the leader of a new process group.
func (o order) start(stdout, stderr *os.File) (int, error) {
	if err := os.Chdir(o.Dir); err != nil {
		return 0, err
	}
	stdin, err := os.Open(cmp.Or(o.Stdin, os.DevNull))
	if err != nil {
		return 0, err
	}
	defer stdin.Close() //nolint:errcheck // The command has its own copy.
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
