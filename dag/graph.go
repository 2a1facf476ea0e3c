package dag

import (
	"time"

	"github.com/sluice/sluice/tracker"
)

// Dataset is a partitioned collection of rows and the way it derives from
// others. Package dag never looks at the rows or at Program.
type Dataset struct {
	Key tracker.Key
	// Steps names the user's steps that the dataset computes, for display.
	Steps      []string
	Partitions int
	Deps       []Dependency
	// Preferred holds the places where each partition is cheapest to compute.
	// It is empty or has one entry per partition.
	Preferred [][]Place
	// Pinned holds the only host that can compute each partition. It is empty
	// or has one entry per partition.
	Pinned []string
	// Reusable says that a later job may ask for this key, so stored output is
	// worth keeping after the job succeeds.
	Reusable bool
	Policy   Policy
	// Program tells a worker how to compute the stage that ends in this
	// dataset. Only datasets that end a stage have one.
	Program []byte
}

// Place is a location preference: a worker by name, or any worker on a host.
type Place struct {
	Worker, Host string
}

// Policy limits where and how a dataset's tasks run. A stage obeys the
// policies of all its datasets.
type Policy struct {
	// Needs lists what a worker must offer, in words fit for a status line:
	// "commands", "label gpu=yes", "function resize".
	Needs []string
	// MaxFailures is the number of counted failures of one partition that
	// aborts the stage. Zero means the default, four.
	MaxFailures int
	// Timeout bounds one attempt. Zero means no bound.
	Timeout time.Duration
	// MaxPerWorker bounds the stage's tasks that one worker holds at once. Zero
	// means no bound.
	MaxPerWorker int
	// NoSpeculation forbids extra copies of slow tasks.
	NoSpeculation bool
}

// DependencyKind says how rows reach a dataset from a parent. Every kind but
// Narrow ends a stage at the parent, whose output is stored.
type DependencyKind uint8

// The kinds of dependency.
const (
	// Narrow computes fixed parent partitions within the same task.
	Narrow DependencyKind = iota
	// Stored reads the same partitions as Narrow would, from stored output. It
	// is how a dataset is cached.
	Stored
	// Shuffle reads some buckets of the parent's partitions.
	Shuffle
	// Broadcast reads all of the parent's output in every partition.
	Broadcast
)

// Dependency is an edge from a dataset to one of its parents.
type Dependency struct {
	Parent tracker.Key
	Kind   DependencyKind
	// Over is the run of child partitions among which a Narrow or Stored
	// parent's partitions are dealt, evenly and in order. The zero value means
	// all of them. A union gives each parent its own run.
	Over Span
	// Slices says what each child partition of a Shuffle reads. Without it,
	// partition p reads bucket p of every parent partition.
	Slices []Slice
}

// Span is the half-open range [From, To).
type Span struct {
	From, To int
}

// Len is the number of indexes in the span.
func (s Span) Len() int { return s.To - s.From }

// Contains reports whether i is in the span.
func (s Span) Contains(i int) bool { return s.From <= i && i < s.To }

// Slice is a rectangle of a dataset's stored output.
type Slice struct {
	Partitions, Buckets Span
}

// MaxPartitions bounds the partitions of a dataset and the buckets of a block.
const MaxPartitions = 1_000_000

// Reads gives the part of the parent that child partition p reads, for a child
// and a parent with the given numbers of partitions.
func (d Dependency) Reads(p, children, parents int) Slice {
	whole := Slice{Partitions: Span{0, parents}, Buckets: Span{0, MaxPartitions}}
	switch d.Kind {
	case Broadcast:
		return whole
	case Shuffle:
		if d.Slices != nil {
			return d.Slices[p]
		}
		return Slice{Partitions: whole.Partitions, Buckets: Span{p, p + 1}}
	case Narrow, Stored:
	}
	over := d.Over
	if over == (Span{}) {
		over = Span{0, children}
	}
	if !over.Contains(p) {
		return Slice{}
	}
	i, n := p-over.From, over.Len()
	return Slice{Partitions: Span{i * parents / n, (i + 1) * parents / n}, Buckets: whole.Buckets}
}
