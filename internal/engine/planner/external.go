package planner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/command"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/internal/ship"
)

// declared checks the types of a step's `columns`, and spells them as DuckDB does.
func (r *round) declared(ctx context.Context, columns []job.Column) (checked []job.Column, err error) {
	for _, c := range columns {
		typeName, err := r.sql.Type(ctx, c.Type)
		if err != nil {
			return nil, fmt.Errorf("column %q has the type %q: %w", c.Name, c.Type, err)
		}
		checked = append(checked, job.Column{Name: c.Name, Type: typeName})
	}
	return checked, nil
}

// feed gives the needed columns of in, as a user's code is to get them: by key
// if there are any. It gives nil while it waits for a measurement.
func (r *round) feed(s *step, in *relation, ks keys, needed usage) *relation {
	if ks == nil {
		return r.resize(s, in)
	}
	if in = r.group(s, r.keyed(s, in, ks, needed), ks.columns()); in == nil {
		return nil
	}
	rel := clauses(s, needed.of(s.input()), in, "ORDER BY "+ks.list())
	rel.ordered = false
	return rel
}

// userCode builds the relation of a command, function or source.
func (r *round) userCode(s *step, op plan.Op, partitions int, in *relation, identity ...any) *relation {
	var edges []edge
	if in != nil {
		edges = []edge{{relation: in}}
	}
	rel := newRelation(s, op, partitions, s.columns, edges, identity...)
	rel.layout = layout{size: rel.size.unknown(), ordered: rel.ordered}
	rel.depth, rel.costly, rel.joins = 0, true, false
	return r.volatile(s, rel)
}

type running struct {
	*job.Run
	spec CommandSpec
	keys keys
}

func (r *round) analyseRun(ctx context.Context, s *step, op *job.Run) (_ operator, err error) {
	run := &running{Run: op, spec: CommandSpec{Output: op.Output}}
	if run.spec.Command, err = command.Plan(op, r.job.Params, s.input()); err != nil {
		return nil, err
	}
	if run.spec.Command.Files, err = r.commandFiles(ctx, s, op.Files); err != nil {
		return nil, err
	}
	if s.Input != nil && !op.EachRow {
		if run.spec.Input, err = command.Input(op, s.input()); err != nil {
			return nil, err
		}
	}
	if run.keys, err = r.keys(ctx, s, op.By, s.input()); err != nil {
		return nil, err
	}
	columns, err := r.declared(ctx, op.Columns)
	s.columns = nil
	for _, c := range columns {
		s.columns = append(s.columns, duck.Column{Name: c.Name, Type: c.Type})
	}
	if s.columns == nil {
		s.columns = []duck.Column{Line}
	}
	return run, err
}

func (r *round) commandFiles(ctx context.Context, s *step, patterns []string) (files []ship.File, err error) {
	files, listed := r.memo.Files[s.ID]
	if !listed && len(patterns) > 0 {
		files, err = r.env.Shipped.List(ctx, r.env.Files.Paths, r.submission.Files, patterns)
		put(&r.memo.Files, s.ID, files)
	}
	return files, err
}

// Line is the column of text.
var Line = duck.Column{Name: "line", Type: "VARCHAR"}

func (*running) need() string { return NeedCommands }

func (*running) reads(s *step) []usage {
	if s.Input == nil {
		return nil
	}
	return []usage{everything(s.input())}
}

func (run *running) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	if run.EachRow {
		return run.perRow(r, s, inputs[0])
	}
	var in *relation
	partitions := max(s.Partitions, 1)
	if len(inputs) > 0 {
		if in = r.feed(s, inputs[0], run.keys, s.wants[0]); in == nil {
			return nil, nil
		}
		partitions = in.partitions
	}
	op, err := encodeOp(plan.Command, run.spec, noParts)
	return project(s, r.userCode(s, op, partitions, in, run.spec), s.kept()), err
}

