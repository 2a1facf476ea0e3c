package worker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/task"
)

// Options configures a worker. Only DataDir is required.
type Options struct {
	// NATS says where the installation is.
	NATS bus.Options
	// Data, if set, gives the connection for the streams, buckets and subjects that
	// jobs name, which are otherwise those of the installation's NATS.
	Data func(context.Context) (*bus.Bus, error)
	// DataDir holds the worker's blocks, in workers/NAME.
	DataDir string
	// Name defaults to the host's, with a number if another worker has that. A
	// worker that is restarted under its name offers the blocks that it had.
	Name string
	// Host defaults to the machine's name. Workers of one host read each other's
	// blocks from disk.
	Host string
	// Slots is the number of tasks that run at once, by default one per core.
	Slots  int
	Labels map[string]string
	// Roots lists the folders that jobs may touch, by default the working directory.
	Roots []string
	// Unconfined lets jobs touch any file, in place of Roots.
	Unconfined    bool
	AllowCommands bool
	// Memory bounds SQL across all slots, by default to half of what the machine or
	// container has. Disk bounds the blocks that no running job needs.
	Memory, Disk int64
	// Drain is how long a worker that is told to stop may go on, to finish tasks and
	// hand over blocks. Zero stops it at once.
	Drain time.Duration
	// Registry holds the Go functions and sources that jobs may name.
	Registry *task.Registry
	// Connected, if set, is told when the worker gains and loses touch with a leader.
	Connected func(bool)
}

// DefaultMemory is the Memory of a worker that is given none.
func DefaultMemory() (int64, error) {
	total, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil {
		return 0, fmt.Errorf("find the machine's memory (set --memory): %w", err)
	}
	return int64(total / 2), nil
}

func (o Options) withDefaults() (_ Options, err error) {
	o.Slots = cmp.Or(o.Slots, runtime.GOMAXPROCS(0))
	if o.Host == "" {
		if o.Host, err = os.Hostname(); err != nil {
			return o, err
		}
	}
	if o.Memory == 0 {
		if o.Memory, err = DefaultMemory(); err != nil {
			return o, err
		}
	}
	if o.Unconfined {
		o.Roots = nil
	} else if len(o.Roots) == 0 {
		o.Roots = []string{"."}
	}
	if o.Connected == nil {
		o.Connected = func(bool) {}
	}
	return o, nil
}
