package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/tracker"
)

// driver stands where the scheduler and the workers do: it runs the stages of
// each round in order, on one engine, and keeps their output for later jobs.
type driver struct {
	*engine.Engine
	ctx     context.Context
	cluster dag.Cluster
	// dir is for the test's own files, and is the parameter `data`.
	dir, blocks string

	datasets map[tracker.Key]dag.Dataset
	stored   map[tracker.Key][]engine.Input
	jobs     int
	attempts uint64
	// salt, if set, makes the next job a retry.
	salt string
	// foreign is the number of stages to come that another version planned.
	foreign int
	// beforeTask, if set, is called ahead of each task.
	beforeTask func()

	// These describe the last job.
	rounds  int
	ran     []dag.Dataset
	metrics dag.Metrics
	summary dag.Summary
}

func newDriver(tb testing.TB, adjust ...func(*engine.Options)) *driver {
	tb.Helper()
	home := tb.TempDir()
	d := &driver{ctx: tb.Context(), dir: tb.TempDir(), blocks: filepath.Join(home, "blocks")}
	options := engine.Options{
		Scratch: filepath.Join(home, "scratch"), Memory: 512 << 20, Registry: registry(), AllowCommands: true, Worker: "w", Host: "h",
	}
	for _, f := range adjust {
		f(&options)
	}
	d.Engine = engine.New(options)
	d.cluster = dag.Cluster{Slots: 2, SlotMemory: options.Memory, Hosts: []string{"h"}, Catalogs: [][]byte{engine.Catalog(options.Registry)}}
	d.forget(tb)
	tb.Cleanup(func() {
		if err := d.Close(); err != nil {
			tb.Error(err)
		}
	})
	return d
}

// forget drops all stored output.
func (d *driver) forget(tb testing.TB) {
	tb.Helper()
	d.datasets, d.stored = map[tracker.Key]dag.Dataset{}, map[tracker.Key][]engine.Input{}
	if err := os.RemoveAll(d.blocks); err != nil {
		tb.Fatal(err)
	}
}

func openDatabase(tb testing.TB) *duck.DB {
	tb.Helper()
	db, err := duck.Open(tb.Context(), 1<<30, tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := db.Close(); err != nil {
			tb.Error(err)
		}
	})
	return db
}

// submission makes a job of a whole document, or of just its list of steps.
func (d *driver) submission(document string) job.Submission {
	if strings.HasPrefix(strings.TrimSpace(document), "-") {
		document = "params: {data: null}\nsteps:" + document
	}
	d.jobs++
	s := job.Submission{Document: []byte(document), Scope: fmt.Sprintf("job-%d", d.jobs), Salt: d.salt}
	if strings.Contains(document, "data") {
		s.Params = map[string]string{"data": d.dir}
	}
	if d.salt = ""; s.Salt == "" {
		s.Salt = s.Scope
	}
	return s
}

// run gives a job's result as JSON Lines.
func (d *driver) run(document string) ([]byte, error) {
	spec, err := bus.Marshal(d.submission(document))
	if err != nil {
		return nil, err
	}
	d.ran, d.metrics = nil, dag.Metrics{}
	planning := &dag.Planning{Job: dag.JobID(d.jobs), Spec: spec, Cluster: d.cluster}
	for d.rounds = 1; d.rounds < 100; d.rounds++ {
		round, err := d.Plan(d.ctx, planning)
		if err != nil {
			return nil, err
		}
		for _, dataset := range round.Datasets {
			d.datasets[dataset.Key] = dataset
		}
		d.summary = round.Summary
		planning = &dag.Planning{Job: planning.Job, Spec: spec, Cluster: d.cluster, Round: d.rounds, Memo: round.Memo}
		var result []byte
		for _, goal := range round.Goals {
			outcome, err := d.reach(goal)
			if failure := (*dag.Failure)(nil); errors.As(err, &failure) && failure.Kind == dag.Replan {
				planning.Replan = failure
				break
			} else if err != nil {
				return nil, err
			}
			if planning.Outcomes = append(planning.Outcomes, outcome); goal.Result {
				result = bytes.Join(outcome.Payloads, nil)
			}
		}
		if round.Final && planning.Replan == nil {
			return result, nil
		}
	}
	return nil, errors.New("planning does not end")
}

func (d *driver) reach(goal dag.Goal) (outcome dag.Outcome, err error) {
	outcome.Dataset = goal.Dataset
	if outcome.Payloads, err = d.stage(goal.Dataset); err != nil {
		if goal.Kind == dag.Commit {
			err = errors.Join(err, d.Discard(d.ctx, goal.Commit))
		}
		return outcome, err
	}
	for _, piece := range d.stored[goal.Dataset] {
		size := int64(len(piece.Inline))
		if size == 0 {
			info, err := os.Stat(piece.Path)
			if err != nil {
				return outcome, err
			}
			size = info.Size()
		}
		for len(outcome.Buckets) <= piece.Bucket {
			outcome.Buckets = append(outcome.Buckets, dag.Size{})
		}
		outcome.Buckets[piece.Bucket].Rows += piece.Rows
		outcome.Buckets[piece.Bucket].Bytes += size
	}
	if goal.Kind != dag.Store {
		delete(d.stored, goal.Dataset)
	}
	if goal.Kind == dag.Commit {
		row, err := d.Commit(d.ctx, goal.Commit, outcome.Payloads)
		outcome.Payloads = [][]byte{row}
		return outcome, err
	}
	return outcome, nil
}

