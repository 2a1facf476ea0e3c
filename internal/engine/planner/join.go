package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
)

// The sides of a join.
const (
	left = iota
	right
)

// sides holds something of the left side and of the right.
type sides[T any] = [2]T

var sideNames = sides[string]{duck.Ident(block.Reserved + "left"), duck.Ident(block.Reserved + "right")}

type joining struct {
	*job.Join
	keys sides[keys]
	// compared holds each side's key columns, with the types they are compared in.
	compared sides[[]duck.Column]
	// outputs says where each of the step's columns comes from.
	outputs map[string]joinOutput
}

type joinOutput struct {
	side int
	name string
	// merged is the value of a key that comes from whichever side has the row.
	merged string
}

func (r *round) analyseJoin(ctx context.Context, s *step, op *job.Join) (operator, error) {
	j := &joining{Join: op}
	if op.How == job.Full && op.Broadcast != nil && *op.Broadcast {
		return nil, errors.New("a full join cannot broadcast a side, since both keep their unmatched rows")
	}
	if err := j.findKeys(ctx, r, s); err != nil {
		return nil, err
	}
	for i, l := range j.keys[left] {
		rt := j.keys[right][i]
		common, err := r.commonType(ctx, l.name, l.column.Type, rt.column.Type)
		if err != nil {
			return nil, err
		}
		j.compared[left] = append(j.compared[left], duck.Column{Name: l.column.Name, Type: common})
		j.compared[right] = append(j.compared[right], duck.Column{Name: rt.column.Name, Type: common})
	}
	j.findOutputs(s)
	return j, nil
}

func (j *joining) findKeys(ctx context.Context, r *round, s *step) error {
	for side, in := range s.inputs {
		var exprs []*sqltree.Expr
		written := []job.SQL{j.Using}
		for _, pair := range j.On {
			written = append(written, sides[job.SQL]{pair.Left, pair.Right}[side])
		}
		for i, sql := range written {
			if sql.Text == "" {
				continue
			}
			parsed, err := r.sql.Exprs(ctx, sql.Text, in.columns)
			if err == nil && i == 0 {
				err = checkShared(parsed, in)
			} else if err == nil && len(parsed) != 1 {
				err = errors.New("each entry of `by` pairs one expression with one other")
			}
			if err != nil {
				return s.blame(sql.Pos, err)
			}
			exprs = append(exprs, parsed...)
		}
		var err error
		if j.keys[side], err = r.keysOf(ctx, s, exprs, in.columns); err != nil {
			return err
		}
	}
	return nil
}

// checkShared refuses a `by` that is not a list of a side's columns.
func checkShared(exprs []*sqltree.Expr, side *step) error {
	for _, e := range exprs {
		if e.Column(side.columns) < 0 || e.Alias != "" {
			return missingColumn{fmt.Errorf("column %s not found in step %q, which has %s: "+
				"to join by other names or by expressions, give `by` as a map of left to right", e.Item(), side.ID, names(side.columns))}
		}
	}
	return nil
}

func (j *joining) findOutputs(s *step) {
	s.columns, j.outputs = nil, map[string]joinOutput{}
	for side, in := range s.inputs {
		if side == right && (j.How == job.Semi || j.How == job.Anti) {
			break
		}
		for _, c := range in.columns {
			output := joinOutput{side: side, name: c.Name}
			i := slices.Index(j.keys[side].columns(), c)
			switch shared := j.Using.Text != "" && i >= 0; {
			case shared && side == right:
				continue
			case shared && j.How == job.Right:
				output, c.Type = joinOutput{side: right, name: j.keys[right][i].column.Name}, j.keys[right][i].column.Type
			case shared && j.How == job.Full:
				output.merged, c.Type = "coalesce("+j.key(left, i)+", "+j.key(right, i)+")", j.compared[left][i].Type
			}
			s.columns, j.outputs[c.Name] = append(s.columns, c), output
		}
	}
}

// key refers to a side's key in the type in which it is compared.
func (j *joining) key(side, i int) string {
	return castTo([]duck.Column{j.keys[side][i].column}, sideNames[side]+".", j.compared[side][i])
}

// preserves reports whether each output row has its own row of a side, so that
// the side can be divided in any way, or filtered, without regard to the other.
func (j *joining) preserves(side int) bool {
	switch j.How {
	case job.Inner, job.Cross:
		return true
	case job.Full:
		return false
	case job.Right:
		return side == right
	default:
		return side == left
	}
}

func (j *joining) passes(_ *step, side int, column duck.Column) bool {
	return j.preserves(side) && j.outputs[column.Name] == joinOutput{side: side, name: column.Name}
}

// carried gives what the step's readers need of a side.
func (j *joining) carried(s *step, side int) usage {
	u := usage{rest: s.want.rest && (side == left || j.How != job.Semi && j.How != job.Anti)}
	for column, fields := range s.want.fields {
		if output := j.outputs[column]; output.side == side {
			u.add(output.name, fields)
		}
	}
	return u
}

func (j *joining) reads(s *step) []usage {
	reads := make([]usage, len(s.inputs))
	for side, in := range s.inputs {
		reads[side] = j.carried(s, side).plus(in.columns, j.keys[side].exprs()...)
	}
	return reads
}

func (j *joining) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	m := meeting{round: r, joining: j, step: s}
	for side, in := range inputs {
		m.plain[side] = r.keyed(s, in, j.keys[side], j.carried(s, side))
		m.sifted[side] = r.keyed(s, sifted(s, side, in), j.keys[side], j.carried(s, side))
	}
	met, note := m.arrange()
	if met[left] == nil {
		return nil, nil
	}
	rel := j.join(s, compatible(s, true, met[:]...))
	if note != "" {
		rel = rel.noted(s, note)
	}
	return r.resize(s, rel), nil
}

// join joins the partitions of two relations pairwise.
func (j *joining) join(s *step, in []*relation) *relation {
	kept := s.kept()
	list := block.List(kept, func(c duck.Column) string {
		output := j.outputs[c.Name]
		if output.merged != "" {
			return output.merged
		}
		return sideNames[output.side] + "." + duck.Ident(output.name)
	})
	var equalities []string
	for i := range j.keys[left] {
		equalities = append(equalities, j.key(left, i)+" = "+j.key(right, i))
	}
	on := ""
	if equalities != nil {
		on = " ON " + strings.Join(equalities, " AND ")
	}
	rel := query(s, kept, []string{
		"SELECT " + list + " FROM ",
		" AS " + sideNames[left] + " " + strings.ToUpper(string(j.How)) + " JOIN ",
		" AS " + sideNames[right] + on,
	}, in...)
	rel.size, rel.joins = j.estimate(in[left].size, in[right].size), true
	for side := range in {
		if rel.hashed == nil && j.preserves(side) {
			rel.hashed = in[side].hashed.through(kept, func(c duck.Column) string {
				if output := j.outputs[c.Name]; output.side == side {
					return output.name
				}
				return ""
			})
		}
	}
	return rel
}

func (j *joining) estimate(l, r size) size {
	z := size{rows: (l.rows + 1) * (r.rows + 1), text: max(l.text, r.text), bounded: l.bounded && r.bounded, reduced: true}
	switch {
	case j.How == job.Semi || j.How == job.Anti:
		return l.fewer()
	case j.How != job.Cross && z.rows*z.text > smallBytes:
		z.rows, z.bounded = max(l.rows, r.rows), false
	}
	return z
}
