package dag_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// simWorker is one incarnation of a worker process.
type simWorker struct {
	dag.Worker
	w     *world
	index int
	term  uint64
	disk  map[tracker.Block]bool
	// lanes holds the stage tasks, and the plan and commit tasks.
	lanes [2][]*simTask
	// outbox is published one fact at a time.
	outbox     []outgoing
	publishing bool
	joins      int
	inboxAt    time.Duration
	deadline   time.Time
	dead       bool
	frozen     bool
	// postponed holds what would have happened while frozen.
	postponed []func()
}

type outgoing struct {
	fact dag.Fact
	join int
}

type simTask struct {
	dag.Task
	kind          dag.TaskKind
	started, over bool
	// fetched says that the task read all its input when it started.
	fetched bool
}

func (w *world) startWorker(index int, disk map[tracker.Block]bool) {
	worker := &simWorker{w: w, index: index, term: w.terms, disk: disk, Worker: dag.Worker{
		ID: tracker.WorkerID(fmt.Sprint("id", len(w.workers))), Name: fmt.Sprint("w", index), Host: fmt.Sprint("h", index%3),
		Rack: fmt.Sprint("r", index%3%2), Slots: 1 + w.IntN(3), DiskBudget: int64(w.IntN(2) * 50),
	}}
	if index%2 == 0 {
		worker.Offers = []string{"commands"}
	}
	w.workers = append(w.workers, worker)
	worker.join()
}

// later does something unless the worker is dead by then.
func (k *simWorker) later(d time.Duration, do func()) {
	k.w.after(d, func() {
		if k.frozen {
			k.postponed = append(k.postponed, do)
		} else if !k.dead {
			do()
		}
	})
}

func (k *simWorker) blocks() []tracker.Block {
	return slices.SortedFunc(maps.Keys(k.disk), func(a, b tracker.Block) int {
		return cmp.Or(cmp.Compare(a.Attempt.Term, b.Attempt.Term), cmp.Compare(a.Attempt.Serial, b.Attempt.Serial))
	})
}

func (k *simWorker) join() {
	f := dag.Joined{Worker: k.Worker, Term: k.term, Blocks: k.blocks(), Deadline: k.deadline}
	for _, t := range slices.Concat(k.lanes[0], k.lanes[1]) {
		f.Running = append(f.Running, t.TaskRef)
	}
	k.joins++
	k.publish(f)
}

func (k *simWorker) publish(f dag.Fact) {
	k.outbox = append(k.outbox, outgoing{f, k.joins})
	if !k.publishing {
		k.publishing = true
		k.later(k.w.upTo(3*time.Millisecond), k.flush)
	}
}

// flush appends the oldest fact, and keeps it for a retry if the ack is lost.
func (k *simWorker) flush() {
	next := k.outbox[0]
	k.w.audit.joinNumbers[len(k.w.log)] = next.join
	k.w.append(next.fact)
	if _, left := next.fact.(dag.Left); left {
		k.replace()
		return
	}
	if !k.w.unlucky(k.w.odds.repeat) {
		k.outbox = k.outbox[1:]
	}
	if k.publishing = len(k.outbox) > 0; k.publishing {
		k.later(k.w.upTo(3*time.Millisecond), k.flush)
	}
}

func (k *simWorker) report(t *simTask, c dag.Completion) {
	t.over, c.TaskRef = true, t.TaskRef
	for i := range k.lanes {
		k.lanes[i] = slices.DeleteFunc(k.lanes[i], func(other *simTask) bool { return other == t })
	}
	if n := len(k.outbox); n > 1 {
		if batch, ok := k.outbox[n-1].fact.(dag.Completed); ok {
			batch.Completions = append(batch.Completions, c)
			k.outbox[n-1].fact = batch
			return
		}
	}
	k.publish(dag.Completed{Worker: k.ID, Completions: []dag.Completion{c}})
}

// launch refuses tasks that crossed a Joined on the way: the leader has given them up.
func (k *simWorker) launch(l dag.Launch, joins int) {
	if joins != k.joins {
		return
	}
	lane := min(int(l.Kind), 1)
	for _, task := range l.Tasks {
		k.lanes[lane] = append(k.lanes[lane], &simTask{Task: task, kind: l.Kind})
	}
	k.fillSlots()
}

