package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/plan"
)

// pieceFormat is quick to write and read. A piece is read about once, so
// compressing it would cost more than it saves.
func (a *attempt) pieceFormat() string {
	return "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0, ROW_GROUP_SIZE " +
		strconv.Itoa(cmp.Or(a.program.sink.GroupRows, defaultGroupRows))
}

const defaultGroupRows = 16384

// store writes a part's rows as the task's block.
func (a *attempt) store(ctx context.Context, p part) (err error) {
	sink := a.program.sink
	a.result.Checkpoint = sink.Checkpoint
	if sink.Buckets > 1 {
		if dealt, err := a.dealInline(p); dealt || err != nil {
			return err
		}
		err = a.storeBuckets(ctx, p)
	} else {
		err = a.storeWhole(ctx, p)
	}
	for _, piece := range a.result.Pieces {
		info, statErr := os.Stat(piece.Path)
		if statErr != nil {
			return errors.Join(err, statErr)
		}
		a.result.Metrics.RowsOut += piece.Rows
		a.result.Metrics.BytesOut += info.Size()
	}
	if err != nil {
		return err
	}
	return a.inline()
}

func (a *attempt) storeWhole(ctx context.Context, p part) error {
	path := filepath.Join(a.task.Dir, "rows.parquet")
	var rows int64
	if source := p.source(); source.Kind == plan.Function && slices.Equal(source.Columns, a.program.sink.Columns) {
		counts, err := a.call(ctx, source, function.Output{Path: path})
		if rows = counts.Rows; err != nil {
			return err
		}
	} else {
		if err := os.MkdirAll(a.task.Dir, 0o700); err != nil {
			return err
		}
		var err error
		if rows, err = a.copyTo(ctx, p, a.program.sink.Columns, path); err != nil || rows == 0 {
			return errors.Join(err, remove(path))
		}
	}
	if rows > 0 {
		a.result.Pieces = []Piece{{Rows: rows, Path: path}}
	}
	return nil
}

// copyTo writes columns of a part to one piece.
func (a *attempt) copyTo(ctx context.Context, p part, columns []duck.Column, path string) (rows int64, err error) {
	err = a.execute(ctx, p, func(_ *duck.DB, query string) (err error) {
		if list := block.Encode(columns); list != block.List(p.Columns, nil) {
			query = "SELECT " + list + " FROM (" + query + ")"
		}
		rows, err = a.writePiece(ctx, query, path)
		return err
	})
	return rows, err
}

func (a *attempt) writePiece(ctx context.Context, query, path string) (rows int64, err error) {
	outcome, err := a.queryRows(ctx, "COPY ("+query+") TO "+duck.String(path)+" ("+a.pieceFormat()+", USE_TMP_FILE false)")
	if err != nil {
		return 0, err
	}
	if outcome.Next() {
		err = outcome.Scan(&rows)
	}
	return rows, errors.Join(err, outcome.Err(), outcome.Close())
}

// materialise gives pieces that hold a part's rows, with just its columns.
func (a *attempt) materialise(ctx context.Context, p part) ([]string, error) {
	if p.span.Len() == 1 && slices.Equal(p.source().Columns, p.Columns) {
		p = p.source()
	}
	if p.Kind == plan.Stored {
		return a.pieces(p)
	}
	if err := block.Check(p.Columns); err != nil {
		return nil, dag.Fatalf("%v", err)
	}
	path, err := a.keep(p, func(path string) (err error) {
		if p.Kind == plan.Function && p.span.Len() == 1 {
			_, err = a.call(ctx, p, function.Output{Path: path})
		} else {
			_, err = a.copyTo(ctx, p, p.Columns, path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return []string{path}, nil
}

var bucketColumn = duck.Ident(block.Reserved + "bucket")

func (a *attempt) storeBuckets(ctx context.Context, p part) error {
	sink := a.program.sink
	// Each task starts at another bucket, or short ones would all fill the first.
	bucket := cmp.Or(sink.Bucket, fmt.Sprintf("(row_number() OVER () + %d) %% %d", a.task.Partition+sink.Buckets-1, sink.Buckets))
	if err := os.MkdirAll(a.task.Dir, 0o700); err != nil {
		return err
	}
	var files []Piece
	err := a.execute(ctx, p, func(db *duck.DB, query string) (err error) {
		if err := db.ExpectPartitions(ctx, sink.Buckets); err != nil {
			return err
		}
		files, err = writtenFiles(ctx, db, fmt.Sprintf(
			`WITH written AS (COPY (SELECT %s, CAST(%s AS INTEGER) AS %s FROM (%s)) TO %s (%s, PARTITION_BY (%[3]s), `+
				`HIVE_FILE_PATTERN false, RETURN_STATS)) SELECT filename, "count", map_values(partition_keys)[1] FROM written`,
			block.Encode(sink.Columns), bucket, bucketColumn, query, duck.String(a.task.Dir), a.pieceFormat()))
		return err
	})
	if err == nil {
		a.result.Pieces, err = a.onePerBucket(ctx, files)
	}
	return err
}

// writtenFiles runs a partitioned COPY and gives its files: by bucket, and each
// bucket's in the order of their rows.
func writtenFiles(ctx context.Context, db *duck.DB, statement string) (files []Piece, err error) {
	rows, err := db.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
	for rows.Next() {
		var file Piece
		if err := rows.Scan(&file.Path, &file.Rows, &file.Bucket); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	slices.SortFunc(files, func(a, b Piece) int {
		return cmp.Or(a.Bucket-b.Bucket, len(a.Path)-len(b.Path), strings.Compare(a.Path, b.Path))
	})
	return files, nil
}

// onePerBucket joins the files of a bucket. DuckDB starts another when it has
// closed one to keep few open.
func (a *attempt) onePerBucket(ctx context.Context, files []Piece) (pieces []Piece, err error) {
	for len(files) > 0 {
		piece := files[0]
		var paths []string
		for ; len(files) > 0 && files[0].Bucket == piece.Bucket; files = files[1:] {
			paths = append(paths, files[0].Path)
		}
		if len(paths) > 1 {
			piece.Path = filepath.Join(a.task.Dir, fmt.Sprintf("joined_%d.parquet", piece.Bucket))
			piece.Rows, err = a.writePiece(ctx, "FROM "+block.Files(paths), piece.Path)
			for _, path := range paths {
				err = errors.Join(err, os.Remove(path))
			}
		}
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece)
	}
	return pieces, nil
}
