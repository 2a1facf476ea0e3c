package engine

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/plan"
)

// maxPayload bounds the rows that one task hands to the scheduler.
const maxPayload = 128 << 20

var errTooLarge = dag.Fatalf("the rows take more than %d MiB as JSON, too much to collect: `write` them, or `limit` them", maxPayload>>20)

// payload is JSON Lines of bounded size.
type payload []byte

func (p *payload) Write(lines []byte) (int, error) {
	if len(*p)+len(lines) > maxPayload {
		return 0, errTooLarge
	}
	*p = append(*p, lines...)
	return len(lines), nil
}

// collect makes a part's rows the task's payload. Rows that no SQL has touched
// get there without DuckDB.
func (a *attempt) collect(ctx context.Context, p part) (err error) {
	out := (*payload)(&a.result.Payload)
	source := p.source()
	whole := len(source.Columns) == len(p.Columns)
	switch {
	case whole && source.Kind == plan.Function:
		_, err = a.call(ctx, source, function.Output{JSON: out})
	case whole && source.Kind == plan.Range:
		err = writeNumbers(ctx, out, source, `{"n":`, "}\n")
	case whole && source.givesLines():
		err = a.collectLines(ctx, out, source)
	default:
		err = a.collectQuery(ctx, out, p)
	}
	a.result.Metrics.RowsOut, a.result.Metrics.BytesOut = int64(bytes.Count(*out, []byte{'\n'})), int64(len(*out))
	return err
}

func (a *attempt) collectLines(ctx context.Context, out *payload, p part) error {
	text, plain, err := a.plainOutput(ctx, p)
	if err != nil || !plain {
		if err == nil {
			err = a.collectQuery(ctx, out, p)
		}
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for line := range strings.Lines(string(text)) {
		if err := encoder.Encode(map[string]string{p.Columns[0].Name: strings.TrimSuffix(line, "\n")}); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) collectQuery(ctx context.Context, out *payload, p part) error {
	return a.execute(ctx, p, func(_ *duck.DB, query string) (err error) {
		if list := block.List(p.Columns, jsonValue); list != block.List(p.Columns, nil) {
			query = "SELECT " + list + " FROM (" + query + ")"
		}
		if a.program.sink.Large {
			query = bounded(query, p.Columns)
		}
		rows, err := a.queryRows(ctx, query)
		if err != nil && duck.Cause(err) == errTooLarge.Error() {
			return errTooLarge
		} else if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
		return writeObjects(out, rows, p.Columns)
	})
}

// printable lists the types whose values the driver itself spells as JSON does.
var printable = []string{
	"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", `"NULL"`,
}

// jsonValue spells a column as JSON, with every number as exact as its type.
func jsonValue(c duck.Column) string {
	value := duck.Ident(c.Name)
	switch name := sqltype.Parse(c.Type).Name; {
	case slices.Contains(printable, name):
		return value
	case name == "FLOAT":
		value = "to_json(" + block.Cast(block.Cast(value, "VARCHAR"), "DOUBLE") + ")"
	case name != "DECIMAL":
		value = "to_json(" + value + ")"
	}
	return block.Cast(value, "VARCHAR")
}

// bounded makes a query fail as soon as its rows are sure to be too much. The
// driver would take in all of them before it gave the first.
func bounded(query string, columns []duck.Column) string {
	labels, values := 3, "''"
	for _, c := range columns {
		labels, values = labels+len(c.Name)+3, values+", "+duck.Ident(c.Name)
	}
	size := fmt.Sprintf("%d + strlen(concat(%s))", labels, values)
	return fmt.Sprintf("FROM (%s) QUALIFY CASE WHEN sum(%s) OVER (ROWS UNBOUNDED PRECEDING) > %d THEN error(%s) ELSE true END",
		query, size, maxPayload, duck.String(errTooLarge.Error()))
}

// writeObjects writes rows of JSON values as JSON Lines.
func writeObjects(out *payload, rows *sql.Rows, columns []duck.Column) error {
	// There is one value, the placeholder, even if there is no column.
	values := make([]sql.RawBytes, max(len(columns), 1))
	targets, labels := make([]any, len(values)), make([]string, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for i, c := range columns {
		labels[i] = jsonString(c.Name) + ":"
	}
	var line []byte
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		line = append(line[:0], '{')
		for i, label := range labels {
			if i > 0 {
				line = append(line, ',')
			}
			if line = write.AppendStrict(append(line, label...), values[i]); values[i] == nil {
				line = append(line, "null"...)
			}
		}
		line = append(line, "}\n"...)
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}
