package dag

import "github.com/sluice/sluice/tracker"

// Scheduler is the state machine. It is not safe for concurrent use.
type Scheduler struct{}

// Snapshot is the state that follows from the facts up to Seq.
type Snapshot struct{ Seq uint64 }

// Load counts what the scheduler has in hand.
type Load struct{ Jobs, Stages, Pending, Running int }

// Stage is a run of datasets that one task computes together.
type Stage struct {
	StageInfo
	Key      tracker.Key
	Datasets []tracker.Key
}

func DefaultConfig() Config                                          { return Config{} }
func New(Config) *Scheduler                                          { return &Scheduler{} }
func Restore(Config, *Snapshot) (*Scheduler, error)                  { return &Scheduler{}, nil }
func Split(datasets []Dataset, goals []tracker.Key) ([]Stage, error) { return nil, nil }
func (*Scheduler) Apply(Event) []Action                              { return nil }
func (*Scheduler) Snapshot() *Snapshot                               { return &Snapshot{} }
func (*Scheduler) Status(JobID) (JobStatus, bool)                    { return JobStatus{}, false }
func (*Scheduler) Changed() []JobID                                  { return nil }
func (*Scheduler) Workers() []WorkerStatus                           { return nil }
func (*Scheduler) Worker(tracker.WorkerID) (Worker, bool)            { return Worker{}, false }
func (*Scheduler) Started(tracker.WorkerID) []TaskRef                { return nil }
func (*Scheduler) Load() Load                                        { return Load{} }
func (*Scheduler) Holds(tracker.Block) bool                          { return false }
