package engine

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/plan"
)

// A tiny block rides in its task's completion, and then in its readers' launches.
// It costs no file and no fetch, and is not lost with its worker. The limit for a
// whole stage bounds what the scheduler holds.
const maxInlineBlock, maxInlineStage = 4 << 10, 32 << 10

// fitsInline reports whether the task's block, at this size, is to be inline.
func (a *attempt) fitsInline(size int64) bool {
	sink := a.program.sink
	return !sink.Checkpoint && !sink.Cached && size <= int64(min(maxInlineBlock, maxInlineStage/a.program.root.Partitions))
}

// inline takes a tiny block's pieces off the disk.
func (a *attempt) inline() error {
	if !a.fitsInline(a.result.Metrics.BytesOut) {
		return nil
	}
	for i := range a.result.Pieces {
		piece := &a.result.Pieces[i]
		data, err := os.ReadFile(piece.Path)
		if err := errors.Join(err, os.Remove(piece.Path)); err != nil {
			return err
		}
		piece.Path, piece.Inline = "", string(data)
	}
	return nil
}

// file gives an input's path, writing one that came inline to the scratch folder.
// Those files are overwritten by later tasks, which is far cheaper than making new ones.
func (a *attempt) file(in *Input) (string, error) {
	if in.Path != "" {
		return in.Path, nil
	}
	if err := a.makeScratch(); err != nil {
		return "", err
	}
	a.inlined++
	path := filepath.Join(a.options.Scratch, "inline-"+strconv.Itoa(a.inlined)+".parquet")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(in.Inline)
	if err := errors.Join(err, file.Truncate(int64(len(in.Inline))), file.Close()); err != nil {
		return "", err
	}
	in.Path = path
	return path, nil
}

// copiedExactly lists the types that parquet-go passes from one piece to another unchanged.
var copiedExactly = []string{"BOOLEAN", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "VARCHAR", "BLOB", "DATE", "TIMESTAMP"}

// dealInline deals the rows of inline pieces to the buckets in turn, and reports
// whether it could. Rows that no SQL touches need no statement, whose fixed cost is
// many times that of so few rows.
func (a *attempt) dealInline(p part) (dealt bool, err error) {
	sink, source := a.program.sink, p.source()
	if sink.Bucket != "" || source.Kind != plan.Stored || !slices.Equal(source.Columns, sink.Columns) ||
		slices.ContainsFunc(sink.Columns, func(c dag.Column) bool { return !slices.Contains(copiedExactly, c.Type) }) {
		return false, nil
	}
	inputs := a.inputs(source)
	if slices.ContainsFunc(inputs, func(in *Input) bool { return in.Inline == "" }) {
		return false, nil
	}
	var schema *parquet.Schema
	buckets, turn := map[int][]parquet.Row{}, a.task.Partition
	for _, in := range inputs {
		var rows []parquet.Row
		if schema, rows, err = readInline(in.Inline); err != nil || len(schema.Fields()) > max(len(sink.Columns), 1) {
			return false, err
		}
		for _, row := range rows {
			buckets[turn%sink.Buckets] = append(buckets[turn%sink.Buckets], row)
			turn++
		}
	}
	var pieces []Piece
	var size int64
	for _, bucket := range slices.Sorted(maps.Keys(buckets)) {
		data, err := writeInline(schema, buckets[bucket])
		if size += int64(len(data)); err != nil || !a.fitsInline(size) {
			return false, err
		}
		pieces = append(pieces, Piece{Bucket: bucket, Rows: int64(len(buckets[bucket])), Inline: data})
	}
	a.result.Pieces, a.result.Metrics.RowsOut, a.result.Metrics.BytesOut = pieces, int64(turn-a.task.Partition), size
	return true, nil
}

func readInline(data string) (*parquet.Schema, []parquet.Row, error) {
	file, err := parquet.OpenFile(strings.NewReader(data), int64(len(data)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, nil, err
	}
	var rows []parquet.Row
	for _, group := range file.RowGroups() {
		reader := group.Rows()
		batch := make([]parquet.Row, group.NumRows())
		for len(batch) > 0 && err == nil {
			var n int
			n, err = reader.ReadRows(batch)
			for _, row := range batch[:n] {
				rows = append(rows, row.Clone())
			}
			batch = batch[n:]
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		if err := errors.Join(err, reader.Close()); err != nil {
			return nil, nil, err
		}
	}
	return file.Schema(), rows, nil
}

func writeInline(schema *parquet.Schema, rows []parquet.Row) (string, error) {
	var data bytes.Buffer
	writer := parquet.NewWriter(&data, schema, parquet.PageBufferSize(maxInlineBlock), parquet.WriteBufferSize(0), parquet.CreatedBy("", "", ""))
	_, err := writer.WriteRows(rows)
	err = errors.Join(err, writer.Close())
	return data.String(), err
}
