package write

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/tracker"
)

// fixture is a database, and an empty working directory to write in.
type fixture struct {
	testing.TB
	db      *duck.DB
	paths   confine.Paths
	attempt uint64
	// salt makes jobs retries of each other, if set.
	salt string
}

func setup(tb testing.TB) *fixture {
	tb.Helper()
	db, err := duck.Open(tb.Context(), 1<<30, tb.TempDir())
	f := &fixture{TB: tb, db: db}
	f.must(err)
	tb.Cleanup(func() { f.must(db.Close()) })
	f.Chdir(tb.TempDir())
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) refused(err error, want string) {
	f.Helper()
	if failure, ok := errors.AsType[*dag.Failure](err); !ok || failure.Kind != dag.Fatal || !strings.Contains(failure.Message, want) {
		f.Errorf("got %v, want a fatal %q", err, want)
	}
}

// plan gives the target as a worker receives it.
func (f *fixture) plan(op job.Write, query string) (*Target, error) {
	f.Helper()
	columns, err := f.db.Describe(f.Context(), query)
	f.must(err)
	t, err := Plan(&job.Step{ID: "write", Op: &op}, columns, job.Submission{Scope: rand.Text(), Salt: f.salt})
	if err != nil {
		return nil, err
	}
	if err := t.Check(f.paths); err != nil {
		return nil, err
	}
	data, err := msgpack.Marshal(t)
	f.must(err)
	received := new(Target)
	return received, msgpack.Unmarshal(data, received)
}

func (f *fixture) stage(t *Target, partition int, query string) (Staged, error) {
	f.attempt++
	return t.Stage(f.Context(), f.db, f.paths, query, dag.TaskRef{Partition: partition, Attempt: tracker.AttemptID{Term: 1, Serial: f.attempt}})
}

// pending is a write whose tasks are done.
type pending struct {
	*Target
	payloads [][]byte
}

// prepare stages one partition for each query.
func (f *fixture) prepare(op job.Write, queries ...string) pending {
	f.Helper()
	t, err := f.plan(op, queries[0])
	f.must(err)
	p := pending{Target: t}
	for i, query := range queries {
		staged, err := f.stage(t, i, query)
		f.must(err)
		p.payloads = append(p.payloads, staged.Payload)
	}
	return p
}

func (f *fixture) commit(p pending) Row {
	f.Helper()
	row, err := p.Commit(f.Context(), f.paths, p.payloads)
	f.must(err)
	return row
}

func (f *fixture) write(op job.Write, queries ...string) Row {
	f.Helper()
	return f.commit(f.prepare(op, queries...))
}

func (f *fixture) value(query string) (text string) {
	f.Helper()
	f.must(f.db.QueryRowContext(f.Context(), "SELECT coalesce(CAST(("+query+") AS VARCHAR), '')").Scan(&text))
	return text
}

// values lists column v of a Parquet folder or file, in order of file and row.
func (f *fixture) values(path string) string {
	f.Helper()
	if found, _ := present(path); !found {
		return "absent"
	}
	if filepath.Ext(path) == "" {
		path += "/**/*.parquet"
	}
	return f.value("SELECT string_agg(v::VARCHAR, ' ') FROM " + duck.String(path))
}

// holds checks a finished output, and that no staging is left.
func (f *fixture) holds(path, want string) {
	f.Helper()
	if got := f.values(path); got != want {
		f.Errorf("%s holds %q, want %q", path, got, want)
	}
	if marked, _ := present(path + "/" + successName); !marked && filepath.Ext(path) == "" && want != "absent" {
		f.Errorf("%s has no %s", path, successName)
	}
	if left, _ := filepath.Glob(".*"); len(left) > 0 {
		f.Errorf("%v is left", left)
	}
}

func (f *fixture) touch(path string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, nil, 0o600))
}

// rows gives a query with each value as v, and its first letter as k.
func rows(values string) string {
	return "SELECT v[1] AS k, v FROM unnest(string_split(" + duck.String(values) + ", ' ')) t(v) WHERE v <> ''"
}

