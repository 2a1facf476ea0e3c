package planner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
)

// querying is the `sql` step. Its slices have an entry for each input.
type querying struct {
	*sqltree.Query
	// keys is nil for an input that every task sees whole.
	keys []keys
	// keyTypes holds the types in which the keys of all inputs are hashed.
	keyTypes []string
	// visible holds the columns that the query sees: the input's and its named keys.
	visible [][]duck.Column
}

func (r *round) analyseQuery(ctx context.Context, s *step, op *job.Query) (_ operator, err error) {
	defer func() { err = s.blame(op.Query.Pos, err) }()
	q := &querying{}
	q.Query, err = r.sql.Query(ctx, op.Query.Text, func(table string) ([]duck.Column, error) {
		in, err := r.table(s, op, table)
		if err != nil {
			return nil, err
		}
		return in.columns, nil
	})
	if err != nil {
		return nil, r.suggestQuotes(s, op, err)
	}
	if q.Collated {
		return nil, errCollated
	}
	for _, table := range q.Tables {
		in, err := r.table(s, op, table)
		if err != nil {
			return nil, err
		}
		s.inputs, q.visible = append(s.inputs, in), append(q.visible, in.columns)
	}
	q.keys = make([]keys, len(s.inputs))
	if op.By.Text != "" {
		if err := q.findKeys(ctx, r, s, op.By); err != nil {
			return nil, err
		}
	}
	var empties []string
	for _, columns := range q.visible {
		empties = append(empties, block.Empty(columns))
	}
	probe, err := r.sql.Over(ctx, q.Query, empties)
	if err != nil {
		return nil, err
	}
	if s.columns, err = r.describe(ctx, probe); err != nil || op.By.Text == "" {
		return q, err
	}
	return q, q.checkKeyed(ctx, r, empties)
}

// suggestQuotes adds a hint to a syntax error that a step's id may have caused.
func (r *round) suggestQuotes(s *step, op *job.Query, err error) error {
	if !strings.Contains(err.Error(), `syntax error at or near "-"`) {
		return err
	}
	for _, above := range r.steps {
		if strings.Contains(above.ID, "-") && strings.Contains(op.Query.Text, " "+above.ID) {
			return s.Errorf(op.Query.Pos, "%s", err).WithHint("an id with a hyphen needs double quotes: " + duck.Ident(above.ID))
		}
	}
	return err
}

// table finds the step that a name in FROM stands for.
func (r *round) table(s *step, op *job.Query, name string) (*step, error) {
	var known []string
	found := s.Input
	if sqltree.Fold(name) != sqltree.Table {
		found = nil
	}
	for _, mentioned := range op.Mentions {
		if mentioned.ID == name || found == nil && sqltree.Fold(mentioned.ID) == sqltree.Fold(name) {
			found = mentioned
		}
	}
	switch {
	case found != nil && r.index[found].op == nil:
		return nil, errWaiting
	case found != nil:
		return r.index[found], nil
	}
	for _, above := range r.steps {
		known = append(known, above.ID)
	}
	hint := job.Suggest(name, append(known, sqltree.Table))
	if hint == "" {
		hint = "a query reads the steps above it by id, and the one just above as `input`; files come in through `read`"
	}
	return nil, s.Errorf(op.Query.Pos, "%q is not a step", name).WithHint(hint)
}

// findKeys finds the inputs that have the keys. The others are seen whole.
func (q *querying) findKeys(ctx context.Context, r *round, s *step, by job.SQL) error {
	failure := errors.New("`by` divides the rows of steps, and the query reads none")
	for i, in := range slices.Backward(s.inputs) {
		ks, err := r.keys(ctx, s, by, in.columns)
		if err != nil {
			failure = err
			continue
		}
		if q.keys[i] = ks; q.keyTypes == nil {
			for _, k := range ks {
				q.keyTypes = append(q.keyTypes, k.column.Type)
			}
		}
		for j, k := range ks {
			if k.computed && k.Alias == "" {
				return s.Errorf(by.Pos, "the key %s has no name", k.SQL).WithHint("name it with AS, and use that name in the query")
			}
			if q.keyTypes[j], err = r.commonType(ctx, k.name, q.keyTypes[j], k.column.Type); err != nil {
				return err
			}
			q.visible[i] = slices.Clone(q.visible[i])
			if named, at := (duck.Column{Name: k.name, Type: k.column.Type}), sqltree.Find(q.visible[i], k.name); at >= 0 {
				q.visible[i][at] = named
			} else {
				q.visible[i] = append(q.visible[i], named)
			}
		}
	}
	if q.keyTypes == nil {
		return failure
	}
	return nil
}

