package write

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/job"
)

// Encoding says how rows become a file without any value changing.
type Encoding struct {
	Format job.Format
	// Select is the select list that prepares the columns.
	Select string
	// Compression is gzip, zstd or empty, and covers the whole file.
	Compression string
}

// NewEncoding refuses columns that the format cannot hold.
func NewEncoding(format job.Format, columns []dag.Column) (Encoding, error) {
	return newEncoding(format, columns, false)
}

// newEncoding with stored is for files, whose readers skip blank rows.
func newEncoding(format job.Format, columns []dag.Column, stored bool) (Encoding, error) {
	if format == job.Text && len(columns) != 1 {
		return Encoding{}, dag.Fatalf("text takes one column, not %d: select one, or use tsv, csv or jsonl", len(columns))
	}
	list := make([]string, len(columns))
	for i, c := range columns {
		value, err := encodeColumn(format, c)
		if err != nil {
			return Encoding{}, err
		}
		if i == 0 && stored && (format == job.CSV || format == job.TSV) {
			value = markNullRow(columns)
		}
		list[i] = value + " AS " + duck.Ident(c.Name)
	}
	return Encoding{Format: format, Select: strings.Join(list, ", ")}, nil
}

// markNullRow gives the first column, which in a row of only nulls is written as "".
func markNullRow(columns []dag.Column) string {
	nulls := make([]string, len(columns))
	for i, c := range columns {
		nulls[i] = duck.Ident(c.Name) + " IS NULL"
	}
	return fmt.Sprintf("coalesce(CAST(%s AS VARCHAR), CASE WHEN %s THEN '' END)", duck.Ident(columns[0].Name), strings.Join(nulls, " AND "))
}

func encodeColumn(format job.Format, c dag.Column) (string, error) {
	switch format {
	case job.Parquet:
		return parquetColumn(c)
	case job.Text:
		return textColumn(c), nil
	case job.CSV, job.TSV, job.JSON, job.JSONL:
		return duck.Ident(c.Name), nil
	default:
		return "", dag.Fatalf("rows cannot be written as %s", format)
	}
}

// parquetLosses says what Parquet would do to a type, and what to do instead.
var parquetLosses = map[string]string{
	"INTERVAL":            "keeps neither its sign nor its microseconds: take its epoch(), or cast it to VARCHAR",
	"TIME WITH TIME ZONE": "drops its offset: cast it to TIME or VARCHAR",
	"UNION":               "has no such type: select its members, or cast it to JSON",
	"VARIANT":             "may change the values inside: cast it to JSON or to one type",
}

// parquetColumn writes integers wider than 64 bits as decimals, since DuckDB
// would round them to doubles. One of more than 38 digits fails the cast.
func parquetColumn(c dag.Column) (string, error) {
	t := sqltype.Parse(c.Type)
	for name, loss := range parquetLosses {
		if _, ok := t.Find(name); ok {
			return "", dag.Fatalf("column %q holds the type %s, and Parquet %s", c.Name, name, loss)
		}
	}
	via := func(wide string, names ...string) string {
		return t.Replace(func(flat sqltype.Type) string {
			if _, ok := flat.Find(names...); ok {
				return wide
			}
			return flat.Text
		})
	}
	value := duck.Ident(c.Name)
	// A BIGNUM casts exactly only to text.
	for _, next := range []string{via("VARCHAR", "BIGNUM"), via("DECIMAL(38,0)", "HUGEINT", "UHUGEINT", "BIGNUM")} {
		if next != c.Type {
			value = fmt.Sprintf("CAST(%s AS %s)", value, next)
		}
	}
	return value, nil
}

func textColumn(c dag.Column) string {
	complaint := func(what, cure string) string {
		return duck.String(fmt.Sprintf("column %q holds %s, which a line of text cannot: %s, or use csv or jsonl", c.Name, what, cure))
	}
	return fmt.Sprintf("CASE WHEN %[1]s IS NULL THEN error(%[2]s) WHEN contains(%[1]s, chr(10)) THEN error(%[3]s) ELSE %[1]s END",
		"CAST("+duck.Ident(c.Name)+" AS VARCHAR)", complaint("a null", "coalesce it"), complaint("a line break", "replace it"))
}

// Copy gives the statement that writes a query's rows to path, with further
// options of COPY. It reports the rows as affected.
func (e Encoding) Copy(query, path string, options ...string) string {
	switch e.Format {
	case job.Parquet:
		// The limit gives up early on a dictionary of long texts that do not repeat.
		options = append(options, "FORMAT parquet", "COMPRESSION snappy", "STRING_DICTIONARY_PAGE_SIZE_LIMIT 262144")
	case job.CSV:
		options = append(options, "FORMAT csv", "HEADER")
	case job.TSV:
		options = append(options, "FORMAT csv", "HEADER", "DELIMITER '\t'")
	case job.Text:
		options = append(options, "FORMAT csv", "HEADER false", "QUOTE ''", "ESCAPE ''")
	case job.JSON:
		options = append(options, "FORMAT json", "ARRAY true")
	default:
		options = append(options, "FORMAT json")
	}
	if e.Compression != "" {
		options = append(options, "COMPRESSION "+e.Compression)
	}
	return fmt.Sprintf("COPY (SELECT %s FROM (\n%s\n)) TO %s (%s)", e.Select, query, duck.String(path), strings.Join(options, ", "))
}