var (
	create           = job.Write{Path: "out", Mode: job.ErrorIfExists}
	overwrite        = job.Write{Path: "out", Mode: job.Overwrite}
	appending        = job.Write{Path: "out", Mode: job.Append}
	overwriteByKey   = job.Write{Path: "out", Mode: job.Overwrite, PartitionBy: []string{"k"}}
	appendByKey      = job.Write{Path: "out", Mode: job.Append, PartitionBy: []string{"k"}}
	createOneFile    = job.Write{Path: "out.parquet", Mode: job.ErrorIfExists}
	overwriteOneFile = job.Write{Path: "out.parquet", Mode: job.Overwrite}
)

func TestPartsSortInPartitionOrderAndAppendsComeLast(t *testing.T) {
	f := setup(t)
	var queries []string
	for i := range 12 {
		queries = append(queries, fmt.Sprintf("SELECT %d AS v WHERE v <> 3", i))
	}
	if row := f.write(create, queries...); row != (Row{"out", 11}) {
		t.Errorf("got %v", row)
	}
	f.write(appending, "SELECT 12 AS v", "SELECT 13 AS v")
	f.write(appending, "SELECT 14 AS v")
	f.holds("out", "0 1 2 4 5 6 7 8 9 10 11 12 13 14")
	if entries, _ := os.ReadDir("out"); len(entries) != 15 {
		t.Errorf("an empty partition left a file: %v", entries)
	}
}

func TestOnlyWinnersArePublished(t *testing.T) {
	f := setup(t)
	p := f.prepare(create, rows("a"), rows("b"))
	_, err := f.stage(p.Target, 0, rows("twin"))
	f.must(err)
	p.payloads = append(p.payloads, nil)
	f.commit(p)
	_, err = f.stage(p.Target, 1, rows("late"))
	f.must(err)
	f.holds("out", "a b")
}

func TestFailedCancelledAndDiscardedAttemptsLeaveNothing(t *testing.T) {
	f := setup(t)
	p := f.prepare(overwriteByKey, rows("a"))
	f.must(errors.Join(p.Discard(f.paths), p.Discard(f.paths)))
	f.holds("out", "absent")
	if _, err := f.stage(p.Target, 0, "SELECT 'a' AS k, if(range < 5000, 'v', error('no')) AS v FROM range(9999)"); err == nil {
		t.Error("the query did not fail")
	}
	f.holds("out", "absent")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	if _, err := p.Stage(ctx, f.db, f.paths, "SELECT 'a' AS k, 'v' AS v FROM range(100000000000)", dag.TaskRef{}); err == nil {
		t.Error("the query was not cancelled")
	}
	f.holds("out", "absent")
}

func TestNoRowsStillHaveColumns(t *testing.T) {
	f := setup(t)
	for _, op := range []job.Write{create, overwrite, appending, overwriteByKey, appendByKey, createOneFile} {
		f.Chdir(t.TempDir())
		f.write(op, rows(""))
		f.holds(op.Path, "")
		if op.Mode == job.ErrorIfExists {
			continue
		}
		f.write(op, rows("a"), rows(""))
		p := f.prepare(op, rows(""), rows(""))
		f.commit(p)
		f.commit(p)
		f.holds("out", map[bool]string{true: "a"}[p.merges()])
	}
}

func TestPartitionValuesSurviveAsFolderNames(t *testing.T) {
	f := setup(t)
	op := job.Write{Path: "out", Mode: job.Overwrite, PartitionBy: []string{"A KEY", "d"}}
	const query = `SELECT unnest(['a/b', NULL, 'NULL', '', '..', '../../x', 'é %=', '` + nullValue + `']) AS "a key", DATE '2026-01-02' AS d, `
	f.write(op, query+"0 AS v LIMIT 0")
	f.write(op, query+"1 AS v")
	f.write(op, query+"2 AS v")
	f.holds("out", "2 2 2 2 2 2 2 2")
	const back = `SELECT "a%20key", d, v FROM 'out/**/*.parquet'`
	if lost := f.value("SELECT count(*) FROM (" + query + "2 EXCEPT " + back + ")"); lost != "0" {
		t.Errorf("%s keys changed", lost)
	}
}

func TestManyPartitionsKeepTheirOrder(t *testing.T) {
	f := setup(t)
	f.write(overwriteByKey, "SELECT range % 130 AS k, range AS v FROM range(600000)")
	const back = "SELECT list(v) AS l FROM 'out/**/*.parquet' GROUP BY k"
	if got := f.value("SELECT sum(len(l)) FROM (" + back + ") WHERE l = list_sort(l)"); got != "600000" {
		t.Errorf("%s rows are in order", got)
	}
}