func (d *driver) stage(key tracker.Key) (payloads [][]byte, err error) {
	if _, done := d.stored[key]; done {
		return nil, nil
	}
	dataset := d.datasets[key]
	if d.foreign > 0 {
		d.foreign--
		dataset.Program = bytes.Replace(dataset.Program, []byte(plan.EngineVersion()), []byte("0"+plan.EngineVersion()[1:]), 1)
	}
	program, err := engine.Load(dataset.Program)
	if err != nil {
		return nil, err
	}
	var pieces []engine.Input
	for p := range dataset.Partitions {
		result, err := d.task(program, dataset, p)
		if failure := (*dag.Failure)(nil); err != nil && (!errors.As(err, &failure) || !failure.Tolerable) {
			return nil, err
		}
		for _, piece := range result.Pieces {
			pieces = append(pieces, engine.Input{Stage: key, Partition: p, Bucket: piece.Bucket, Rows: piece.Rows, Path: piece.Path, Inline: piece.Inline})
		}
		payloads = append(payloads, result.Payload)
		d.metrics.Spilled += result.Metrics.Spilled
		if result.Pieces != nil {
			d.metrics.RowsOut += result.Metrics.RowsOut
		}
	}
	d.stored[key], d.ran = pieces, append(d.ran, dataset)
	return payloads, nil
}

func (d *driver) task(program *engine.Program, dataset dag.Dataset, p int) (engine.Result, error) {
	inputs, err := d.inputs(dataset, p)
	if err != nil {
		return engine.Result{}, err
	}
	slices.SortFunc(inputs, func(a, b engine.Input) int {
		if a.Stage != b.Stage {
			return strings.Compare(string(a.Stage), string(b.Stage))
		}
		return slices.Compare([]int{a.Partition, a.Bucket}, []int{b.Partition, b.Bucket})
	})
	if d.attempts++; d.beforeTask != nil {
		d.beforeTask()
	}
	return d.Run(d.ctx, program, engine.Task{
		TaskRef: dag.TaskRef{Stage: dataset.Key, Partition: p, Attempt: tracker.AttemptID{Term: 1, Serial: d.attempts}},
		Job:     dag.JobID(d.jobs), Inputs: slices.Compact(inputs), Dir: filepath.Join(d.blocks, fmt.Sprint(d.attempts)),
	})
}

// inputs gives the pieces that a partition reads, and runs the stages they come from.
func (d *driver) inputs(dataset dag.Dataset, p int) (inputs []engine.Input, err error) {
	for _, dependency := range dataset.Deps {
		parent := d.datasets[dependency.Parent]
		slice := dependency.Reads(p, dataset.Partitions, parent.Partitions)
		if dependency.Kind == dag.Narrow {
			for q := slice.Partitions.From; q < slice.Partitions.To; q++ {
				more, err := d.inputs(parent, q)
				if inputs = append(inputs, more...); err != nil {
					return nil, err
				}
			}
			continue
		}
		if _, err := d.stage(parent.Key); err != nil {
			return nil, err
		}
		for _, piece := range d.stored[parent.Key] {
			if slice.Partitions.Contains(piece.Partition) && slice.Buckets.Contains(piece.Bucket) {
				inputs = append(inputs, piece)
			}
		}
	}
	return inputs, nil
}

// rows runs a job that must succeed, and gives its rows on one line.
func (d *driver) rows(t *testing.T, document string) string {
	t.Helper()
	result, err := d.run(document)
	if err != nil {
		t.Fatalf("%v\n%s", err, document)
	}
	return strings.ReplaceAll(strings.TrimSpace(string(result)), "\n", " ")
}

func (d *driver) expect(t *testing.T, document, want string) {
	t.Helper()
	if got := d.rows(t, document); got != want {
		t.Errorf("got  %s\nwant %s\n%s", got, want, document)
	}
}

// refuse runs a job that must fail for good, with a message that has the words.
func (d *driver) refuse(t *testing.T, document string, words ...string) {
	t.Helper()
	result, err := d.run(document)
	var failure *dag.Failure
	if !errors.As(err, &failure) || failure.Kind != dag.Fatal {
		t.Errorf("got %.200s, %v; want a fatal failure\n%s", result, err, document)
		return
	}
	for _, word := range words {
		if !strings.Contains(failure.Message, word) {
			t.Errorf("the message lacks %q: %s\n%s", word, failure.Message, document)
		}
	}
	if strings.Contains(failure.Message, "LINE ") {
		t.Errorf("the message shows generated SQL: %s", failure.Message)
	}
}

// runs reports whether the last job ran a stage with the step.
func (d *driver) runs(step string) bool {
	return slices.ContainsFunc(d.ran, func(dataset dag.Dataset) bool { return slices.Contains(dataset.Steps, step) })
}

func (d *driver) write(t *testing.T, name, content string) {
	t.Helper()
	path := filepath.Join(d.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func (d *driver) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(d.dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
