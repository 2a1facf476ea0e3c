package udf

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
)

// EncodeKey gives a partition's key as JSON. Errors are permanent.
func EncodeKey[K any](key K) ([]byte, error) {
	data, err := json.Marshal(&key)
	if err != nil {
		return nil, PermanentError{fmt.Errorf("partition key: %w", err)}
	}
	return data, nil
}

// DecodeKey reverses EncodeKey.
func DecodeKey[K any](data []byte) (key K, err error) {
	if err := json.Unmarshal(data, &key); err != nil {
		return key, PermanentError{fmt.Errorf("partition key: %w", err)}
	}
	return key, nil
}

// checkKey refuses a type with fields that JSON would drop without a word, which
// would make every task read the same partition.
func checkKey(t reflect.Type, seen map[reflect.Type]bool) error {
	switch reflect.New(t).Interface().(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return nil
	}
	if seen[t] {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkKey(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return fmt.Errorf("field %s of %s is not exported", f.Name, t)
			}
			if err := checkKey(f.Type, seen); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}