func TestFormats(t *testing.T) {
	f := setup(t)
	const query = `SELECT unnest(['a,"b"', e'c\td\ne', '']) AS v, 170141183460469231731687303715884105727 AS n`
	const csv, json = "read_csv(%s, header = true, all_varchar = true, allow_quoted_nulls = false)", "read_json(%s, columns = {v: 'VARCHAR', n: 'HUGEINT'})"
	for _, c := range []struct {
		op           job.Write
		glob, reader string
	}{
		{job.Write{Path: "a/b/c.CSV"}, "a/b/c.CSV", csv},
		{job.Write{Path: "it's.tsv.gz"}, "it's.tsv.gz", csv},
		{job.Write{Path: "d.jsonl.zst"}, "d.jsonl.zst", json},
		{job.Write{Path: "e.json"}, "e.json", json},
		{job.Write{Path: "f.txt", Format: job.CSV}, "f.txt", csv},
		{job.Write{Path: "g.csv/", Format: job.CSV}, "g.csv/*.csv", csv},
		{job.Write{Path: "h", Format: job.JSONL}, "h/*.jsonl", json},
	} {
		row := f.write(c.op, query)
		back := "SELECT v, n::HUGEINT FROM " + fmt.Sprintf(c.reader, duck.String(c.glob))
		if lost := f.value("SELECT count(*) FROM (" + query + " EXCEPT " + back + ")"); lost != "0" || row.Rows != 3 {
			t.Errorf("%s: %s of %d rows changed", c.op.Path, lost, row.Rows)
		}
	}
}

func TestParquetKeepsValues(t *testing.T) {
	f := setup(t)
	for value, stored := range map[string]string{
		"sum(9007199254740993::BIGINT)":                       "DECIMAL(38,0)",
		"99999999999999999999999999999999999999::UHUGEINT":    "DECIMAL(38,0)",
		"'-12345678901234567890123456789'::BIGNUM":            "DECIMAL(38,0)",
		"{'a b': [MAP {9007199254740993::HUGEINT: 'x'}]}":     `STRUCT("a b" MAP(DECIMAL(38,0), VARCHAR)[])`,
		"[9007199254740993]::HUGEINT[1]":                      "DECIMAL(38,0)[]",
		"18446744073709551615::UBIGINT":                       "UBIGINT",
		"'b'::ENUM('a', 'b')":                                 "VARCHAR",
		"'0101'::BIT":                                         "VARCHAR",
		"'2026-01-02 03:04:05'::TIMESTAMP_S":                  "TIMESTAMP",
		"'2026-01-02 03:04:05.123456789'::TIMESTAMP_NS":       "TIMESTAMP_NS",
		"'2026-01-02 03:04:05.123456+02'::TIMESTAMPTZ":        "TIMESTAMP WITH TIME ZONE",
		"1234567890123456789012345678.0123456789::DEC(38,10)": "DECIMAL(38,10)",
	} {
		f.write(overwriteOneFile, "SELECT "+value+" AS v")
		if got := f.value("SELECT typeof(v) || ' ' || v::VARCHAR FROM 'out.parquet'"); got != stored+" "+f.value("SELECT "+value) {
			t.Errorf("%s came back as %s", value, got)
		}
	}
}

func TestValuesThatWouldChangeFail(t *testing.T) {
	f := setup(t)
	for _, c := range []struct{ path, value, want string }{
		{"out.parquet", "170141183460469231731687303715884105727", "DECIMAL(38,0)"},
		{"out.txt", "NULL::INT", "holds a null"},
		{"out.txt", `e'a\nb'`, "holds a line break"},
	} {
		query := "SELECT " + c.value + " AS v"
		target, err := f.plan(job.Write{Path: c.path}, query)
		f.must(err)
		if _, err := f.stage(target, 0, query); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", c.value, err)
		}
	}
	for _, value := range []string{"INTERVAL 1 DAY", "['01:00:00+02'::TIMETZ]", "union_value(a := 1)", "1::VARIANT"} {
		_, err := f.plan(create, "SELECT "+value+" AS v")
		f.refused(err, "cast it to")
	}
}

