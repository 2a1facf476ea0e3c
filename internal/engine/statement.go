package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/planner"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/plan"
)

// statement fuses the nodes that give a part's rows into one query.
type statement struct {
	*attempt
	// prepared makes the bounds of ranges arguments.
	prepared bool
	scans    []openScan
	// fused lists the queries within it, inputs first.
	fused []part
}

type openScan struct {
	*read.Scan
	of *node
}

// execute has use run the query of a part, once. If the rows are to blame for a
// failure, it finds the step.
func (a *attempt) execute(ctx context.Context, p part, use func(db *duck.DB, query string) error) error {
	s := statement{attempt: a, prepared: a.program.prepared}
	err := s.run(ctx, p, use)
	if !deterministic(err) || len(s.fused) == 0 {
		return err
	}
	if a.program.sink.Kind != plan.Write && !slices.ContainsFunc(s.fused, func(f part) bool { return f.Origin != s.fused[0].Origin }) {
		return a.blame(ctx, s.fused[0].Origin, err)
	}
	// Each step is computed in full, from the first, until one fails like the whole.
	var suspect *node
	for _, f := range s.fused {
		probe := statement{attempt: a}
		again := probe.run(ctx, f, func(db *duck.DB, query string) error {
			_, err := db.ExecContext(ctx, "SELECT bit_xor(hash(COLUMNS(*))) FROM ("+query+")")
			return err
		})
		if again != nil && duck.Cause(again) == duck.Cause(err) {
			return a.blame(ctx, f.Origin, err)
		} else if again != nil {
			suspect = cmp.Or(suspect, f.node)
		}
	}
	if suspect != nil {
		return a.blame(ctx, suspect.Origin, err)
	}
	return err
}

func (s *statement) run(ctx context.Context, p part, use func(db *duck.DB, query string) error) error {
	db, err := s.database(ctx)
	if err != nil {
		return err
	}
	query, err := s.query(ctx, p)
	if err == nil {
		stop := s.watchSpill()
		err = use(db, query)
		stop()
	}
	for _, scan := range s.scans {
		verdict := scan.Finish(ctx, err)
		if _, judged := errors.AsType[*dag.Failure](verdict); judged {
			verdict = s.blame(ctx, scan.of.Origin, doubting(scan.of, verdict))
		}
		err = verdict
	}
	return err
}

// doubting tells the planner which table a Replan failure is about.
func doubting(n *node, err error) error {
	var failure *dag.Failure
	var done *classified
	if n.read == nil || errors.As(err, &done) || !errors.As(err, &failure) || failure.Kind != dag.Replan {
		return err
	}
	return replan(planner.Doubt{Table: n.read.Table, Schema: len(failure.Hint) > 0}, failure.Message)
}

// query gives a SELECT of a part's rows: its node's columns, or the placeholder.
func (s *statement) query(ctx context.Context, p part) (string, error) {
	switch {
	case p.Kind == plan.Range:
		return s.count(p), nil
	case p.Kind == plan.Stored:
		paths, err := s.pieces(p)
		return block.Scan(p.Columns, paths), err
	case p.Kind == plan.Query && (p.RowWise || p.span.Len() == 1):
		return s.fuse(ctx, p)
	case p.Kind == plan.Concat && len(p.inputs) == 1 && p.inputs[0].Partitions == p.Partitions:
		return s.concatenate(ctx, p.Columns, []part{{p.inputs[0], p.span}})
	case p.span.Len() > 1:
		var parts []part
		for i := p.span.From; i < p.span.To; i++ {
			parts = append(parts, p.partition(i))
		}
		return s.concatenate(ctx, p.Columns, parts)
	}
	query, err := s.leaf(ctx, p)
	return query, s.blame(ctx, p.Origin, err)
}

func (s *statement) leaf(ctx context.Context, p part) (string, error) {
	switch p.Kind {
	case plan.Concat:
		return s.concatenate(ctx, p.Columns, p.dealt(nil))
	case plan.Literal:
		s.fused = append(s.fused, p)
		return p.Text[p.span.From], nil
	case plan.Read, plan.Rejects:
		return s.scan(ctx, p)
	case plan.Command:
		return s.scanOutput(ctx, p)
	case plan.Spool:
		p = part{p.inputs[0], p.span}
	case plan.Function:
	default:
		return "", dag.Fatalf("a node of kind %d has no rows", p.Kind)
	}
	files, err := s.materialise(ctx, p)
	return block.Scan(p.Columns, files), err
}

func (s *statement) fuse(ctx context.Context, p part) (string, error) {
	text := []string{p.Text[0]}
	for i, in := range p.inputs {
		inner, err := s.query(ctx, part{in, p.span})
		if err != nil {
			return "", err
		}
		text = append(text, "(", inner, ")", p.Text[i+1])
	}
	s.fused = append(s.fused, p)
	return strings.Join(text, ""), nil
}

// maxBranches bounds the parts that are open at once in a UNION ALL. More are
// computed one after another, into files.
const maxBranches = 4

// concatenate gives columns of the parts' rows, in order.
func (s *statement) concatenate(ctx context.Context, columns []duck.Column, parts []part) (string, error) {
	if len(parts) == 0 || len(parts) > maxBranches {
		var all []string
		for _, p := range parts {
			files, err := s.materialise(ctx, p)
			if err != nil {
				return "", err
			}
			all = append(all, files...)
		}
		return block.Scan(columns, all), nil
	}
	branches := make([]string, len(parts))
	for i, p := range parts {
		query, err := s.query(ctx, p)
		if err != nil || len(parts) == 1 && slices.Equal(p.Columns, columns) {
			return query, err
		}
		branches[i] = "SELECT " + block.List(columns, nil) + " FROM (" + query + ")"
	}
	return strings.Join(branches, " UNION ALL "), nil
}

func (s *statement) scan(ctx context.Context, p part) (string, error) {
	split, err := partOf[read.Split](p)
	if err != nil {
		return "", err
	}
	env := s.files()
	env.DB = s.db
	scan, err := read.Open(ctx, env, &p.read.Schema, split, p.read.Need)
	if err != nil {
		return "", doubting(p.node, err)
	}
	s.scans = append(s.scans, openScan{scan, p.node})
	if p.Kind == plan.Rejects {
		return scan.Rejects(), nil
	}
	s.result.Metrics.RowsIn += scan.Rows()
	s.result.Metrics.BytesIn += scan.Bytes
	if len(p.Columns) == 0 {
		return "SELECT " + block.List(nil, nil) + " FROM (" + scan.SQL + ")", nil
	}
	return scan.SQL, nil
}

// pieces gives the files that a part of a Stored node reads, in order.
func (a *attempt) pieces(p part) (paths []string, err error) {
	for _, in := range a.inputs(p) {
		path, err := a.file(in)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// inputs gives the pieces that a part of a Stored node reads, in order.
func (a *attempt) inputs(p part) (read []*Input) {
	inputs := a.task.Inputs
	for i := p.span.From; i < p.span.To; i++ {
		slice := p.From.Reads(i, p.Partitions, int(p.N))
		start, _ := slices.BinarySearchFunc(inputs, slice.Partitions.From, func(in Input, partition int) int {
			return cmp.Or(cmp.Compare(in.Stage, p.From.Parent), cmp.Compare(in.Partition, partition))
		})
		for j := start; j < len(inputs); j++ {
			in := &inputs[j]
			if in.Stage != p.From.Parent || !slice.Partitions.Contains(in.Partition) {
				break
			}
			if slice.Buckets.Contains(in.Bucket) {
				read = append(read, in)
			}
		}
	}
	return read
}
