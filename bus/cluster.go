package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
)

// Cluster is the leader's account of itself and its workers.
type Cluster struct {
	Term    uint64 `json:"term"`
	Version string `json:"version"`
	// Jobs and Stages count those that are under way. Pending counts tasks that no
	// worker has yet, and Running those that one has.
	Jobs    int `json:"jobs"`
	Stages  int `json:"stages"`
	Pending int `json:"pending_tasks"`
	Running int `json:"running_tasks"`
	// Handled counts the facts and ticks of this term, and BusySeconds the time
	// that they took. Backlog counts the facts that are stored but not handled.
	Handled     uint64       `json:"handled"`
	BusySeconds float64      `json:"busy_seconds"`
	Backlog     uint64       `json:"backlog"`
	Goroutines  int          `json:"goroutines"`
	Workers     []WorkerInfo `json:"workers"`
	// Catalogs describes the workers' Go functions, for explaining jobs.
	Catalogs [][]byte `json:"catalogs,omitempty"`
}

// WorkerInfo describes a worker. Sizes are in bytes.
type WorkerInfo struct {
	Name string `json:"name"`
	Host string `json:"host"`
	// State is "ready", "draining" or "excluded".
	State   string `json:"state"`
	Slots   int    `json:"slots"`
	Running int    `json:"running"`
	Queued  int    `json:"queued"`
	// Memory is what SQL may use, and Resident what the worker does use, without its
	// commands. Resident is zero if that is not known.
	Memory     int64    `json:"memory"`
	Resident   int64    `json:"resident"`
	Disk       int64    `json:"disk"`
	DiskBudget int64    `json:"disk_budget"`
	Offers     []string `json:"offers"`
}

// Cluster asks the leader. Without one it returns ErrNoScheduler at once.
func (b *Bus) Cluster(ctx context.Context) (c Cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := b.Conn.RequestWithContext(ctx, b.Names.Cluster(), nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return c, ErrNoScheduler
	}
	if err == nil {
		err = json.Unmarshal(reply.Data, &c)
	}
	if err != nil {
		return c, fmt.Errorf("ask the scheduler: %w", err)
	}
	return c, nil
}
