package read

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// Options are the checked settings of a step.
type Options struct {
	Format job.Format
	// Declared has its types spelled as DESCRIBE spells them.
	Declared                                 []duck.Column
	Delimiter, Decimal, DateFormat, Encoding string
	// Header and NoHeader are both false unless the step says.
	Header, NoHeader        bool
	Rejects, Filename, Host bool
	// Output says that a command wrote the file: nothing about it is guessed, and
	// no row is taken for decoration.
	Output bool
	// Messages says that the input is a stream.
	Messages bool
}

func newOptions(ctx context.Context, db *duck.DB, spec *job.Read, files []File) (o Options, err error) {
	o = Options{
		Format: spec.Format, Delimiter: spec.Delimiter, Decimal: spec.Decimal, DateFormat: spec.DateFormat, Encoding: spec.Encoding,
		Header: spec.Header != nil && *spec.Header, NoHeader: spec.Header != nil && !*spec.Header,
		Rejects: spec.Rejects != "", Filename: spec.Filename, Host: spec.AllHosts || len(spec.Hosts) > 0,
	}
	if o.Delimiter == `\t` {
		o.Delimiter = "\t"
	}
	switch {
	case o.Format != "":
	case len(files) > 0:
		o.Format, err = commonFormat(files)
	case len(spec.Paths) > 0:
		o.Format = (&File{Path: spec.Paths[0]}).format()
		if o.Format == job.Text && len(spec.Columns) > 0 {
			o.Format = job.CSV // an empty folder still has its declared columns
		}
	}
	if err != nil {
		return o, err
	}
	if err := o.validate(ctx, db); err != nil {
		return o, err
	}
	o.Declared, err = describeTypes(ctx, db, spec.Columns)
	return o, err
}

func (o *Options) validate(ctx context.Context, db *duck.DB) error {
	switch {
	case !delimited(o.Format) && (o.Delimiter != "" || o.Header):
		return dag.Fatalf("`delimiter` and `header` are for csv and tsv, but the format is %s; set `format`", o.Format)
	case (o.Format == job.Parquet || o.Format == job.Files) && o.Encoding != "":
		return dag.Fatalf("`encoding` is for files of text, but the format is %s", o.Format)
	case len(o.Delimiter) > 4 || strings.ContainsAny(o.Delimiter, "\"\r\n"):
		return dag.Fatalf("`delimiter` %q must be at most four bytes, without quotes or line breaks", o.Delimiter)
	case !slices.Contains([]string{"", ".", ","}, o.Decimal):
		return dag.Fatalf("`decimal` must be \".\" or \",\", not %q", o.Decimal)
	}
	if _, err := o.charset(); err != nil {
		return err
	}
	if o.DateFormat == "" {
		return nil
	}
	if _, err := db.ExecContext(ctx, "SELECT try_strptime('', "+duck.String(o.DateFormat)+")"); err != nil || !strings.Contains(o.DateFormat, "%") {
		return dag.Fatalf("`date_format` %q is not a strptime format such as %%d/%%m/%%Y", o.DateFormat)
	}
	return nil
}

func (o *Options) charset() (encoding.Encoding, error) {
	if o.Encoding == "" {
		return unicode.UTF8, nil
	}
	charset, err := htmlindex.Get(strings.Replace(fold(o.Encoding), "latin-", "latin", 1))
	if err != nil {
		return nil, dag.Fatalf("unknown `encoding` %q; some known ones are utf-8, utf-16, latin1, windows-1252 and shift_jis", o.Encoding)
	}
	return charset, nil
}

func (o *Options) declares(name string) bool {
	return slices.ContainsFunc(o.Declared, func(c duck.Column) bool { return strings.EqualFold(c.Name, name) })
}

// describeTypes has DuckDB spell the types, so that no user's text is taken for SQL.
func describeTypes(ctx context.Context, db *duck.DB, columns []job.Column) ([]duck.Column, error) {
	spelled := map[string]string{}
	var described []duck.Column
	for _, c := range columns {
		if spelled[c.Type] == "" {
			structure, err := json.Marshal(map[string]string{"v": c.Type})
			if err != nil {
				return nil, err
			}
			var name string
			err = db.QueryRowContext(ctx, "SELECT typeof(from_json('{}', "+duck.String(string(structure))+").v)").Scan(&name)
			if err != nil {
				if ctx.Err() != nil {
					return nil, err
				}
				return nil, dag.Fatalf("`columns`: %q of column %q is not a SQL type such as VARCHAR, BIGINT, DOUBLE or DATE", c.Type, c.Name)
			}
			spelled[c.Type] = name
		}
		described = append(described, duck.Column{Name: c.Name, Type: spelled[c.Type]})
	}
	return described, nil
}
