package read

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// smallPiece is the size below which DuckDB's cost of opening a file outweighs
// that of tidying it.
const smallPiece = 128 << 10

var errNotPlain = errors.New("the piece needs tidying")

// mayBePlain reports whether to try handing a piece to DuckDB as it is.
func (s *Scan) mayBePlain(p *Piece) bool {
	schema := s.schema
	switch {
	case schema.Output && schema.Format != job.Text, schema.Rejects:
		return false
	case !schema.Output && (schema.Exact || schema.Marked && !p.whole()):
		return false
	case p.End-p.Start < smallPiece:
		return false
	case !isJSON(schema.Format):
		return true
	}
	// DuckDB passes over unknown keys in silence, and knows keys only by their names.
	plain := !s.all
	for i := range s.content {
		s.content[i].walk(func(f *Field) {
			plain = plain && !s.wholeStruct(f) && f.Key == f.Name && fold(f.Key) != "file_index"
		})
	}
	return plain
}

// plain adds a piece as a branch of its own bytes, or returns errNotPlain. If it may
// sift them, it may also return errNotSifted.
func (s *Scan) plain(ctx context.Context, index int, src *source, sift bool) error {
	if src.messages != nil && isJSON(s.schema.Format) {
		return s.plainMessages(index, src)
	}
	if src.messages != nil || src.document || src.padded || src.units != nil && src.piece.Start <= src.units.offset ||
		delimited(s.schema.Format) && src.names == nil {
		return errNotPlain
	}
	positions, err := s.sourcePositions(src)
	if err != nil {
		return err
	}
	headerLines := int64(0)
	if src.header != "" {
		headerLines = 1
	}
	var sifter *sieve
	if sift {
		sifter = newSieve(src, s.content, positions)
	}
	inPlace := sifter == nil && src.direct && src.piece.whole() && src.at == src.data && src.data.Lines == headerLines &&
		!strings.Contains(src.header, "\r") && (!delimited(s.schema.Format) || strings.Count(src.header, src.delimiter) == len(src.names)-1)
	path := src.piece.Target
	if inPlace {
		err = s.inspect(ctx, src, nil)
	} else {
		path, err = s.copyOf(ctx, src, sifter)
	}
	if err != nil {
		return err
	}
	if s.schema.Format == job.Text && !src.crlf {
		s.lineFiles = append(s.lineFiles, path)
	}
	if path, err = s.scratch.pattern(path); err != nil {
		return err
	}
	s.addBranch(index, path, s.plainBranch(src, sifter, positions, inPlace && src.header != ""))
	return nil
}

func (s *Scan) copyOf(ctx context.Context, src *source, sifter *sieve) (string, error) {
	file, err := s.scratch.file()
	if err != nil {
		return "", err
	}
	var out io.Writer = file
	if sifter != nil {
		sifter.out, out = file, sifter
	}
	err = s.inspect(ctx, src, out)
	if closeErr := file.Close(); err == nil {
		return file.Name(), closeErr
	}
	_ = os.Remove(file.Name()) // or with the scratch folder
	return "", err
}

// inspect reads a piece, copying it unless out is nil, and returns errNotPlain if
// DuckDB would not read it as the framer does.
func (s *Scan) inspect(ctx context.Context, src *source, out io.Writer) error {
	json := isJSON(s.schema.Format)
	if json && out == nil {
		s.rows += (src.piece.End - src.piece.Start) / max(1, s.schema.RowSize)
		return nil
	}
	var rows, quotes int
	for first := true; ctx.Err() == nil; first = false {
		lines, err := src.head()
		if err != nil {
			return src.damaged(err)
		}
		if len(lines) == 0 {
			// An odd number of quotes may mean a cut inside a value.
			if quotes%2 == 1 {
				return errNotPlain
			}
			s.rows += int64(rows)
			return nil
		}
		if len(lines) == bufferSize {
			lines = wholeLines(lines)
		}
		count := bytes.Count(lines, newline)
		if len(lines) == 0 || first && bytes.HasPrefix(lines, byteOrderMark) || !json && !src.plainLines(lines, count) {
			return errNotPlain
		}
		if src.endsWithTotal(lines) {
			return errNotPlain
		}
		if rows += count; lines[len(lines)-1] != '\n' {
			rows++
		}
		if src.delimiter != "" {
			quotes += bytes.Count(lines, []byte(`"`))
		}
		if out != nil {
			if _, err := out.Write(lines); err != nil {
				return err
			}
		}
		_, _ = src.in.Discard(len(lines)) // they are in the buffer
	}
	return ctx.Err()
}

