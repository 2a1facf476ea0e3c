package read

import (
	"strings"
	"unicode"
)

// unitsRow is a row below the header that describes the columns, such as ",kg,EUR".
// As data it would make every number text.
type unitsRow struct {
	offset int64
	bad    *badRow
}

// findUnits takes the head of a delimited file, before seek. A row of units has text
// above numbers, and no value like those below it. Declaring such a column allows it.
func (s *source) findUnits(head []byte) *unitsRow {
	const rowsSeen, fewest = 20, 3
	if s.header == "" || len(s.names) < 2 || s.schema.Output {
		return nil
	}
	data := head[s.data.Offset:]
	if len(head) == bufferSize {
		data = wholeLines(data)
	}
	rows := headRows(data, s.delimiter, 1)
	if len(rows) == 0 || rows[0].bad != nil || rows[0].text == s.header {
		return nil
	}
	top, label := rows[0], ""
	for i, value := range top.values[:min(len(top.values), len(s.names))] {
		if family := familyOf(rows[:1], i); family != textual {
			if family != 0 {
				return nil
			}
			continue
		}
		if len(rows) == 1 {
			rows = headRows(data, s.delimiter, rowsSeen)
		}
		switch below := familyOf(rows[1:], i); {
		case len(rows) < fewest, below == textual && strings.ContainsFunc(value, unicode.IsLetter):
			return nil
		case below == sawNumber && label == "":
			label = s.names[i]
		}
	}
	if label == "" || s.schema.declares(label) {
		return nil
	}
	return &unitsRow{s.at.Offset + s.data.Offset + top.start.Offset, &badRow{column: label, cause: "the first row looks like units: " +
		excerpt(top.text) + "; set it aside with `rejects`, or declare this column in `columns` if the row is data"}}
}

// familyOf gives the kind of the values in a column of rows.
func familyOf(rows []headRow, column int) traits {
	var shape Shape
	for _, row := range rows {
		if column < len(row.values) && !shape.has(sawText) {
			shape.addText(row.values[column], dateFormat{}, false)
		}
	}
	return shape.family()
}
