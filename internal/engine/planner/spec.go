package planner

import (
	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/engine/command"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

// ReadSpec is the Spec of a Read, Rejects or Survey node. Each of its Parts is
// a read.Split.
type ReadSpec struct {
	// Table is the identity of the table that was split.
	Table  []byte
	Schema read.Schema
	Need   read.Need
}

// ListSpec is the Spec of a List node, whose payload is a read.Table.
type ListSpec struct {
	Read  *job.Read
	Exact bool
}

// CommandSpec is the Spec of a Command node. With `each: row`, each of its Parts
// is the []string of a row.
type CommandSpec struct {
	Command command.Command
	Input   write.Encoding
	Output  job.Format
}

// CommitSpec is the Spec of a Write sink, and the program of its commit.
type CommitSpec struct {
	Origin plan.Origin
	Target *write.Target
}

// Doubt is the Hint of a Replan failure. It names the table and not the step,
// because jobs with other steps may share the stage that failed.
type Doubt struct {
	// Table is nil if the fault lies in the engine's version.
	Table []byte
	// Schema says that the rows contradict the schema. Otherwise a file changed.
	Schema bool
}

// The Spec of a Function or Divide node is a function.Call, and each of its Parts
// the []byte key of a source's partition.

// encodeOp gives an operation that another package implements.
func encodeOp[Spec, Part any](kind plan.Kind, spec Spec, parts []Part) (op plan.Op, err error) {
	op = plan.Op{Kind: kind, Parts: make([][]byte, len(parts))}
	for i, part := range parts {
		if op.Parts[i], err = bus.Marshal(part); err != nil {
			return op, err
		}
	}
	op.Spec, err = bus.Marshal(spec)
	return op, err
}

// noParts is for an operation that is the same in every partition.
var noParts []struct{}
