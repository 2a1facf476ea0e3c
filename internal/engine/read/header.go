package read

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/dag"
)

// verdict is what the values below a row say about it.
type verdict uint8

const (
	noEvidence    verdict = iota // all is text
	isHeader                     // it has text above numbers or dates
	isData                       // it has numbers above numbers, or dates above dates
	couldBeEither                // as isData, but its numbers are years
)

// judge compares the first of rows with the others, column by column.
func judge(rows []headRow) verdict {
	v := noEvidence
	for i, value := range rows[0].values {
		top, below := familyOf(rows[:1], i), familyOf(rows[1:], i)
		if len(rows) == 1 && top != textual {
			below = top
		}
		switch {
		case below == textual || below == 0 || top == 0:
		case top != below:
			return isHeader
		case !isYear(value):
			v = isData
		case v == noEvidence:
			v = couldBeEither
		}
	}
	return v
}

func isYear(value string) bool {
	n, err := strconv.Atoi(value)
	return err == nil && n >= 1900 && n <= 2100
}

// titleRows counts the rows above the header. A title is narrower than the
// header, and is skipped only on evidence, since it may be a short header itself.
func titleRows(rows []headRow) int {
	const maxTitles = 30
	width, _ := commonWidth(rows)
	for n, row := range rows[:min(len(rows), maxTitles)] {
		comment := strings.HasPrefix(row.text, "# ") && n+1 < len(rows) && judge(rows[n+1:]) == isHeader
		if comment || row.bad != nil && row.bad != notUTF8 || row.width() < width && row.bad == nil && wider(rows[n+1:], row.width()) {
			continue
		}
		if n == 0 {
			return 0
		}
		above := rows[n-1]
		apart := above.end.Offset < row.start.Offset
		// "Smith, John" below "full name" is no header.
		prose := above.width() == 1 && (len(above.values) > 1 || strings.ContainsAny(above.text, " #:") && !row.padded)
		if v := judge(rows[n:]); v == isHeader || v != isData && (apart || prose) {
			return n
		}
		return 0
	}
	return 0
}

func wider(rows []headRow, width int) bool {
	return slices.ContainsFunc(rows, func(r headRow) bool { return r.width() > width })
}

// hasHeader decides whether the first of rows names the columns.
func hasHeader(schema *Schema, file *File, rows []headRow) (bool, error) {
	if schema.Header || schema.NoHeader {
		return schema.Header, nil
	}
	top, ref := rows[0], &schema.Reference
	known := func(value string) bool { return schema.declares(value) || containsFold(ref.Names, value) }
	if slices.ContainsFunc(top.values, known) {
		return true, nil
	}
	v := judge(rows)
	line := top.start.Lines + 1
	switch {
	case v == isHeader:
		return true, nil
	case ref.Names != nil && ref.Header == "":
		return false, nil
	case ref.Names != nil && (v != noEvidence || len(top.values) == len(ref.Names)):
		return false, dag.Fatalf("%s, line %d: %s has none of the column names of %s; give the file a header, or set `header: true` if this is one",
			file.Path, line, excerpt(top.text), ref.Path)
	case v == couldBeEither || v == noEvidence && len(schema.Declared) == len(top.values):
		return false, dag.Fatalf("%s, line %d: %s could be column names or data; set `header` to true or false", file.Path, line, excerpt(top.text))
	}
	return v == noEvidence, nil
}
