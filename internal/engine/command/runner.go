package command

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/task"
)

// Process is one run of a command.
type Process struct {
	// Info's Log takes stderr. Its errors are ignored, and it may be nil.
	task.Info
	// Stdin is a file to read, and Stdout one to create. Empty means /dev/null.
	Stdin, Stdout string
	// Dir is where the command runs. Empty means the working directory.
	Dir string
	// Row holds a value for each of Command.RowColumns: see [RowSelect].
	Row []string
}

// Runner runs commands, one at a time. The zero value is ready to use.
type Runner struct {
	// watchdog starts with the first command, and serves later ones too.
	watchdog *watchdog
}

// Close ends the runner's watchdog process, if it has one.
func (r *Runner) Close() {
	if r.watchdog != nil {
		r.watchdog.stop()
		r.watchdog = nil
	}
}

// Run runs a command, and returns when it has ended and
// all that it started has been killed. If ctx ends, the error is its cause.
// Otherwise a command that failed gives a *dag.Failure, and its Stdout is not to
// be read.
func (r *Runner) Run(ctx context.Context, c *Command, p Process) error {
	env, err := c.environment(p)
	if err != nil {
		return c.failure(p, "cannot start: "+err.Error(), "")
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if env = append(env, "SLUICE_WORKDIR="+dir); p.Dir != "" {
		dir, env = p.Dir, append(env, "PWD="+p.Dir)
	}
	log := &tail{log: cmp.Or(p.Log, io.Discard)}
	end, err := r.execute(ctx, order{Argv: c.argv(), Env: env, Dir: dir, Stdin: p.Stdin, Stdout: p.Stdout}, log)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("command %s: %w", c, err)
	case end.Error != "" && end.Started:
		return fmt.Errorf("command %s: cannot keep its output: %w", c, end.Errno)
	case end.Error != "":
		return c.failure(p, "cannot start: "+end.Error, "")
	case end.Status.Signaled():
		signal := end.Status.Signal()
		return c.failure(p, fmt.Sprintf("was killed by %s (%v)", unix.SignalName(signal), signal), log.String())
	case !slices.Contains(c.OKExit, end.Status.ExitStatus()):
		return c.failure(p, c.describeExit(end.Status.ExitStatus()), log.String())
	}
	return nil
}

func (r *Runner) execute(ctx context.Context, o order, log *tail) (end ending, err error) {
	if ctx.Err() != nil {
		return end, ctx.Err()
	}
	if r.watchdog == nil {
		if r.watchdog, err = startWatchdog(); err != nil {
			return end, err
		}
	}
	dog := r.watchdog
	keep := context.AfterFunc(ctx, dog.dismiss)
	end, err = dog.run(o, log)
	if !keep() || err != nil {
		r.Close()
	}
	return end, err
}

func (c *Command) describeExit(status int) string {
	text := fmt.Sprintf("exited with status %d", status)
	if name := unix.SignalName(syscall.Signal(status - 128)); name != "" && len(c.Argv) == 0 {
		text += ", which is how a shell reports " + name
	}
	return text
}

func (c *Command) failure(p Process, what, stderr string) error {
	message := "command " + c.String() + " " + what
	if len(p.Row) > 0 {
		values := make([]string, len(p.Row))
		for i, value := range p.Row {
			values[i] = c.RowColumns[i] + "=" + value
		}
		message += " for " + shorten(strings.Join(values, " "))
	}
	if stderr != "" {
		message += "; its stderr ends:\n" + stderr
	}
	return &dag.Failure{Message: message, Tolerable: c.Tolerable}
}

// A failure shows at most this much of stderr.
const (
	tailBytes = 2 << 10
	tailLines = 20
)

// tail passes stderr on to a log, and keeps its end.
type tail struct {
	log io.Writer
	end []byte
}

func (t *tail) add(text []byte) {
	_, _ = t.log.Write(text) // A full log is no reason to fail the command.
	t.end = append(t.end, text[max(0, len(text)-tailBytes):]...)
	t.end = slices.Delete(t.end, 0, max(0, len(t.end)-tailBytes))
}

func (t *tail) String() string {
	lines := strings.Split(string(bytes.TrimSpace(t.end)), "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(0, len(lines)-tailLines):], "\n"), "�")
}
