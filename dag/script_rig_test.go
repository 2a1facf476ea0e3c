package dag_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// rig is a scheduler with workers that do what a script says.
type rig struct {
	*dag.Scheduler
	t      *testing.T
	config dag.Config
	now    time.Time
	wake   time.Time
	seq    uint64
	term   uint64
	// due holds the facts that follow by themselves: plans, kills and Log actions.
	due        []dag.Fact
	lastReport dag.Fact

	workers  map[tracker.WorkerID]dag.Worker
	blocks   map[tracker.WorkerID][]tracker.Block
	asked    map[tracker.WorkerID][]tracker.Block
	attempts []*rigAttempt
	jobIDs   map[string]dag.JobID
	jobs     map[dag.JobID]rigJob

	lines []string
	shown command
	// terse hides launches.
	terse bool
}

type rigJob struct {
	name  string
	plans []*dag.Plan
	// manual leaves plan tasks to the script.
	manual bool
}

type rigAttempt struct {
	dag.Task
	kind   dag.TaskKind
	name   string
	worker tracker.WorkerID
	over   bool
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{
		t: t, config: dag.DefaultConfig(), now: epoch, workers: map[tracker.WorkerID]dag.Worker{},
		blocks: map[tracker.WorkerID][]tracker.Block{}, asked: map[tracker.WorkerID][]tracker.Block{},
		jobIDs: map[string]dag.JobID{}, jobs: map[dag.JobID]rigJob{},
	}
	r.config.Speculation = false
	r.Scheduler = dag.New(r.config)
	r.failover()
	return r
}

func (r *rig) failover() {
	r.term++
	r.Scheduler = must(dag.Restore(r.config, recoded(r.Snapshot())))
	r.apply(dag.Elected{At: r.now, Term: r.term})
}

func (r *rig) record(f dag.Fact) {
	r.seq++
	r.apply(stamped(f, dag.Stamp{Seq: r.seq, At: r.now}))
}

func (r *rig) settle() {
	for r.apply(dag.Tick{At: r.now}); len(r.due) > 0; r.apply(dag.Tick{At: r.now}) {
		due := r.due
		r.due = nil
		for _, f := range due {
			r.record(f)
		}
	}
}

// wait ticks only when the scheduler has asked for it.
func (r *rig) wait(d time.Duration) {
	start, end := r.now, r.now.Add(d)
	for !r.wake.IsZero() && !r.wake.After(end) {
		r.now = r.wake
		printed := len(r.lines)
		if r.settle(); len(r.lines) > printed {
			r.lines = slices.Insert(r.lines, printed, fmt.Sprintf("%safter %v:", outputMark, r.now.Sub(start)))
		}
	}
	r.now = end
}

func (r *rig) apply(event dag.Event) {
	if _, tick := event.(dag.Tick); tick {
		r.wake = time.Time{}
	}
	actions := r.Apply(event)
	for _, action := range actions {
		switch a := action.(type) {
		case dag.Launch:
			r.launched(a)
		case dag.Kill:
			r.killed(a)
		case dag.Migrate:
			r.asked[a.Worker] = append(r.asked[a.Worker], a.Blocks...)
		case dag.Free:
			r.blocks[a.Worker] = slices.DeleteFunc(r.blocks[a.Worker], func(b tracker.Block) bool { return slices.Contains(a.Blocks, b) })
		case dag.Log:
			r.due = append(r.due, a.Fact)
		case dag.Wake:
			r.wake = a.At
		}
	}
	r.printAll(actions)
}

func (r *rig) launched(l dag.Launch) {
	for _, task := range l.Tasks {
		a := &rigAttempt{Task: task, kind: l.Kind, worker: l.Worker, name: fmt.Sprintf("%s/%d", task.Stage, task.Partition)}
		r.attempts = append(r.attempts, a)
		switch l.Kind {
		case dag.CommitTask:
			a.name = "commit/" + string(l.Program)
		case dag.PlanTask:
			if a.name = "plan/" + r.jobs[l.Job].name; !r.jobs[l.Job].manual {
				r.due = append(r.due, r.completion(a, command{verb: "finish"}))
			}
		case dag.StageTask:
		}
	}
}

func (r *rig) inFlight(id tracker.WorkerID) []*rigAttempt {
	return slices.DeleteFunc(slices.Clone(r.attempts), func(a *rigAttempt) bool { return a.over || (id != "" && a.worker != id) })
}

// killed obeys at once. A script may still report a late success afterwards.
func (r *rig) killed(k dag.Kill) {
	if r.shown.has("slow-kills") {
		return
	}
	done := dag.Completed{Worker: k.Worker}
	for i, a := range r.inFlight(k.Worker) {
		kind := dag.Killed
		if i >= r.workers[k.Worker].Slots && a.kind == dag.StageTask {
			kind = dag.Returned
		}
		if slices.Contains(k.Attempts, a.Attempt) && (kind == dag.Returned || !k.OnlyQueued) {
			a.over = true
			done.Completions = append(done.Completions, dag.Completion{TaskRef: a.TaskRef, Failure: &dag.Failure{Kind: kind}})
		}
	}
	r.due = append(r.due, done)
}

