package function

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/internal/udf"
)

// A row group is held in memory, and ends at either limit. Its rows are as many
// as DuckDB's own have.
const (
	groupRows  = 122_880
	groupBytes = 32 << 20
	// batchBytes bounds the text that waits in batches.
	batchBytes = 1 << 20
	// valueBytes is counted for every value, beside its text.
	valueBytes = 8
)

// parquetWriter writes rows to an uncompressed file.
type parquetWriter struct {
	file   *os.File
	writer *parquet.GenericWriter[any]
	encode encoder
	// batches holds whole rows, by leaf column.
	batches      [][]parquet.Value
	batch, group struct{ rows, bytes int }
	err          error
}

func createParquet(path string, row *udf.Type) (*parquetWriter, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	w := &parquetWriter{file: file}
	w.writer = parquet.NewGenericWriter[any](file, parquet.NewSchema("row", nodeOf(row)),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain), parquet.DataPageStatistics(false))
	w.encode = w.structEncoder(row, "", levels{})
	return w, nil
}

func (w *parquetWriter) add(row reflect.Value) error {
	w.encode(row, 0)
	if w.batch.rows++; w.err == nil && (w.batch.rows == batchSize || w.batch.bytes >= batchBytes) {
		w.err = w.flush()
	}
	return w.err
}

func (w *parquetWriter) fail(err error) { w.err = cmp.Or(w.err, err) }

func (w *parquetWriter) flush() error {
	for i, column := range w.writer.ColumnWriters() {
		if _, err := column.WriteRowValues(w.batches[i]); err != nil {
			return err
		}
		w.batches[i] = w.batches[i][:0]
	}
	w.group.rows += w.batch.rows
	w.group.bytes += w.batch.bytes
	w.batch.rows, w.batch.bytes = 0, 0
	if w.group.rows < groupRows && w.group.bytes < groupBytes {
		return nil
	}
	w.group.rows, w.group.bytes = 0, 0
	return w.writer.Flush()
}

func (w *parquetWriter) finish() (int64, error) {
	if err := w.flush(); err != nil {
		return 0, err
	}
	if err := w.writer.Close(); err != nil {
		return 0, err
	}
	info, err := w.file.Stat()
	if err := errors.Join(err, w.file.Close()); err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (w *parquetWriter) abandon() {
	_ = w.file.Close()           // The task has an error already.
	_ = os.Remove(w.file.Name()) // So has it here.
}

// nodeOf gives the Parquet type that DuckDB reads as sqlType(t). Only pointers
// are optional.
func nodeOf(t *udf.Type) parquet.Node {
	var node parquet.Node
	switch t.Kind {
	case udf.List:
		node = parquet.List(nodeOf(t.Elem))
	case udf.Map:
		node = parquet.Map(nodeOf(t.Key), nodeOf(t.Elem))
	case udf.Struct:
		node = groupOf(t.Fields)
	default:
		node = leafNode(t)
	}
	if t.Pointer {
		return parquet.Optional(node)
	}
	return node
}

func leafNode(t *udf.Type) parquet.Node {
	switch {
	case t.Kind == udf.Bool:
		return parquet.Leaf(parquet.BooleanType)
	case t.Kind == udf.Int:
		return parquet.Int(t.Go.Bits())
	case t.Kind == udf.Uint:
		return parquet.Uint(t.Go.Bits())
	case t.Kind == udf.Float && t.Go.Bits() == 32:
		return parquet.Leaf(parquet.FloatType)
	case t.Kind == udf.Float:
		return parquet.Leaf(parquet.DoubleType)
	case t.Kind == udf.String:
		return parquet.String()
	case t.Kind == udf.Bytes:
		return parquet.Leaf(parquet.ByteArrayType)
	case t.Kind == udf.Date:
		return parquet.Date()
	default:
		return parquet.TimestampAdjusted(parquet.Microsecond, false)
	}
}

// orderedGroup keeps a struct's order of fields, which parquet.Group sorts.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func groupOf(fields []udf.Field) parquet.Node {
	group, position := parquet.Group{}, map[string]int{}
	for i, f := range fields {
		group[f.Name], position[f.Name] = nodeOf(f.Type), i
	}
	ordered := group.Fields()
	slices.SortFunc(ordered, func(a, b parquet.Field) int { return position[a.Name()] - position[b.Name()] })
	return orderedGroup{group, ordered}
}
