package function

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
)

// database is DuckDB, as the other end of a function's files.
type database struct {
	testing.TB
	*duck.DB
}

func openDatabase(tb testing.TB) database {
	tb.Helper()
	db, err := duck.Open(tb.Context(), 1<<30, tb.TempDir())
	must(tb, err)
	tb.Cleanup(func() { must(tb, db.Close()) })
	return database{tb, db}
}

// input writes a query's rows as the planner does.
func (db database) input(s Signature, query string) (Input, error) {
	db.Helper()
	columns, err := db.Describe(db.Context(), query)
	must(db, err)
	list, err := s.Select(columns)
	if err != nil {
		return Input{}, err
	}
	path := filepath.Join(db.TempDir(), "in.parquet")
	_, err = db.ExecContext(db.Context(), fmt.Sprintf("COPY (SELECT %s FROM (%s)) TO '%s' (COMPRESSION uncompressed)", list, query, path))
	return Input{Files: []string{path}}, err
}

func (db database) text(query string) (text string) {
	db.Helper()
	must(db, db.QueryRowContext(db.Context(), "SELECT ("+query+")::VARCHAR").Scan(&text))
	return text
}

type (
	base  struct{ UserID int32 }
	point struct {
		X    *int16
		Tags []string
	}
	everything struct {
		base
		Flag    bool
		Tiny    int8
		Big     uint64
		Small   uint32
		Ratio   float32
		Amount  *float64
		Name    *string `json:"Full name"`
		Blob    []byte
		At      time.Time
		Day     *time.Time `sluice:",date"`
		Grid    [][]*int64
		Point   *point
		Points  []point
		Lookup  map[string][]int
		Skipped chan int `sluice:"-"`
	}
)

// everythingQuery varies nulls and lengths at every level, independently.
const everythingQuery = `SELECT i::INT AS user_id, i % 2 = 0 AS flag, (i % 256 - 128)::TINYINT AS tiny,
	(18446744073709551615 - i)::UBIGINT AS big, (4294967295 - i)::UINTEGER AS small, (i / 7)::FLOAT AS ratio,
	if(i % 3 > 0, (i - 3) * 10.0 ** (i % 60 - 30), NULL) AS amount, if(i % 5 > 0, repeat('é<"', i % 4), NULL) AS "Full name",
	unhex(md5(i::VARCHAR)[:i % 4 * 2]) AS blob, TIMESTAMP '1969-12-31 23:59:59' + to_microseconds(i * 1000010) AS "at",
	if(i % 7 > 0, DATE '1969-12-01' + i::INT, NULL) AS day,
	[[if(k % 3 = 1, NULL, k) FOR k IN range((i + j) % 4)] FOR j IN range(i % 5)] AS grid,
	if(i % 11 > 0, {x: if(i % 2 = 0, -1, NULL)::SMALLINT, tags: [j::VARCHAR FOR j IN range(i % 3)]}, NULL) AS point,
	[{x: j::SMALLINT, tags: [k::VARCHAR FOR k IN range(j)]} FOR j IN range(i % 4)] AS points,
	map([j::VARCHAR FOR j IN range(i % 3)], [range(j) FOR j IN range(i % 3)]) AS lookup FROM range(%d) t(i)`

func everythingRows(n int) string { return strings.Replace(everythingQuery, "%d", fmt.Sprint(n), 1) }

func TestEveryTypeSurvivesParquet(t *testing.T) {
	db, f, query := openDatabase(t), prepare(t, identity[everything]), everythingRows(3000)
	// Keeping the rows shows that they share no memory.
	keeper := prepare(t, func(rows iter.Seq[everything], emit func(everything) error) error {
		return identity(slices.Values(slices.Collect(rows)), emit)
	})
	in, err := db.input(f.Signature, query)
	must(t, err)
	first, second := filepath.Join(t.TempDir(), "a.parquet"), filepath.Join(t.TempDir(), "b.parquet")
	_, err = keeper.run(t.Context(), in, Output{Path: first})
	must(t, err)
	counts, err := f.run(t.Context(), Input{Files: []string{first, in.Files[0]}}, Output{Path: second})
	must(t, err)

	got, err := db.Describe(t.Context(), "FROM '"+second+"'")
	must(t, err)
	want, err := db.Describe(t.Context(), query)
	must(t, err)
	if !slices.Equal(got, want) || counts.Rows != 6000 {
		t.Errorf("got %d rows of %v, want %v", counts.Rows, got, want)
	}
	if differ := db.text(fmt.Sprintf("SELECT count(*) FROM (FROM '%s' EXCEPT ALL (%[2]s UNION ALL %[2]s))", second, query)); differ != "0" {
		t.Errorf("%s rows differ", differ)
	}
}

