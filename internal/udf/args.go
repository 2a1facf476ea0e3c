package udf

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

func argNames(t reflect.Type) ([]string, error) {
	fields, err := namedFields(t)
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names, err
}

// SplitArgs takes a JSON object apart, and refuses keys that are not in names.
func SplitArgs(object []byte, names []string) (map[string]json.RawMessage, error) {
	if len(object) == 0 {
		return nil, nil
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(object, &values); err != nil {
		return nil, fmt.Errorf("args: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case len(names) == 0:
			return nil, fmt.Errorf("unknown argument %q: it takes none", key)
		case !slices.Contains(names, key):
			return nil, fmt.Errorf("unknown argument %q: it takes %s", key, strings.Join(names, ", "))
		}
	}
	return values, nil
}

// DecodeArgs fills a struct from a JSON object, or from nothing. Each task gets
// its own copy, so that it may change it. Errors are permanent.
func DecodeArgs[A any](object []byte) (A, error) {
	if len(object) == 0 {
		var zero A
		return zero, nil
	}
	args := new(A)
	if err := fillArgs(reflect.ValueOf(args).Elem(), object); err != nil {
		return *args, PermanentError{err}
	}
	return *args, nil
}

func fillArgs(args reflect.Value, object []byte) error {
	fields, err := namedFields(args.Type())
	if err != nil {
		return err
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	values, err := SplitArgs(object, names)
	if err != nil {
		return err
	}
	for _, f := range fields {
		if value, ok := values[f.Name]; ok {
			if err := decodeArg(args.FieldByIndex(f.Index), value); err != nil {
				return fmt.Errorf("argument %q cannot be %s: %w", f.Name, value, err)
			}
		}
	}
	return nil
}

// decodeArg lets the field's type decide what a scalar is, since YAML and
// parameters blur the line between 42 and "42".
func decodeArg(field reflect.Value, value []byte) error {
	if string(value) == "null" {
		return nil
	}
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		return decodeArg(field.Elem(), value)
	}
	text := string(value)
	quoted := json.Unmarshal(value, &text) == nil
	switch target := field.Addr().Interface().(type) {
	case *time.Duration:
		duration, err := time.ParseDuration(text)
		*target = duration
		return err
	case *time.Time:
		if day, err := time.Parse(time.DateOnly, text); err == nil {
			*target = day
			return nil
		}
	case json.Unmarshaler, encoding.TextUnmarshaler:
	default:
		if field.Kind() == reflect.String && (quoted || !bytes.ContainsAny(value, "[{")) {
			field.SetString(text)
			return nil
		}
		if field.Kind() == reflect.Bool || field.CanInt() || field.CanUint() || field.CanFloat() {
			return json.Unmarshal([]byte(text), target)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.DisallowUnknownFields()
	return decoder.Decode(field.Addr().Interface())
}
