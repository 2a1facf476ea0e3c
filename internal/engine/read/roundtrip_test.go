package read

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/write"
	"github.com/sluice/sluice/internal/job"
)

func (f *fixture) store(op job.Write, query string) {
	f.tb.Helper()
	target := must(write.Plan(&job.Step{ID: "write", Op: &op}, must(f.env.DB.Describe(f.ctx, query)), job.Submission{Scope: rand.Text()}))
	f.must(target.Check(f.env.Paths))
	staged := must(target.Stage(f.ctx, f.env.DB, f.env.Paths, query, dag.TaskRef{}))
	must(target.Commit(f.ctx, f.env.Paths, [][]byte{staged.Payload}))
}

// wantRows compares what a step reads with a query. Its columns are named, since
// large JSON goes to DuckDB as it is only then.
func (f *fixture) wantRows(spec job.Read, query string) {
	f.tb.Helper()
	var need Need
	for _, c := range must(f.env.DB.Describe(f.ctx, query)) {
		need.Columns = append(need.Columns, c.Name)
	}
	var want []string
	f.must(f.query(query, &want))
	r, err := f.read(spec, need)
	f.must(err)
	if !slices.Equal(r.rows, want) {
		f.tb.Errorf("%v: got %d rows %.300s\nwant %d rows %.300s", spec.Paths, len(r.rows), fmt.Sprintf("%q", r.rows), len(want), fmt.Sprintf("%q", want))
	}
}

func TestWhatIsWrittenReadsBackAtAnySize(t *testing.T) {
	slot := setup(t)
	for name, values := range map[string]string{
		"numbers": `(1.5::DOUBLE, 9007199254740993, 18446744073709551616), ('nan', NULL, -1), ('inf', 0, NULL), ('-inf', 1, 1), (NULL, NULL, NULL)) t(a, b, c`,
		"texts":   `('x', ''), ('', 'NaN,}'), ('', ''), (NULL, NULL), (NULL, ''), ('say "\", inf', NULL)) t(a, b`,
		"one":     `(1000000001), (NULL), (1000000002), (NULL)) t(a`,
	} {
		for _, format := range []job.Format{job.CSV, job.TSV, job.JSONL, job.JSON, job.Parquet} {
			t.Run(name+" as "+string(format), func(t *testing.T) {
				f := slot.in(t)
				for _, copies := range []int{1, 5000} {
					path := fmt.Sprint(copies)
					query := fmt.Sprintf("SELECT t.* FROM range(%d), (SELECT row_number() OVER () AS i, * FROM (VALUES %s)) t ORDER BY range, i", copies, values)
					query = "SELECT * EXCLUDE (i) FROM (" + query + ")"
					f.store(job.Write{Path: path, Format: format}, query)
					f.wantRows(paths(path), query)
				}
			})
		}
	}
}

func TestNestedNaNReadsBack(t *testing.T) {
	f := setup(t)
	const query = "SELECT [1.5::DOUBLE, 'nan'::DOUBLE] AS l, {'x': '-inf'::DOUBLE} AS s FROM range(1000)"
	for _, path := range []string{"a.json", "a.jsonl"} {
		f.store(job.Write{Path: path}, query)
		f.wantRows(paths(path), query)
	}
}

func TestPartitionValuesReadBack(t *testing.T) {
	f := setup(t)
	const query = `FROM (VALUES (1, ' '), (2, ''), (3, 'NULL'), (4, NULL), (5, 'a\b*/[c]')) t(v, k)`
	f.store(job.Write{Path: "out", PartitionBy: []string{"k"}}, query)
	r := must(f.read(paths("out"), everything))
	f.want(r, nil, "v INTEGER, k VARCHAR\n1| \n2|\n3|NULL\n4|NULL\n"+`5|a\b*/[c]`)
	table := must(List(f.ctx, f.env, new(paths("out")), false))
	scan := must(Open(f.ctx, f.env, &table.Schema, table.Split(1, 1)[0], everything))
	var nulls []string
	f.must(scan.Finish(f.ctx, f.query("SELECT v FROM ("+scan.SQL+") WHERE k IS NULL", &nulls)))
	if !slices.Equal(nulls, []string{"4"}) {
		t.Errorf("k is null where v is %v", nulls)
	}
}

func TestANameIsNoPattern(t *testing.T) {
	f := setup(t)
	const query = "SELECT range AS n FROM range(30000)"
	for _, ext := range []string{".parquet", ".csv", ".jsonl"} {
		f.store(job.Write{Path: "a/b*" + ext}, "SELECT -1 AS n")
		f.store(job.Write{Path: "plain" + ext}, query)
		f.must(os.Rename("plain"+ext, `a\b*`+ext))
		f.wantRows(paths(`a\b*`+ext), query)
	}
}
