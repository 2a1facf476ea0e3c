package scheduler

import (
	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/config"
)

// Configure gives the options that settings describe.
func Configure(c config.Config) Options {
	s, keep := c.Scheduler, c.Retention
	o := Options{
		Storage: bus.Storage{
			Replicas: c.NATS.Replicas, Lease: s.Lease,
			JobAge: keep.Jobs, EventAge: keep.Events, EventBytes: keep.EventBytes, LogBytes: keep.LogBytes,
		},
		DAG:           dag.DefaultConfig(),
		WorkerTimeout: s.WorkerTimeout,
	}
	d := &o.DAG
	d.LocalityWait, d.WorkerWait, d.PlacementWait, d.Exclusion = s.LocalityWait, s.WorkerWait, s.PlacementWait, s.Exclusion
	d.Speculation, d.Fair, d.Pools = s.Speculation, s.Mode == "fair", map[string]dag.Pool{}
	d.IdleDurable = keep.CheckpointBytes
	for name, pool := range s.Pools {
		d.Pools[name] = dag.Pool(pool)
	}
	return o
}