func (k *simWorker) fillSlots() {
	for lane, width := range [2]int{k.Slots, 2} {
		for _, t := range k.lanes[lane][:min(width, len(k.lanes[lane]))] {
			if t.started {
				continue
			}
			t.started = true
			t.fetched = k.w.IntN(3) > 0 && !slices.ContainsFunc(t.Inputs, func(in dag.Input) bool { return !k.w.readable(in) })
			took := k.w.model.duration(t)
			if len(t.Inputs) > 0 && k.w.unlucky(k.w.odds.ambush) {
				k.w.ambush(t.Inputs[0])
				took += k.w.upTo(100 * time.Millisecond)
			}
			k.later(took, func() { k.finish(t, took) })
		}
	}
}

func (k *simWorker) finish(t *simTask, took time.Duration) {
	if t.over {
		return
	}
	if k.w.model.kills(t) {
		k.crash()
		return
	}
	c := k.w.model.execute(k, t)
	c.Metrics = dag.Metrics{Run: took, RowsOut: 1}
	k.report(t, c)
	k.fillSlots()
}

func (k *simWorker) kill(order dag.Kill) {
	for _, t := range slices.Concat(k.lanes[0], k.lanes[1]) {
		switch {
		case !slices.Contains(order.Attempts, t.Attempt):
		case !t.started:
			k.w.marks["returned"] = true
			k.report(t, dag.Completion{Failure: &dag.Failure{Kind: dag.Returned}})
		case !order.OnlyQueued && !k.w.unlucky(k.w.odds.survive):
			k.report(t, dag.Completion{Failure: &dag.Failure{Kind: dag.Killed}})
		}
	}
	k.fillSlots()
}

func (k *simWorker) migrate(blocks []tracker.Block) {
	var moved []tracker.Block
	for _, b := range blocks {
		if k.disk[b] {
			k.w.durable[b], k.w.marks["migrated"] = true, true
			moved = append(moved, b)
		}
	}
	k.publish(dag.Migrated{Blocks: moved})
}

func (k *simWorker) startDraining() {
	if k.dead || k.frozen || !k.deadline.IsZero() {
		return
	}
	grace := k.w.upTo(300 * time.Millisecond)
	k.deadline = k.w.clock().Add(grace)
	k.join()
	k.later(grace, k.exit)
}

func (k *simWorker) dismissed() {
	k.w.marks["dismissed"] = true
	k.exit()
}

func (k *simWorker) exit() { k.publish(dag.Left{Worker: k.ID, Planned: true}) }

func (k *simWorker) crash() {
	if k.dead || k.frozen {
		return
	}
	k.replace()
	k.w.after(k.w.upTo(100*time.Millisecond), func() { k.w.declareLost(k, func() {}) })
}

// replace ends the process. Mostly another takes its name, and perhaps its disk.
func (k *simWorker) replace() {
	k.dead = true
	disk := k.disk
	if k.w.IntN(2) == 0 {
		disk = map[tracker.Block]bool{}
	}
	if k.index == 0 || k.w.IntN(5) > 0 {
		k.w.after(k.w.upTo(150*time.Millisecond), func() { k.w.startWorker(k.index, disk) })
	}
}

// freeze stops the process until some time after it has been declared lost.
func (k *simWorker) freeze() {
	if k.dead || k.frozen {
		return
	}
	k.frozen = true
	thaw := func() {
		k.frozen = false
		for _, do := range k.postponed {
			if !k.dead {
				do()
			}
		}
		if k.postponed = nil; !k.dead {
			k.join()
		}
	}
	k.w.after(k.w.upTo(100*time.Millisecond), func() {
		k.w.declareLost(k, func() { k.w.after(k.w.upTo(100*time.Millisecond), thaw) })
	})
}

func (k *simWorker) loseBlock() {
	if blocks := k.blocks(); len(blocks) > 0 {
		delete(k.disk, blocks[k.w.IntN(len(blocks))])
	}
}

func (w *world) readable(in dag.Input) bool {
	if in.Worker == "" {
		return w.durable[in.Block]
	}
	return slices.ContainsFunc(w.workers, func(k *simWorker) bool {
		return k.ID == in.Worker && !k.dead && !k.frozen && k.disk[in.Block]
	})
}

// ambush takes a block from under its reader, which slows down enough to see it recomputed.
func (w *world) ambush(in dag.Input) {
	for _, k := range w.workers {
		if k.ID == in.Worker {
			k.later(0, func() {
				delete(k.disk, in.Block)
				k.join()
			})
		}
	}
}