func (r *rig) join(c command) {
	id := tracker.WorkerID(c.words[0])
	w, known := r.workers[id]
	if !known {
		name := strings.TrimRight(c.words[0], "'")
		w = dag.Worker{
			ID: id, Name: name, Host: c.text("host", "h"+name[1:]), Rack: c.text("rack", ""),
			Slots: c.number("slots", 1), Offers: c.list("offers"), DiskBudget: int64(c.number("budget", 0)),
		}
		r.workers[id], r.blocks[id] = w, slices.Clone(r.blocks[tracker.WorkerID(c.text("disk", ""))])
	}
	f := dag.Joined{Worker: w, Term: r.term}
	if grace := c.duration("draining", 0); grace > 0 {
		f.Deadline = r.now.Add(grace)
	}
	without := c.list("without")
	f.Blocks = slices.DeleteFunc(slices.Clone(r.blocks[id]), func(b tracker.Block) bool { return slices.Contains(without, blockName(b)) })
	for _, a := range r.inFlight(id) {
		if a.over = slices.Contains(without, a.name); !a.over {
			f.Running = append(f.Running, a.TaskRef)
		}
	}
	r.record(f)
}

func (r *rig) submit(c command) {
	id := dag.JobID(r.seq + 1)
	r.jobIDs[c.words[0]], r.jobs[id] = id, rigJob{c.words[0], plans(c.body), c.has("manual")}
	r.record(dag.Submitted{
		Name: c.words[0], Pool: c.text("pool", ""), Group: c.text("group", ""), Timeout: c.duration("timeout", 0),
		Invalid: c.text("invalid", ""), Skipped: c.text("skipped", ""),
	})
}

// find gives the latest attempt with a name, preferring one that is in flight.
func (r *rig) find(name, on string) *rigAttempt {
	for _, attempts := range [][]*rigAttempt{r.inFlight(""), r.attempts} {
		for _, a := range slices.Backward(attempts) {
			if (a.name == name || a.label() == name) && (on == "" || string(a.worker) == on) {
				return a
			}
		}
	}
	r.t.Fatalf("%s was never launched:\n%s", name, strings.Join(r.lines, "\n"))
	return nil
}

func (r *rig) report(c command) {
	for _, name := range c.words {
		if strings.Contains(name, "/") {
			r.lastReport = r.completion(r.find(name, c.text("on", "")), c)
			r.record(r.lastReport)
		}
	}
}

// runAll finishes tasks in launch order, of the named stages or of all.
func (r *rig) runAll(c command) {
	r.terse = true
	for {
		open := slices.DeleteFunc(r.inFlight(""), func(a *rigAttempt) bool { return len(c.words) > 0 && !c.has(string(a.Stage)) })
		if len(open) == 0 {
			break
		}
		r.record(r.completion(open[0], c))
		r.settle()
	}
	r.terse = false
	for _, a := range r.inFlight("") {
		r.print("in flight: %s on %s", a.label(), a.worker)
	}
}

func (r *rig) completion(a *rigAttempt, c command) dag.Completed {
	a.over = true
	done := dag.Completion{TaskRef: a.TaskRef, Metrics: dag.Metrics{Run: c.duration("took", time.Second), RowsOut: 1}}
	switch {
	case c.verb == "fail":
		done.Failure = failure(a, c)
	case a.kind == dag.PlanTask:
		done.Plan = r.jobs[a.Planning.Job].plans[a.Planning.Round]
	case a.kind == dag.CommitTask || r.collected(a.Stage):
		done.Output.Payload = append([]byte(a.label()), make([]byte, c.number("mib", 0)<<20)...)
	default:
		done.Output.Durable = c.has("durable")
		for bucket := range c.number("buckets", 4) {
			piece := tracker.Piece{Bucket: bucket, Rows: 1, Bytes: int64(c.number("bytes", 10)), Checksum: uint64(c.number("sum", 0))}
			done.Output.Pieces = append(done.Output.Pieces, piece)
		}
		if !done.Output.Durable && len(done.Output.Pieces) > 0 {
			r.blocks[a.worker] = append(r.blocks[a.worker], a.Block())
		}
	}
	return dag.Completed{Worker: a.worker, Completions: []dag.Completion{done}}
}

func (r *rig) collected(key tracker.Key) bool {
	for _, j := range r.jobs {
		for _, plan := range j.plans {
			if slices.ContainsFunc(plan.Goals, func(g dag.Goal) bool { return g.Dataset == key && g.Kind != dag.Store }) {
				return true
			}
		}
	}
	return false
}

func failure(a *rigAttempt, c command) *dag.Failure {
	f := &dag.Failure{Kind: failureKinds[c.text("kind", "")], Message: c.text("why", "boom"), Tolerable: c.has("tolerable")}
	for i, in := range a.Inputs {
		if name := blockName(in.Block); name == c.text("missing", "") {
			f.Kind, f.Message, f.Missing = dag.FetchFailed, "cannot fetch "+name, &a.Inputs[i]
		}
	}
	return f
}

func (r *rig) lose(c command) {
	id := tracker.WorkerID(c.words[0])
	for _, a := range r.inFlight(id) {
		a.over = !c.has("frozen")
	}
	r.lastReport = dag.Left{Worker: id, Planned: c.has("planned"), Blamed: r.Started(id)}
	r.record(r.lastReport)
}

func (r *rig) migrate(worker string) {
	id := tracker.WorkerID(worker)
	r.record(dag.Migrated{Blocks: r.asked[id]})
	delete(r.asked, id)
}
