package dag_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// audit is what the checkers remember.
type audit struct {
	// notices holds the job and stage notices that each fact gave the first time.
	notices [][]dag.Action
	// joinNumbers gives, by index in the log, how often the sender had joined.
	joinNumbers map[int]int
	jobs        map[dag.JobID]*jobAudit
	// commits holds the payloads of each commit's first launch.
	commits   map[string][][]byte
	discarded map[string]bool
	ran       map[dag.TaskRef]bool
}

type jobAudit struct {
	ended bool
	// running says, for each stage that was listed, whether an attempt is on.
	running map[int]bool
}

func newAudit() audit {
	return audit{
		joinNumbers: map[int]int{}, jobs: map[dag.JobID]*jobAudit{},
		commits: map[string][][]byte{}, discarded: map[string]bool{}, ran: map[dag.TaskRef]bool{},
	}
}

// checkNotices wants every scheduler to say the same about the fact at an index.
func (w *world) checkNotices(index int, actions []dag.Action) {
	var notices []dag.Action
	for _, action := range actions {
		switch a := action.(type) {
		case dag.JobStarted, dag.JobPlanned, dag.JobEnded, dag.StageSubmitted, dag.StageCompleted, dag.StageSkipped,
			dag.WorkerAdded, dag.WorkerRemoved:
			notices = append(notices, a)
		case dag.Remark:
			if a.Kind == dag.InternalError {
				violate("%s", a.Reason)
			}
		}
	}
	if index < len(w.audit.notices) {
		if first := w.audit.notices[index]; !reflect.DeepEqual(first, notices) {
			violate("fact %d gave\n%+v\nbut on replay\n%+v", index+1, first, notices)
		}
		return
	}
	w.audit.notices = append(w.audit.notices, notices)
	for _, notice := range notices {
		w.checkOrder(notice)
	}
}

func (w *world) checkOrder(notice dag.Action) {
	switch n := notice.(type) {
	case dag.JobStarted:
		if w.audit.jobs[n.Job] != nil {
			violate("job %d started twice", n.Job)
		}
		w.audit.jobs[n.Job] = &jobAudit{running: map[int]bool{}}
		w.liveJob(n.Job).list(n.Stages)
	case dag.JobPlanned:
		w.liveJob(n.Job).list(n.Stages)
	case dag.StageSubmitted:
		w.liveJob(n.Job).move(n.Stage.ID, false, true)
	case dag.StageSkipped:
		w.marks["skipped"] = true
		w.liveJob(n.Job).move(n.Stage.ID, false, false)
	case dag.StageCompleted:
		w.liveJob(n.Job).move(n.Stage.ID, true, false)
		if n.State == dag.Succeeded && n.Metrics.RowsOut > int64(n.Stage.Tasks) {
			violate("stage %d counts %d successes for %d partitions", n.Stage.ID, n.Metrics.RowsOut, n.Stage.Tasks)
		}
	case dag.JobEnded:
		w.checkEnded(n)
	}
}

func (w *world) liveJob(id dag.JobID) *jobAudit {
	j := w.audit.jobs[id]
	if j == nil || j.ended {
		violate("a notice for job %d comes before its start or after its end", id)
	}
	return j
}

func (j *jobAudit) list(stages []dag.StageInfo) {
	for _, info := range stages {
		for _, parent := range info.Parents {
			j.move(parent, j.running[parent], j.running[parent])
		}
		j.running[info.ID] = false
	}
}

func (j *jobAudit) move(stage int, from, to bool) {
	if running, listed := j.running[stage]; !listed || running != from {
		violate("a notice for stage %d is out of order", stage)
	}
	j.running[stage] = to
}

var (
	gentleFailures = regexp.MustCompile(`timeout`)
	allFailures    = regexp.MustCompile(`timeout|failed 4 times`)
)

func (w *world) checkEnded(n dag.JobEnded) {
	id := n.Status.ID
	j := w.liveJob(id)
	for stage := range j.running {
		j.move(stage, false, false)
	}
	j.ended, w.marks[string(n.Status.State)] = true, true
	excuses := allFailures
	if w.odds.gentle {
		excuses = gentleFailures
	}
	if n.Status.State == dag.Failed && !excuses.MatchString(n.Status.Error) {
		violate("job %d failed without cause: %s", id, n.Status.Error)
	}
	if n.Status.State != dag.Succeeded {
		return
	}
	rounds := w.model.scripts[id].rounds
	key := rounds[len(rounds)-1][0].Dataset
	if len(n.Result) > 0 && w.model.made[string(n.Result[0])].of.stage == key+"-again" {
		key += "-again"
	}
	w.model.checkPayloads(key, n.Result)
}

func (w *world) checkLaunch(l dag.Launch) {
	for _, t := range l.Tasks {
		switch l.Kind {
		case dag.PlanTask:
		case dag.CommitTask:
			key := string(l.Program)
			if first, ok := w.audit.commits[key]; w.audit.discarded[key] || (ok && !reflect.DeepEqual(first, t.Payloads)) {
				violate("the commit of %s was discarded, or has changed", key)
			}
			w.audit.commits[key] = t.Payloads
			w.model.checkPayloads(tracker.Key(key), t.Payloads)
		case dag.StageTask:
			w.checkInputs(t)
			w.checkPlace(t, l.Worker)
		}
	}
}

