package engine

import (
	"fmt"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/engine/planner"
	"github.com/sluice/sluice/internal/plan"
)

// Program is a decoded stage. It is safe for concurrent use.
type Program struct {
	root *node
	sink plan.Sink
	// prepared says that its tasks share one statement.
	prepared bool
	// commit is set for a Write sink.
	commit planner.CommitSpec
}

// node is a plan.Node with its inputs found and its Spec decoded, into the field
// that suits its kind.
type node struct {
	plan.Node
	inputs []*node

	read    *planner.ReadSpec
	list    *planner.ListSpec
	command *planner.CommandSpec
	call    function.Call
}

// Load decodes the program of a stage. If another version of the engine planned
// it, the failure asks for a new plan.
func Load(program []byte) (*Program, error) {
	var decoded plan.Program
	err := bus.Unmarshal(program, &decoded)
	// The version comes first, so it is known even if the rest cannot be read.
	if own := plan.EngineVersion(); decoded.Engine != own && decoded.Engine != "" {
		return nil, replan(planner.Doubt{},
			fmt.Sprintf("the stage was planned for engine %q, and this worker has %q: run one version on all workers", decoded.Engine, own))
	}
	if err != nil {
		return nil, fmt.Errorf("read the program of a stage: %w", err)
	}
	p := &Program{sink: decoded.Sink, prepared: preparable(decoded)}
	nodes := make([]*node, len(decoded.Nodes))
	for i, n := range decoded.Nodes {
		p.root = &node{Node: n}
		if err := p.root.link(nodes[:i]); err != nil {
			return nil, fmt.Errorf("read the program of a stage: %w", err)
		}
		nodes[i] = p.root
	}
	if p.root == nil {
		return nil, dag.Fatalf("the program of a stage is empty")
	}
	if p.sink.Kind == plan.Write {
		return p, bus.Unmarshal(p.sink.Spec, &p.commit)
	}
	return p, nil
}

func (n *node) link(earlier []*node) error {
	for _, edge := range n.Inputs {
		if edge.Node < 0 || edge.Node >= len(earlier) {
			return fmt.Errorf("a node reads node %d of %d", edge.Node, len(earlier))
		}
		n.inputs = append(n.inputs, earlier[edge.Node])
	}
	switch n.Kind {
	case plan.Read, plan.Rejects, plan.Survey:
		return bus.Unmarshal(n.Spec, &n.read)
	case plan.List:
		return bus.Unmarshal(n.Spec, &n.list)
	case plan.Command:
		return bus.Unmarshal(n.Spec, &n.command)
	case plan.Function, plan.Divide:
		return bus.Unmarshal(n.Spec, &n.call)
	default:
		return nil
	}
}

// part is some neighbouring partitions of a node, taken together in order.
type part struct {
	*node
	span dag.Span
}

func (n *node) partition(p int) part { return part{n, dag.Span{From: p, To: p + 1}} }

// dealt appends the parts that make up one partition of a Concat.
func (p part) dealt(parts []part) []part {
	for i, in := range p.inputs {
		reads := dag.Dependency{Over: p.Inputs[i].Over}.Reads(p.span.From, p.Partitions, in.Partitions)
		if reads.Partitions.Len() > 0 {
			parts = append(parts, part{in, reads.Partitions})
		}
	}
	return parts
}

// source looks through the nodes that pass one partition on with fewer columns
// at most.
func (p part) source() part {
	for p.Kind == plan.Concat {
		var room [1]part
		parts := p.dealt(room[:0])
		if len(parts) != 1 || parts[0].span.Len() != 1 {
			break
		}
		p = parts[0]
	}
	return p
}

// numbers gives the half-open range of a part of a Range.
func (p part) numbers() (from, to int64) {
	n := int64(p.Partitions)
	// In two terms, since N times a partition's index may not fit.
	bound := func(i int64) int64 { return p.N/n*i + p.N%n*i/n }
	return bound(int64(p.span.From)), bound(int64(p.span.To))
}
