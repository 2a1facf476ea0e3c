package dag_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// mill is a cluster whose workers take turns to finish all that they hold. Each
// report is followed by a tick.
type mill struct {
	*dag.Scheduler
	seq   uint64
	now   time.Time
	took  time.Duration
	plan  func(*dag.Planning) *dag.Plan
	held  map[tracker.WorkerID][]dag.TaskRef
	plans map[tracker.AttemptID]*dag.Plan
	turns []tracker.WorkerID
	wake  time.Time
	// report is reused, as the scheduler keeps no completion.
	report []dag.Completion

	tasks, succeeded int
	// peak is the most heap seen, if memory is watched, and next the count of
	// tasks at which it is sampled again.
	peak uint64
	next int
}

func newMill(config dag.Config, workers, slots int, took time.Duration, plan func(*dag.Planning) *dag.Plan) *mill {
	m := &mill{Scheduler: dag.New(config), now: epoch, took: took, plan: plan, held: map[tracker.WorkerID][]dag.TaskRef{}}
	m.plans = map[tracker.AttemptID]*dag.Plan{}
	m.Apply(dag.Elected{At: m.now, Term: 1})
	for i := range workers {
		name := fmt.Sprint("w", i)
		m.apply(dag.Joined{Stamp: m.stamp(), Term: 1, Worker: dag.Worker{ID: tracker.WorkerID(name), Name: name, Host: name, Slots: slots}})
	}
	return m
}

func (m *mill) stamp() dag.Stamp {
	m.seq++
	m.now = m.now.Add(10 * time.Microsecond)
	return dag.Stamp{Seq: m.seq, At: m.now}
}

func (m *mill) apply(event dag.Event) {
	var facts []dag.Fact
	for _, action := range m.Apply(event) {
		switch a := action.(type) {
		case dag.Launch:
			m.accept(a)
		case dag.Wake:
			m.wake = a.At
		case dag.Log:
			facts = append(facts, a.Fact)
		case dag.JobEnded:
			if a.Status.State == dag.Succeeded {
				m.succeeded++
			}
		}
	}
	for _, f := range facts {
		m.apply(stamped(f, m.stamp()))
	}
}

func (m *mill) accept(l dag.Launch) {
	held := m.held[l.Worker]
	if len(held) == 0 {
		m.turns = append(m.turns, l.Worker)
	}
	for _, t := range l.Tasks {
		if held = append(held, t.TaskRef); l.Kind == dag.PlanTask {
			m.plans[t.Attempt] = m.plan(t.Planning)
		}
	}
	m.held[l.Worker] = held
}

func (m *mill) turn() {
	id := m.turns[0]
	m.report = m.report[:0]
	for _, t := range m.held[id] {
		c := dag.Completion{TaskRef: t, Metrics: dag.Metrics{Run: m.took}, Plan: m.plans[t.Attempt]}
		if delete(m.plans, t.Attempt); c.Plan == nil {
			c.Output.Pieces = []tracker.Piece{{Bucket: t.Partition, Rows: 1, Bytes: 1}}
			m.tasks++
		}
		m.report = append(m.report, c)
	}
	m.turns, m.held[id] = m.turns[1:], nil
	m.apply(dag.Completed{Stamp: m.stamp(), Worker: id, Completions: m.report})
}

