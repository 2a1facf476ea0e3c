package dag_test

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// The caller owns the log, the clock and the workers. Here the log is a counter,
// and the one worker finishes each task at once.
func Example() {
	plan := &dag.Plan{
		Datasets: []dag.Dataset{
			{Key: "lines", Steps: []string{"read"}, Partitions: 2},
			{Key: "words", Steps: []string{"split"}, Partitions: 2, Deps: []dag.Dependency{{Parent: "lines", Kind: dag.Narrow}}},
			{Key: "counts", Steps: []string{"count"}, Partitions: 1, Deps: []dag.Dependency{{Parent: "words", Kind: dag.Shuffle}}},
		},
		Goals: []dag.Goal{{Dataset: "counts", Kind: dag.Collect, Result: true}},
		Final: true,
	}
	work := func(launch dag.Launch) dag.Completed {
		report := dag.Completed{Worker: launch.Worker}
		for _, task := range launch.Tasks {
			done := dag.Completion{TaskRef: task.TaskRef}
			switch {
			case launch.Kind == dag.PlanTask:
				done.Plan = plan
			case task.Stage == "words":
				done.Output.Pieces = []tracker.Piece{{Bucket: 0, Rows: 21, Bytes: 100}}
			default:
				done.Output.Payload = fmt.Append(nil, task.Inputs[0].Piece.Rows+task.Inputs[1].Piece.Rows, " words")
			}
			report.Completions = append(report.Completions, done)
		}
		return report
	}

	var seq uint64
	now := time.Now()
	stamp := func() dag.Stamp { seq++; return dag.Stamp{Seq: seq, At: now} }
	scheduler := dag.New(dag.DefaultConfig())
	events := []dag.Event{
		dag.Elected{At: now, Term: 1},
		dag.Joined{Stamp: stamp(), Term: 1, Worker: dag.Worker{ID: "w-1", Name: "w", Slots: 2}},
		dag.Submitted{Stamp: stamp(), Name: "word-count"},
		dag.Tick{At: now},
	}
	for ; len(events) > 0; events = events[1:] {
		for _, action := range scheduler.Apply(events[0]) {
			switch a := action.(type) {
			case dag.Launch:
				report := work(a)
				report.Stamp = stamp()
				events = append(events, report, dag.Tick{At: now})
			case dag.StageSubmitted:
				fmt.Println("stage", a.Stage.ID, a.Stage.Steps, "tasks:", a.Missing)
			case dag.JobEnded:
				fmt.Printf("%s %s: %s\n", a.Status.Name, a.Status.State, a.Result[0])
			}
		}
	}
	// Output:
	// stage 1 [read split] tasks: 2
	// stage 2 [count] tasks: 1
	// word-count succeeded: 42 words
}

// B is partitioned like the join G, so it needs no stage of its own.
func ExampleSplit() {
	dataset := func(name string, partitions int, deps ...dag.Dependency) dag.Dataset {
		return dag.Dataset{Key: tracker.Key(name), Steps: []string{name}, Partitions: partitions, Deps: deps}
	}
	stages, err := dag.Split([]dag.Dataset{
		dataset("A", 3),
		dataset("B", 3, dag.Dependency{Parent: "A", Kind: dag.Shuffle}),
		dataset("C", 2),
		dataset("D", 2, dag.Dependency{Parent: "C"}),
		dataset("E", 2),
		dataset("F", 4, dag.Dependency{Parent: "D", Over: dag.Span{To: 2}}, dag.Dependency{Parent: "E", Over: dag.Span{From: 2, To: 4}}),
		dataset("G", 3, dag.Dependency{Parent: "B"}, dag.Dependency{Parent: "F", Kind: dag.Shuffle}),
	}, []tracker.Key{"G"})
	if err != nil {
		fmt.Println(err)
	}
	for _, stage := range stages {
		fmt.Println(stage.ID, stage.Steps, "tasks:", stage.Tasks, "parents:", stage.Parents)
	}
	// Output:
	// 1 [A] tasks: 3 parents: []
	// 2 [C D E F] tasks: 4 parents: []
	// 3 [B G] tasks: 3 parents: [1 2]
}
