package read

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/dag"
)

// eachElement gives the elements of a file's top-level arrays, and any values
// that stand outside arrays.
func (s *source) eachElement(use func(*record) error) error {
	var unread bytes.Buffer // what the decoder has taken in beyond offset
	var offset, lines int64
	advance := func(to int64) {
		lines += int64(bytes.Count(unread.Next(int(max(to-offset, 0))), newline))
		offset = to
	}
	in := transform.NewReader(io.TeeReader(s.in, limitedBuffer{&unread}), new(standardJSON))
	decoder := jsontext.NewDecoder(in, jsontext.AllowDuplicateNames(true))
	for {
		var value jsontext.Value
		var err error
		if kind := decoder.PeekKind(); kind == '[' && decoder.StackDepth() == 0 || kind == ']' {
			_, err = decoder.ReadToken()
		} else {
			value, err = decoder.ReadValue()
		}
		syntax, malformed := errors.AsType[*jsontext.SyntacticError](err)
		switch {
		case errors.Is(err, errTooLong):
			return dag.Fatalf("%s, line %d: a JSON value is longer than the limit of 128 MiB", s.piece.Path, lines+1)
		case malformed:
			advance(syntax.ByteOffset)
			return malformedJSON(err).at(s.piece.Path, lines+1)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return s.damaged(err)
		}
		advance(decoder.InputOffset() - int64(len(value)))
		if value != nil {
			if err := use(&record{start: Mark{offset, lines}, text: unread.Bytes()[:len(value)]}); err != nil {
				return err
			}
		}
	}
}

type limitedBuffer struct{ *bytes.Buffer }

func (b limitedBuffer) Write(p []byte) (int, error) {
	if b.Len() > 2*maxRecord {
		return 0, errTooLong
	}
	return b.Buffer.Write(p)
}

func malformedJSON(err error) *badRow {
	if bad, ok := errors.AsType[*badRow](err); ok {
		return bad
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return &badRow{cause: "the key " + excerpt(syntax.JSONPointer.LastToken()) + " appears twice in one object"}
		}
		err = syntax.Err
	}
	if strings.Contains(err.Error(), "invalid UTF-8") {
		return notUTF8
	}
	return &badRow{cause: "malformed JSON: " + err.Error()}
}

// tokens walks over one JSON record at a time.
type tokens struct {
	jsontext.Decoder
	text     bytes.Buffer
	original []byte
}

// walk calls visit for each key of a record, to read its value. Null has no keys.
// Few records need standardJSON, so walk tries without, and else calls rewind.
func (t *tokens) walk(r *record, rewind func(), visit func(key []byte) error) error {
	err := t.walkText(r, r.text, visit)
	if _, malformed := errors.AsType[*jsontext.SyntacticError](err); malformed {
		rewind()
		return t.walkText(r, standardized(r.text), visit)
	}
	return err
}

// readOriginal reads a value, and gives it as the record spells it.
func (t *tokens) readOriginal() ([]byte, error) {
	value, err := t.ReadValue()
	end := int(t.InputOffset())
	return t.original[end-len(value) : end], err
}

func (t *tokens) walkText(r *record, text []byte, visit func(key []byte) error) error {
	t.text, t.original = *bytes.NewBuffer(text), r.text
	t.Reset(&t.text)
	var err error
	if kind := t.PeekKind(); kind == '{' {
		err = t.eachKey(visit)
	} else if err = t.SkipValue(); err == nil && kind != 'n' {
		err = &badRow{cause: "a row must be a JSON object, not " + excerpt(string(r.text))}
	}
	if err == nil && len(bytes.TrimSpace(r.text[t.InputOffset():])) > 0 {
		err = &badRow{cause: "malformed JSON: the line goes on after its object"}
	}
	return err
}

func (t *tokens) eachKey(visit func(key []byte) error) error {
	return t.each('}', func() error {
		key, err := t.ReadValue()
		if err != nil {
			return err
		}
		return visit(unquote(key))
	})
}

// each reads an opening bracket, calls visit until end comes, and reads that.
func (t *tokens) each(end jsontext.Kind, visit func() error) error {
	if _, err := t.ReadToken(); err != nil {
		return err
	}
	for t.PeekKind() != end {
		if err := visit(); err != nil {
			return err
		}
	}
	_, err := t.ReadToken()
	return err
}

// unquote takes a string that the decoder has checked.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

// jsonSurveyor adds JSON records to findings.
type jsonSurveyor struct {
	*surveyor
	tokens
	path    string
	current *record
}

func (j *jsonSurveyor) record(r *record) *badRow {
	// A row that will be rejected must leave no trace.
	if j.schema.Rejects {
		if err := j.walk(r, func() {}, func([]byte) error { return j.SkipValue() }); err != nil {
			return malformedJSON(err)
		}
	}
	j.current, j.Row.Keyed = r, true
	err := j.walk(r, func() {}, func(key []byte) error {
		shape := keyOf(&j.Row, key)
		return j.value(shape, j.schema.declares(shape.Name))
	})
	if err != nil {
		return malformedJSON(err)
	}
	return nil
}

func keyOf(object *Shape, key []byte) *Shape {
	if shape := object.index[string(key)]; shape != nil {
		return shape
	}
	return object.field(string(key), false)
}

func (j *jsonSurveyor) value(shape *Shape, declared bool) error {
	kind := j.PeekKind()
	shape.Traits |= when(kind == '{', sawObject) | when(kind == '[', sawList) | when(kind == 't' || kind == 'f', sawBool)
	switch {
	case j.StackDepth() > maxDepth && (kind == '{' || kind == '['):
		shape.Crowded = true
		return j.SkipValue()
	case kind == '[':
		element := shape.element()
		return j.each(']', func() error { return j.value(element, declared) })
	case kind == '{':
		return j.eachKey(func(key []byte) error {
			if shape.Crowded = shape.Crowded || len(shape.Fields) > maxKeys; shape.Crowded {
				return j.SkipValue()
			}
			return j.value(keyOf(shape, key), declared)
		})
	}
	value, err := j.readOriginal()
	switch {
	case err != nil:
		return err
	case kind == '0' && bytes.ContainsAny(value, ".eE"):
		shape.Traits |= sawNumber | sawFraction
	case kind == '0':
		shape.Traits |= numberTraits(string(value))
	case kind == '"' && (declared || !shape.has(sawText)):
		if shape.addString(string(unquote(value)), j.dates); shape.unplaced() {
			shape.Place = place(j.path, j.current)
		}
	}
	return nil
}
