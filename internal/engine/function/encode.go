package function

import (
	"bytes"
	"cmp"
	"math"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/internal/udf"
)

// encoder is the reverse of a decoder. repetition is the level of the first
// entry that the value adds to each of its leaves.
type encoder func(value reflect.Value, repetition int)

// levels counts the optional or repeated, and the repeated, nodes above a value.
type levels struct {
	definition, repetition int
}

func (w *parquetWriter) encoder(t *udf.Type, path string, at levels) encoder {
	if !t.Pointer {
		return w.presentEncoder(t, path, at)
	}
	first := len(w.batches)
	present := w.presentEncoder(t, path, levels{at.definition + 1, at.repetition})
	absent := w.absence(first, at)
	return func(value reflect.Value, repetition int) {
		if value.IsNil() {
			absent(repetition)
		} else {
			present(value.Elem(), repetition)
		}
	}
}

// absence marks a null or an empty collection in the leaves added since first.
func (w *parquetWriter) absence(first int, at levels) func(repetition int) {
	end := len(w.batches)
	return func(repetition int) {
		for column := first; column < end; column++ {
			*w.next(column) = parquet.NullValue().Level(repetition, at.definition, column)
		}
	}
}

// next gives the place for a leaf's next value.
func (w *parquetWriter) next(column int) *parquet.Value {
	batch := &w.batches[column]
	*batch = append(*batch, parquet.Value{})
	w.batch.bytes += valueBytes
	return &(*batch)[len(*batch)-1]
}

func (w *parquetWriter) presentEncoder(t *udf.Type, path string, at levels) encoder {
	switch t.Kind {
	case udf.Struct:
		return w.structEncoder(t, path+".", at)
	case udf.List, udf.Map:
		return w.collectionEncoder(t, path, at)
	default:
	}
	column, convert := len(w.batches), w.leafConverter(t, path)
	w.batches = append(w.batches, nil)
	return func(value reflect.Value, repetition int) {
		leaf := w.next(column)
		if convert(value, leaf); at.definition > 0 {
			*leaf = leaf.Level(repetition, at.definition, column)
		}
	}
}

func (w *parquetWriter) structEncoder(t *udf.Type, prefix string, at levels) encoder {
	encoders := make([]encoder, len(t.Fields))
	for i, f := range t.Fields {
		encoders[i] = w.encoder(f.Type, prefix+f.Name, at)
	}
	return func(value reflect.Value, repetition int) {
		for i, encode := range encoders {
			encode(value.FieldByIndex(t.Fields[i].Index), repetition)
		}
	}
}

func (w *parquetWriter) collectionEncoder(t *udf.Type, path string, at levels) encoder {
	first, inside := len(w.batches), levels{at.definition + 1, at.repetition + 1}
	var encodeKey encoder
	if t.Kind == udf.Map {
		encodeKey = w.encoder(t.Key, path, inside)
	}
	encodeElem, empty := w.encoder(t.Elem, path+"[]", inside), w.absence(first, at)
	return func(value reflect.Value, repetition int) {
		switch {
		case value.Len() == 0:
			empty(repetition)
		case t.Kind == udf.List:
			for i := range value.Len() {
				encodeElem(value.Index(i), repetition)
				repetition = inside.repetition
			}
		default:
			for _, key := range sortedKeys(value) {
				encodeKey(key, repetition)
				encodeElem(value.MapIndex(key), repetition)
				repetition = inside.repetition
			}
		}
	}
}

// sortedKeys makes a rerun give the same rows.
func sortedKeys(entries reflect.Value) []reflect.Value {
	keys := entries.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int {
		switch {
		case a.CanInt():
			return cmp.Compare(a.Int(), b.Int())
		case a.CanUint():
			return cmp.Compare(a.Uint(), b.Uint())
		}
		return cmp.Compare(a.String(), b.String())
	})
	return keys
}

// leafConverter fills a value in place: to return one by copy takes several times as long.
func (w *parquetWriter) leafConverter(t *udf.Type, path string) func(reflect.Value, *parquet.Value) {
	narrow := t.Go.Size() < 8
	switch {
	case t.Kind == udf.Bool:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.BooleanValue(v.Bool()) }
	case t.Kind == udf.Int && narrow:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.Int32Value(int32(v.Int())) }
	case t.Kind == udf.Int:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.Int64Value(v.Int()) }
	case t.Kind == udf.Uint && narrow:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.Int32Value(int32(v.Uint())) }
	case t.Kind == udf.Uint:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.Int64Value(int64(v.Uint())) }
	case t.Kind == udf.Float && narrow:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.FloatValue(float32(v.Float())) }
	case t.Kind == udf.Float:
		return func(v reflect.Value, into *parquet.Value) { *into = parquet.DoubleValue(v.Float()) }
	case t.Kind == udf.String:
		return func(v reflect.Value, into *parquet.Value) {
			text := v.String()
			if err := checkText(text, path); err != nil {
				w.fail(err)
			}
			w.batch.bytes += len(text)
			// Strings never change, and the writer only reads these bytes.
			*into = parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(text), len(text)))
		}
	case t.Kind == udf.Bytes:
		return func(v reflect.Value, into *parquet.Value) {
			w.batch.bytes += v.Len()
			*into = parquet.ByteArrayValue(bytes.Clone(v.Bytes()))
		}
	default:
		return func(v reflect.Value, into *parquet.Value) { *into = w.timeValue(timeOf(v), t.Kind, path) }
	}
}

func (w *parquetWriter) timeValue(t time.Time, kind udf.Kind, path string) parquet.Value {
	if kind == udf.Date {
		year, month, day := t.Date()
		days := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
		if days != int64(int32(days)) {
			w.fail(badValue("%q: %v is beyond the range of a DATE", path, t))
		}
		return parquet.Int32Value(int32(days))
	}
	if t.Before(earliest) || t.After(latest) {
		w.fail(badValue("%q: %v is beyond the range of a TIMESTAMP", path, t))
	}
	return parquet.Int64Value(t.UnixMicro())
}

var earliest, latest = time.UnixMicro(-math.MaxInt64), time.UnixMicro(math.MaxInt64)

func timeOf(value reflect.Value) time.Time {
	t, _ := reflect.TypeAssert[time.Time](value)
	return t
}

func checkText(text, path string) error {
	if utf8.ValidString(text) {
		return nil
	}
	return badValue("%q: %.60q is not UTF-8: use a []byte field for raw bytes", path, text)
}