// plainLines checks whole lines, which have count line feeds.
func (s *source) plainLines(lines []byte, count int) bool {
	returns := bytes.Count(lines, []byte("\r"))
	if s.crlf && (returns != count || bytes.Count(lines, []byte("\r\n")) != count) || !s.crlf && returns > 0 || !utf8.Valid(lines) {
		return false
	}
	if s.delimiter == "" {
		return bytes.IndexByte(lines, 0) < 0
	}
	for line := range bytes.Lines(lines) {
		for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
			line = line[:len(line)-1]
		}
		// DuckDB skips empty lines, unless they could be a value.
		if s.decoration(line) && (len(line) > 0 || len(s.names) == 1) || s.nullRow(line) {
			return false
		}
	}
	return true
}

func (s *Scan) plainBranch(src *source, sifter *sieve, positions []int, header bool) branch {
	var columns []column
	selected := make([]string, len(s.content))
	if isJSON(s.schema.Format) {
		for i := range s.content {
			columns = append(columns, column{Name: s.content[i].Key, Type: s.converter().readType(&s.content[i])})
			selected[i] = duck.Ident(s.content[i].Key)
		}
		if columns == nil {
			columns = []column{{Name: "none", Type: jsonType}}
		}
		return branch{function: "read_json", options: jsonOptions(columns, 0), selected: selected}
	}
	ending := `\n`
	if sifter != nil {
		columns = sifter.columns()
	} else {
		for i := range max(len(src.names), 1) {
			columns = append(columns, column{Name: positionalName(i), Type: varchar})
		}
		if src.crlf {
			ending = `\r\n`
		}
	}
	spelled := make([]usage, len(positions))
	for i, position := range positions {
		if selected[i] = "NULL::VARCHAR"; position >= 0 {
			selected[i] = positionalName(position)
			if sifter != nil {
				spelled[i] = sifter.spelled(position)
			}
		}
	}
	dialect := fmt.Sprintf(`delim = %s, quote = '"', escape = '"', allow_quoted_nulls = %t`, duck.String(src.delimiter), !src.quotesEmptyText())
	if s.schema.Format == job.Text {
		dialect = `delim = '', quote = '', escape = '', force_not_null = ['column0']`
	}
	options := fmt.Sprintf("%s, %s, header = %t, new_line = '%s'", csvOptions(columns, 0), dialect, header, ending)
	return branch{function: "read_csv", options: options, selected: selected, spelled: spelled}
}

// csvOptions and jsonOptions turn off all of DuckDB's own guessing.
func csvOptions(columns []column, longest int) string {
	line := max(longest+16, 2*bufferSize)
	return fmt.Sprintf("%s, max_line_size = %d, buffer_size = %d", readerOptions(columns), line, max(4*line, 8<<20))
}

func jsonOptions(columns []column, longest int) string {
	return fmt.Sprintf("%s, format = 'newline_delimited', records = true, maximum_object_size = %d", readerOptions(columns), max(longest+16, 1<<20))
}

func readerOptions(columns []column) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = duck.String(c.Name) + ": " + duck.String(c.Type)
	}
	return "columns = {" + strings.Join(parts, ", ") + "}, auto_detect = false, hive_partitioning = false, compression = 'uncompressed'"
}