func TestJSONIsDuckDBs(t *testing.T) {
	db, f, query := openDatabase(t), prepare(t, identity[everything]), everythingRows(300)
	in, err := db.input(f.Signature, query)
	must(t, err)
	var out bytes.Buffer
	_, err = f.run(t.Context(), in, Output{JSON: &out})
	must(t, err)
	var want []any
	must(t, json.Unmarshal([]byte(db.text("SELECT to_json(list(r)) FROM ("+query+") r")), &want))
	decoder := json.NewDecoder(&out)
	for _, row := range want {
		var got any
		if must(t, decoder.Decode(&got)); !reflect.DeepEqual(got, row) {
			t.Fatalf("got  %v\nwant %v", got, row)
		}
	}
}

func TestManyPagesAndRowGroups(t *testing.T) {
	type row struct {
		N    int64
		List []string
	}
	db, f := openDatabase(t), prepare(t, identity[row])
	const query = "SELECT range AS n, ['a', n::VARCHAR][:n % 3] AS list FROM range(260000)"
	in, err := db.input(f.Signature, query)
	must(t, err)
	for range 2 {
		path := filepath.Join(t.TempDir(), "out.parquet")
		_, err = f.run(t.Context(), in, Output{Path: path})
		must(t, err)
		in.Files = []string{path}
	}
	const sum = "SELECT [count(*), bit_xor(hash(n, list))] FROM "
	if got, want := db.text(sum+duck.String(in.Files[0])), db.text(sum+"("+query+")"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if groups := db.text("SELECT num_row_groups FROM parquet_file_metadata(" + duck.String(in.Files[0]) + ")"); groups != "3" {
		t.Errorf("got %s row groups", groups)
	}
}

func TestCasts(t *testing.T) {
	type row struct {
		N int8
		P struct{ X float64 }
		L []string
	}
	db, f := openDatabase(t), prepare(t, identity[row])
	for query, want := range map[string]string{
		"SELECT 1 AS other, 2::HUGEINT AS N, {y: 1, X: 1.5} AS p, [7] AS l": `{"n":2,"p":{"x":1.5},"l":["7"]}`,
		"SELECT 2.0 AS n, {x: 1} AS p, NULL AS l":                           `{"n":2,"p":{"x":1.0},"l":[]}`,
		"SELECT 2.5 AS n, {x: 1} AS p, NULL AS l":                           `takes "n" as a whole number, but it holds 2.5`,
		"SELECT 200 AS n, {x: 1} AS p, NULL AS l":                           "out of range",
		"SELECT '2.5' AS n, {x: 1} AS p, NULL AS l":                         `takes "n" as TINYINT, but it is VARCHAR`,
		"SELECT 2 AS n, {y: 1} AS p, NULL AS l":                             `but it is STRUCT(y INTEGER)`,
		"SELECT 2 AS n, {x: NULL::INT} AS p, NULL AS l":                     `"p.x" holds a null, which float64 cannot`,
		"SELECT 2 AS m": `needs the column "n", but its input has m`,
	} {
		var out strings.Builder
		in, err := db.input(f.Signature, query)
		if err == nil {
			_, err = f.run(t.Context(), in, Output{JSON: &out})
		}
		if got := fmt.Sprint(&out, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}

func TestBadRowsFailAFunctionThatIgnoresThem(t *testing.T) {
	type row struct{ Text string }
	f := prepare(t, func(_ iter.Seq[none], emit func(row) error) error {
		_ = emit(row{"\xff"})
		return nil
	})
	for _, out := range []Output{{Path: filepath.Join(t.TempDir(), "out")}, {JSON: new(bytes.Buffer)}} {
		_, err := f.run(t.Context(), Input{}, out)
		wantFailure(t, err, dag.Fatal, `"text": "\xff" is not UTF-8`)
	}

	reader := prepare(t, drain[number])
	in, err := openDatabase(t).input(reader.Signature, "SELECT range AS n FROM range(9999)")
	must(t, err)
	must(t, os.Truncate(in.Files[0], 1000))
	if _, err := reader.run(t.Context(), in, Output{}); err == nil {
		t.Error("a cut file was read")
	}
}

func BenchmarkRows(b *testing.B) {
	type row struct {
		ID     int64
		Name   string
		Amount *float64
		At     time.Time
	}
	const rows = 500_000
	for name, f := range map[string]prepared{"read": prepare(b, drain[row]), "read and write": prepare(b, identity[row])} {
		b.Run(name, func(b *testing.B) {
			in, err := openDatabase(b).input(f.Signature, fmt.Sprintf(
				`SELECT range AS id, 'name ' || id AS name, id / 3 AS amount, make_timestamp(id) AS "at" FROM range(%d)`, rows))
			must(b, err)
			out := Output{Path: filepath.Join(b.TempDir(), "out")}
			for b.Loop() {
				_, err := f.run(b.Context(), in, out)
				must(b, err)
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
