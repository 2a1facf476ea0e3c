package dag

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/tracker"
)

// Snapshot is the state that follows from the facts up to Seq, as plain data
// in a fixed order. It shares nothing that the scheduler will change.
type Snapshot struct {
	Seq                uint64
	LastSerial, LastID int
	Workers            []SavedWorker
	LostHosts          []LostHost
	ClosedGroups       []string
	Stages             []SavedStage
	Jobs               []SavedJob
}

// SavedWorker is a live worker in a snapshot.
type SavedWorker struct {
	Worker   Worker
	Deadline time.Time
}

// LostHost says when a host's last worker crashed.
type LostHost struct {
	Host string
	At   time.Time
}

// SavedStage is a stage in a snapshot.
type SavedStage struct {
	Key                    tracker.Key
	Kind                   TaskKind
	Serial, ID, Partitions int
	Private, Touched       bool
	Parents                []tracker.Key
	Generation, IdleSince  uint64
	Metrics                Metrics
	Outputs                []tracker.Record
	// Held is nil for a stage that no job holds.
	Held *HeldStage
}

// HeldStage is what a snapshot adds for a stage that a job holds.
type HeldStage struct {
	Datasets                            []Dataset
	Running                             bool
	Attempts, Strikes, Struck, Failures int
	Faults                              []Fault
	Counted                             []tracker.AttemptID
	Tolerated                           []FailedTask
}

// SavedJob is a job in a snapshot.
type SavedJob struct {
	ID       JobID
	Record   JobRecord
	Reason   string
	Datasets []Dataset
	// Holds lists parents first, and the plan task last if there is one.
	Holds []SavedHold
	Goals []Goal
}

// SavedHold is a stage as one job sees it.
type SavedHold struct {
	Stage       tracker.Key
	State       State
	Ran, Stored bool
}

// Snapshot captures the hard state, for [Restore].
func (s *Scheduler) Snapshot() *Snapshot {
	snap := &Snapshot{Seq: s.seq, LastSerial: s.lastSerial, LastID: s.lastID, ClosedGroups: slices.Clone(s.closedGroups)}
	for _, w := range s.roster.all {
		snap.Workers = append(snap.Workers, SavedWorker{w.Worker, w.deadline})
	}
	for _, host := range slices.Sorted(maps.Keys(s.lostHosts)) {
		snap.LostHosts = append(snap.LostHosts, LostHost{host, s.lostHosts[host]})
	}
	for _, st := range s.sortedStages() {
		snap.Stages = append(snap.Stages, st.save())
	}
	for _, j := range s.sortedJobs() {
		snap.Jobs = append(snap.Jobs, j.save())
	}
	return snap
}

func (st *stage) save() SavedStage {
	saved := SavedStage{
		Key: st.key, Kind: st.kind, Serial: st.serial, ID: st.id, Partitions: st.outputs.Partitions(),
		Private: st.private, Touched: st.touched, Generation: st.generation, IdleSince: st.idleSince,
		Metrics: st.metrics, Outputs: st.outputs.Records(),
	}
	for _, parent := range st.parents {
		saved.Parents = append(saved.Parents, parent.key)
	}
	if !st.held() {
		return saved
	}
	saved.Held = &HeldStage{
		Datasets: values(st.lineage.cut), Running: st.running,
		Attempts: st.attempts, Strikes: st.strikes, Struck: st.struck, Failures: st.failures,
		Tolerated: slices.Clone(st.tolerated),
		Counted: slices.SortedFunc(maps.Keys(st.counted), func(a, b tracker.AttemptID) int {
			return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Serial, b.Serial))
		}),
	}
	for _, p := range slices.Sorted(maps.Keys(st.faults)) {
		saved.Held.Faults = append(saved.Held.Faults, *st.faults[p])
	}
	return saved
}

func (j *job) save() SavedJob {
	saved := SavedJob{ID: j.id, Record: j.JobRecord, Reason: j.reason, Datasets: values(j.graph.datasets)}
	holds := j.holds
	if j.planner != nil {
		holds = append(slices.Clip(holds), j.planner)
	}
	for _, h := range holds {
		saved.Holds = append(saved.Holds, SavedHold{h.stage.key, h.state, h.ran, h.stored})
	}
	for _, g := range j.goals {
		saved.Goals = append(saved.Goals, g.Goal)
	}
	return saved
}

func values(datasets []*Dataset) []Dataset {
	var all []Dataset
	for _, d := range datasets {
		all = append(all, *d)
	}
	return all
}
