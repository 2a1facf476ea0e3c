package scheduler

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyRemovedSchedulesWithNothingUnderWayAreForgotten(t *testing.T) {
	b, _ := bustest.Start(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	term, err := b.BeginTerm(ctx, "test")
	check(t, err)
	check(t, b.PutSchedule(ctx, bus.Schedule{Name: "kept", Cron: "0 0 29 2 *"}))
	_, err = b.JS.Publish(ctx, "sluice.due.half-removed", nil)
	check(t, err)

	at := time.Unix(1000, 0)
	l := &leader{dag: dag.New(dag.DefaultConfig()), term: term, compactor: newCompactor(&bus.Snapshot{}, 1), lastRuns: map[string]bus.LastRun{
		"kept": {At: at}, "half-removed": {At: at}, "removed": {At: at}, "added-again": {At: at}, "running": {At: at, Job: 1},
	}}
	l.dag.Apply(dag.Submitted{Stamp: dag.Stamp{Seq: 1, At: at}})
	check(t, term.Retire(ctx, l.lastRuns))
	l.lastRuns["added-again"] = bus.LastRun{At: at.Add(time.Hour)}

	_ = b.ReadLog(ctx, term.Number, func(e bus.Entry) error { // it ends with ctx
		if e.Backlog == 0 {
			cancel()
		}
		check(t, l.apply(e))
		return nil
	})
	got, want := slices.Sorted(maps.Keys(l.lastRuns)), []string{"added-again", "half-removed", "kept", "running"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
