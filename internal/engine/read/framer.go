package read

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/remote"
)

const maxRecord = 128 << 20

var (
	errTooLong = errors.New("the row is longer than the limit of 128 MiB, or a quote is never closed")

	notUTF8   = &badRow{cause: "the text is not valid UTF-8; set `encoding` (windows-1252 is the usual one), or `format` if the file is not text"}
	unclosed  = &badRow{cause: "a quote is never closed"}
	pastQuote = &badRow{cause: `a quoted value goes on after its closing quote; a quote inside a value must be doubled ("")`}
)

// record is a row as it stands in its file. It is valid until the next is read.
type record struct {
	start Mark
	// text lacks the final line break.
	text []byte
	// cells are the fields of a delimited record.
	cells []cell
	bad   *badRow
	// message is the one that the record is in, if it is from a stream.
	message *remote.Message
}

// cell is a span of a record's text. That of a quoted one lacks the outer quotes.
type cell struct {
	from, to int
	quoted   bool
}

func (r *record) line() int64 { return r.start.Lines + 1 }

func (r *record) raw(i int) []byte { return r.text[r.cells[i].from:r.cells[i].to] }

func (r *record) value(i int) string {
	if r.cells[i].quoted {
		return string(bytes.ReplaceAll(r.raw(i), []byte(`""`), []byte(`"`)))
	}
	return string(r.raw(i))
}

// framer finds where records and their fields begin and end, by the rules that
// DuckDB follows. Without a delimiter, a record is a line.
type framer struct {
	in        *bufio.Reader
	at        Mark
	delimiter []byte
	buffer    []byte
	record    record
}

// next returns io.EOF after the last record.
func (f *framer) next() (*record, error) {
	r := &f.record
	*r = record{start: f.at, cells: r.cells[:0]}
	f.buffer = f.buffer[:0]
	err := f.addLine()
	if err == nil && len(f.delimiter) > 0 {
		err = f.findCells()
	}
	if r.bad == nil && !utf8.Valid(r.text) {
		r.bad = notUTF8
	}
	return r, err
}

// addLine extends the record by a line.
func (f *framer) addLine() error {
	before := len(f.buffer)
	for {
		part, err := f.in.ReadSlice('\n')
		f.buffer = append(f.buffer, part...)
		if len(f.buffer) > maxRecord {
			return errTooLong
		}
		if err == nil || errors.Is(err, io.EOF) && len(f.buffer) > before {
			break
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	f.at.Offset += int64(len(f.buffer) - before)
	f.at.Lines++
	f.record.text = bytes.TrimSuffix(bytes.TrimSuffix(f.buffer, newline), []byte("\r"))
	return nil
}

func (f *framer) findCells() error {
	r := &f.record
	for at := 0; ; at += len(f.delimiter) {
		c, end, err := f.cellAt(at)
		if err != nil || r.bad != nil {
			return err
		}
		r.cells = append(r.cells, c)
		if at = end; at == len(r.text) {
			return nil
		}
	}
}

// cellAt gives the cell that starts at an index, and the index of its delimiter.
func (f *framer) cellAt(at int) (c cell, end int, err error) {
	r := &f.record
	if open := f.skipSpaces(at); open < len(r.text) && r.text[open] == '"' {
		lines := f.at.Lines
		closing, err := f.closingQuote(open + 1)
		if err != nil || r.bad != nil {
			return c, 0, err
		}
		if end = f.skipSpaces(closing + 1); end == len(r.text) || bytes.HasPrefix(r.text[end:], f.delimiter) {
			return cell{open + 1, closing, true}, end, nil
		}
		// Many programs write tab-separated values with no quoting at all.
		if f.delimiter[0] != '\t' || f.at.Lines != lines {
			r.bad = pastQuote
			return c, 0, nil
		}
	}
	end = len(r.text)
	if i := bytes.Index(r.text[at:], f.delimiter); i >= 0 {
		end = at + i
	}
	return cell{from: at, to: end}, end, nil
}

func (f *framer) skipSpaces(at int) int {
	for text := f.record.text; at < len(text) && text[at] == ' ' && f.delimiter[0] != ' '; {
		at++
	}
	return at
}

// closingQuote reads more lines if it must.
func (f *framer) closingQuote(at int) (int, error) {
	for r := &f.record; ; {
		i := bytes.IndexByte(r.text[at:], '"')
		if i < 0 {
			at = len(r.text)
			if err := f.addLine(); errors.Is(err, io.EOF) {
				r.bad = unclosed
				return 0, nil
			} else if err != nil {
				return 0, err
			}
			continue
		}
		if at += i; at+1 == len(r.text) || r.text[at+1] != '"' {
			return at, nil
		}
		at += 2
	}
}