// run submits jobs all at once and sees them through.
func (m *mill) run(tb testing.TB, jobs int) {
	tb.Helper()
	want := m.succeeded + jobs
	for range jobs {
		m.apply(dag.Submitted{Stamp: m.stamp(), Pool: fmt.Sprint(m.seq)})
	}
	for {
		m.wake = time.Time{}
		if m.apply(dag.Tick{At: m.now}); len(m.turns) > 0 {
			m.turn()
		} else if m.wake.IsZero() {
			break
		} else {
			m.now = m.wake
		}
		if m.next > 0 && m.tasks >= m.next {
			m.peak, m.next = max(m.peak, liveHeap()), m.tasks+100_000
		}
	}
	if m.succeeded != want {
		tb.Fatalf("%d jobs succeeded, want %d", m.succeeded, want)
	}
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// chain plans each job as stages of equal width, joined by shuffles, in rounds
// of perRound stages.
func chain(stages, width, perRound int) func(*dag.Planning) *dag.Plan {
	return func(p *dag.Planning) *dag.Plan {
		key := func(i int) tracker.Key { return tracker.Key(fmt.Sprintf("j%d-%d", p.Job, i)) }
		from, to := p.Round*perRound, min((p.Round+1)*perRound, stages)
		plan := &dag.Plan{Final: to == stages, Goals: []dag.Goal{{Dataset: key(to - 1)}}}
		for i := from; i < to; i++ {
			d := dag.Dataset{Key: key(i), Partitions: width, Reusable: true}
			if i > 0 {
				d.Deps = []dag.Dependency{{Parent: key(i - 1), Kind: dag.Shuffle}}
			}
			plan.Datasets = append(plan.Datasets, d)
		}
		return plan
	}
}

const (
	shortTask = 100 * time.Microsecond
	longTask  = time.Second
)

// BenchmarkGrowth has each load at two sizes, whose rates should be alike.
func BenchmarkGrowth(b *testing.B) {
	for _, load := range []struct {
		name                                   string
		workers, jobs, stages, width, perRound int
		took                                   time.Duration
		fair                                   bool
	}{
		{"tasks=100k,workers=100,long", 100, 1, 1, 100_000, 1, longTask, false},
		{"tasks=1M,workers=1000,long", 1000, 1, 1, 1_000_000, 1, longTask, false},
		{"tasks=20k,workers=2,short", 2, 1, 1, 20_000, 1, shortTask, false},
		{"tasks=1M,workers=1000,short", 1000, 1, 1, 1_000_000, 1, shortTask, false},
		{"shuffle=10kx10k", 100, 1, 2, 10_000, 2, longTask, false},
		{"shuffle=100kx100k", 1000, 1, 2, 100_000, 2, longTask, false},
		{"jobs=1k", 2, 1000, 2, 4, 2, longTask, false},
		{"jobs=10k", 2, 10_000, 2, 4, 2, longTask, false},
		{"jobs=10k,workers=1000", 1000, 10_000, 2, 4, 2, longTask, false},
		{"pools=10k", 2, 10_000, 2, 4, 2, longTask, true},
		{"chain=5k", 2, 1, 5000, 2, 5000, longTask, false},
		{"chain=50k,workers=1000", 1000, 1, 50_000, 2, 50_000, longTask, false},
		{"rounds=500", 2, 1, 500, 2, 1, longTask, false},
		{"rounds=5k", 2, 1, 5000, 2, 1, longTask, false},
	} {
		b.Run(load.name, func(b *testing.B) {
			config, tasks := dag.DefaultConfig(), 0
			config.Fair = load.fair
			for b.Loop() {
				m := newMill(config, load.workers, 4, load.took, chain(load.stages, load.width, load.perRound))
				m.run(b, load.jobs)
				tasks += m.tasks
			}
			b.ReportMetric(float64(tasks)/b.Elapsed().Seconds(), "tasks/s")
		})
	}
}

// BenchmarkMemory reports the peak of the live heap, the mill's own included.
func BenchmarkMemory(b *testing.B) {
	for _, took := range []time.Duration{longTask, shortTask} {
		b.Run(fmt.Sprint("tasks=1M,workers=1000,each=", took), func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				m := newMill(dag.DefaultConfig(), 1000, 4, took, chain(1, 1_000_000, 1))
				m.next = 1
				m.run(b, 1)
				b.ReportMetric(float64(m.peak-before)/float64(m.tasks), "B/task")
			}
		})
	}
}

func TestFinishedJobsLeaveBoundedState(t *testing.T) {
	config := dag.DefaultConfig()
	config.IdleStages, config.IdleOutputs = 100, 300
	m := newMill(config, 2, 2, longTask, chain(3, 2, 1))
	for range 20 {
		m.run(t, 50)
		snap, outputs := m.Snapshot(), 0
		for _, st := range snap.Stages {
			outputs += 2 * len(st.Outputs)
		}
		if len(snap.Jobs) > 0 || len(snap.Stages) == 0 || len(snap.Stages) > 100 || outputs > 300 {
			t.Fatalf("%d jobs, %d stages and %d outputs are kept", len(snap.Jobs), len(snap.Stages), outputs)
		}
	}
}

func TestALongChainRunsEachTaskOnce(t *testing.T) {
	m := newMill(dag.DefaultConfig(), 2, 1, shortTask, chain(5000, 2, 5000))
	if m.run(t, 1); m.tasks != 10_000 {
		t.Errorf("ran %d tasks", m.tasks)
	}
}

func TestManyBlockedStagesAllGetTheirTurn(t *testing.T) {
	m := newMill(dag.DefaultConfig(), 3, 1, longTask, func(p *dag.Planning) *dag.Plan {
		plan := chain(1, 1, 1)(p)
		// The few jobs for the second host come last, behind all the others.
		plan.Datasets[0].Pinned = []string{fmt.Sprint("w", p.Job/190)}
		return plan
	})
	if m.run(t, 200); m.tasks != 200 || m.now.Sub(epoch) > 100*time.Millisecond {
		t.Errorf("ran %d tasks in %v of simulated time", m.tasks, m.now.Sub(epoch))
	}
}
