package read

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

// layout is how one file arranges its records. It depends only on the file's
// head and the schema's Reference, so all pieces of a file agree on it.
type layout struct {
	// document says that JSON values are not one to a line.
	document bool

	delimiter string
	names     []string
	// header is the text of the header row, if there is one.
	header string
	// padded says that spaces around values are there only for the eye.
	padded bool
	// data is where records start, after any byte order mark.
	data Mark
}

// Reference is the layout of a table's first delimited file. It spares the
// others their detection, and tells their headers from data.
type Reference struct {
	Path, Delimiter, Header string
	Names                   []string
	Padded                  bool
}

func detectLayout(schema *Schema, file *File, head []byte) (layout, error) {
	switch ref := &schema.Reference; {
	case isJSON(schema.Format):
		return layout{document: isDocument(schema.Format, head)}, nil
	case !delimited(schema.Format):
		return layout{}, nil
	case schema.Output:
		return outputLayout(schema, head), nil
	case ref.Header != "":
		for _, ending := range []string{"\n", "\r\n"} {
			if line := ref.Header + ending; bytes.HasPrefix(head, []byte(line)) {
				data := Mark{int64(len(line)), int64(strings.Count(line, "\n"))}
				return layout{delimiter: ref.Delimiter, names: ref.Names, header: ref.Header, padded: ref.Padded, data: data}, nil
			}
		}
	}
	return detectDelimited(schema, file, head)
}

func isDocument(format job.Format, head []byte) bool {
	line, rest, _ := bytes.Cut(bytes.TrimSpace(head), newline)
	line = bytes.TrimSpace(line)
	if format == job.JSONL {
		return string(line) == "{" || string(line) == "[" || bytes.HasPrefix(line, []byte("[{"))
	}
	return !bytes.HasPrefix(line, []byte("{")) || !json.Valid(standardized(line)) || len(rest) == 0
}

// outputLayout has the declared columns in order, unless a header names them all.
func outputLayout(schema *Schema, head []byte) layout {
	l := layout{delimiter: usualDelimiter(schema.Format)}
	for _, c := range schema.Declared {
		l.names = append(l.names, c.Name)
	}
	rows := headRows(head, l.delimiter, 1)
	if len(rows) == 0 || rows[0].start.Offset > 0 {
		return l
	}
	absent := func(name string) bool { return !containsFold(rows[0].values, name) }
	if !slices.ContainsFunc(l.names, absent) {
		l.names, l.header, l.data = rows[0].values, rows[0].text, rows[0].end
	}
	return l
}

func usualDelimiter(format job.Format) string {
	if format == job.TSV {
		return "\t"
	}
	return ","
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// headRow is a row near the top of a file, with its values trimmed.
type headRow struct {
	start, end Mark
	text       string
	values     []string
	padded     bool
	bad        *badRow
}

// width leaves out empty values at the end.
func (r headRow) width() int {
	n := len(r.values)
	for n > 0 && r.values[n-1] == "" {
		n--
	}
	return n
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

// headRows gives the first rows that are not blank.
func headRows(head []byte, delimiter string, limit int) (rows []headRow) {
	if len(head) == bufferSize {
		head = wholeLines(head)
	}
	f := framer{in: bufio.NewReader(bytes.NewReader(head)), delimiter: []byte(delimiter)}
	for len(rows) < limit {
		r, err := f.next()
		if err != nil {
			break
		}
		row := headRow{start: r.start, end: f.at, text: string(r.text), bad: r.bad}
		for i := range r.cells {
			value := r.value(i)
			row.values = append(row.values, strings.TrimSpace(value))
			row.padded = row.padded || !r.cells[i].quoted && value != row.values[i]
		}
		if row.bad != nil || row.width() > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

// chooseDelimiter takes the one that splits the most rows, and then the most
// alike. The comma comes last, because values are likeliest to hold it.
func chooseDelimiter(options *Options, file *File, head []byte) (string, []headRow) {
	const rowsSeen = 100
	delimiter := options.Delimiter
	if rest, ok := bytes.CutPrefix(head, []byte("sep=")); ok && delimiter == "" && len(rest) > 0 {
		delimiter = string(rest[:1])
	}
	if delimiter != "" {
		return delimiter, headRows(head, delimiter, rowsSeen)
	}
	usual := usualDelimiter(options.Format)
	if file.format() == job.TSV {
		usual = "\t"
	}
	best, bestScore := usual, 0
	for _, candidate := range []string{"\t", ";", "|", ","} {
		rows := headRows(head, candidate, rowsSeen)
		split := slices.DeleteFunc(slices.Clone(rows), func(r headRow) bool { return len(r.values) < 2 })
		if len(split) == 0 || len(rows[0].values) < 2 && len(rows[len(rows)-1].values) < 2 && 2*len(split) <= len(rows) {
			continue
		}
		// Shares, not counts: under a wrong delimiter, a quoted line break makes extra rows.
		_, alike := commonWidth(split)
		if score := (1000*len(split)/len(rows))*1000 + 999*alike/len(rows); score > bestScore {
			best, bestScore = candidate, score
		}
	}
	return best, headRows(head, best, rowsSeen)
}

// commonWidth gives the commonest number of values, and how many rows have it.
func commonWidth(rows []headRow) (width, count int) {
	counts := map[int]int{}
	for _, row := range rows {
		n := len(row.values)
		if counts[n]++; counts[n] > count || counts[n] == count && n > width {
			width, count = n, counts[n]
		}
	}
	return width, count
}

func detectDelimited(schema *Schema, file *File, head []byte) (layout, error) {
	delimiter, rows := chooseDelimiter(&schema.Options, file, head)
	l := layout{delimiter: delimiter}
	if len(rows) > 0 && strings.HasPrefix(rows[0].text, "sep=") {
		l.data, rows = rows[0].end, rows[1:]
	}
	if len(rows) == 0 {
		if len(head) == bufferSize {
			return l, dag.Fatalf("%s has no row within its first %d KiB; is `format` right?", file.Path, bufferSize>>10)
		}
		return l, nil
	}
	if !schema.NoHeader {
		rows = rows[titleRows(rows):]
	}
	top := rows[0]
	if strings.ContainsRune(top.text, 0) {
		top.bad = notUTF8
	}
	if top.bad != nil {
		return l, top.bad.at(file.Path, top.start.Lines+1)
	}
	width := top.width()
	for _, row := range rows {
		width = max(width, min(row.width(), len(top.values)))
	}
	named, err := hasHeader(schema, file, rows)
	if !named {
		l.names, l.data = positionalNames(schema, len(top.values)), top.start
		return l, err
	}
	var taken nameSet
	for i, name := range top.values[:width] {
		l.names = append(l.names, taken.unique(cmp.Or(name, positionalName(i))))
	}
	l.header, l.data, l.padded = top.text, top.end, top.padded
	return l, nil
}

func positionalName(i int) string { return fmt.Sprintf("column%d", i) }

// positionalNames are the declared ones, if there is one for each column.
func positionalNames(schema *Schema, width int) []string {
	names := make([]string, width)
	byName := slices.ContainsFunc(schema.Declared, func(c column) bool { return strings.HasPrefix(c.Name, "column") })
	for i := range names {
		if names[i] = positionalName(i); len(schema.Declared) == width && !byName {
			names[i] = schema.Declared[i].Name
		}
	}
	return names
}
