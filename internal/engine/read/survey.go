package read

import (
	"bytes"
	"context"
	"errors"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

const (
	// A sample is the first sampleRows or sampleBytes of each of sampleFiles files.
	sampleFiles, sampleRows, sampleBytes = 8, 500, 128 << 10
	// markSpacing is how far a task may have to read ahead of its piece.
	markSpacing = 1 << 20
)

var errSampled = errors.New("the sample is complete")

// surveyor gathers findings from pieces.
type surveyor struct {
	schema *Schema
	dates  dateFormat
	Findings
	describer describer
	// rows were seen in bytes. Decoded is the size of those of Parquet, uncompressed.
	rows, bytes, decoded int64
	// sampling stops early in each piece, and leaves bad rows for tasks to report.
	sampling bool
}

// Survey reads all of a split of a table that was listed with exact.
func Survey(ctx context.Context, env Env, schema *Schema, split Split) (Findings, error) {
	v := surveyor{schema: schema, dates: newDateFormat(schema.DateFormat)}
	for i := range split.Pieces {
		piece := &split.Pieces[i]
		if err := piece.check(env); err != nil {
			return Findings{}, err
		}
		err := v.piece(ctx, env, piece)
		if changed := piece.check(env); changed != nil {
			return Findings{}, changed
		}
		if err != nil {
			return Findings{}, err
		}
	}
	return v.Findings, nil
}

// sample looks at files spread over the table, and at more while they are empty.
func (t *Table) sample(ctx context.Context, env Env) error {
	v := surveyor{schema: &t.Schema, dates: newDateFormat(t.Schema.DateFormat), sampling: true}
	stride := int(divideUp(int64(len(t.Files)), sampleFiles))
	for i := range t.Files {
		if i%stride != 0 && v.rows > 0 {
			continue
		}
		err := v.piece(ctx, env, &Piece{File: t.Files[i], End: t.Files[i].Stamp.Size})
		if err != nil && !errors.Is(err, errSampled) {
			return err
		}
	}
	t.Sample, t.Schema.RowSize = v.Findings, v.bytes/max(v.rows, 1)
	if t.Rows = int64(len(t.Files)); v.bytes > 0 {
		t.Rows = int64(float64(t.Bytes) * float64(v.rows) / float64(v.bytes))
	}
	if v.decoded > v.bytes {
		t.Bytes = int64(float64(t.Bytes) * float64(v.decoded) / float64(v.bytes))
	}
	return nil
}

func (v *surveyor) piece(ctx context.Context, env Env, piece *Piece) error {
	switch {
	case v.schema.Format == job.Files, v.schema.Format == job.Text && !v.sampling:
		return nil
	case v.schema.Format == job.Parquet:
		return v.parquet(ctx, env, piece)
	}
	return withSource(ctx, env, v.schema, piece, func(s *source) error {
		observe := v.observer(s)
		rows, size := v.rows, v.bytes
		return s.each(func(r *record) error {
			if r.bad == nil {
				r.bad = observe(r)
			}
			v.rows++
			v.bytes += int64(len(r.text)) + 1
			switch {
			case len(v.Row.Fields) > maxColumns:
				return dag.Fatalf("%s: a table has at most %d columns; `format: text` reads each line as one value", place(piece.Path, r), maxColumns)
			case r.bad != nil && !v.schema.Rejects && (!v.sampling || v.rows == rows+1):
				return s.refuse(r, r.bad)
			case v.sampling && (v.rows-rows >= sampleRows || v.bytes-size >= sampleBytes):
				return errSampled
			}
			return ctx.Err()
		})
	})
}

// observer gives the function that adds a record of s to the findings.
func (v *surveyor) observer(s *source) func(*record) *badRow {
	switch {
	case isJSON(v.schema.Format):
		return (&jsonSurveyor{surveyor: v, path: s.piece.Path}).record
	case v.schema.Format == job.Text:
		return func(*record) *badRow { return nil }
	}
	if v.sampling && v.schema.Reference.Names == nil && s.names != nil {
		v.schema.Reference = Reference{Path: s.piece.Path, Delimiter: s.delimiter, Header: s.header, Names: s.names, Padded: s.padded}
	}
	v.Semicolons = v.Semicolons || s.delimiter == ";"
	shapes, declared := make([]*Shape, len(s.names)), make([]bool, len(s.names))
	for i, name := range s.names {
		shapes[i] = v.Row.field(name, true)
		declared[i] = v.schema.declares(name)
	}
	return func(r *record) *badRow {
		v.Multiline = v.Multiline || bytes.Contains(r.text, newline)
		for i, shape := range shapes {
			if shape.has(sawText) && !declared[i] || s.padded && len(bytes.Trim(r.raw(i), " ")) == 0 {
				continue
			}
			if shape.addText(r.value(i), v.dates, s.delimiter == "," && !r.cells[i].quoted); shape.unplaced() {
				shape.Place = place(s.piece.Path, r)
			}
		}
		return nil
	}
}

func place(path string, r *record) string { return lineOf(path, r.line()) }

// mark proves where records start, by reading the large files from their start.
func (t *Table) mark(ctx context.Context, env Env) error {
	t.Schema.Marked = true
	if t.Schema.Format == job.Files || t.Schema.Format == job.Parquet {
		return nil
	}
	for i := range t.Files {
		f := &t.Files[i]
		if f.Stamp.Size <= 2*markSpacing || f.packed() {
			continue
		}
		err := withSource(ctx, env, &t.Schema, &Piece{File: *f, End: f.Stamp.Size}, func(s *source) error {
			if !s.cuttable() {
				return nil
			}
			return s.each(func(r *record) error {
				if r.start.Offset < int64(len(f.Marks)+1)*markSpacing {
					return nil
				}
				f.Marks = append(f.Marks, r.start)
				return ctx.Err()
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
