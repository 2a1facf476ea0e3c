package job

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

var (
	stepKind  = kind[*Step]{scalarSchema, (*parser).stepNamed}
	stepsKind = kind[[]*Step]{oneOrMore(scalarSchema), (*parser).stepsNamed}
	afterKind = kind[[]*Step]{schema{AnyOf: []schema{scalarSchema, {Type: types{"array"}, Items: &scalarSchema}}}, (*parser).awaited}
)

// stepNamed returns the step with the given id, or nil.
func (p *parser) stepNamed(n *node) *Step {
	if p.filled(n, "the id of a step") {
		if d := p.byID[strings.ToLower(n.text)]; d != nil {
			return d.Step
		}
		p.failf(n.pos, cmp.Or(p.suggest(n.text, maps.Keys(p.byID)), "name a step with `id`"), "no step has the id %.60q", n.text)
	}
	p.tangled = true
	return nil
}

func (p *parser) stepsNamed(n *node) []*Step {
	var steps []*Step
	for _, word := range p.words(n) {
		if step := p.stepNamed(word); step != nil {
			steps = append(steps, step)
		}
	}
	p.tangled = p.tangled || len(steps) == 0
	return steps
}

func (p *parser) awaited(n *node) []*Step {
	if n.form == list && len(n.items) == 0 {
		return nil
	}
	return p.stepsNamed(n)
}

func (p *parser) readInput(d *draft) {
	p.key = "from"
	from, name := d.node.get("from"), d.operation.name
	none := from == nil && d.index == 0 || from != nil && len(from.elements()) == 0
	switch {
	case none && d.operation.input == needsInput:
		p.tangled = true
		p.failf(d.Pos, "put a step such as `read` above it, or name one with `from`", "`%s` needs an input", name)
	case none, from == nil && d.operation.input == noInput:
	case from == nil:
		d.Input = p.drafts[d.index-1].Step
	case d.operation.input == noInput:
		p.tangled = true
		p.failf(from.pos, "to wait for a step, use `after`", "`%s` takes no input", name)
	case len(from.elements()) > 1:
		p.tangled = true
		p.failf(from.pos, "combine steps with `union` or `join`", "`from` names one step")
	default:
		d.Input = p.stepNamed(from.elements()[0])
	}
}

func (p *parser) findMentions(d *draft, query *Query) {
	seen := map[*draft]bool{}
	for word := range possibleIDs(query.Query.Text) {
		other := p.byID[word]
		if other == nil || other.index >= d.index || seen[other] {
			continue
		}
		seen[other] = true
		query.Mentions = append(query.Mentions, other.Step)
		if word == "input" && d.Input != nil && other.Step != d.Input {
			p.failf(query.Query.Pos, "give that step another id", "`input` is both this step's input and the id of the step on line %d", other.Pos.Line)
		}
	}
}

// Needs lists the steps that s may read or waits for. One may appear twice.
func (s *Step) Needs() []*Step {
	var needs []*Step
	if s.Input != nil {
		needs = append(needs, s.Input)
	}
	switch op := s.Op.(type) {
	case *Union:
		needs = append(needs, op.Steps...)
	case *Query:
		needs = append(needs, op.Mentions...)
	case *Join:
		if op.Right != nil {
			needs = append(needs, op.Right)
		}
	}
	return append(needs, s.After...)
}

// visit is a step on the path of the walk, and its needs that are still to see.
type visit struct {
	step    *Step
	pending []*Step
}

// orderSteps lists each step after its needs, and otherwise in the document's
// order. It keeps its own stack, since a chain may be MaxSteps long.
func (p *parser) orderSteps() {
	const done = -1
	// place is one more than a step's index in path while it is there.
	place := make(map[*Step]int, len(p.drafts))
	needed := make(map[*Step]bool, len(p.drafts))
	var path []visit
	enter := func(s *Step) {
		path = append(path, visit{s, s.Needs()})
		place[s] = len(path)
	}
	for _, d := range p.drafts {
		if place[d.Step] == 0 {
			enter(d.Step)
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			if len(top.pending) == 0 {
				p.job.Steps, place[top.step] = append(p.job.Steps, top.step), done
				path = path[:len(path)-1]
				continue
			}
			next := top.pending[0]
			top.pending, needed[next] = top.pending[1:], true
			if at := place[next]; at == 0 {
				enter(next)
			} else if at != done {
				p.failCycle(path[at-1:])
			}
		}
	}
	p.job.Last = p.drafts[len(p.drafts)-1].Step
	p.checkNeeded(needed)
}

func (p *parser) failCycle(cycle []visit) {
	const shown = 8
	first := cycle[0].step
	var ids []string
	for _, v := range cycle[:min(len(cycle), shown)] {
		ids = append(ids, v.step.ID)
	}
	if len(cycle) > shown {
		ids = append(ids, "...")
	}
	p.step, p.tangled = first.ID, true
	p.failf(first.Pos, "a step without `from` reads the one above it", "the steps form a cycle: %s", strings.Join(slices.Concat(ids, []string{first.ID}), " needs "))
}

func (p *parser) checkNeeded(needed map[*Step]bool) {
	if p.tangled {
		return
	}
	for _, d := range p.drafts {
		if _, writes := d.Op.(*Write); !writes && !needed[d.Step] && d.Step != p.job.Last {
			p.step = d.ID
			p.failf(d.Pos, "name it in another step's `from`, `join`, `union` or `after`, or remove it", "nothing reads this step or waits for it")
		}
	}
}
