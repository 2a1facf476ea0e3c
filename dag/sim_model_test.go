package dag_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

const simBuckets = 4

// model stands in for planner and engine. All jobs draw on one random graph.
type model struct {
	w        *world
	shared   []dag.Dataset
	datasets map[tracker.Key]*simDataset
	scripts  map[dag.JobID]*jobScript
	// made remembers what each successful attempt computed.
	made map[string]product
}

type simDataset struct {
	dag.Dataset
	salt uint64
	took time.Duration
	// random output differs on every run.
	random, durable bool
	// collected marks a job's own goal, and replans one that contradicts its plan.
	collected, replans bool
	// trouble is what partition zero always does.
	trouble trouble
}

type trouble int

const (
	noTrouble trouble = iota
	failsTolerably
	failsAlways
	killsWorker
)

// jobScript lists the goals of each round.
type jobScript struct {
	rounds  [][]dag.Goal
	replans bool
}

type partitionID struct {
	stage     tracker.Key
	partition int
}

// product is an output with its ancestry: the run of each random partition that
// went into it. Two runs of one partition must never meet.
type product struct {
	of       partitionID
	ancestry map[partitionID]uint64
}

func (p *product) absorb(other product) {
	for id, run := range other.ancestry {
		if known, ok := p.ancestry[id]; ok && known != run {
			violate("generations mix: %v has seen two different runs of %v", p.of, id)
		}
	}
	maps.Copy(p.ancestry, other.ancestry)
}

func newModel(w *world) *model {
	m := &model{w: w, datasets: map[tracker.Key]*simDataset{}, scripts: map[dag.JobID]*jobScript{}, made: map[string]product{}}
	for i := range 2 + w.IntN(7) {
		d := m.dataset(tracker.Key(fmt.Sprint("d", i)), min(i, w.IntN(3)+w.IntN(2)))
		d.random, d.durable, d.Reusable = w.IntN(3) == 0, w.IntN(10) == 0, w.IntN(3) > 0
		if n := w.IntN(40); n <= int(killsWorker) && !w.odds.gentle {
			d.trouble = trouble(n)
		}
		m.shared = append(m.shared, d.Dataset)
	}
	return m
}

func (m *model) dataset(key tracker.Key, parents int) *simDataset {
	w := m.w
	d := &simDataset{Dataset: dag.Dataset{Key: key, Partitions: []int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 12, 20}[w.IntN(12)]}, salt: w.Uint64()}
	d.took = []time.Duration{time.Millisecond, 10 * time.Millisecond, 60 * time.Millisecond}[w.IntN(3)]
	for range parents {
		parent := m.shared[len(m.shared)-1-w.IntN(min(len(m.shared), 4))]
		d.Deps = append(d.Deps, m.dependency(d.Partitions, parent))
	}
	switch w.IntN(12) {
	case 0:
		d.Policy.Needs = []string{"commands"}
	case 1:
		d.Policy.MaxPerWorker = 1
	case 2:
		d.Pinned = slices.Repeat([]string{"h0"}, d.Partitions)
	case 3, 4:
		for range d.Partitions {
			d.Preferred = append(d.Preferred, []dag.Place{{Host: fmt.Sprint("h", w.IntN(4))}})
		}
	}
	m.datasets[key] = d
	return d
}

func (m *model) dependency(partitions int, parent dag.Dataset) dag.Dependency {
	w := m.w
	span := func(n int) dag.Span {
		from := w.IntN(n + 1)
		return dag.Span{From: from, To: from + w.IntN(n-from+1)}
	}
	dep := dag.Dependency{Parent: parent.Key, Kind: []dag.DependencyKind{dag.Narrow, dag.Stored, dag.Shuffle, dag.Shuffle, dag.Broadcast}[w.IntN(5)]}
	switch {
	case w.IntN(4) > 0:
	case dep.Kind == dag.Shuffle:
		for range partitions {
			dep.Slices = append(dep.Slices, dag.Slice{Partitions: span(parent.Partitions), Buckets: span(simBuckets)})
		}
	default:
		dep.Over = span(partitions)
	}
	return dep
}

func (m *model) invent(id dag.JobID) {
	w := m.w
	script := &jobScript{rounds: make([][]dag.Goal, 1+w.IntN(3)), replans: w.IntN(6) == 0}
	for r := range script.rounds {
		for g := range 1 + w.IntN(2) {
			goal := dag.Goal{Kind: dag.GoalKind(w.IntN(3)), Dataset: m.shared[w.IntN(len(m.shared))].Key}
			if g == 0 && r == len(script.rounds)-1 {
				goal.Kind, goal.Result = dag.Collect, true
			}
			if goal.Kind != dag.Store {
				goal.Dataset = tracker.Key(fmt.Sprintf("j%d-%d-%d", id, r, g))
				m.dataset(goal.Dataset, 1+w.IntN(2)).collected = true
			}
			script.rounds[r] = append(script.rounds[r], goal)
		}
	}
	m.scripts[id] = script
}

