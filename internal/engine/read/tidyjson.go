package read

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/dag"
)

// jsonEncoder copies the needed part of JSON records, under names that DuckDB
// can tell apart, and notices keys that the schema lacks.
type jsonEncoder struct {
	tokens
	scan  *Scan
	index int
	row   []byte
	// column is the one being copied.
	column *Field
}

func newJSONEncoder(s *Scan, index int) *jsonEncoder { return &jsonEncoder{scan: s, index: index} }

func (e *jsonEncoder) encode(row []byte, r *record) ([]byte, error) {
	row = strconv.AppendInt(append(row, `{"piece":`...), int64(e.index), 10)
	e.row = strconv.AppendInt(append(row, `,"line":`...), r.line(), 10)
	if e.scan.enveloped {
		e.row = appendEnvelope(e.row, "", r.message)
	}
	if e.scan.schema.Rejects {
		e.row, _ = jsontext.AppendQuote(append(e.row, `,"text":`...), r.text) // it is valid UTF-8
	}
	start := len(e.row)
	err := e.walk(r, func() { e.row = e.row[:start] }, func(key []byte) error {
		i, ok := e.scan.byKey[string(key)]
		if !ok {
			return e.unknown(key, e.scan.all)
		}
		e.column = &e.scan.content[i]
		e.row = append(strconv.AppendInt(append(e.row, `,"c`...), int64(i), 10), '"', ':')
		return e.value(e.column)
	})
	if _, failed := errors.AsType[*dag.Failure](err); err != nil && !failed {
		err = malformedJSON(err)
	}
	return append(e.row, '}', '\n'), err
}

func (e *jsonEncoder) unknown(key []byte, missed bool) error {
	if missed && !e.scan.schema.Exact {
		return contradicted("%s has the key %s, which the sample lacked", e.path(), excerpt(string(key)))
	}
	return e.SkipValue()
}

func (e *jsonEncoder) path() string { return e.scan.pieces[e.index].Path }

func (e *jsonEncoder) value(f *Field) error {
	kind := e.PeekKind()
	switch {
	case f.isStruct() && kind == '{':
		return e.object(f)
	case f.isList() && kind == '[':
		e.row = append(e.row, '[')
		err := e.each(']', func() error {
			e.separate('[')
			return e.value(&f.Fields[0])
		})
		e.row = append(e.row, ']')
		return err
	}
	value, err := e.readOriginal()
	switch {
	case err != nil:
		return err
	case f.Fields != nil && kind != 'n' && f.Declared:
		return &badRow{column: e.column.Name, cause: fmt.Sprintf("%s is not a valid %s", excerpt(string(value)), f.Type)}
	case f.Fields != nil && kind != 'n':
		return contradicted("%s: column %q is not always %s", e.path(), e.column.Name, e.column.Type)
	case kind == '{' || kind == '[':
		value = bytes.ReplaceAll(value, newline, []byte(" ")) // none can be in a string
	}
	e.row = append(e.row, value...)
	return nil
}

func (e *jsonEncoder) object(f *Field) error {
	e.row = append(e.row, '{')
	err := e.eachKey(func(key []byte) error {
		i := slices.IndexFunc(f.Fields, func(f Field) bool { return f.Key == string(key) })
		if i < 0 {
			return e.unknown(key, e.scan.wholeStruct(f))
		}
		e.separate('{')
		e.row, _ = jsontext.AppendQuote(e.row, f.Fields[i].Name) // it came from valid JSON
		e.row = append(e.row, ':')
		return e.value(&f.Fields[i])
	})
	e.row = append(e.row, '}')
	return err
}

func (e *jsonEncoder) separate(opening byte) {
	if e.row[len(e.row)-1] != opening {
		e.row = append(e.row, ',')
	}
}
