package planner

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/tracker"
)

// emitter turns stages into datasets, parents first.
type emitter struct {
	// done holds stages that an earlier round declared.
	done     map[tracker.Key]sizes
	seen     map[tracker.Key]bool
	datasets []dag.Dataset
	notes    map[tracker.Key][]string
}

// assembly is a stage on its way to a program.
type assembly struct {
	plan.Program
	index        map[*relation]int
	steps, notes []string
}

func (e *emitter) stage(st *stage) error {
	if _, ok := e.done[st.key]; ok || e.seen[st.key] {
		return nil
	}
	if st.sink.Kind == plan.Block {
		if err := block.Check(st.sink.Columns); err != nil {
			return problemAt(st.sink.Origin, err)
		}
	}
	a := assembly{Program: plan.Program{Engine: plan.EngineVersion(), Sink: st.sink}, index: map[*relation]int{}}
	if _, err := e.relation(&a, st.from); err != nil {
		return err
	}
	program, err := bus.Marshal(a.Program)
	if err != nil {
		return err
	}
	if a.steps == nil {
		a.steps = []string{st.sink.Origin.Step}
	}
	put(&e.notes, st.key, a.notes)
	e.add(dag.Dataset{
		Key: st.key, Steps: unique(a.steps), Partitions: st.from.partitions, Reusable: !st.private, Program: program,
		Deps: []dag.Dependency{{Parent: st.from.key}},
	})
	return nil
}

func (e *emitter) relation(a *assembly, rel *relation) (int, error) {
	if i, ok := a.index[rel]; ok {
		return i, nil
	}
	if rel.partitions > dag.MaxPartitions {
		return 0, problemAt(rel.origin, fmt.Errorf("%d partitions are more than the limit of %d", rel.partitions, dag.MaxPartitions))
	}
	node := plan.Node{Op: rel.op, Origin: rel.origin, Partitions: rel.partitions, Columns: rel.columns}
	dataset := dag.Dataset{Key: rel.key, Partitions: rel.partitions, Preferred: rel.preferred, Reusable: !rel.private, Policy: rel.policy}
	if rel.parent != nil {
		if err := e.stage(rel.parent); err != nil {
			return 0, err
		}
		dataset.Deps = []dag.Dependency{*rel.op.From}
	}
	if rel.inputs == nil {
		dataset.Pinned = rel.hosts
	}
	for _, in := range rel.inputs {
		i, err := e.relation(a, in.relation)
		if err != nil {
			return 0, err
		}
		node.Inputs = append(node.Inputs, plan.Edge{Node: i, Over: in.over})
		dataset.Deps = append(dataset.Deps, dag.Dependency{Parent: in.key, Over: in.over})
	}
	e.add(dataset)
	a.steps, a.notes = append(a.steps, rel.steps...), append(a.notes, rel.notes...)
	a.index[rel] = len(a.Nodes)
	a.Nodes = append(a.Nodes, node)
	return a.index[rel], nil
}

func (e *emitter) add(dataset dag.Dataset) {
	if !e.seen[dataset.Key] {
		put(&e.seen, dataset.Key, true)
		e.datasets = append(e.datasets, dataset)
	}
}

func problemAt(origin plan.Origin, err error) error {
	return job.Problem{Pos: job.Pos{Line: origin.Line, Column: 1}, Step: origin.Step, Message: err.Error()}
}

// unique keeps the first of equal texts.
func unique(texts []string) []string {
	seen := make(map[string]bool, len(texts))
	return slices.DeleteFunc(texts, func(text string) bool {
		repeated := seen[text]
		seen[text] = true
		return repeated
	})
}
