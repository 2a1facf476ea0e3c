package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

// step is a step of the job and what the passes find out about it.
type step struct {
	*job.Step

	// op is nil, and columns unknown, while the step waits or is faulty.
	op      operator
	inputs  []*step
	columns []duck.Column
	// late says that the step lies below a wait or a commit.
	late bool
	// unbound says that its fault may be a column that the input seems to lack.
	unbound bool

	// readers counts the edges that lead here, the job's result among them.
	readers int
	awaited bool
	// want is what all readers need, and wants what the step needs of each input.
	want  usage
	wants []usage
	// conditions may be applied to the step's rows, since its reader drops the
	// rows that fail them. Only the first limit rows matter, if it is positive.
	conditions []*condition
	limit      int64

	// live says that the step's rows are still needed.
	live bool
	// rel is nil, and done unset, while the step waits for a goal.
	rel  *relation
	done bool
}

// operator is an analysed operation.
type operator interface {
	// reads gives what the step needs of each input in order to give s.want.
	reads(s *step) []usage
	// lower builds the step's relation, with the columns of s.want, from inputs
	// with those of s.wants. It gives nil if it has to wait for a goal.
	lower(r *round, s *step, in []*relation) (*relation, error)
}

func (s *step) origin() plan.Origin { return plan.Origin{Step: s.ID, Line: s.Pos.Line} }

// input gives the columns of the step's first input.
func (s *step) input() []duck.Column {
	if len(s.inputs) == 0 {
		return nil
	}
	return s.inputs[0].columns
}

// errWaiting says that a step cannot be analysed in this round.
var errWaiting = errors.New("the step waits for another")

// analyse finds every step's columns, as far as they can be known, and all the
// job's mistakes at once.
func (r *round) analyse(ctx context.Context) error {
	r.steps, r.index = nil, make(map[*job.Step]*step, len(r.job.Steps))
	var problems job.Problems
	again := false
	for _, written := range r.job.Steps {
		s := &step{Step: written}
		r.steps, r.index[written] = append(r.steps, s), s
		err := r.analyseStep(ctx, s)
		var problem job.Problem
		switch {
		case err == nil || errors.Is(err, errWaiting):
		case ctx.Err() != nil || !errors.As(err, &problem):
			return err
		default:
			problems = append(problems, problem)
			again = s.unbound && r.lookCloser(s, problem) || again
		}
	}
	if again {
		return r.analyse(ctx)
	}
	if len(problems) == 0 {
		problems = r.unread()
	}
	return problems.Err()
}

func (r *round) analyseStep(ctx context.Context, s *step) error {
	written := []*job.Step{s.Input}
	switch op := s.Op.(type) {
	case *job.Union:
		written = op.Steps
	case *job.Join:
		written = append(written, op.Right)
	case *job.Query:
		written = nil
	}
	for _, in := range written {
		if in == nil {
			continue
		}
		if r.index[in].op == nil {
			return errWaiting
		}
		s.inputs = append(s.inputs, r.index[in])
	}
	s.columns = s.input()
	s.late = len(s.After) > 0 || slices.ContainsFunc(s.Needs(), func(in *job.Step) bool { return r.index[in].late || isWrite(r.index[in]) })
	op, err := r.operator(ctx, s)
	if err == nil {
		err = checkNames(s)
	}
	if err != nil {
		s.columns = nil
		return s.blame(s.Pos, err)
	}
	s.op = op
	return nil
}

func (r *round) operator(ctx context.Context, s *step) (operator, error) {
	switch op := s.Op.(type) {
	case *job.Read:
		return r.analyseRead(ctx, s, op)
	case *job.Range:
		return analyseRange(s, op), nil
	case *job.Rows:
		return r.analyseRows(ctx, s, op)
	case *job.Source:
		return r.analyseSource(s, op)
	case *job.Select:
		return r.analyseSelect(ctx, s, op)
	case *job.Filter:
		return r.analyseFilter(ctx, s, op)
	case *job.Union:
		return r.analyseUnion(ctx, s)
	case *job.Run:
		return r.analyseRun(ctx, s, op)
	case *job.Call:
		return r.analyseCall(ctx, s, op)
	case *job.Coalesce:
		return &coalescing{n: op.N}, nil
	case *job.Aggregate:
		return r.analyseAggregate(ctx, s, op)
	case *job.Distinct:
		return distinct{}, nil
	case *job.Join:
		return r.analyseJoin(ctx, s, op)
	case *job.Sort:
		return r.analyseSort(ctx, s, op)
	case *job.Limit:
		return &limiting{n: op.N}, nil
	case *job.Repartition:
		return r.analyseRepartition(ctx, s, op)
	case *job.Query:
		return r.analyseQuery(ctx, s, op)
	case *job.Write:
		return r.analyseWrite(s, op)
	}
	panic(fmt.Sprintf("planner: no operator for %T", s.Op))
}