func TestRefusedAtPlanning(t *testing.T) {
	f := setup(t)
	for _, c := range []struct {
		op          job.Write
		file, wants string
	}{
		{create, "out/a.parquet", "already exists"},
		{createOneFile, "out.parquet", "already exists"},
		{overwriteOneFile, "out.parquet/a", "it is a folder"},
		{overwrite, "out", "it is a file"},
		{overwrite, "out/notes.md", "it holds notes.md"},
		{overwrite, "out/a.csv", "it holds a.csv"},
		{overwrite, "out/.env", "it holds .env"},
		{overwrite, "out/other/a.parquet", "it holds other/a.parquet"},
		{appending, "out/a.csv", "cannot add parquet"},
		{appending, "out/k=a/a.parquet", "partitions by nothing"},
		{overwriteByKey, "out/a.parquet", "partitions by k"},
		{job.Write{Path: "a/b/c"}, "a", "not a directory"},
		{job.Write{Path: "gs://bucket/key"}, "x", "gs:// is not supported"},
		{job.Write{Path: "object://bucket/a/../b"}, "x", "no part of a key"},
		{job.Write{Path: "stream://ORDERS"}, "x", "nats://SUBJECT"},
		{job.Write{Path: "nats://orders", Format: job.CSV}, "x", "a JSON message for each row"},
		{job.Write{Path: "a.csv", Mode: job.Append}, "x", "append to a folder"},
		{job.Write{Path: "a.parquet.gz"}, "x", "must follow"},
		{job.Write{Path: "a.txt"}, "x", "one column"},
		{job.Write{Path: "a.csv", PartitionBy: []string{"k"}}, "x", "needs a folder"},
		{job.Write{Path: "a", PartitionBy: []string{"z"}}, "x", `no column "z"`},
		{job.Write{Path: "a", PartitionBy: []string{"k", "v"}}, "x", "leaves no column"},
	} {
		f.Chdir(t.TempDir())
		f.touch(c.file)
		_, err := f.plan(c.op, rows("a"))
		f.refused(err, c.wants)
	}
}

func TestConfinement(t *testing.T) {
	f := setup(t)
	f.touch("outside/a.parquet")
	f.touch("root/out/_SUCCESS")
	f.must(errors.Join(os.Symlink("../outside", "root/link"), os.Symlink("../../outside", "root/out/k=a")))
	var err error
	f.paths, err = confine.New([]string{"root"}, nil)
	f.must(err)
	for _, path := range []string{"outside", "root/../outside", "root/link/new", "root"} {
		_, err := f.plan(job.Write{Path: path, Mode: job.Overwrite}, rows("a"))
		f.refused(err, "cannot write")
	}
	p := f.prepare(job.Write{Path: "root/out", Mode: job.Append, PartitionBy: []string{"k"}}, rows("a"))
	_, err = p.Commit(t.Context(), f.paths, p.payloads)
	f.refused(err, "k=a is a file or a link")
}

func TestOverwriteKeepsPermissionsAndOtherFiles(t *testing.T) {
	f := setup(t)
	f.write(overwriteByKey, rows("a1 b1"))
	f.touch("out/README.md")
	f.touch("out/k=b/notes.md")
	p := f.prepare(overwriteByKey, rows("a2 b2"))
	_, err := p.Commit(t.Context(), f.paths, p.payloads)
	f.refused(err, "it holds k=b/notes.md")
	f.holds("out", "a1 b1")

	f.must(os.Chmod("out/k=a", 0o700))
	f.write(overwriteByKey, rows("a3"))
	f.holds("out", "a3 b1")
	info, err := os.Stat("out/k=a")
	f.must(err)
	files, _ := listFiles("out")
	if info.Mode().Perm() != 0o700 || !slices.ContainsFunc(files, func(f file) bool { return f.path == "README.md" }) {
		t.Errorf("the mode is %v, and the files are %v", info.Mode(), files)
	}
}

func BenchmarkWrite(b *testing.B) {
	f := setup(b)
	_, err := f.db.ExecContext(b.Context(), "CREATE TABLE t AS SELECT md5(range::VARCHAR)[:10] AS k, md5(k) || md5(k || 'a') || k AS v FROM range(2000000)")
	f.must(err)
	b.SetBytes(2_000_000 * 84)
	for b.Loop() {
		f.write(overwrite, "FROM t")
	}
}
