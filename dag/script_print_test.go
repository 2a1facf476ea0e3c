package dag_test

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

func (r *rig) print(format string, args ...any) {
	r.lines = append(r.lines, strings.TrimRight(outputMark+fmt.Sprintf(format, args...), ": "))
}

func blockName(b tracker.Block) string { return fmt.Sprintf("%s/%d", b.Stage, b.Partition) }

func (a *rigAttempt) label() string { return fmt.Sprintf("%s#%d", a.name, a.Number) }

func (r *rig) label(id tracker.AttemptID) string {
	return r.attempts[slices.IndexFunc(r.attempts, func(a *rigAttempt) bool { return a.Attempt == id })].label()
}

// names joins the names of items, without repeats and cut short if they are many.
func names[T any](items []T, name func(T) string) string {
	var all []string
	for _, item := range items {
		all = append(all, name(item))
	}
	if all = slices.Compact(all); len(all) > 6 {
		return fmt.Sprintf("%s ... %s (%d)", all[0], all[len(all)-1], len(all))
	}
	return strings.Join(all, " ")
}

func stageName(info dag.StageInfo) string { return info.Steps[len(info.Steps)-1] }

func (r *rig) printAll(actions []dag.Action) {
	started := map[tracker.AttemptID]dag.TaskInfo{}
	for _, action := range actions {
		switch a := action.(type) {
		case dag.TaskStarted:
			if started[a.Attempt] = a.TaskInfo; r.shown.has("tasks") {
				r.print("task %s/%d#%d started", a.Stage, a.Partition, a.Number)
			}
		case dag.Launch:
			r.printLaunch(a, started)
		case dag.Kill:
			r.print("%s %s on %s", map[bool]string{false: "kill", true: "recall"}[a.OnlyQueued], names(a.Attempts, r.label), a.Worker)
		case dag.Free:
			if r.shown.has("frees") {
				r.print("free %s on %s", names(a.Blocks, blockName), cmp.Or(a.Worker, "durable storage"))
			}
		case dag.Migrate:
			r.print("migrate %s from %s", names(a.Blocks, blockName), a.Worker)
		case dag.Dismiss:
			r.print("dismiss %s", a.Worker)
		case dag.Discard:
			r.print("discard %s on %s", a.Program, a.Worker)
		case dag.Log:
			r.printLog(a.Fact)
		default:
			r.printNotice(action)
		}
	}
}

func (r *rig) printLog(fact dag.Fact) {
	switch f := fact.(type) {
	case dag.Aborted:
		r.print("log: abort %s", r.jobs[f.Job].name)
	case dag.Evicted:
		r.print("log: evict %v", f.Stages)
	}
}

func (r *rig) printLaunch(l dag.Launch, started map[tracker.AttemptID]dag.TaskInfo) {
	var queued []tracker.AttemptID
	for _, t := range l.Tasks {
		line := fmt.Sprintf("launch %s on %s", r.label(t.Attempt), l.Worker)
		info, inSlot := started[t.Attempt]
		switch {
		case l.Kind == dag.PlanTask && t.Planning.Round > 0:
			r.print("%s, round %d%s", line, t.Planning.Round, describe(t.Planning))
		case l.Kind == dag.PlanTask && r.jobs[l.Job].manual:
			r.print("%s, slots %d, hosts %v", line, t.Planning.Cluster.Slots, t.Planning.Cluster.Hosts)
		case l.Kind == dag.CommitTask:
			r.print("%s with %s", line, t.Payloads)
		case l.Kind == dag.PlanTask || r.terse:
		case !inSlot:
			queued = append(queued, t.Attempt)
		default:
			r.print("%s%s", line, r.details(t, info))
		}
	}
	if len(queued) > 0 {
		r.print("queue %s on %s", names(queued, r.label), l.Worker)
	}
}

