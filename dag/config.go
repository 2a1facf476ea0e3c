package dag

import "time"

// Config tunes placement and timers. None of it changes what a fact does, so
// leaders with different settings agree on the log.
type Config struct {
	// LocalityWait is the longest that a stage waits at one level of locality.
	// Stages of short tasks wait less.
	LocalityWait time.Duration
	// WorkerWait is how long a running job waits with no worker at all, and
	// PlacementWait how long when there are workers but none may run a task.
	// Zero means for ever.
	WorkerWait, PlacementWait time.Duration
	// TakeoverWait is how long a new leader holds launches back for known
	// workers to say what they run.
	TakeoverWait time.Duration
	// Exclusion is how long a worker that keeps failing is left unused. Zero
	// bars workers from single stages only.
	Exclusion time.Duration
	// Speculation allows extra copies of slow tasks.
	Speculation bool
	// SpeculateAfter is the age at which the only task of a stage is copied.
	// Zero means never.
	SpeculateAfter time.Duration
	// IdleStages bounds the stages kept for later jobs, and IdleOutputs their
	// partitions and pieces together. Zero means the default.
	IdleStages, IdleOutputs int
	// IdleDurable bounds the bytes that those stages have in durable storage.
	// Zero means the default.
	IdleDurable int64
	// Fair shares slots between pools. Otherwise the oldest job goes first.
	Fair  bool
	Pools map[string]Pool
}

// DefaultConfig suits short tasks and quick recovery.
func DefaultConfig() Config {
	return Config{
		LocalityWait:  500 * time.Millisecond,
		WorkerWait:    5 * time.Minute,
		PlacementWait: 2 * time.Minute,
		TakeoverWait:  3 * time.Second,
		Exclusion:     time.Minute,
		Speculation:   true,
		IdleStages:    10_000,
		IdleOutputs:   500_000,
		IdleDurable:   10 << 30,
	}
}

// Pool is a share of the cluster. One that is not configured has weight one.
type Pool struct {
	Weight, MinShare int
}