// perRow makes a task of each row, on the host that the row is tied to if any.
func (run *running) perRow(r *round, s *step, in *relation) (*relation, error) {
	values := perRow(s, []duck.Column{{Name: "row", Type: "VARCHAR[]"}},
		`SELECT list_value(*COLUMNS(*)) AS "row" FROM (SELECT `+command.RowSelect(in.columns)+" FROM ", in, ")")
	payloads, ok := r.collect(s, values, plan.JSON)
	if !ok && !r.estimating {
		return nil, nil
	}
	var rows [][]string
	var hosts []string
	for p, payload := range payloads {
		for line := range bytes.Lines(payload) {
			var decoded struct{ Row []string }
			if err := json.Unmarshal(line, &decoded); err != nil {
				return nil, fmt.Errorf("read a row: %w", err)
			}
			if rows = append(rows, decoded.Row); in.hosts != nil {
				hosts = append(hosts, in.hosts[p])
			}
		}
	}
	partitions := len(rows)
	if !ok {
		partitions = int(min(max(in.size.rows, 1), dag.MaxPartitions))
	} else if partitions == 0 {
		return nothing(s), nil
	}
	op, err := encodeOp(plan.Command, run.spec, rows)
	rel := r.userCode(s, op, partitions, nil, run.spec, rows, in.key)
	rel.hosts, rel.private, rel.ordered = hosts, rel.private || in.private, in.ordered
	return project(s, rel.noted(s, "has a task for each row"), s.kept()), err
}

// nothing is a step's relation when it has no rows. It still has a partition,
// in which the steps below can say so.
func nothing(s *step) *relation { return literal(s, s.kept(), 0, block.Empty(s.kept())) }

// code is a registered function or source, with its arguments.
type code struct {
	function.Signature
	call function.Call
}

func (r *round) findCode(s *step, kind function.Kind, name string, args []byte) (c code, err error) {
	if c.Signature, err = function.Find(r.catalogs, kind, name); err != nil {
		return c, err
	}
	s.columns = c.Output
	c.call, err = c.Call(args)
	return c, err
}

func (c code) need() string { return c.Need() }

type calling struct {
	code
	keys keys
	// list turns the input into what the function takes. It is empty if the input
	// will do as it is.
	list  string
	taken usage
}

func (r *round) analyseCall(ctx context.Context, s *step, op *job.Call) (_ operator, err error) {
	c := &calling{}
	if c.code, err = r.findCode(s, function.Function, op.Name, op.Args); err != nil {
		return nil, err
	}
	if c.keys, err = r.keys(ctx, s, op.By, s.input()); err != nil {
		return nil, err
	}
	if !c.Takes(s.input()) {
		if c.list, err = c.Select(s.input()); err != nil {
			return nil, missingColumn{err}
		}
	}
	for _, column := range c.Input {
		c.taken.refer(sqltree.ColumnExpr(column.Name).References(), s.input())
	}
	return c, nil
}

func (c *calling) reads(s *step) []usage {
	if s.Input == nil {
		return nil
	}
	return []usage{c.taken.plus(s.input(), c.keys.exprs()...)}
}

func (c *calling) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	var in *relation
	partitions := max(s.Partitions, 1)
	if len(inputs) > 0 {
		if in = r.feed(s, inputs[0], c.keys, c.taken); in == nil {
			return nil, nil
		}
		if partitions = in.partitions; c.list != "" {
			in = perRow(s, c.Input, "SELECT "+c.list+" FROM ", in, "")
		}
	}
	op, err := encodeOp(plan.Function, c.call, noParts)
	return project(s, r.userCode(s, op, partitions, in, c.call), s.kept()), err
}

type sourcing struct {
	noInput
	code
}

func (r *round) analyseSource(s *step, op *job.Source) (operator, error) {
	c, err := r.findCode(s, function.Source, op.Name, op.Args)
	return &sourcing{code: c}, err
}

func (src *sourcing) lower(r *round, s *step, _ []*relation) (*relation, error) {
	op, err := encodeOp(plan.Divide, src.call, noParts)
	if err != nil {
		return nil, err
	}
	divided, err := answers[[]function.Partition](r, s, newRelation(s, op, 1, nil, nil, src.call, s.ID))
	parts := make([]function.Partition, 1)
	switch {
	case err == nil:
		parts = divided[0]
	case !errors.Is(err, errWaiting):
		return nil, err
	case !r.estimating:
		return nil, nil
	}
	if len(parts) == 0 {
		return nothing(s), nil
	}
	partKeys, preferred := make([][]byte, len(parts)), make([][]dag.Place, len(parts))
	for i, part := range parts {
		partKeys[i] = part.Key
		for _, worker := range part.Workers {
			preferred[i] = append(preferred[i], dag.Place{Worker: worker})
		}
		for _, host := range part.Hosts {
			preferred[i] = append(preferred[i], dag.Place{Host: host})
		}
	}
	op, err = encodeOp(plan.Function, src.call, partKeys)
	rel := r.userCode(s, op, len(parts), nil, src.call, partKeys)
	rel.preferred = preferred
	return r.resize(s, governed(s, project(s, rel, s.kept()), policyOf(s))), err
}