func (r *rig) details(t dag.Task, info dag.TaskInfo) string {
	var text string
	if r.shown.has("locality") {
		text += fmt.Sprintf(" (%s)", info.Locality)
	}
	if info.Speculative {
		text += ", a copy"
	}
	if r.shown.has("inputs") && len(t.Inputs) > 0 {
		text += ", reading " + names(t.Inputs, func(in dag.Input) string {
			return fmt.Sprintf("%s@%s", blockName(in.Block), cmp.Or(in.Worker, "durable"))
		})
	}
	return text
}

func describe(p *dag.Planning) string {
	var text string
	if p.Replan != nil {
		text += ", because " + p.Replan.Message
	}
	for _, o := range p.Outcomes {
		if o.Payloads != nil {
			text += fmt.Sprintf(", %s gave %s", o.Dataset, o.Payloads)
		} else {
			text += fmt.Sprintf(", %s has partitions %v buckets %v", o.Dataset, o.Partitions, o.Buckets)
		}
	}
	return text
}

func (r *rig) printNotice(notice dag.Action) {
	switch n := notice.(type) {
	case dag.JobStarted:
		r.printStages(n.Job, "started", n.Stages)
	case dag.JobPlanned:
		r.printStages(n.Job, "planned", n.Stages)
	case dag.JobEnded:
		r.print("%s %s: %s%s", r.jobs[n.Status.ID].name, n.Status.State, n.Status.Error, bytes.Join(n.Result, []byte(" ")))
		for _, f := range n.Status.FailedTasks {
			r.print("  without partition %d of stage %d: %s", f.Partition, f.Stage, f.Error)
		}
	case dag.StageSubmitted:
		if r.shown.has("stages") || n.Attempt > 0 || n.Missing < n.Stage.Tasks {
			r.print("%s stage %s attempt %d submitted, %d to run", r.jobs[n.Job].name, stageName(n.Stage), n.Attempt, n.Missing)
		}
	case dag.StageCompleted:
		if n.State == dag.Succeeded && r.shown.has("stages") {
			r.print("%s stage %s succeeded, %d rows", r.jobs[n.Job].name, stageName(n.Stage), n.Metrics.RowsOut)
		} else if n.State != dag.Succeeded {
			r.print("%s stage %s attempt %d %s", r.jobs[n.Job].name, stageName(n.Stage), n.Attempt, n.State)
		}
	case dag.StageSkipped:
		r.print("%s stage %s skipped", r.jobs[n.Job].name, stageName(n.Stage))
	case dag.TaskEnded:
		if r.shown.has("tasks") || n.Outcome == dag.TaskLost || n.Outcome == dag.TaskSuperseded {
			r.print("task %s %s", r.label(n.Attempt), n.Outcome)
		}
	case dag.Remark:
		r.printRemark(n)
	}
}

func (r *rig) printRemark(n dag.Remark) {
	subject := cmp.Or(n.Worker, n.Host)
	if n.Stage != 0 {
		subject = strings.TrimSpace(fmt.Sprintf("%s stage %d", subject, n.Stage))
	}
	reason, _, _ := strings.Cut(n.Reason, "\n")
	r.print("%s %s: %s", n.Kind, subject, reason)
}

func (r *rig) printStages(id dag.JobID, verb string, stages []dag.StageInfo) {
	if r.shown.has("graph") {
		r.print("%s %s", r.jobs[id].name, verb)
		for _, st := range stages {
			r.print("  stage %d: %v, %d tasks, parents %v", st.ID, st.Steps, st.Tasks, st.Parents)
		}
	}
}

func (r *rig) status(name string) {
	status, live := r.Status(r.jobIDs[name])
	if !live {
		r.print("%s is forgotten", name)
		return
	}
	r.print("%s is %s: %s", name, status.State, status.Waiting)
	for _, st := range status.Stages {
		r.print("  %s %s, %d of %d done, %d running, %d failures", stageName(st.StageInfo), st.State, st.Done, st.Tasks, st.Running, st.Failures)
	}
}
