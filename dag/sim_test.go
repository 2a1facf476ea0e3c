package dag_test

import (
	"container/heap"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the simulation's first seed")
	seedCount = flag.Uint64("seeds", 2000, "how many seeds the simulation runs")
	trace     = flag.Bool("trace", false, "print the simulation's events and actions")
)

var epoch = time.Unix(1_800_000_000, 0)

// TestSimulation runs random jobs on the real scheduler amid random faults.
func TestSimulation(t *testing.T) {
	var (
		next    atomic.Uint64
		failed  atomic.Int64
		mu      sync.Mutex
		reached = map[string]int{}
		wg      sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for i := next.Add(1) - 1; i < *seedCount && failed.Load() < 3; i = next.Add(1) - 1 {
				w := newWorld(*firstSeed + i)
				if err := w.run(); err != nil {
					failed.Add(1)
					t.Errorf("%v\nrepeat with: go test ./dag -run Simulation -seed %d -seeds 1 -trace", err, *firstSeed+i)
				}
				mu.Lock()
				for mark := range w.marks {
					reached[mark]++
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	t.Log("seeds that reached each mark:", reached)
	if *seedCount < 1000 || t.Failed() {
		return
	}
	for _, mark := range []string{
		"succeeded", "failed", "cancelled", "skipped", "stage_rolled_back", "output_evicted", "worker_excluded", "speculated",
		"returned", "migrated", "dismissed", "discarded", "committed", "replanned", "fetch_failed task", "superseded task", "failover",
	} {
		if reached[mark] == 0 {
			t.Errorf("no seed reached %q", mark)
		}
	}
}

// world is one simulated cluster: a log, a leader, workers and a clock.
type world struct {
	*rand.Rand
	now    time.Duration
	agenda happenings
	serial int
	odds   odds
	config dag.Config

	model   *model
	log     []dag.Fact
	leader  *simLeader
	saved   *dag.Snapshot
	terms   uint64
	workers []*simWorker
	durable map[tracker.Block]bool
	audit   audit
	marks   map[string]bool
}

// odds are the chances of the faults, which differ from seed to seed.
type odds struct {
	repeat, drop, flake, straggle float64
	// survive is the chance that a task runs to its end although it was killed.
	survive float64
	// ambush is the chance that a task's start is the cue for its input to be lost.
	ambush float64
	// gentle says that only leaders fail, so no task may run twice.
	gentle bool
}

// Faults stop at calmAt. All jobs must be over by hungAt.
const (
	calmAt = 2 * time.Second
	hungAt = 5 * time.Minute
)

type happening struct {
	at     time.Duration
	serial int
	do     func()
}

type happenings []happening

func (h happenings) Len() int      { return len(h) }
func (h happenings) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *happenings) Push(x any)   { *h = append(*h, x.(happening)) }

func (h happenings) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].serial < h[j].serial)
}

func (h *happenings) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// violation is the panic that ends a run.
type violation string

func violate(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), durable: map[tracker.Block]bool{}, marks: map[string]bool{}}
	w.odds.gentle = w.IntN(6) == 0
	rate := func(most float64) float64 {
		if w.odds.gentle || w.IntN(2) == 0 {
			return 0
		}
		return w.Float64() * most
	}
	w.odds.repeat, w.odds.drop, w.odds.flake, w.odds.straggle = rate(0.3), rate(0.1), rate(0.2), rate(0.3)
	w.odds.survive, w.odds.ambush = rate(2), rate(0.1)
	w.config = dag.DefaultConfig()
	w.config.LocalityWait = w.upTo(100 * time.Millisecond)
	w.config.WorkerWait, w.config.PlacementWait, w.config.Exclusion = 5*time.Second, 5*time.Second, time.Second
	w.config.Fair, w.config.Speculation = w.IntN(2) == 0, !w.odds.gentle
	w.config.IdleStages = []int{1, 4, 100}[w.IntN(3)]
	w.model = newModel(w)
	w.audit = newAudit()
	return w
}

func (w *world) clock() time.Time { return epoch.Add(w.now) }

func (w *world) upTo(d time.Duration) time.Duration { return 1 + time.Duration(w.Int64N(int64(d))) }

func (w *world) unlucky(chance float64) bool { return w.now < calmAt && w.Float64() < chance }

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	heap.Push(&w.agenda, happening{w.now + max(d, 0), w.serial, do})
}

func (w *world) run() (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("at %v: %s", w.now, cause)
		default:
			err = fmt.Errorf("at %v: %v\n%s", w.now, cause, debug.Stack())
		}
	}()
	w.elect()
	for i := range 1 + w.IntN(4) {
		w.startWorker(i, map[tracker.Block]bool{})
	}
	// Jobs and faults crowd into a window of random length, so that they meet.
	window := w.upTo(calmAt / 2)
	for range 1 + w.IntN(5) {
		w.after(w.upTo(window), w.submit)
	}
	for range w.IntN(10) {
		w.after(w.upTo(window+200*time.Millisecond), w.fault)
	}
	w.drain()
	w.checkEnd()
	return nil
}

// drain runs until nothing is left to happen.
func (w *world) drain() {
	for len(w.agenda) > 0 {
		next := heap.Pop(&w.agenda).(happening)
		if w.now = next.at; w.now > hungAt {
			violate("the cluster never comes to rest: %s", w.stuckJobs())
		}
		next.do()
	}
}

func (w *world) submit() {
	f := dag.Submitted{Name: "job", Pool: fmt.Sprint("pool", w.IntN(3))}
	if w.IntN(20) == 0 {
		f.Timeout = w.upTo(time.Second)
	}
	w.append(f)
	id := dag.JobID(len(w.log))
	w.model.invent(id)
	if w.IntN(8) == 0 {
		w.after(w.upTo(200*time.Millisecond), func() { w.append(dag.CancelRequested{Job: id}) })
	}
}

func (w *world) fault() {
	victim := w.workers[w.IntN(len(w.workers))]
	switch kind := w.IntN(6); {
	case kind == 0 || w.odds.gentle:
		w.depose()
	case kind <= 2:
		victim.crash()
	case kind == 3:
		victim.freeze()
	case kind == 4:
		victim.startDraining()
	default:
		victim.loseBlock()
	}
}

func (w *world) append(f dag.Fact) {
	w.log = append(w.log, stamped(f, dag.Stamp{Seq: uint64(len(w.log) + 1), At: w.clock()}))
	if l := w.leader; l != nil && !l.reading {
		l.reading = true
		w.after(w.upTo(time.Millisecond), l.read)
	}
}

func stamped(fact dag.Fact, at dag.Stamp) dag.Fact {
	switch f := fact.(type) {
	case dag.Submitted:
		f.Stamp = at
		return f
	case dag.CancelRequested:
		f.Stamp = at
		return f
	case dag.Aborted:
		f.Stamp = at
		return f
	case dag.Completed:
		f.Stamp = at
		return f
	case dag.Joined:
		f.Stamp = at
		return f
	case dag.Left:
		f.Stamp = at
		return f
	case dag.Migrated:
		f.Stamp = at
		return f
	case dag.Evicted:
		f.Stamp = at
		return f
	}
	panic(fmt.Sprintf("unknown fact %T", fact))
}
