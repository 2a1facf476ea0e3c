package planner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/internal/remote"
	"github.com/sluice/sluice/internal/ship"
	"github.com/sluice/sluice/tracker"
)

// memo is all that the rounds of a job have learnt. Maps that are not indexed by
// a dataset's key are indexed by a step's id.
type memo struct {
	// These are fixed by the first round, so that keys stay the same.
	Now        time.Time
	Slots      int
	SlotMemory int64
	Hosts      []string

	// Engine is the version that planned the previous round.
	Engine string
	// Replans counts the rounds that were cut short, and Mismatches those of
	// them that met a worker of another version.
	Replans, Mismatches int

	Inputs map[string]*input
	// Ranges holds the messages of each stream that is read, and Files those of
	// each command. Neither changes when the job is planned again.
	Ranges map[string]remote.Range
	Files  map[string][]ship.File
	// Open marks the steps that were lowered before all their readers were
	// known, and so must go on giving everything.
	Open map[string]bool

	// Asked holds the previous round's goals.
	Asked    map[tracker.Key]asked
	Sizes    map[tracker.Key]sizes
	Payloads map[tracker.Key][][]byte
	// Targets holds each write's destination as it was first checked.
	Targets map[string]*write.Target
	// Done marks the steps that others wait for and that have run.
	Done map[string]bool
	// Commits stay done, whatever is planned again. For a read, it is that of
	// its rejects.
	Commits map[string]write.Row
}

// input is what is known of the files of a read step.
type input struct {
	// Table is nil until the files are listed.
	Table *read.Table
	// Exact says that a guessed schema will not do, and Surveyed that Table's
	// is no longer one.
	Exact, Surveyed bool
	// Listings counts the tables that were given up.
	Listings int
	// Follows lists the writes that were committed before the first listing.
	Follows []string
	// Assumed holds the columns that later steps expect of a table without any.
	Assumed []dag.Column
}

type asked struct {
	Kind dag.GoalKind
	Step string
}

type sizes struct {
	Buckets []dag.Size
}

// maxListings bounds how often a job starts over for one cause.
const maxListings = 5

// defaultSlotMemory stands in where no worker has told its memory.
const defaultSlotMemory = 1 << 30

func newMemo(cluster dag.Cluster) *memo {
	m := &memo{Engine: plan.EngineVersion(), Now: time.Now(), Slots: max(cluster.Slots, 1), SlotMemory: cluster.SlotMemory, Hosts: cluster.Hosts}
	if m.SlotMemory <= 0 {
		m.SlotMemory = defaultSlotMemory
	}
	return m
}

// recall gives the memo with the outcome of the previous round added.
func recall(planning *dag.Planning) (*memo, error) {
	if planning.Memo == nil {
		return newMemo(planning.Cluster), nil
	}
	m := &memo{}
	if err := bus.Unmarshal(planning.Memo, m); err != nil {
		return nil, fmt.Errorf("read the previous plan: %w", err)
	}
	for _, outcome := range planning.Outcomes {
		if err := m.learn(outcome); err != nil {
			return nil, err
		}
	}
	m.Asked = nil
	if planning.Replan != nil {
		// What was staged is being discarded, so writes start afresh.
		m.Replans, m.Targets = m.Replans+1, nil
		if err := m.doubt(planning.Replan); err != nil {
			return nil, err
		}
	}
	if m.Engine != plan.EngineVersion() {
		// Every key changes with the version. Only what was done for good stays.
		m.Engine, m.Sizes, m.Payloads = plan.EngineVersion(), nil, nil
		for _, in := range m.Inputs {
			in.relist(false)
		}
	}
	return m, nil
}

func (m *memo) learn(outcome dag.Outcome) error {
	switch question := m.Asked[outcome.Dataset]; question.Kind {
	case dag.Store:
		put(&m.Sizes, outcome.Dataset, sizes{outcome.Buckets})
	case dag.Collect:
		put(&m.Payloads, outcome.Dataset, outcome.Payloads)
	case dag.Commit:
		var c write.Row
		if err := json.Unmarshal(bytes.Join(outcome.Payloads, nil), &c); err != nil {
			return fmt.Errorf("read the commit of step %q: %w", question.Step, err)
		}
		put(&m.Commits, question.Step, c)
	}
	return nil
}

// doubt gives up the tables that a reader found to be wrong.
func (m *memo) doubt(failure *dag.Failure) error {
	var d Doubt
	if err := bus.Unmarshal(failure.Hint, &d); err != nil {
		return failure
	}
	if d.Table == nil {
		if m.Mismatches++; m.Mismatches > maxListings {
			return failure
		}
		return nil
	}
	found := false
	for _, in := range m.Inputs {
		if in.Table == nil {
			continue
		}
		if identity, _ := in.Table.Identity(); slices.Equal(identity, d.Table) {
			if in.Listings >= maxListings {
				return fmt.Errorf("%w (the job started over %d times)", failure, maxListings)
			}
			in.relist(d.Schema)
			found = true
		}
	}
	if !found {
		return failure
	}
	return nil
}

func (in *input) relist(exact bool) {
	*in = input{Exact: in.Exact || exact, Listings: in.Listings + 1, Follows: in.Follows}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
