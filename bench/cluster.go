package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/rig"
)

// build compiles the programs into the user's cache, where they stay up to date.
func build(s settings) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	bin := filepath.Join(cache, "sluice-bench")
	packages := []string{rig.Module + "/cmd/scheduler", rig.Module + "/cmd/sluice", rig.Module + "/bench/worker"}
	if s.listeners {
		packages = append(packages, rig.Module+"/cmd/listener")
	}
	if s.natsNodes > 0 {
		packages = append(packages, rig.NATSServer)
	}
	if err = rig.Build(bin, packages...); err == nil && s.via == "nats" {
		err = rig.BuildNATSCLI(bin)
	}
	return bin, err
}

// cluster is a scheduler and two one-slot workers, with default settings.
type cluster struct {
	settings
	*client.Client
	bin, scratch string
	env          []string
	// server is empty if the scheduler embeds NATS, at address.
	server, address string

	scheduler          *rig.Process
	processes, workers []*rig.Process
}

func newCluster(s settings, bin string) (*cluster, error) {
	scratch, err := os.MkdirTemp("", "sluice-bench-")
	c := &cluster{settings: s, bin: bin, scratch: scratch}
	c.env = rig.Environment(c.state())
	return c, err
}

func (c *cluster) state() string { return filepath.Join(c.scratch, "state") }

// out is where workloads write.
func (c *cluster) out() string { return filepath.Join(c.scratch, "files", "out") }

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.bin, program), args...)
	if cmd.Env = c.env; c.hasData() {
		cmd.Dir = c.data
	}
	return cmd
}

func (c *cluster) hasData() bool {
	_, err := os.Stat(filepath.Join(c.data, "sales.csv"))
	return err == nil
}

func (c *cluster) spawn(cmd *exec.Cmd) (*rig.Process, error) {
	p, err := rig.Start(cmd)
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return p, err
}

func (c *cluster) start(ctx context.Context) (err error) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(c.out()), 0o700), c.startNATS()); err != nil {
		return err
	}
	if c.address, err = rig.FreeAddress(); err != nil {
		return err
	}
	if err := c.addScheduler(); err != nil {
		return err
	}
	if c.Client, err = client.Connect(ctx, client.Options{Server: c.server, DataDir: c.state(), Wait: true}); err != nil {
		return err
	}
	if err := errors.Join(c.addWorker(), c.addWorker(), c.awaitWorkers(ctx)); err != nil || !c.listeners {
		return err
	}
	return c.startListeners()
}

func (c *cluster) startNATS() error {
	if c.natsNodes == 0 {
		return nil
	}
	nodes, urls, err := rig.NATSCluster(c.scratch, c.natsNodes, "")
	for _, node := range nodes {
		_, failed := c.spawn(node.Command(c.bin))
		err = errors.Join(err, failed)
	}
	c.server = urls
	c.env = append(c.env, "SLUICE_NATS_SERVER="+urls, fmt.Sprint("SLUICE_NATS_REPLICAS=", c.natsNodes))
	return err
}

func (c *cluster) addScheduler() (err error) {
	c.scheduler, err = c.spawn(c.command("scheduler", "--listen", c.address))
	return err
}

// addWorker starts a worker under a new name, so it has no blocks.
func (c *cluster) addWorker() error {
	name := fmt.Sprint("worker-", len(c.processes))
	args := []string{"--slots", "1", "--name", name, "--allow-commands", "--root", ".", "--root", filepath.Dir(c.out())}
	if c.hosts {
		args = append(args, "--host", name)
	}
	if c.memory != "" {
		args = append(args, "--memory", c.memory)
	}
	p, err := c.spawn(c.command("worker", args...))
	c.workers = append(c.workers, p)
	return err
}

func (c *cluster) awaitWorkers(ctx context.Context) error {
	return rig.Await(ctx, "two workers", func() bool {
		cluster, err := c.Cluster(ctx)
		return err == nil && len(cluster.Workers) == 2
	})
}

// startListeners runs a log, a metrics listener, and a log whose output nobody reads.
func (c *cluster) startListeners() error {
	unread, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	stalled := c.command("listener", "log")
	stalled.Stdout, stalled.ExtraFiles = pipe, []*os.File{unread}
	for _, cmd := range []*exec.Cmd{
		c.command("listener", "log", "--out", filepath.Join(c.scratch, "events.jsonl")),
		c.command("listener", "metrics", "--listen", "127.0.0.1:0"),
		stalled,
	} {
		_, failed := c.spawn(cmd)
		err = errors.Join(err, failed)
	}
	return errors.Join(err, unread.Close(), pipe.Close())
}

// close ends every process. After a failure it shows what they said.
func (c *cluster) close(failed bool) error {
	if c.Client != nil {
		c.Close()
	}
	for _, p := range c.processes {
		p.Signal(syscall.SIGKILL)
	}
	for _, p := range c.processes {
		if p.Kill(); failed {
			fmt.Fprint(os.Stderr, p.Output())
		}
	}
	return os.RemoveAll(c.scratch)
}