func (q *querying) checkKeyed(ctx context.Context, r *round, empties []string) error {
	var tables, keyNames []string
	for i, ks := range q.keys {
		if ks != nil {
			tables, keyNames = append(tables, q.Tables[i]), nil
			for _, k := range ks {
				keyNames = append(keyNames, k.name)
			}
		}
	}
	return r.sql.CheckKeyed(ctx, q.Query, empties, tables, keyNames)
}

// text gives the query with a select list, in pieces around its inputs.
func (q *querying) text(list string) []string {
	var text []string
	lead := "WITH "
	for _, table := range q.Tables {
		text, lead = append(text, lead+duck.Ident(table)+" AS "), ", "
	}
	return append(text, " SELECT "+list+" FROM ("+q.SQL+")")
}

func (q *querying) reads(s *step) []usage {
	refs := q.References()
	reads := make([]usage, len(s.inputs))
	for i, in := range s.inputs {
		reads[i] = usage{}.plus(in.columns, q.keys[i].exprs()...)
		reads[i].refer(refs, in.columns)
	}
	return reads
}

func (q *querying) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	kept := s.kept()
	text := q.text(block.List(kept, nil))
	if len(inputs) == 0 {
		rel := literal(s, kept, 1, text...)
		rel.size, rel.ordered, rel.costly, rel.joins = rel.size.unknown(), q.Sorted(), true, true
		return r.resize(s, r.traited(s, rel, q.Traits)), nil
	}
	if q.keyTypes == nil {
		for i, in := range inputs {
			inputs[i] = gather(s, in)
		}
	} else if !q.divide(r, s, inputs) {
		return nil, nil
	}
	for i, in := range compatible(s, true, inputs...) {
		if q.Rescans() && in.unstable {
			inputs[i] = spool(s, in)
		}
	}
	rel := query(s, kept, text, inputs...)
	rel.layout = layout{size: inputs[0].size.unknown(), ordered: q.Sorted()}
	rel.joins = true
	return r.resize(s, r.traited(s, rel, q.Traits)), nil
}

// divide brings each key's rows of all inputs into one partition, and reports
// whether it could do so without waiting.
func (q *querying) divide(r *round, s *step, inputs []*relation) bool {
	var divided []int
	var bytes float64
	for i, in := range inputs {
		if q.keys[i] != nil {
			inputs[i], divided = r.keyed(s, in, q.keys[i], s.wants[i]), append(divided, i)
			if bytes += in.bytes(); !in.size.bounded {
				bytes += smallBytes * float64(r.memo.Slots)
			}
		}
	}
	partitions := s.Partitions
	if partitions == 0 {
		partitions = r.tasksFor(bytes)
	}
	for _, i := range divided {
		hashed := q.keys[i].columns()
		for j := range hashed {
			hashed[j].Type = q.keyTypes[j]
		}
		if len(divided) > 1 {
			inputs[i] = r.hashInto(s, inputs[i], hashed, partitions)
		} else if inputs[i] = r.group(s, inputs[i], hashed); inputs[i] == nil {
			return false
		}
		inputs[i], partitions = q.nameKeys(s, i, inputs[i]), inputs[i].partitions
	}
	for i, in := range inputs {
		if q.keys[i] == nil && (partitions > 1 || in.partitions > 1) {
			inputs[i] = store(s, in).broadcast(s, partitions)
		}
	}
	return true
}

// nameKeys gives an input's keys the names by which the query knows them.
func (q *querying) nameKeys(s *step, i int, in *relation) *relation {
	values := map[string]string{}
	for _, k := range q.keys[i] {
		if k.name != k.column.Name {
			values[k.name] = duck.Ident(k.column.Name)
		}
	}
	if len(values) == 0 {
		return in
	}
	columns := without(q.visible[i], func(c duck.Column) bool { return values[c.Name] == "" && !slices.Contains(in.columns, c) })
	return perRow(s, columns, "SELECT "+block.List(columns, from(values))+" FROM ", in, "")
}
