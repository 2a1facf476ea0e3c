package bus

import (
	"math/bits"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// encodeSparse writes a value without the fields of its structs that are zero. The
// library can do that too, but allocates for each field that it looks at, which
// took two thirds of all the time spent on a short task.
func encodeSparse(enc *msgpack.Encoder, v reflect.Value) error {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return enc.EncodeString(v.String())
	case v.CanInt():
		return enc.EncodeInt(v.Int())
	case v.CanUint():
		return enc.EncodeUint(v.Uint())
	case kind == reflect.Pointer && !v.IsNil():
		return encodeSparse(enc, v.Elem())
	case kind == reflect.Struct && v.Type() != timeType:
		return encodeFields(enc, v)
	case kind == reflect.Slice && !v.IsNil() && v.Type().Elem().Kind() != reflect.Uint8:
		err := enc.EncodeArrayLen(v.Len())
		for i := 0; err == nil && i < v.Len(); i++ {
			err = encodeSparse(enc, v.Index(i))
		}
		return err
	}
	return enc.EncodeValue(v)
}

var timeType = reflect.TypeFor[time.Time]()

func encodeFields(enc *msgpack.Encoder, v reflect.Value) error {
	names := fieldNames(v.Type())
	var present uint64
	for i, name := range names {
		if name != "" && !v.Field(i).IsZero() {
			present |= 1 << i
		}
	}
	err := enc.EncodeMapLen(bits.OnesCount64(present))
	for ; err == nil && present != 0; present &= present - 1 {
		i := bits.TrailingZeros64(present)
		if err = enc.EncodeString(names[i]); err == nil {
			err = encodeSparse(enc, v.Field(i))
		}
	}
	return err
}

var namesByType sync.Map

// fieldNames has an empty name for each field that is not exported, or is tagged "-".
func fieldNames(t reflect.Type) []string {
	if names, ok := namesByType.Load(t); ok {
		return names.([]string)
	}
	if t.NumField() > 64 {
		panic("bus: " + t.String() + " has more fields than a message may")
	}
	names := make([]string, t.NumField())
	for i := range names {
		if field := t.Field(i); (field.IsExported() || field.Anonymous) && field.Tag.Get("msgpack") != "-" {
			names[i] = field.Name
		}
	}
	namesByType.Store(t, names)
	return names
}
