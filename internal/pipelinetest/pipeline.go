// Package pipelinetest makes random jobs whose answers are known: each comes
// with its input files and with one DuckDB query that must give the same rows.
//
//	p := pipelinetest.Draw(t)
//	p.WriteFiles(ctx, db, dir)
//	rows := run(p.Document, map[string]string{"data": dir})
//	err := p.Check(ctx, db, rows)
package pipelinetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/internal/engine/duck"
)

// Pipeline is a job and its answer.
type Pipeline struct {
	// Document takes the folder of its files as the parameter `data`.
	Document []byte
	// Reference gives the job's rows, and Ordered says that their order counts.
	Reference string
	Ordered   bool

	files []file
}

type file struct {
	path, query, format string
}

// WriteFiles writes the job's input below dir.
func (p *Pipeline) WriteFiles(ctx context.Context, db *duck.DB, dir string) error {
	for _, f := range p.files {
		path := filepath.Join(dir, f.path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, fmt.Sprintf("COPY (%s) TO %s (FORMAT %s)", f.query, duck.String(path), f.format)); err != nil {
			return err
		}
	}
	return nil
}

// Check compares the job's result, as JSON Lines, with the reference query's.
func (p *Pipeline) Check(ctx context.Context, db *duck.DB, result []byte) error {
	want, err := p.expected(ctx, db)
	if err != nil {
		return fmt.Errorf("the reference query failed: %w\n%s", err, p.Reference)
	}
	var got []string
	for line := range bytes.Lines(result) {
		var decoded struct{ Row string }
		if err := json.Unmarshal(line, &decoded); err != nil {
			return err
		}
		got = append(got, decoded.Row)
	}
	if !p.Ordered {
		slices.Sort(got)
		slices.Sort(want)
	}
	if slices.Equal(got, want) {
		return nil
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	return fmt.Errorf("got %d rows, want %d; from row %d on, got\n%q\nwant\n%q\njob:\n%s\nreference:\n%s",
		len(got), len(want), i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))], p.Document, p.Reference)
}

func (p *Pipeline) expected(ctx context.Context, db *duck.DB) (want []string, err error) {
	rows, err := db.QueryContext(ctx, p.Reference)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
	for rows.Next() {
		var row string
		if err := rows.Scan(&row); err != nil {
			return nil, err
		}
		want = append(want, row)
	}
	return want, nil
}
