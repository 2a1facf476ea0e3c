package read

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// decoration reports whether a line holds no data: it has only separators, or it
// repeats the header, as in files that were joined end to end.
func (l *layout) decoration(line []byte) bool {
	if len(line) == 0 {
		return true
	}
	if len(l.names) == 1 {
		return len(bytes.TrimSpace(line)) == 0
	}
	if c := line[0]; c != l.delimiter[0] && c > '"' && c != byteOrderMark[0] {
		return string(line) == l.header
	}
	if string(bytes.TrimPrefix(line, byteOrderMark)) == l.header {
		return true
	}
	for value := range bytes.SplitSeq(line, []byte(l.delimiter)) {
		if value = bytes.TrimSpace(value); len(value) > 0 && (string(value) != `""` || l.quotesEmptyText()) {
			return false
		}
	}
	return true
}

// quotesEmptyText reports whether "" is meant as an empty text. It is not if the
// header shows that the file's writer quotes whether it must or not.
func (l *layout) quotesEmptyText() bool {
	return l.header != "" && (l.header[0] != '"' || l.header[len(l.header)-1] != '"')
}

// nullRow reports whether a line is "" and separators, which is how a row of only
// nulls is told from a blank one.
func (l *layout) nullRow(line []byte) bool {
	return len(line) == len(`""`)+(len(l.names)-1)*len(l.delimiter) && bytes.HasPrefix(line, []byte(`""`))
}

// checkWidth allows extra fields only if they are empty.
func (l *layout) checkWidth(r *record) *badRow {
	n := len(r.cells)
	for n > len(l.names) && len(bytes.TrimSpace(r.raw(n-1))) == 0 {
		n--
	}
	if n == len(l.names) {
		return nil
	}
	bad := &badRow{cause: fmt.Sprintf("expected %d fields separated by %q (see `delimiter`), found %d: %s",
		len(l.names), l.delimiter, n, excerpt(string(r.text)))}
	if n < len(l.names) {
		bad.column = l.names[n]
	}
	return bad
}

var totalLabel = regexp.MustCompile(`(?i)^[ "\t,;|]*(grand total|totals?|sum|summe|gesamt)[: "]*($|[\t,;|])`)

// endsWithTotal reports whether checkTotal might refuse the last of some lines.
func (l *layout) endsWithTotal(lines []byte) bool {
	lines = bytes.TrimRight(lines, "\r\n")
	return len(l.names) > 1 && totalLabel.Match(lines[bytes.LastIndexByte(lines, '\n')+1:])
}

// checkTotal refuses a last row that holds only a word like Total and numbers,
// which as data would double every sum. Declaring the word's column allows it.
func (s *source) checkTotal(r *record) *badRow {
	const lookAhead = 1024
	// A total is rare, and what follows a record is cheaper to look at than the record.
	rest, err := s.in.Peek(lookAhead)
	if !errors.Is(err, io.EOF) || len(bytes.Trim(rest, "\r\n \""+s.delimiter)) > 0 || !totalLabel.Match(r.text) {
		return nil
	}
	label, numbers := "", 0
	for i := range min(len(r.cells), len(s.names)) {
		switch value := strings.TrimSpace(r.value(i)); {
		case value == "":
		case label == "":
			label = s.names[i]
		case numberTraits(value) == 0 && ledgerTraits(value) == 0:
			return nil
		default:
			numbers++
		}
	}
	if s.schema.declares(label) || numbers == 0 {
		return nil
	}
	return &badRow{column: label, cause: "the last row looks like a total: " + excerpt(string(r.text)) +
		"; set it aside with `rejects`, or declare this column in `columns` if the row is data"}
}
