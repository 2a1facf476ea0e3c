package read

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// A range of a stream is read as one file, whose size is an estimate: each
// sequence takes Spacing bytes of it, and a record's line is its sequence.

var (
	messageFields = []Field{
		{Name: "subject", Type: varchar, Origin: fromMessage}, {Name: "seq", Type: bigint, Origin: fromMessage},
		{Name: "time", Type: "TIMESTAMP", Origin: fromMessage},
	}
	// messageValues is the SQL of each, over a branch.
	messageValues = map[string]string{"subject": "subject", "seq": "line", "time": "make_timestamp(micros)"}

	binaryMessage = &badRow{cause: "the message is not UTF-8 text"}
)

// ListMessages is List for a step that reads a range of a stream.
func ListMessages(ctx context.Context, env Env, spec *job.Read, messages remote.Range, exact bool) (*Table, error) {
	t := &Table{SplitSize: spec.SplitSize}
	step := *spec
	step.Format = cmp.Or(spec.Format, job.Text)
	var err error
	if t.Schema.Options, err = newOptions(ctx, env.DB, &step, nil); err != nil {
		return nil, err
	}
	t.Schema.Messages, t.Schema.Marked = true, exact || spec.Rejects != ""
	sampled := messages
	if messages.From == messages.To {
		// No rows still have the columns of the latest message.
		sampled.From, sampled.To = messages.Latest, messages.Latest+min(messages.Latest, 1)
	}
	t.Files = []File{messageFile(sampled)}
	if err = t.nameValues(ctx, env); err == nil {
		err = t.sample(ctx, env)
	}
	if t.Files[0] = messageFile(messages); messages.From == messages.To {
		t.Files, err = nil, nil
	} else {
		t.Bytes = t.Files[0].Stamp.Size
	}
	if t.Rows = int64(messages.To - messages.From); err != nil {
		return nil, err
	}
	return t, t.Schema.resolve(t.Sample, t.Files)
}

func messageFile(r remote.Range) File {
	return File{Path: r.Location().String(), Stamp: Stamp{Size: int64(r.To-r.From) * r.Spacing}, Messages: &r}
}

// nameValues fixes the layout of delimited messages: that of the first one's
// header if they have one, and else the declared columns in order.
func (t *Table) nameValues(ctx context.Context, env Env) error {
	schema, file := &t.Schema, &t.Files[0]
	if !delimited(schema.Format) {
		return nil
	}
	ref := Reference{Path: file.Path, Delimiter: cmp.Or(schema.Delimiter, usualDelimiter(schema.Format))}
	for _, c := range schema.Declared {
		ref.Names = append(ref.Names, c.Name)
	}
	ref.Header = strings.Join(ref.Names, ref.Delimiter)
	if schema.Reference = ref; !schema.Header {
		return nil
	}
	err := env.Remote.Read(ctx, *file.Messages, func(m *remote.Message) error {
		l, err := detectDelimited(schema, file, m.Data)
		if err != nil || l.names == nil {
			return err
		}
		schema.Reference = Reference{Path: file.Path, Delimiter: l.delimiter, Header: l.header, Names: l.names, Padded: l.padded}
		return errSampled
	})
	if errors.Is(err, errSampled) {
		return nil
	}
	return err
}

// messageSource opens a piece of a stream.
func messageSource(ctx context.Context, env Env, schema *Schema, piece *Piece) *source {
	r, ref := *piece.Messages, &schema.Reference
	r.From, r.To = r.From+uint64(divideUp(piece.Start, r.Spacing)), r.From+uint64(divideUp(piece.End, r.Spacing))
	return &source{
		piece: piece, schema: schema, proven: true,
		layout:   layout{delimiter: ref.Delimiter, names: ref.Names, header: ref.Header, padded: ref.Padded},
		messages: func(use func(*remote.Message) error) error { return env.Remote.Read(ctx, r, use) },
	}
}

// eachMessage gives a record for each message of text, and for each row in others.
func (s *source) eachMessage(use func(*record) error) error {
	var message *remote.Message
	emit := func(r *record) error {
		r.start, r.message = Mark{Lines: int64(message.Seq) - 1}, message
		return use(r)
	}
	var whole record
	var payload bytes.Reader
	rows := framer{in: bufio.NewReader(&payload), delimiter: []byte(s.delimiter)}
	return s.messages(func(m *remote.Message) error {
		message, whole = m, record{text: m.Data}
		switch {
		case !utf8.Valid(m.Data):
			whole.bad = binaryMessage
		case s.schema.Format == job.Text:
			if line, ended := bytes.CutSuffix(m.Data, newline); ended {
				whole.text = bytes.TrimSuffix(line, []byte("\r"))
			}
		case delimited(s.schema.Format):
			payload.Reset(bytes.TrimPrefix(m.Data, byteOrderMark))
			rows.in.Reset(&payload)
			return s.eachRow(&rows, emit)
		default:
			if whole.text = bytes.TrimSpace(bytes.TrimPrefix(m.Data, byteOrderMark)); !isOneObject(whole.text) {
				return eachValue(&whole, emit)
			}
		}
		return emit(&whole)
	})
}

