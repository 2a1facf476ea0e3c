package dag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/tracker"
)

// Stage is a set of datasets that each of its tasks computes together.
type Stage struct {
	StageInfo
	// Key is that of the dataset in which the stage ends.
	Key tracker.Key
	// Datasets lists parents before children, so Key comes last.
	Datasets []tracker.Key
}

// Split cuts what the goals need into stages, at every dependency that is not
// Narrow. Datasets must list parents before children. So do the stages, whose
// ids count from one.
func Split(datasets []Dataset, goals []tracker.Key) ([]Stage, error) {
	var g graph
	if err := g.add(datasets); err != nil {
		return nil, err
	}
	cuts, err := g.cut(goals, func(tracker.Key) bool { return false })
	if err != nil {
		return nil, err
	}
	ids := make(map[tracker.Key]int, len(cuts))
	stages := make([]Stage, len(cuts))
	for i, c := range cuts {
		end := c.end()
		ids[end.Key] = i + 1
		st := Stage{Key: end.Key, StageInfo: StageInfo{ID: i + 1, Steps: c.steps(), Parents: []int{}, Tasks: end.Partitions}}
		for _, key := range c.parents() {
			st.Parents = append(st.Parents, ids[key])
		}
		slices.Sort(st.Parents)
		for _, d := range c {
			st.Datasets = append(st.Datasets, d.Key)
		}
		stages[i] = st
	}
	return stages, nil
}

// graph holds valid datasets, parents first. A dataset in it is never changed.
type graph struct {
	datasets []*Dataset
	index    map[tracker.Key]int
}

func (g *graph) get(key tracker.Key) *Dataset { return g.datasets[g.index[key]] }

func (g *graph) add(datasets []Dataset) error {
	if g.index == nil {
		g.index = make(map[tracker.Key]int, len(datasets))
	}
	for _, d := range datasets {
		if i, ok := g.index[d.Key]; ok {
			// A dataset that was inside a stage may end one in a later round.
			if len(g.datasets[i].Program) == 0 && len(d.Program) > 0 {
				known := *g.datasets[i]
				known.Program = d.Program
				g.datasets[i] = &known
			}
			continue
		}
		if err := g.check(&d); err != nil {
			return fmt.Errorf("dataset %q %w", d.Key, err)
		}
		g.index[d.Key] = len(g.datasets)
		g.datasets = append(g.datasets, &d)
	}
	return nil
}

func (g *graph) check(d *Dataset) error {
	switch {
	case d.Key == "" || strings.ContainsFunc(string(d.Key), notInKey):
		return fmt.Errorf("needs a key of letters, digits and dashes")
	case strings.HasPrefix(string(d.Key), reservedPrefix):
		return fmt.Errorf("has a key that starts with %q, which is reserved", reservedPrefix)
	case d.Partitions < 0 || d.Partitions > MaxPartitions:
		return fmt.Errorf("has %d partitions; the limit is %d", d.Partitions, MaxPartitions)
	case len(d.Preferred) != 0 && len(d.Preferred) != d.Partitions:
		return fmt.Errorf("has %d partitions but preferences for %d", d.Partitions, len(d.Preferred))
	case len(d.Pinned) != 0 && len(d.Pinned) != d.Partitions:
		return fmt.Errorf("has %d partitions but hosts for %d", d.Partitions, len(d.Pinned))
	}
	for _, dep := range d.Deps {
		if _, ok := g.index[dep.Parent]; !ok {
			return fmt.Errorf("depends on %q, which is not listed before it", dep.Parent)
		}
		if err := dep.check(d.Partitions, g.get(dep.Parent).Partitions); err != nil {
			return fmt.Errorf("reads %q %w", dep.Parent, err)
		}
	}
	return nil
}

func notInKey(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

func (d Dependency) check(children, parents int) error {
	switch {
	case d.Kind > Broadcast:
		return fmt.Errorf("by a dependency of unknown kind %d", d.Kind)
	case !d.Over.within(children):
		return fmt.Errorf("over partitions %v, but has only %d", d.Over, children)
	case d.Kind == Shuffle && d.Slices != nil && len(d.Slices) != children:
		return fmt.Errorf("in %d slices, but has %d partitions", len(d.Slices), children)
	}
	for _, slice := range d.Slices {
		if !slice.Partitions.within(parents) || !slice.Buckets.within(MaxPartitions) {
			return fmt.Errorf("in a slice %v that lies outside its %d partitions", slice, parents)
		}
	}
	return nil
}

func (s Span) within(n int) bool { return 0 <= s.From && s.From <= s.To && s.To <= n }

// cut lists the stages that the goals need, parents first. It leaves out, and
// does not look behind, those for which known is true.
func (g *graph) cut(goals []tracker.Key, known func(tracker.Key) bool) ([]cut, error) {
	for _, key := range goals {
		if _, ok := g.index[key]; !ok {
			return nil, fmt.Errorf("goal %q is not a dataset", key)
		}
	}
	var cuts []cut
	seen := map[tracker.Key]bool{}
	for todo := slices.Clone(goals); len(todo) > 0; {
		key := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if seen[key] {
			continue
		}
		seen[key] = true
		if !known(key) {
			c := g.narrowClosure(key)
			cuts = append(cuts, c)
			todo = append(todo, c.parents()...)
		}
	}
	slices.SortFunc(cuts, func(a, b cut) int { return g.compare(a.end(), b.end()) })
	return cuts, nil
}

func (g *graph) compare(a, b *Dataset) int { return g.index[a.Key] - g.index[b.Key] }

func (g *graph) narrowClosure(key tracker.Key) cut {
	c := cut{g.get(key)}
	seen := map[tracker.Key]bool{}
	for i := 0; i < len(c); i++ {
		for _, dep := range c[i].Deps {
			if dep.Kind == Narrow && !seen[dep.Parent] {
				seen[dep.Parent] = true
				c = append(c, g.get(dep.Parent))
			}
		}
	}
	slices.SortFunc(c, g.compare)
	return c
}

// cut is the datasets of one stage, parents first.
type cut []*Dataset

func (c cut) end() *Dataset { return c[len(c)-1] }

// parents gives the keys of the stages whose stored output the stage reads.
func (c cut) parents() []tracker.Key {
	var keys []tracker.Key
	for _, d := range c {
		for _, dep := range d.Deps {
			if dep.Kind != Narrow {
				keys = append(keys, dep.Parent)
			}
		}
	}
	return sortedSet(keys)
}

func (c cut) steps() []string {
	steps := []string{}
	seen := map[string]bool{}
	for _, d := range c {
		for _, name := range d.Steps {
			if !seen[name] {
				seen[name] = true
				steps = append(steps, name)
			}
		}
	}
	return steps
}

// policy is the strictest of the datasets' policies, with defaults filled in.
func (c cut) policy() Policy {
	var p Policy
	for _, d := range c {
		p.Needs = append(p.Needs, d.Policy.Needs...)
		p.MaxFailures = tighter(p.MaxFailures, d.Policy.MaxFailures)
		p.Timeout = tighter(p.Timeout, d.Policy.Timeout)
		p.MaxPerWorker = tighter(p.MaxPerWorker, d.Policy.MaxPerWorker)
		p.NoSpeculation = p.NoSpeculation || d.Policy.NoSpeculation
	}
	p.Needs = sortedSet(p.Needs)
	if p.MaxFailures == 0 {
		p.MaxFailures = defaultMaxFailures
	}
	return p
}
