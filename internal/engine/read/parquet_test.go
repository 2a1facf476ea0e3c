package read

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

func (f *fixture) parquet(path, query string) {
	f.tb.Helper()
	f.exec("COPY (" + query + ") TO " + duck.String(path) + " (FORMAT parquet, ROW_GROUP_SIZE 2048)")
}

func TestParquetIsCutByRowGroups(t *testing.T) {
	f := setup(t)
	var want []string
	for n := range 20_000 {
		want = append(want, strconv.Itoa(n))
	}
	for _, name := range []string{"n", "file_row_number"} {
		f.parquet("a.parquet", "SELECT range AS "+name+" FROM range(20000)")
		for _, size := range []int64{0, 3000, 30_000} {
			r, err := f.read(job.Read{Paths: []string{"a.parquet"}, SplitSize: size}, everything)
			if err != nil || !slices.Equal(r.rows, want) || size > 0 && r.splits < 2 {
				t.Errorf("%s, split size %d: %d rows in %d splits: %v", name, size, len(r.rows), r.splits, err)
			}
		}
	}
}

func TestParquetFilesThatDiffer(t *testing.T) {
	f := setup(t)
	for i := range 20 {
		f.parquet("a["+strconv.Itoa(i+10)+"].parquet", "SELECT 1 AS a, {'x': 1} AS s, 7 AS file_index")
	}
	f.parquet("a[29].parquet", "SELECT {'y': 'b'} AS s, 1.5::DOUBLE AS A, true AS c") // not sampled
	r, err := f.read(job.Read{Paths: []string{"."}, Filename: true}, everything)
	f.must(err)
	r.rows = r.rows[18:]
	f.want(r, nil, `a DOUBLE, s STRUCT("x" INTEGER, "y" VARCHAR), file_index INTEGER, c BOOLEAN, filename VARCHAR`+
		"\n1.0|{'x': 1, 'y': NULL}|7|NULL|a[28].parquet\n1.5|{'x': NULL, 'y': b}|NULL|true|a[29].parquet")

	_, err = f.read(job.Read{Paths: []string{"."}, Columns: declare("a", "bigint")}, everything)
	f.wantFatal(err, "a[29].parquet", `"a"`, "1.5")
}

func TestDamagedParquetFailsByName(t *testing.T) {
	f := setup(t)
	f.parquet("good.parquet", "SELECT range AS n FROM range(5000)")
	whole := must(os.ReadFile("good.parquet"))
	overwritten := slices.Clone(whole)
	copy(overwritten[4:], make([]byte, 200))
	for _, damaged := range [][]byte{whole[:len(whole)/2], nil, whole[len(whole)-20:], overwritten} {
		f.write(files{"hurt.parquet": string(damaged)})
		_, err := f.read(paths("."), everything)
		f.wantFatal(err, "hurt.parquet")
	}
}
