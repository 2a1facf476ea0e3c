package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
)

// outcome is what a job gave. Only -via client and -via nats learn its stages.
type outcome struct {
	// rows is JSON Lines.
	rows   []byte
	stages []dag.StageStatus
}

// submit runs a job through the chosen interface, until its result is in hand.
func (c *cluster) submit(ctx context.Context, job client.Job) (outcome, error) {
	var status client.Status
	var err error
	switch c.via {
	case "client":
		status, err = c.Run(ctx, job)
	case "nats":
		status, err = c.request(job)
	case "submit", "run":
		args := []string{c.via, "-", "--format", "jsonl"}
		for key, value := range job.Params {
			args = append(args, "-p", key+"="+value)
		}
		rows, err := output(c.command("sluice", args...), job.Document)
		return outcome{rows: rows}, err
	default:
		err = fmt.Errorf("-via %q is not client, submit, nats or run", c.via)
	}
	var rows bytes.Buffer
	if err == nil {
		err = c.WriteResult(ctx, status, &rows)
	}
	return outcome{rows: rows.Bytes(), stages: status.Stages}, err
}

func (c *cluster) request(job client.Job) (status client.Status, err error) {
	args := []string{"request", "--raw", "--no-templates", "--timeout", "1h", bus.DefaultPrefix.Run(), "--context", filepath.Join(c.state(), bus.ContextFile)}
	if c.server != "" {
		args = append(args[:len(args)-2], "--server", c.server)
	}
	for key, value := range job.Params {
		args = append(args, "-H", "Sluice-Param:"+key+"="+value)
	}
	reply, err := output(c.command("nats", args...), job.Document)
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal(reply, &status)
}

func output(cmd *exec.Cmd, stdin []byte) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, &stderr)
	}
	return stdout, nil
}