func (s *source) eachRow(rows *framer, use func(*record) error) error {
	for headed := !s.schema.Header; ; {
		r, err := rows.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case s.decoration(r.text) || string(r.text) == s.header && !headed:
			headed = headed || string(r.text) == s.header
			continue
		case !headed:
			r.bad = &badRow{cause: "the message does not start with the header " + excerpt(s.header)}
		case r.bad == nil:
			r.bad = s.checkWidth(r)
		}
		if err := use(r); err != nil {
			return err
		}
	}
}

// isOneObject reports whether trimmed JSON, if it is valid, is one row on one line.
func isOneObject(text []byte) bool {
	return len(text) > 1 && text[0] == '{' && bytes.IndexByte(text, '\n') < 0
}

// eachValue gives the JSON values of a message, and the elements of its arrays.
// If any is malformed, it gives only the message, as a bad record.
func eachValue(message *record, use func(*record) error) error {
	var values [][]byte
	decoder := jsontext.NewDecoder(bytes.NewBuffer(standardized(message.text)), jsontext.AllowDuplicateNames(true))
	for {
		var value jsontext.Value
		var err error
		if kind := decoder.PeekKind(); kind == '[' && decoder.StackDepth() == 0 || kind == ']' {
			_, err = decoder.ReadToken()
		} else if value, err = decoder.ReadValue(); err == nil {
			end := int(decoder.InputOffset())
			values = append(values, message.text[end-len(value):end])
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			message.bad = malformedJSON(err)
			return use(message)
		}
	}
	for _, value := range values {
		if err := use(&record{text: value}); err != nil {
			return err
		}
	}
	return nil
}

// needsEnvelope reports whether a query uses a message's subject or time.
func (s *Scan) needsEnvelope() bool {
	return slices.ContainsFunc(s.needed, func(f Field) bool { return f.Origin == fromMessage && f.Name != "seq" })
}

// appendEnvelope appends a message's subject and time as JSON members, each after
// a comma and under a name with a prefix.
func appendEnvelope(row []byte, prefix string, m *remote.Message) []byte {
	row = append(append(append(row, `,"`...), prefix...), `subject":`...)
	row, _ = jsontext.AppendQuote(row, m.Subject) // it replaces what is not UTF-8
	row = append(append(append(row, `,"`...), prefix...), `micros":`...)
	return strconv.AppendInt(row, m.Time.UnixMicro(), 10)
}

// plainPrefix starts the keys that plainMessages adds. DuckDB refuses a payload
// that has one too, which is then read the exact way.
const plainPrefix = "sluice message "

// plainMessages adds a piece as a branch of its payloads, each with its sequence
// and envelope spliced in, or returns errNotPlain.
func (s *Scan) plainMessages(index int, src *source) error {
	file, err := s.newRowFile()
	if err != nil {
		return err
	}
	var row []byte
	var rows int64
	err = src.messages(func(m *remote.Message) error {
		text := bytes.TrimSpace(m.Data)
		if len(text) == 0 {
			return nil
		}
		if !isOneObject(text) || !utf8.Valid(text) {
			return errNotPlain
		}
		if row = strconv.AppendUint(append(row[:0], `{"`+plainPrefix+`line":`...), m.Seq, 10); s.enveloped {
			row = appendEnvelope(row, plainPrefix, m)
		}
		if text = bytes.TrimSpace(text[1:]); text[0] != '}' {
			row = append(row, ',')
		}
		row, rows = append(append(row, text...), '\n'), rows+1
		return file.write(row)
	})
	if err != nil {
		return err
	}
	s.rows += rows
	b := branch{function: "read_json"}
	var columns []column
	for _, c := range s.envelope(column{Name: "line", Type: bigint}) {
		columns = append(columns, column{Name: plainPrefix + c.Name, Type: c.Type})
		b.place = append(b.place, duck.Ident(plainPrefix+c.Name)+" AS "+c.Name)
	}
	for i := range s.content {
		columns = append(columns, column{Name: s.content[i].Key, Type: s.converter().readType(&s.content[i])})
		b.selected = append(b.selected, duck.Ident(s.content[i].Key))
	}
	b.options = jsonOptions(columns, file.longest)
	s.addBranch(index, escapeGlob(file.file.Name()), b)
	return nil
}

// envelope appends the columns that a branch has for a message's subject and time.
func (s *Scan) envelope(columns ...column) []column {
	if !s.enveloped {
		return columns
	}
	return append(columns, column{Name: "subject", Type: varchar}, column{Name: "micros", Type: bigint})
}