func (w *world) checkInputs(t dag.Task) {
	want := map[pieceID]bool{}
	w.model.reads(t.Stage, t.Partition, want)
	for _, in := range t.Inputs {
		id := pieceID{partitionID{in.Block.Stage, in.Block.Partition}, in.Piece.Bucket}
		if !want[id] {
			violate("%+v reads %v twice, or should not read it", t.TaskRef, id)
		}
		delete(want, id)
	}
	if len(want) > 0 {
		violate("%+v is not given %v", t.TaskRef, want)
	}
}

func (w *world) checkPlace(t dag.Task, on tracker.WorkerID) {
	d := w.model.datasets[t.Stage]
	worker, live := w.leader.Worker(on)
	if !live || (len(d.Pinned) > 0 && worker.Host != d.Pinned[t.Partition]) || len(d.Policy.Needs) > len(worker.Offers) {
		violate("%+v may not run on %s", t.TaskRef, on)
	}
}

func (w *world) checkDiscard(d dag.Discard) {
	key := string(d.Program)
	if _, begun := w.audit.commits[key]; begun {
		violate("%s is discarded after its commit began", key)
	}
	w.audit.discarded[key], w.marks["discarded"] = true, true
}

// checkRun wants no task to run twice for the sole reason that a leader died.
// Those that end after their job stopped needing them do not count.
func (w *world) checkRun(t dag.TaskRef) {
	t.Attempt, t.Number = tracker.AttemptID{}, 0
	if w.odds.gentle && w.audit.ran[t] {
		violate("%+v ran twice", t)
	}
	w.audit.ran[t] = true
}

func (l *simLeader) checkNotice(notice dag.Action) {
	switch n := notice.(type) {
	case dag.TaskStarted:
		if _, seen := l.open[n.Attempt]; seen {
			violate("attempt %v starts twice, or after its end", n.Attempt)
		}
		l.open[n.Attempt] = true
		if n.Speculative {
			l.w.marks["speculated"] = true
		}
	case dag.TaskEnded:
		if open, seen := l.open[n.Attempt]; seen && !open {
			violate("attempt %v ends twice", n.Attempt)
		}
		l.open[n.Attempt], l.w.marks[string(n.Outcome)+" task"] = false, true
	case dag.Remark:
		if l.w.marks[string(n.Kind)] = true; n.Kind == dag.InternalError {
			violate("%s", n.Reason)
		}
	}
}

func (l *simLeader) checkStatuses() {
	for _, id := range l.Changed() {
		status, ok := l.Status(id)
		running := slices.ContainsFunc(status.Stages, func(st dag.StageStatus) bool { return st.Running > 0 })
		if !ok || running == (status.Waiting != "") {
			violate("job %d neither runs nor says why not: %+v", id, status)
		}
	}
}

func (w *world) stuckJobs() string {
	var stuck []string
	for id := range w.model.scripts {
		if status, live := w.leader.Status(id); live {
			stuck = append(stuck, fmt.Sprintf("%+v", status))
		}
	}
	return strings.Join(stuck, "\n")
}

// checkEnd wants every job over, replay to agree, and nothing left behind once
// the retained outputs are evicted.
func (w *world) checkEnd() {
	l := w.leader
	for id := range w.model.scripts {
		if j := w.audit.jobs[id]; j == nil || !j.ended {
			violate("job %d never ends: %s", id, w.stuckJobs())
		}
	}
	for id, open := range l.open {
		if open {
			violate("attempt %v starts and never ends", id)
		}
	}
	snap := l.Snapshot()
	if len(snap.Stages) > w.config.IdleStages {
		violate("%d stages are kept, with a limit of %d", len(snap.Stages), w.config.IdleStages)
	}
	w.checkReplay(snap)
	var evict dag.Evicted
	for _, st := range snap.Stages {
		evict.Stages = append(evict.Stages, st.Key)
	}
	w.now = max(w.now, calmAt)
	w.append(evict)
	w.drain()
	if load, residue := l.Load(), l.Residue(); load != (dag.Load{}) || len(residue) > 0 {
		violate("state is left: %+v %v", load, residue)
	}
	for _, k := range w.workers {
		if !k.dead && len(k.disk) > 0 {
			violate("blocks are left on %s: %v", k.ID, k.blocks())
		}
	}
}

// checkReplay compares with a follower that has other settings and launched
// nothing, at the latest saved snapshot and at the end.
func (w *world) checkReplay(final *dag.Snapshot) {
	follower := dag.New(dag.Config{})
	for i, fact := range w.log {
		w.checkNotices(i, follower.Apply(fact))
		for _, want := range []*dag.Snapshot{w.saved, final} {
			if want == nil || want.Seq != uint64(i+1) {
				continue
			}
			if got := follower.Snapshot(); !reflect.DeepEqual(got, want) {
				violate("the leader's snapshot is\n%+v\nbut replay gives\n%+v", want, got)
			}
		}
	}
}
