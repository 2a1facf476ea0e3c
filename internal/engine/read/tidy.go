package read

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// rowFile is a scratch file of rows in one fixed dialect.
type rowFile struct {
	file    *os.File
	out     *bufio.Writer
	longest int
}

func (s *Scan) newRowFile() (*rowFile, error) {
	file, err := s.scratch.file()
	if err != nil {
		return nil, err
	}
	f := &rowFile{file: file, out: bufio.NewWriterSize(file, 64<<10)}
	s.rowFiles = append(s.rowFiles, f)
	return f, nil
}

func (f *rowFile) write(row []byte) error {
	f.longest = max(f.longest, len(row))
	_, err := f.out.Write(row)
	return err
}

func (f *rowFile) close() error { return errors.Join(f.out.Flush(), f.file.Close()) }

func (f *rowFile) csv(columns []column) string {
	return fmt.Sprintf(`read_csv(%s, %s, header = false, delim = ',', quote = '"', escape = '"', new_line = '\n', allow_quoted_nulls = false)`,
		duck.String(escapeGlob(f.file.Name())), csvOptions(columns, f.longest))
}

// appendCell appends a comma and a quoted value.
func appendCell(row, value []byte) []byte {
	if bytes.IndexByte(value, '"') >= 0 {
		value = bytes.ReplaceAll(value, []byte(`"`), []byte(`""`))
	}
	return appendEscapedCell(row, value)
}

func appendEscapedCell(row, value []byte) []byte {
	return append(append(append(row, ',', '"'), value...), '"')
}

// encoder appends a record to a tidy row: the index of its piece, its line, its
// text if the step has rejects, and its needed fields.
type encoder func(row []byte, r *record) ([]byte, error)

// tidy adds a piece's records to the tidy file that is the last branch.
func (s *Scan) tidy(ctx context.Context, index int, src *source) error {
	if len(s.branches) == 0 || s.branches[len(s.branches)-1].tidy == nil {
		file, err := s.newRowFile()
		if err != nil {
			return err
		}
		s.branches = append(s.branches, &branch{tidy: file, spelled: s.hopes()})
	}
	last := s.branches[len(s.branches)-1]
	encode, err := s.encoder(index, src, last.spelled)
	if err != nil {
		return err
	}
	var row []byte
	return src.each(func(r *record) (err error) {
		bad := r.bad
		if bad == nil {
			if row, err = encode(row[:0], r); err != nil && !errors.As(err, &bad) {
				return err
			}
		}
		switch {
		case bad == nil:
			s.rows++
			return cmp.Or(last.tidy.write(row), ctx.Err())
		case s.schema.Rejects:
			return s.reject(index, r, bad)
		}
		return src.refuse(r, bad)
	})
}

// hopes gives the usages with which a tidy file starts.
func (s *Scan) hopes() []usage {
	spelled := make([]usage, len(s.content))
	for i := range spelled {
		if delimited(s.schema.Format) && !s.schema.Rejects {
			spelled[i] = hopedFor(&s.content[i])
		}
	}
	return spelled
}

// encoder gives one that notes in spelled where a value is not the usual.
func (s *Scan) encoder(index int, src *source, spelled []usage) (encoder, error) {
	if isJSON(s.schema.Format) {
		return newJSONEncoder(s, index).encode, nil
	}
	positions, err := s.sourcePositions(src)
	return func(row []byte, r *record) ([]byte, error) {
		if row = appendPlace(row, index, r); s.enveloped {
			row = appendCell(row, []byte(strings.ToValidUTF8(r.message.Subject, "\uFFFD")))
			row = strconv.AppendInt(append(row, ','), r.message.Time.UnixMicro(), 10)
		}
		if s.schema.Rejects {
			row = appendCell(row, r.text)
		}
		for i, position := range positions {
			if s.schema.Format == job.Text {
				row = appendCell(row, r.text)
				continue
			}
			start := len(row) + len(`,"`)
			row = src.appendField(row, r, position)
			if end := len(row) - len(`"`); spelled[i] != anyText && start <= end && (start == end || !spelled[i].admits(row[start:end])) {
				spelled[i] = anyText
			}
		}
		return append(row, '\n'), nil
	}, err
}

func appendPlace(row []byte, index int, r *record) []byte {
	return strconv.AppendInt(append(strconv.AppendInt(row, int64(index), 10), ','), r.line(), 10)
}

// appendField appends cell i, or null if i is negative or the cell stands for null.
func (s *source) appendField(row []byte, r *record, i int) []byte {
	if i < 0 {
		return append(row, ',')
	}
	value, quoted := r.raw(i), r.cells[i].quoted
	if s.padded && !quoted {
		value = bytes.Trim(value, " ")
	}
	switch {
	case len(value) == 0 && (!quoted || !s.schema.Output && (!s.quotesEmptyText() || s.nullRow(r.text))):
		return append(row, ',')
	case quoted:
		return appendEscapedCell(row, value)
	}
	return appendCell(row, value)
}

// tidySQL selects a tidy file as a branch.
func (s *Scan) tidySQL(b *branch) string {
	file := b.tidy
	columns := s.envelope(column{Name: "piece", Type: bigint}, column{Name: "line", Type: bigint})
	if s.schema.Rejects {
		columns = append(columns, column{Name: "text", Type: varchar})
	}
	for i := range s.content {
		readType := s.converter().readType(&s.content[i])
		if s.converted(i) {
			readType = usualTypes[b.spelled[i]]
		}
		columns = append(columns, column{Name: contentName(i), Type: readType})
	}
	if isJSON(s.schema.Format) {
		return fmt.Sprintf("FROM read_json(%s, %s)", duck.String(escapeGlob(file.file.Name())), jsonOptions(columns, file.longest))
	}
	return "FROM " + file.csv(columns)
}

// reject keeps a record that cannot be framed or has the wrong structure.
func (s *Scan) reject(index int, r *record, bad *badRow) (err error) {
	if s.rejected == nil {
		if s.rejected, err = s.newRowFile(); err != nil {
			return err
		}
	}
	row := appendPlace(nil, index, r)
	for _, value := range []string{bad.column, bad.cause, string(r.text)} {
		row = appendCell(row, []byte(strings.ToValidUTF8(value, "\uFFFD")))
	}
	return s.rejected.write(append(row, '\n'))
}
