package udf

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Kind is a family of column types.
type Kind uint8

// The kinds. Int, Uint and Float take their width from the Go type.
const (
	Bool Kind = iota
	Int
	Uint
	Float
	String
	Bytes
	Timestamp
	Date
	List
	Map
	Struct
)

// Type is a Go type seen as a column type.
type Type struct {
	Kind Kind
	// Go is the type, less the pointer if Pointer is set.
	Go      reflect.Type
	Pointer bool
	// Elem is set for List and Map, Key for Map, and Fields for Struct.
	Key, Elem *Type
	Fields    []Field
}

// Field is a column, or a member of a struct.
type Field struct {
	Name string
	// Index is as for reflect.Value.FieldByIndex.
	Index []int
	Type  *Type

	goField reflect.StructField
	date    bool
}

var timeType = reflect.TypeFor[time.Time]()

func rowType(t reflect.Type) (*Type, error) { return structType(t, nil) }

// structType derives a struct's type. outer lists the structs around it.
func structType(t reflect.Type, outer []reflect.Type) (*Type, error) {
	if slices.Contains(outer, t) {
		return nil, fmt.Errorf("%s contains itself", t)
	}
	fields, err := namedFields(t)
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 && (t.NumField() > 0 || len(outer) > 0) {
		return nil, fmt.Errorf("%s has no exported field", t)
	}
	for i, f := range fields {
		if fields[i].Type, err = columnType(f.goField.Type, f.date, append(outer, t)); err != nil {
			return nil, fmt.Errorf("field %s: %w", f.goField.Name, err)
		}
	}
	return &Type{Kind: Struct, Go: t, Fields: fields}, nil
}

func columnType(t reflect.Type, date bool, outer []reflect.Type) (*Type, error) {
	pointer := t.Kind() == reflect.Pointer
	if pointer {
		t = t.Elem()
	}
	column, err := valueType(t, date, outer)
	if err != nil {
		return nil, err
	}
	column.Pointer = pointer
	return column, nil
}

func valueType(t reflect.Type, date bool, outer []reflect.Type) (*Type, error) {
	zero, column := reflect.Zero(t), &Type{Go: t}
	switch {
	case t == timeType && date:
		column.Kind = Date
	case t == timeType:
		column.Kind = Timestamp
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		column.Kind = Bytes
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return collectionType(t, date, outer)
	case date:
		return nil, fmt.Errorf("the option date needs a time.Time, not %s", t)
	case t.Kind() == reflect.Struct:
		return structType(t, outer)
	case t.Kind() == reflect.Bool:
		column.Kind = Bool
	case t.Kind() == reflect.String:
		column.Kind = String
	case zero.CanInt():
		column.Kind = Int
	case zero.CanUint():
		column.Kind = Uint
	case zero.CanFloat():
		column.Kind = Float
	default:
		return nil, fmt.Errorf("%s has no column type", t)
	}
	return column, nil
}

func collectionType(t reflect.Type, date bool, outer []reflect.Type) (*Type, error) {
	if slices.Contains(outer, t) {
		return nil, fmt.Errorf("%s contains itself", t)
	}
	elem, err := columnType(t.Elem(), date, append(outer, t))
	if err != nil {
		return nil, err
	}
	if t.Kind() == reflect.Slice {
		return &Type{Kind: List, Go: t, Elem: elem}, nil
	}
	key, err := valueType(t.Key(), false, outer)
	if err != nil || key.Kind != String && key.Kind != Int && key.Kind != Uint {
		return nil, fmt.Errorf("the keys of %s are neither strings nor integers", t)
	}
	return &Type{Kind: Map, Go: t, Key: key, Elem: elem}, nil
}

// namedFields lists the exported fields of a struct and of those it embeds,
// without their Type.
func namedFields(t reflect.Type) ([]Field, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct", t)
	}
	var fields []Field
	for f := range t.Fields() {
		more, err := fieldsOf(f)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		for _, next := range more {
			if slices.ContainsFunc(fields, func(old Field) bool { return strings.EqualFold(old.Name, next.Name) }) {
				return nil, fmt.Errorf("%s has two fields named %q", t, next.Name)
			}
			fields = append(fields, next)
		}
	}
	return fields, nil
}

func fieldsOf(f reflect.StructField) ([]Field, error) {
	name, option, _ := strings.Cut(f.Tag.Get("sluice"), ",")
	if name == "" {
		name, _, _ = strings.Cut(f.Tag.Get("json"), ",")
	}
	switch {
	case option != "" && option != "date":
		return nil, fmt.Errorf("unknown tag option %q", option)
	case name == "-":
		return nil, nil
	case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct && f.Type != timeType:
		inner, err := namedFields(f.Type)
		for i := range inner {
			inner[i].Index = slices.Concat(f.Index, inner[i].Index)
		}
		return inner, err
	case !f.IsExported():
		return nil, nil
	case name == "":
		name = snakeCase(f.Name)
	}
	return []Field{{Name: name, Index: f.Index, goField: f, date: option == "date"}}, nil
}

// snakeCase gives http_status for HTTPStatus, and user_ids for UserIDs.
func snakeCase(name string) string {
	var b strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			rest := runes[i+1:]
			plural := len(rest) > 0 && rest[0] == 's' && (len(rest) == 1 || !unicode.IsLower(rest[1]))
			if !unicode.IsUpper(runes[i-1]) || len(rest) > 0 && unicode.IsLower(rest[0]) && !plural {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}
