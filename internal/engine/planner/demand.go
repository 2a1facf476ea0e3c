package planner

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/job"
)

// usage is what is needed of a step's columns.
type usage struct {
	// fields has an entry for each needed column: nil for all of its value, or
	// else the sorted fields of a struct.
	fields map[string][]string
	// rest says that a column would be needed too if the input turned out to
	// have one more.
	rest bool
}

func everything(columns []duck.Column) usage {
	u := usage{rest: true}
	for _, c := range columns {
		u.add(c.Name, nil)
	}
	return u
}

func (u *usage) add(column string, fields []string) {
	if had, ok := u.fields[column]; ok && (had == nil || fields == nil) {
		fields = nil
	} else if ok {
		fields = slices.Compact(slices.Sorted(slices.Values(slices.Concat(had, fields))))
	}
	put(&u.fields, column, fields)
}

func (u *usage) merge(other usage) {
	u.rest = u.rest || other.rest
	for column, fields := range other.fields {
		u.add(column, fields)
	}
}

// refer adds what SQL over columns may read.
func (u *usage) refer(refs sqltree.References, columns []duck.Column) {
	if refs.All {
		u.merge(everything(columns))
	}
	for _, path := range refs.Paths {
		if i := sqltree.Find(columns, path[0]); i >= 0 {
			u.add(columns[i].Name, fieldOf(columns[i], path[1:]))
		}
	}
}

func fieldOf(c duck.Column, path []string) []string {
	if len(path) == 0 {
		return nil
	}
	if typ := sqltype.Parse(c.Type); typ.Name == "STRUCT" {
		for _, member := range typ.Members {
			if sqltree.Fold(member.Label) == sqltree.Fold(path[0]) {
				return []string{member.Label}
			}
		}
	}
	return nil
}

func (u usage) has(column string) bool {
	_, ok := u.fields[column]
	return ok
}

// of gives the needed ones among columns.
func (u usage) of(columns []duck.Column) []duck.Column {
	return without(columns, func(c duck.Column) bool { return !u.has(c.Name) })
}

// plus gives u and what the expressions read of columns.
func (u usage) plus(columns []duck.Column, exprs ...*sqltree.Expr) usage {
	var sum usage
	sum.merge(u)
	for _, e := range exprs {
		sum.refer(e.References(), columns)
	}
	return sum
}

// kept gives the columns of the step's relation.
func (s *step) kept() []duck.Column { return s.want.of(s.columns) }

// condition is a part of a filter that may be tried earlier as well.
type condition struct {
	sql     string
	columns []duck.Column
	// plain says that it only compares, and so fails on no row.
	plain bool
}

// lenient spells the condition so that it keeps a row on which it fails.
func (c *condition) lenient() string {
	return "coalesce(TRY(coalesce(" + block.Cast(c.sql, "BOOLEAN") + ", false)), true)"
}

// maxConditions bounds those that one step hands on, to keep planning linear.
const maxConditions = 16

// transparent is an operator through which conditions can move.
type transparent interface {
	// passes reports whether dropping the rows of an input by their value in a
	// column drops just the step's rows that have that value in that column.
	passes(s *step, input int, column duck.Column) bool
}

// sameRows is embedded by operators that give their inputs' rows as they are.
type sameRows struct{}

func (sameRows) passes(*step, int, duck.Column) bool { return true }

func (sameRows) reads(s *step) []usage { return []usage{s.want} }

// demand finds what each step must give, from the last to the first.
func (r *round) demand() {
	last := r.index[r.job.Last]
	last.readers, last.want, last.live = 1, everything(last.columns), true
	for _, s := range r.steps {
		for _, in := range r.sources(s) {
			in.readers++
			if s.op == nil && in.op != nil {
				put(&r.memo.Open, in.ID, true)
			}
		}
		for _, before := range s.After {
			r.index[before].awaited = true
		}
	}
	for _, s := range slices.Backward(r.steps) {
		r.spreadLife(s)
		if s.op == nil {
			continue
		}
		// A step that is kept for other jobs gives all, whatever this one needs.
		if r.memo.Open[s.ID] || s.Cache || s.Checkpoint {
			s.want = everything(s.columns)
		}
		if r.shared(s) || s.Cache || s.Checkpoint {
			s.conditions, s.limit = nil, 0
		}
		s.wants = s.op.reads(s)
		for i, in := range s.inputs {
			in.want.merge(s.wants[i])
			in.conditions, in.limit = s.conditionsFor(i), s.limitFor()
		}
	}
}

// shared reports whether more than one reader has a say in the step's rows.
func (r *round) shared(s *step) bool { return s.readers > 1 || s.awaited || r.memo.Open[s.ID] }

// spreadLife marks what s still needs. What lies above a commit is left alone,
// even when a later round finds that its input has changed.
func (r *round) spreadLife(s *step) {
	if _, writes := s.Op.(*job.Write); writes {
		s.live = true
		if _, committed := r.memo.Commits[s.ID]; committed {
			return
		}
	}
	if s.live {
		for _, in := range r.sources(s) {
			in.live = true
		}
		for _, before := range s.After {
			r.index[before].live = true
		}
	}
}

func (s *step) conditionsFor(input int) (conditions []*condition) {
	if f, ok := s.op.(*filtering); ok {
		conditions = slices.Clip(f.conditions)
	}
	through, ok := s.op.(transparent)
	if !ok {
		return nil
	}
	for _, c := range s.conditions {
		blocked := slices.ContainsFunc(c.columns, func(column duck.Column) bool {
			return !slices.Contains(s.inputs[input].columns, column) || !through.passes(s, input, column)
		})
		if !blocked && len(conditions) < maxConditions {
			conditions = append(conditions, c)
		}
	}
	return conditions
}

func (s *step) limitFor() int64 {
	switch op := s.op.(type) {
	case *limiting:
		return max(op.n, 1)
	case *selecting:
		if !op.Unnest {
			return s.limit
		}
	}
	return 0
}
