package dag_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// A ladder of n diamonds has 2^n paths.
func TestNarrowDiamondsAreVisitedOnce(t *testing.T) {
	datasets := []dag.Dataset{
		{Key: "map", Partitions: 2},
		{Key: "d0", Partitions: 2, Steps: []string{"same"}, Deps: []dag.Dependency{{Parent: "map", Kind: dag.Stored}}},
	}
	for i := range 20_000 {
		above := dag.Dependency{Parent: tracker.Key(fmt.Sprint("d", i))}
		datasets = append(datasets, dag.Dataset{
			Key: tracker.Key(fmt.Sprint("d", i+1)), Partitions: 2, Steps: []string{"same"}, Deps: []dag.Dependency{above, above},
		})
	}
	stages, err := dag.Split(datasets, []tracker.Key{"d20000"})
	if err != nil || len(stages) != 2 || len(stages[1].Datasets) != 20_001 || len(stages[1].Steps) != 1 {
		t.Fatalf("%d stages, error %v", len(stages), err)
	}
	m := newMill(dag.DefaultConfig(), 1, 1, longTask, func(*dag.Planning) *dag.Plan {
		return &dag.Plan{Datasets: datasets, Goals: []dag.Goal{{Dataset: "d20000"}}, Final: true}
	})
	m.run(t, 1)
}

func TestEndlessPlanningIsStopped(t *testing.T) {
	for want, contradict := range map[string]bool{"more than 20000 rounds": false, "planned again 32 times": true} {
		s, seq, ended := dag.New(dag.DefaultConfig()), uint64(2), ""
		events := []dag.Event{
			dag.Elected{At: epoch, Term: 1},
			dag.Joined{Stamp: dag.Stamp{Seq: 1}, Term: 1, Worker: dag.Worker{ID: "w", Slots: 1}},
			dag.Submitted{Stamp: dag.Stamp{Seq: 2}},
			dag.Tick{At: epoch},
		}
		plan := &dag.Plan{Datasets: []dag.Dataset{{Key: "a", Partitions: 1}}, Goals: []dag.Goal{{Dataset: "a"}}}
		for ; len(events) > 0; events = events[1:] {
			for _, action := range s.Apply(events[0]) {
				switch a := action.(type) {
				case dag.Launch:
					c := dag.Completion{TaskRef: a.Tasks[0].TaskRef, Plan: plan}
					if a.Kind == dag.StageTask && contradict {
						c.Failure = &dag.Failure{Kind: dag.Replan, Message: "the file changed"}
					}
					seq++
					events = append(events, dag.Completed{Stamp: dag.Stamp{Seq: seq}, Worker: "w", Completions: []dag.Completion{c}}, dag.Tick{At: epoch})
				case dag.JobEnded:
					ended = a.Status.Error
				}
			}
		}
		if !strings.Contains(ended, want) {
			t.Errorf("the job ended with %q, want %q", ended, want)
		}
	}
}

func TestASubmissionThatIsNotNewIsIgnored(t *testing.T) {
	s := dag.New(dag.DefaultConfig())
	for _, seq := range []uint64{5, 5, 4} {
		s.Apply(dag.Submitted{Stamp: dag.Stamp{Seq: seq}})
	}
	if jobs := s.Changed(); len(jobs) != 1 || jobs[0] != 5 || len(s.Changed()) != 0 {
		t.Errorf("jobs are %v", jobs)
	}
}

func TestADamagedSnapshotIsRefused(t *testing.T) {
	for name, snap := range map[string]*dag.Snapshot{
		"none":           nil,
		"unknown parent": {Stages: []dag.SavedStage{{Key: "a", Parents: []tracker.Key{"b"}}}},
		"bad partition":  {Stages: []dag.SavedStage{{Key: "a", Partitions: 1, Outputs: []tracker.Record{{Partition: 1}}}}},
		"unknown stage":  {Jobs: []dag.SavedJob{{ID: 1, Holds: []dag.SavedHold{{Stage: "a"}}}}},
		"unknown goal":   {Jobs: []dag.SavedJob{{ID: 1, Goals: []dag.Goal{{Dataset: "a"}}}}},
	} {
		if _, err := dag.Restore(dag.DefaultConfig(), snap); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestOnlyAJobThatSucceedsAdvancesItsCursors(t *testing.T) {
	for partitions, want := range map[int]int{0: 1, 1: 0} {
		s := dag.New(dag.DefaultConfig())
		s.Apply(dag.Joined{Stamp: dag.Stamp{Seq: 1}, Worker: dag.Worker{ID: "w"}})
		s.Apply(dag.Submitted{Stamp: dag.Stamp{Seq: 2}})
		planner := s.Snapshot().Stages[0]
		// With no partition to compute, the job succeeds before it can be cancelled.
		plan := &dag.Plan{
			Datasets: []dag.Dataset{{Key: "a", Partitions: partitions}}, Goals: []dag.Goal{{Dataset: "a"}}, Final: true,
			Summary: dag.Summary{Advances: []dag.Advance{{Cursor: "c", To: 7}}},
		}
		planned := dag.Completion{TaskRef: dag.TaskRef{Stage: planner.Key, Generation: planner.Generation}, Plan: plan}
		got := -1
		for _, fact := range []dag.Fact{
			dag.Completed{Stamp: dag.Stamp{Seq: 3}, Worker: "w", Completions: []dag.Completion{planned}},
			dag.CancelRequested{Stamp: dag.Stamp{Seq: 4}, Job: 2},
		} {
			for _, action := range s.Apply(fact) {
				if ended, ok := action.(dag.JobEnded); ok {
					got = len(ended.Advances)
				}
			}
		}
		if got != want {
			t.Errorf("a job of %d partitions ended with %d advances, want %d", partitions, got, want)
		}
	}
}
