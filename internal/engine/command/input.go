package command

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/job"
)

// Input says how rows with these columns reach a command: the result's Copy
// gives the statement that writes the file for Process.Stdin.
func Input(op *job.Run, columns []dag.Column) (write.Encoding, error) {
	format := op.Input
	switch {
	case format != "":
	case len(columns) == 1:
		format = job.Text
	default:
		format = job.JSONL
	}
	return write.NewEncoding(format, columns)
}

// RowSelect gives the select list of the values for Process.Row: each column as
// a VARCHAR that is never null. Nested values are JSON, and a null is empty.
func RowSelect(columns []dag.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		name := duck.Ident(c.Name)
		value := name
		if len(sqltype.Parse(c.Type).Members) > 0 {
			value = "to_json(" + name + ")"
		}
		list[i] = fmt.Sprintf("coalesce(CAST(%s AS VARCHAR), '') AS %s", value, name)
	}
	return strings.Join(list, ", ")
}
