package engine

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/plan"
)

// maxPayload bounds the rows that one task hands to the scheduler.
const maxPayload = 128 << 20

var errTooLarge = fatal("the rows take more than %d MiB as JSON, too much to collect: `write` them, or `limit` them", maxPayload>>20)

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
	return a.execute(ctx, p, func(db *duck.DB, query string) (err error) {
		query = "SELECT " + jsonObject(p.Columns) + " AS j FROM (" + query + ")"
		if a.program.sink.Large {
			// The driver takes in the whole result before it gives a row.
			query = fmt.Sprintf("SELECT CASE WHEN sum(strlen(j)) OVER (ROWS UNBOUNDED PRECEDING) > %d THEN error(%s) ELSE j END FROM (%s)",
				maxPayload, duck.String(errTooLarge.Error()), query)
		}
		rows, err := db.QueryContext(ctx, query)
		if err != nil && duck.Cause(err) == errTooLarge.Error() {
			return errTooLarge
		} else if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
		var line []byte
		for rows.Next() {
			var object sql.RawBytes
			if err := rows.Scan(&object); err != nil {
				return err
			}
			line = append(appendStrict(line[:0], object), '\n')
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
		return nil
	})
}

// jsonObject spells a row as JSON, with every number as exact as its type.
func jsonObject(columns []duck.Column) string {
	terms, lead := []string{"'{'"}, ""
	for _, c := range columns {
		value := duck.Ident(c.Name)
		switch {
		case strings.HasSuffix(c.Type, "]"):
			value = "to_json(" + value + ")"
		case c.Type == "FLOAT":
			value = "to_json(" + block.Cast(block.Cast(value, "VARCHAR"), "DOUBLE") + ")"
		case !strings.HasPrefix(c.Type, "DECIMAL") && !strings.HasSuffix(c.Type, "INT") && !strings.HasSuffix(c.Type, "INTEGER"):
			value = "to_json(" + value + ")"
		}
		terms = append(terms, duck.String(lead+jsonString(c.Name)+":"), fmt.Sprintf("coalesce(%s::VARCHAR, 'null')", value))
		lead = ","
	}
	return "concat(" + strings.Join(terms, ", ") + ", '}')"
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

// appendStrict appends DuckDB's JSON as standard JSON on one line. DuckDB writes
// NaN and Infinity as bare words, and some decimals without a leading zero.
func appendStrict(out, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			end := i + 1
			for ; end < len(text)-1 && text[end] != '"'; end++ {
				if text[end] == '\\' {
					end++
				}
			}
			out, i = append(out, text[i:end+1]...), end
		case c == 'N' || c == 'I' || c == '-' && i+1 < len(text) && (text[i+1] == 'I' || text[i+1] == 'N'):
			end := i + bytes.IndexAny(text[i:], ",]}")
			out, i = strconv.AppendQuote(out, string(text[i:end])), end-1
		case c == '.' && (text[i-1] < '0' || text[i-1] > '9'):
			out = append(out, "0."...)
		case c != '\n' && c != '\r':
			out = append(out, c)
		}
	}
	return out
}
