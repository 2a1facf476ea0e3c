package dag

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/sluice/sluice/tracker"
)

const (
	// A reducer prefers the host of each worker with a fifth of its bytes,
	// unless either side of the shuffle has maxReducerFan partitions.
	reducerShare  = 5
	maxReducerFan = 1000
)

// lineage answers, for one task of a stage, what it reads and where it should run.
type lineage struct {
	cut cut
	// narrow gives the stage's own datasets by key. It is nil if there is one.
	narrow map[tracker.Key]*Dataset
	// diamond says that a dataset can be reached in two ways.
	diamond bool
	// pinned and placed say that some task may have a host or a preference.
	pinned, placed bool
}

func newLineage(c cut) lineage {
	l := lineage{cut: c}
	if len(c) > 1 {
		l.narrow = make(map[tracker.Key]*Dataset, len(c))
		for _, d := range c {
			l.narrow[d.Key] = d
		}
	}
	edges := 0
	for _, d := range c {
		l.pinned = l.pinned || len(d.Pinned) > 0
		l.placed = l.placed || len(d.Preferred) > 0
		for _, dep := range d.Deps {
			if dep.Kind == Narrow {
				edges++
			}
			l.placed = l.placed || dep.Kind == Stored || (dep.Kind == Shuffle && d.Partitions < maxReducerFan)
		}
	}
	l.diamond = edges >= len(c)
	return l
}

// part is one partition of a dataset.
type part struct {
	*Dataset
	partition int
}

// parts yields once each partition that a task computes: depth first from the
// stage's end, in dependency and then partition order.
func (l *lineage) parts(task int) iter.Seq[part] {
	return func(yield func(part) bool) {
		var seen map[part]bool
		if l.diamond {
			seen = map[part]bool{}
		}
		todo := append(make([]part, 0, 8), part{l.cut.end(), task})
		for len(todo) > 0 {
			at := todo[len(todo)-1]
			todo = todo[:len(todo)-1]
			if l.diamond {
				if seen[at] {
					continue
				}
				seen[at] = true
			}
			if !yield(at) {
				return
			}
			for _, dep := range slices.Backward(at.Deps) {
				if dep.Kind != Narrow {
					continue
				}
				parent := l.narrow[dep.Parent]
				span := dep.Reads(at.partition, at.Partitions, parent.Partitions).Partitions
				for p := span.To - 1; p >= span.From; p-- {
					todo = append(todo, part{parent, p})
				}
			}
		}
	}
}

// pin gives the only host that can run a task, if there is one.
func (l *lineage) pin(task int) (host string, err error) {
	if !l.pinned {
		return "", nil
	}
	for at := range l.parts(task) {
		if len(at.Pinned) == 0 || at.Pinned[at.partition] == "" {
			continue
		}
		next := at.Pinned[at.partition]
		if host != "" && host != next {
			return host, fmt.Errorf("partition %d of dataset %q must run on both host %s and host %s", task, l.cut.end().Key, host, next)
		}
		host = next
	}
	return host, nil
}

func (l *lineage) checkPins() error {
	for task := 0; l.pinned && task < l.cut.end().Partitions; task++ {
		if _, err := l.pin(task); err != nil {
			return err
		}
	}
	return nil
}

// source is a rectangle of a parent stage's output.
type source struct {
	stage *stage
	slice Slice
}

func (s *Scheduler) source(at part, dep Dependency) source {
	parent := s.stages[dep.Parent]
	return source{parent, dep.Reads(at.partition, at.Partitions, parent.outputs.Partitions())}
}

func (src source) pieces() iter.Seq2[tracker.Location, tracker.Piece] {
	return src.stage.outputs.Read(tracker.Range(src.slice.Partitions), tracker.Range(src.slice.Buckets))
}

// inputs lists the stored pieces that a task reads.
func (s *Scheduler) inputs(st *stage, task int) []Input {
	if len(st.parents) == 0 {
		return nil
	}
	var inputs []Input
	seen := map[source]bool{}
	for at := range st.lineage.parts(task) {
		for _, dep := range at.Deps {
			if dep.Kind == Narrow {
				continue
			}
			src := s.source(at, dep)
			if seen[src] {
				continue
			}
			seen[src] = true
			for where, piece := range src.pieces() {
				inputs = append(inputs, Input{Block: where.Block, Piece: piece, Worker: where.Worker})
			}
		}
	}
	slices.SortFunc(inputs, func(a, b Input) int {
		return cmp.Or(cmp.Compare(a.Block.Stage, b.Block.Stage), a.Block.Partition-b.Block.Partition, a.Piece.Bucket-b.Piece.Bucket)
	})
	return slices.Compact(inputs)
}

// preferred gives the first answer on the way back through a task's lineage.
// Answers are never merged.
func (s *Scheduler) preferred(st *stage, task int) []Place {
	if !st.lineage.placed {
		return nil
	}
	for at := range st.lineage.parts(task) {
		if places := s.cachedOn(at); places != nil {
			return places
		}
		if len(at.Preferred) > 0 && len(at.Preferred[at.partition]) > 0 {
			return at.Preferred[at.partition]
		}
		if places := s.reducerHosts(at); places != nil {
			return places
		}
	}
	return nil
}

func (s *Scheduler) cachedOn(at part) []Place {
	for _, dep := range at.Deps {
		if dep.Kind != Stored {
			continue
		}
		for where := range s.source(at, dep).pieces() {
			if w := s.workers[where.Worker]; w != nil {
				return []Place{{Worker: w.Name, Host: w.Host}}
			}
		}
	}
	return nil
}

// reducerHosts has no answer for a join with a narrow side, which follows that side.
func (s *Scheduler) reducerHosts(at part) []Place {
	if at.Partitions >= maxReducerFan {
		return nil
	}
	var total int64
	bytes := map[tracker.WorkerID]int64{}
	for _, dep := range at.Deps {
		if dep.Kind == Broadcast {
			continue
		}
		if dep.Kind != Shuffle || s.stages[dep.Parent].outputs.Partitions() >= maxReducerFan {
			return nil
		}
		for where, piece := range s.source(at, dep).pieces() {
			total += piece.Bytes
			bytes[where.Worker] += piece.Bytes
		}
	}
	var hosts []string
	for id, n := range bytes {
		if w := s.workers[id]; w != nil && n > 0 && n*reducerShare >= total {
			hosts = append(hosts, w.Host)
		}
	}
	var places []Place
	for _, host := range sortedSet(hosts) {
		places = append(places, Place{Host: host})
	}
	return places
}
