package command

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// watchdogName is the whole command line of a watchdog.
const watchdogName = "sluice-watchdog"

// order asks a watchdog to run one command.
type order struct {
	Argv, Env          []string
	Dir, Stdin, Stdout string
}

// report is a watchdog's message about its command. One field is set.
type report struct {
	// Group is the process group of a command that has started.
	Group  int
	Stderr []byte
	End    *ending
}

// ending says that a command and all that it started are gone.
type ending struct {
	Started bool
	Status  syscall.WaitStatus
	// Error says why the command did not start, or why its output was lost.
	// Errno is the system's code for that, if it has one.
	Error string
	Errno syscall.Errno
}

// watchdog is the worker's end of a process that starts commands for it and
// kills what they leave. The end of its orders tells that process to kill
// everything and exit, and the kernel ends them however the worker dies.
type watchdog struct {
	process *exec.Cmd
	orders  io.Closer
	encoder *gob.Encoder
	decoder *gob.Decoder
}

// The watchdog's pipes, clear of anything that a package prints as it starts.
const (
	ordersFD = 3 + iota
	reportsFD
)

func startWatchdog() (_ *watchdog, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start its watchdog: %w", err)
		}
	}()
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	// Its own session keeps it out of the way of signals meant for the worker's
	// group, and commands away from the terminal.
	process := &exec.Cmd{
		Path: program, Args: []string{watchdogName}, Env: append(publicEnvironment(), "GOMAXPROCS=1"),
		Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	orders, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	reports, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	// The child's ends move from the standard descriptors to their own.
	process.ExtraFiles = []*os.File{process.Stdin.(*os.File), process.Stdout.(*os.File)}
	process.Stdin, process.Stdout = nil, nil
	if err := process.Start(); err != nil {
		return nil, err
	}
	return &watchdog{process, orders, gob.NewEncoder(orders), gob.NewDecoder(reports)}, nil
}

// run returns when the command is gone. After an error the watchdog is useless.
func (w *watchdog) run(o order, stderr *tail) (ending, error) {
	group, err := 0, w.encoder.Encode(o)
	for err == nil {
		var r report
		if err = w.decoder.Decode(&r); err == nil && r.End != nil {
			return *r.End, nil
		}
		if group = max(group, r.Group); len(r.Stderr) > 0 {
			stderr.add(r.Stderr)
		}
	}
	if group > 0 {
		killGroup(group)
	}
	return ending{}, fmt.Errorf("its watchdog process died: %w", err)
}

// dismiss kills any command and ends the watchdog. Any goroutine may call it.
func (w *watchdog) dismiss() { _ = w.orders.Close() }

func (w *watchdog) stop() {
	w.dismiss()
	_ = w.process.Wait() // Its fate was either asked for or reported by run.
}

func killGroup(group int) {
	_ = syscall.Kill(-group, syscall.SIGKILL) // It may be empty by now.
}