// blame makes err a problem of the step, unless it is one already or another
// attempt might not meet it.
func (s *step) blame(at job.Pos, err error) error {
	var problem job.Problem
	var failure *dag.Failure
	switch {
	case err == nil || errors.Is(err, errWaiting) || errors.As(err, &problem):
		return err
	case errors.As(err, &failure) && failure.Kind != dag.Fatal:
		return fmt.Errorf("%s: %w", s.origin(), err)
	}
	s.unbound = duck.Unbound(err) || errors.As(err, &missingColumn{})
	return s.Errorf(at, "%s", duck.Cause(err))
}

func checkNames(s *step) error {
	seen := make(map[string]bool, len(s.columns))
	for _, c := range s.columns {
		name := sqltree.Fold(c.Name)
		if strings.HasPrefix(name, block.Reserved) {
			return fmt.Errorf("the column %q has a name that is kept for Sluice's own use", c.Name)
		}
		if seen[name] {
			hint := "give one of them another name with AS"
			switch s.Op.(type) {
			case *job.Select, *job.Query:
				hint += ", or change a column with * REPLACE (… AS " + c.Name + ")"
			case *job.Join:
				hint = "rename or drop it on one side with a `select` step, or join `by` that name"
			}
			return s.Errorf(s.Pos, "two columns are named %q", c.Name).WithHint(hint)
		}
		seen[name] = true
	}
	return nil
}

// unread finds the steps that only seemed to be read by a `sql` step.
func (r *round) unread() (problems job.Problems) {
	used := map[*step]bool{r.index[r.job.Last]: true}
	for _, s := range r.steps {
		for _, in := range r.sources(s) {
			used[in] = true
		}
		for _, before := range s.After {
			used[r.index[before]] = true
		}
	}
	for _, s := range r.steps {
		if _, writes := s.Op.(*job.Write); !writes && !used[s] {
			problems = append(problems, s.Errorf(s.Pos, "nothing reads this step").
				WithHint("a `sql` step reads only the steps in its FROM, where `input` is the step above"))
		}
	}
	return problems
}

// sources gives the steps that s reads or, until it is analysed, may read.
func (r *round) sources(s *step) []*step {
	if s.op != nil {
		return s.inputs
	}
	var sources []*step
	for _, in := range s.Needs() {
		sources = append(sources, r.index[in])
	}
	return sources
}

// over gives a FROM item with the columns of a step's input and no rows.
func over(columns []duck.Column) string { return "(" + block.Empty(columns) + ") AS " + sqltree.Table }

// describe gives the columns of a query, without the placeholder.
func (r *round) describe(ctx context.Context, query string) ([]duck.Column, error) {
	columns, err := r.sql.Describe(ctx, query)
	return without(columns, func(c duck.Column) bool { return c == block.Placeholder }), err
}

func without(columns []duck.Column, drop func(duck.Column) bool) []duck.Column {
	var kept []duck.Column
	for _, c := range columns {
		if !drop(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// rowWise refuses an expression that looks beyond its own row.
func rowWise(e *sqltree.Expr) error {
	switch {
	case e.Window:
		return fmt.Errorf("%s is a window function, and this step sees one row at a time: use a `sql` step, with `by` to run it in parallel", e.SQL)
	case e.Aggregate:
		return fmt.Errorf("%s aggregates, and this step sees one row at a time: use an `aggregate` step", e.SQL)
	}
	return nil
}

// errCollated refuses a column that carries a collation, which a block would lose.
var errCollated = errors.New("a column or key cannot carry a COLLATE: collate where you compare or sort, or use lower() or strip_accents()")

// missingColumn is an error that names a column which the input lacks.
type missingColumn struct{ error }
