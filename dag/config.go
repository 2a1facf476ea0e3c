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
	WorkerWait, PlacementWait time.Duration
	// TakeoverWait is how long a new leader holds launches back for known
	// workers to say what they run.
	TakeoverWait time.Duration
	// Exclusion is how long a worker that keeps failing is left unused.
	Exclusion time.Duration
	// Speculation allows extra copies of slow tasks.
	Speculation bool
	// Fair shares slots between pools. Otherwise the oldest job goes first.
	Fair  bool
	Pools map[string]Pool
}

// Pool is a share of the cluster. One that is not configured has weight one.
type Pool struct {
	Weight, MinShare int
}
