package render

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"iter"
)

// Row is a JSON object whose values keep their spelling, so that no number is rounded.
type Row = map[string]json.RawMessage

// cells gives the values of a row as text, in the order of columns.
func cells(row Row, columns []string, null string) []string {
	texts := make([]string, len(columns))
	for i, column := range columns {
		value := row[column]
		switch {
		case len(value) == 0 || value[0] == 'n':
			texts[i] = null
		case value[0] != '"' || json.Unmarshal(value, &texts[i]) != nil:
			texts[i] = string(value)
		}
	}
	return texts
}

// RowsAsTable prints rows with their numbers aligned to the right.
func RowsAsTable(w io.Writer, columns []string, rows iter.Seq2[Row, error]) error {
	table := NewTable(columns...)
	for row, err := range rows {
		if err != nil {
			return err
		}
		table.Add(cells(row, columns, "NULL")...)
		for i, column := range columns {
			if value := row[column]; len(value) > 0 && (value[0] == '-' || '0' <= value[0] && value[0] <= '9') {
				table.Right[i] = true
			}
		}
	}
	if len(columns) == 0 {
		return nil
	}
	return table.Write(w)
}

// RowsAsCSV prints a header and rows. Null is an empty field.
func RowsAsCSV(w io.Writer, columns []string, rows iter.Seq2[Row, error]) error {
	if len(columns) == 0 {
		return nil
	}
	out := csv.NewWriter(w)
	err := out.Write(columns)
	for row, readErr := range rows {
		if err = errors.Join(err, readErr); err != nil {
			return err
		}
		if record := cells(row, columns, ""); len(record) > 1 || record[0] != "" {
			err = out.Write(record)
		} else { // readers skip a blank line, and the row would be lost
			out.Flush()
			_, err = io.WriteString(w, `""`+"\n")
		}
	}
	out.Flush()
	return errors.Join(err, out.Error())
}
