package function

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/internal/udf"
)

// decoder takes one value, however nested, from its leaf columns.
//
// In Parquet, a null or empty collection leaves one entry in each leaf below it,
// whose definition level says how deep the path was present; a repetition level
// says which enclosing collection an entry continues.
type decoder func(into reflect.Value)

func (r *parquetReader) decoder(t *udf.Type, node *parquet.Column, path string) (decoder, error) {
	first := len(r.columns)
	present, err := r.presentDecoder(t, node, path)
	if err != nil {
		return nil, err
	}
	leaves, level := r.columns[first:], node.MaxDefinitionLevel()
	nullable := t.Pointer || t.Kind == udf.Bytes || t.Kind == udf.List || t.Kind == udf.Map
	return func(into reflect.Value) {
		if leaves[0].peek().DefinitionLevel() >= level {
			present(target(into, t))
			return
		}
		skip(leaves)
		into.SetZero()
		if !nullable {
			r.fail(badValue("%q holds a null, which %s cannot: make the field a pointer, or filter such rows out", path, t.Go))
		}
	}, nil
}

func skip(leaves []*columnReader) {
	for _, leaf := range leaves {
		leaf.take()
	}
}

func (r *parquetReader) presentDecoder(t *udf.Type, node *parquet.Column, path string) (decoder, error) {
	switch {
	case t.Kind == udf.Struct:
		return r.structDecoder(t, node, path+".")
	case t.Kind == udf.List || t.Kind == udf.Map:
		return r.collectionDecoder(t, node, path)
	case !node.Leaf() || node.Type().Kind() != leafNode(t).Type().Kind():
		return nil, wrongType(t, path)
	}
	column := &columnReader{reader: r, index: node.Index(), batch: make([]parquet.Value, 0, batchSize)}
	r.columns = append(r.columns, column)
	return leafDecoder(t, column), nil
}

func wrongType(t *udf.Type, path string) error {
	return fmt.Errorf("column %q is not stored as %s", path, sqlType(t))
}

func (r *parquetReader) structDecoder(t *udf.Type, node *parquet.Column, prefix string) (decoder, error) {
	members := map[string]*parquet.Column{}
	for _, member := range node.Columns() {
		members[strings.ToLower(member.Name())] = member
	}
	decoders := make([]decoder, len(t.Fields))
	for i, f := range t.Fields {
		member := members[strings.ToLower(f.Name)]
		if member == nil {
			return nil, fmt.Errorf("column %q is missing", prefix+f.Name)
		}
		var err error
		if decoders[i], err = r.decoder(f.Type, member, prefix+f.Name); err != nil {
			return nil, err
		}
	}
	return func(into reflect.Value) {
		for i, decode := range decoders {
			decode(into.FieldByIndex(t.Fields[i].Index))
		}
	}, nil
}

func (r *parquetReader) collectionDecoder(t *udf.Type, node *parquet.Column, path string) (decoder, error) {
	if len(node.Columns()) != 1 || !node.Columns()[0].Repeated() {
		return nil, wrongType(t, path)
	}
	entries, first := node.Columns()[0], len(r.columns)
	addEntry, err := r.entryDecoder(t, entries.Columns(), path)
	if err != nil {
		return nil, err
	}
	leaves, empty := r.columns[first:], reflect.Value{}
	if t.Kind == udf.List {
		empty = reflect.MakeSlice(t.Go, 0, 0)
	}
	return func(into reflect.Value) {
		if t.Kind == udf.List {
			into.Set(empty)
		} else {
			into.Set(reflect.MakeMap(t.Go))
		}
		if leaves[0].peek().DefinitionLevel() < entries.MaxDefinitionLevel() {
			skip(leaves)
			return
		}
		for addEntry(into); leaves[0].peek().RepetitionLevel() == entries.MaxRepetitionLevel(); {
			addEntry(into)
		}
	}, nil
}

// entryDecoder adds one entry to a slice or map.
func (r *parquetReader) entryDecoder(t *udf.Type, parts []*parquet.Column, path string) (decoder, error) {
	if t.Kind == udf.List && len(parts) != 1 || t.Kind == udf.Map && len(parts) != 2 {
		return nil, wrongType(t, path)
	}
	decodeElem, err := r.decoder(t.Elem, parts[len(parts)-1], path+"[]")
	if err != nil {
		return nil, err
	}
	if t.Kind == udf.List {
		return func(list reflect.Value) {
			n := list.Len()
			list.Grow(1)
			list.SetLen(n + 1)
			decodeElem(list.Index(n))
		}, nil
	}
	decodeKey, err := r.decoder(t.Key, parts[0], path)
	key, elem := reflect.New(t.Go.Key()).Elem(), reflect.New(t.Go.Elem()).Elem()
	return func(entries reflect.Value) {
		decodeKey(key)
		decodeElem(elem)
		entries.SetMapIndex(key, elem)
	}, err
}

func leafDecoder(t *udf.Type, c *columnReader) decoder {
	narrow := t.Go.Size() < 8
	switch {
	case t.Kind == udf.Bool:
		return func(into reflect.Value) { into.SetBool(c.take().Boolean()) }
	case t.Kind == udf.Int && narrow:
		return func(into reflect.Value) { into.SetInt(int64(c.take().Int32())) }
	case t.Kind == udf.Int:
		return func(into reflect.Value) { into.SetInt(c.take().Int64()) }
	case t.Kind == udf.Uint && narrow:
		return func(into reflect.Value) { into.SetUint(uint64(c.take().Uint32())) }
	case t.Kind == udf.Uint:
		return func(into reflect.Value) { into.SetUint(c.take().Uint64()) }
	case t.Kind == udf.Float && narrow:
		return func(into reflect.Value) { into.SetFloat(float64(c.take().Float())) }
	case t.Kind == udf.Float:
		return func(into reflect.Value) { into.SetFloat(c.take().Double()) }
	case t.Kind == udf.String:
		return func(into reflect.Value) { into.SetString(string(c.take().ByteArray())) }
	case t.Kind == udf.Bytes:
		return func(into reflect.Value) { into.SetBytes(append([]byte{}, c.take().ByteArray()...)) }
	case t.Kind == udf.Date:
		return func(into reflect.Value) { *timeIn(into) = time.Unix(int64(c.take().Int32())*secondsPerDay, 0).UTC() }
	default:
		return func(into reflect.Value) { *timeIn(into) = time.UnixMicro(c.take().Int64()).UTC() }
	}
}

const secondsPerDay = 24 * 60 * 60

// timeIn reaches an addressable time without copying it to the heap.
func timeIn(value reflect.Value) *time.Time { return value.Addr().Interface().(*time.Time) }
