package history

import (
	"slices"
	"time"

	"github.com/sluice/sluice/dag"
)

const (
	// A timeline shows up to maxWorkers workers with up to maxLanes lanes each.
	maxWorkers, maxLanes = 100, 32
	// Short attempts merge until a lane has about barsPerLane bars, or all lanes
	// together have about maxBars.
	barsPerLane, maxBars = 250, 4000
)

// Timeline places attempts by worker and time. Its size does not grow with their
// number. Times count from the job's submission.
type Timeline struct {
	Coverage
	From    time.Duration `json:"from_ns"`
	To      time.Duration `json:"to_ns"`
	Workers []WorkerLanes `json:"workers"`
	// OmittedWorkers counts those that did not fit.
	OmittedWorkers int `json:"omitted_workers"`
}

// WorkerLanes has a lane for each slot that the job used at once.
type WorkerLanes struct {
	Worker string  `json:"worker"`
	Host   string  `json:"host"`
	Lanes  [][]Bar `json:"lanes"`
}

// Bar is an attempt, or Count short neighbours, which it describes by the first
// of those with the gravest outcome.
type Bar struct {
	Start     time.Duration `json:"start_ns"`
	End       time.Duration `json:"end_ns"`
	Count     int           `json:"count"`
	Run       time.Duration `json:"run_ns"`
	Stage     int           `json:"stage"`
	Partition int           `json:"partition"`
	Attempt   int           `json:"attempt"`
	Outcome   string        `json:"outcome"`
}

// Timeline draws a stage, or with zero the job, from one time to another. If they
// enclose nothing, it chooses those that enclose everything.
func (j *Job) Timeline(stage int, from, to time.Duration) Timeline {
	attempts := j.of(stage)
	if to <= from {
		from, to = j.extent(attempts, stage)
	}
	workers, groups := byWorker(attempts)
	shown := workers[:min(len(workers), maxWorkers)]
	t := Timeline{Coverage: j.Coverage(), From: from, To: to, Workers: []WorkerLanes{}, OmittedWorkers: len(workers) - len(shown)}
	lanes := 0
	for _, w := range shown {
		lanes += w.lanes()
	}
	grain := (to - from) / time.Duration(min(barsPerLane, max(10, maxBars/max(lanes, 1))))
	for _, w := range shown {
		visible := slices.DeleteFunc(groups[w], func(a *attempt) bool { return a.end < from || a.start > to })
		t.Workers = append(t.Workers, WorkerLanes{Worker: w.name, Host: w.host, Lanes: pack(visible, w.lanes(), grain)})
	}
	return t
}

func (w *worker) lanes() int { return min(max(w.slots, w.busy, 1), maxLanes) }

func (j *Job) extent(attempts []*attempt, stage int) (from, to time.Duration) {
	switch {
	case stage == 0 && j.status.State.Ended():
		to = j.status.Ended.Sub(j.status.Submitted)
	case stage == 0:
		to = j.now
	case len(attempts) > 0:
		from = attempts[0].start
	}
	for _, a := range attempts {
		from, to = min(from, a.start), max(to, a.end)
	}
	return from, max(to, from+1)
}

// pack puts each attempt in the lane that has been free longest. Workers report
// in groups, so an attempt's times can be a little late, and may seem to overlap
// the next one's. That one's bar then starts where the lane is free.
func pack(attempts []*attempt, count int, grain time.Duration) [][]Bar {
	slices.SortFunc(attempts, orders["started"])
	lanes := make([][]Bar, count)
	for i := range lanes {
		lanes[i] = []Bar{}
	}
	for _, a := range attempts {
		bar := Bar{
			Start: a.start, End: a.end, Count: 1, Run: a.metrics.Run,
			Stage: int(a.stage), Partition: int(a.partition), Attempt: int(a.number), Outcome: a.outcome.Value(),
		}
		lane := freest(lanes)
		if len(*lane) > 0 {
			last := &(*lane)[len(*lane)-1]
			bar.Start, bar.End = max(bar.Start, last.End), max(bar.End, last.End)
			if last.absorb(bar, grain) {
				continue
			}
		}
		*lane = append(*lane, bar)
	}
	return lanes
}

func freest(lanes [][]Bar) *[]Bar {
	best := &lanes[0]
	for i, lane := range lanes {
		if len(lane) == 0 {
			return &lanes[i]
		}
		if lane[len(lane)-1].End < (*best)[len(*best)-1].End {
			best = &lanes[i]
		}
	}
	return best
}

// absorb merges the next bar into b if both lie within one grain of time, or if
// next has no width of its own.
func (b *Bar) absorb(next Bar, grain time.Duration) bool {
	if next.End-b.Start > grain && (next.End > b.End || next.Outcome != b.Outcome) {
		return false
	}
	if gravity(next.Outcome) > gravity(b.Outcome) {
		b.Stage, b.Partition, b.Attempt, b.Outcome = next.Stage, next.Partition, next.Attempt, next.Outcome
	}
	b.End, b.Count, b.Run = next.End, b.Count+1, b.Run+next.Run
	return true
}

func gravity(outcome string) int {
	switch dag.TaskOutcome(outcome) {
	case dag.TaskSucceeded:
		return 0
	case dag.TaskFailed, dag.TaskFetchFailed, dag.TaskLost:
		return 2
	default:
		return 1
	}
}
