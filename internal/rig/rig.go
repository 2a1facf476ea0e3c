// Package rig builds Sluice's programs and runs them as real processes, for tests
// and benchmarks.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Module is the import path of the repository's root.
const Module = "github.com/sluice/sluice"

// Build compiles packages into dir. The working directory must be within the repository.
func Build(dir string, packages ...string) error {
	return goBuild(append([]string{"-o", dir + string(os.PathSeparator)}, packages...))
}

// BuildNATSCLI compiles the nats CLI that tools/go.mod pins into dir.
func BuildNATSCLI(dir string) error {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	tools := filepath.Join(strings.TrimSpace(string(root)), "tools")
	return goBuild([]string{"-C", tools, "-o", dir + string(os.PathSeparator), "github.com/nats-io/natscli/nats"})
}

func goBuild(args []string) error {
	if output, err := exec.Command("go", append([]string{"build"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// Environment is this process's, without anything that would point a program at
// the user's own settings or servers, and with a data folder.
func Environment(dataDir string) []string {
	env := []string{"SLUICE_DATA_DIR=" + dataDir, "XDG_CONFIG_HOME=" + dataDir, "AWS_EC2_METADATA_DISABLED=true"}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "_"); name != "SLUICE" && name != "NATS" && name != "XDG" && name != "AWS" {
			env = append(env, variable)
		}
	}
	return env
}

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs a command, and keeps whatever it writes that cmd does not redirect.
// On Linux it cannot outlive this process.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = p, tiedToParent(), time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait reports the exit status
	}()
	return p, nil
}

func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output is what the process has written so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait gives the exit status, which is -1 after a fatal signal.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("%s has not exited: %w", p.cmd.Path, ctx.Err())
	}
}

// Await returns once a condition holds, or with an error when ctx ends.
func Await(ctx context.Context, what string, holds func() bool) error {
	for !holds() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}