// plan repeats a round that was cut short, with new keys for the goals not reached.
func (m *model) plan(in *dag.Planning) *dag.Plan {
	script, round := m.scripts[in.Job], 0
	if len(in.Memo) > 0 {
		if round = int(in.Memo[0]); in.Replan == nil {
			round++
		}
	}
	plan := &dag.Plan{Memo: []byte{byte(round)}, Final: round == len(script.rounds)-1}
	if in.Round == 0 {
		plan.Datasets = slices.Clone(m.shared)
	}
	for i, goal := range script.rounds[round] {
		if goal.Kind != dag.Store {
			d := *m.datasets[goal.Dataset]
			reached := slices.ContainsFunc(in.Outcomes, func(o dag.Outcome) bool { return o.Dataset == d.Key })
			if in.Replan != nil && !reached {
				m.w.marks["replanned"] = true
				d.Key += "-again"
			}
			d.replans = script.replans && in.Round == 0 && i == 0
			m.datasets[d.Key] = &d
			goal.Dataset, goal.Commit = d.Key, []byte(d.Key)
			plan.Datasets = append(plan.Datasets, d.Dataset)
		}
		plan.Goals = append(plan.Goals, goal)
	}
	return plan
}

func (m *model) duration(t *simTask) time.Duration {
	if t.kind != dag.StageTask {
		return m.w.upTo(5 * time.Millisecond)
	}
	if m.w.unlucky(m.w.odds.straggle) {
		return m.w.upTo([]time.Duration{300 * time.Millisecond, 3 * time.Second}[m.w.IntN(2)])
	}
	return m.w.upTo(m.datasets[t.Stage].took)
}

func (m *model) kills(t *simTask) bool {
	return t.kind == dag.StageTask && t.Partition == 0 && m.datasets[t.Stage].trouble == killsWorker
}

// fills reports whether a partition's output has rows in a bucket.
func (d *simDataset) fills(partition, bucket int) bool {
	return d.salt>>((partition*simBuckets+bucket)*2%63)&3 != 0 && (partition > 0 || d.trouble != failsTolerably)
}

func (m *model) execute(on *simWorker, t *simTask) dag.Completion {
	if m.w.unlucky(m.w.odds.flake) {
		return dag.Completion{Failure: &dag.Failure{Kind: []dag.FailureKind{dag.Errored, dag.Errored, dag.DiskFull}[m.w.IntN(3)], Message: "flake"}}
	}
	switch t.kind {
	case dag.PlanTask:
		return dag.Completion{Plan: m.plan(t.Planning)}
	case dag.CommitTask:
		m.w.marks["committed"] = true
		return dag.Completion{Output: tracker.Output{Payload: []byte("done")}}
	case dag.StageTask:
	}
	d := m.datasets[t.Stage]
	if failure := m.failure(d, t); failure != nil {
		return dag.Completion{Failure: failure}
	}
	made, checksum := m.compute(d, t)
	m.made[t.Attempt.String()] = made
	m.w.checkRun(t.TaskRef)
	if d.collected {
		return dag.Completion{Output: tracker.Output{Payload: []byte(t.Attempt.String())}}
	}
	out := tracker.Output{Durable: d.durable}
	for bucket := range simBuckets {
		if d.fills(t.Partition, bucket) {
			out.Pieces = append(out.Pieces, tracker.Piece{Bucket: bucket, Rows: 1, Bytes: 10, Checksum: checksum})
		}
	}
	if len(out.Pieces) > 0 && d.durable {
		m.w.durable[t.Block()] = true
	} else if len(out.Pieces) > 0 {
		on.disk[t.Block()] = true
	}
	return dag.Completion{Output: out}
}

func (m *model) failure(d *simDataset, t *simTask) *dag.Failure {
	for i, in := range t.Inputs {
		if !t.fetched && !m.w.readable(in) {
			return &dag.Failure{Kind: dag.FetchFailed, Message: "cannot fetch", Missing: &t.Inputs[i]}
		}
	}
	switch {
	case t.Partition > 0:
	case d.replans:
		return &dag.Failure{Kind: dag.Replan, Message: "wrong guess"}
	case d.trouble != noTrouble:
		return &dag.Failure{Message: "bad row", Tolerable: d.trouble == failsTolerably}
	}
	return nil
}

func (m *model) compute(d *simDataset, t *simTask) (made product, checksum uint64) {
	made = product{partitionID{t.Stage, t.Partition}, map[partitionID]uint64{}}
	checksum = d.salt
	for _, in := range t.Inputs {
		made.absorb(m.made[in.Block.Attempt.String()])
		checksum = (checksum^checksum>>29)*0x9e3779b97f4a7c15 + in.Piece.Checksum
	}
	if d.random {
		checksum = m.w.Uint64()
		made.ancestry[made.of] = checksum
	}
	return made, checksum
}

type pieceID struct {
	partitionID
	bucket int
}

// reads is the naive twin of the scheduler's search for a task's input.
func (m *model) reads(key tracker.Key, partition int, into map[pieceID]bool) {
	d := m.datasets[key]
	for _, dep := range d.Deps {
		parent := m.datasets[dep.Parent]
		slice := dep.Reads(partition, d.Partitions, parent.Partitions)
		for p := slice.Partitions.From; p < slice.Partitions.To; p++ {
			if dep.Kind == dag.Narrow {
				m.reads(parent.Key, p, into)
				continue
			}
			for bucket := range simBuckets {
				if slice.Buckets.Contains(bucket) && parent.fills(p, bucket) {
					into[pieceID{partitionID{parent.Key, p}, bucket}] = true
				}
			}
		}
	}
}

// checkPayloads wants one payload from each partition of a goal, all of one generation.
func (m *model) checkPayloads(key tracker.Key, payloads [][]byte) {
	if len(payloads) != m.datasets[key].Partitions {
		violate("%s has %d payloads", key, len(payloads))
	}
	all := product{partitionID{stage: key}, map[partitionID]uint64{}}
	for p, payload := range payloads {
		made := m.made[string(payload)]
		if made.of != (partitionID{key, p}) {
			violate("payload %d of %s comes from %v", p, key, made.of)
		}
		all.absorb(made)
	}
}
