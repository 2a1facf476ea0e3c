package read

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/job"
)

// cellKinds holds, for a column of each kind, the usual values and then odd ones that
// may turn up late in a file.
var cellKinds = []struct{ usual, odd []string }{
	{[]string{"0", "-7", "123456789012345678", "42", ""}, []string{"1.5", "007", "+3", "-0", "1e2", "0x1F", "1_0", "NA", `"5"`, " 5", "9223372036854775808", "-", "x"}},
	{[]string{"0.25", "-1.", "3", "12345.67891", ""}, []string{"1e3", ".5", "inf", "null", `"2.5"`, "1.2.3", "-", "x"}},
	{[]string{"2024-02-29", "1999-12-31", ""}, []string{"2023-02-29", "2024-1-2", "2024-01-02 03:04:05", "N/A", "abcd-ef-gh"}},
	{[]string{"é", "\uFEFFmark", `""`, `"a,b;c	d"`, `"say ""hi"""`, `""""`, strings.Repeat("long", 40), ""}, []string{`5" disk`, "\"two\nlines\"", ` "spaced"`, `"open`, `"shut" `, "one,too;many	", "\n"}},
}

// oddFile gives a file with one odd value beyond its sample, and that value's column.
func oddFile(random *rand.Rand, oddKind int, odd, delimiter string) (text, column string) {
	const rows = 5000
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	kinds, names := []int{0, 1, 2, 3, 3, 3, 3, 0}, strings.Fields("a b c d e f g h")
	random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	lines, oddColumn, oddRow := []string{strings.Join(names, delimiter)}, slices.Index(kinds, oddKind), rows-1-random.IntN(3)*rows/3
	for row := range rows {
		cells := make([]string, len(kinds))
		for i, kind := range kinds {
			if cells[i] = pick(cellKinds[kind].usual...); i == oddColumn && row == oddRow {
				cells[i] = odd
			}
		}
		lines = append(lines, strings.Join(cells, delimiter))
	}
	return strings.ReplaceAll(strings.Join(lines, "\n")+pick("", "\n", "\n\n"), "\n", pick("\n", "\r\n")), names[oddColumn]
}

func TestSomeColumnsReadAsAllDo(t *testing.T) {
	slot := setup(t)
	for kind, values := range cellKinds {
		for i, odd := range slices.Concat(values.odd, values.usual) {
			t.Run(fmt.Sprintf("%d %.20s", kind, odd), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(kind), uint64(i)))
				f, delimiter := slot.in(t), []string{",", ";", "\t"}[random.IntN(3)]
				text, column := oddFile(random, kind, odd, delimiter)
				f.write(csv(text))
				need := Need{Columns: []string{column, "a", "h"}[:1+random.IntN(3)]}
				spec := job.Read{Paths: []string{"a.csv"}, Delimiter: delimiter, SplitSize: random.Int64N(2) * int64(len(text)+1) / 2}
				got, err := f.read(spec, need)
				tidied, tidyErr := f.attempt(spec, need, true)
				if fmt.Sprint(err) != fmt.Sprint(tidyErr) || err == nil && !slices.Equal(got.rows, tidied.rows) {
					t.Errorf("%v: got %d rows and %v, but tidied %d rows and %v", need.Columns, len(got.rows), err, len(tidied.rows), tidyErr)
				}
				// With rejects, every value is converted in SQL.
				spec.Rejects = "bad"
				if want, wantErr := f.read(spec, need); err == nil && (wantErr != nil || !slices.Equal(got.rows, want.rows)) {
					t.Errorf("%v: got %d rows, want %d rows and %v", need.Columns, len(got.rows), len(want.rows), wantErr)
				}
			})
		}
	}
}

func TestUsualAndOddFilesShareAScan(t *testing.T) {
	f := setup(t)
	const header, usual = "n,x,day,pad\n", "-1,0.1,0001-02-03,pad\n"
	many := smallPiece/len(usual) + 1
	f.write(files{
		"a.csv": header + strings.Repeat(usual, many), "b.csv": header + usual,
		"c.csv": header + strings.Repeat(usual, many) + "NA,NA,NA,pad\n", "d.csv": "n,pad\n7,pad\n",
	})
	table := must(List(f.ctx, f.env, new(paths("*.csv")), false))
	scan := must(Open(f.ctx, f.env, &table.Schema, table.Split(1, 1)[0], Need{Columns: []string{"n", "x", "day"}}))
	var got []string
	f.must(scan.Finish(f.ctx, f.query("SELECT *, count(*) FROM ("+scan.SQL+") GROUP BY ALL ORDER BY ALL", &got)))
	if want := []string{fmt.Sprint("-1|0.1|0001-02-03|", 2*many+1), "7|NULL|NULL|1", "NULL|NULL|NULL|1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyNeededFieldsReachDuckDB(t *testing.T) {
	f := setup(t)
	f.write(csv("a,b,c,d\n" + strings.Repeat("1,\"x,y\",2024-01-02,\"z\"\n", smallPiece/10)))
	table := must(List(f.ctx, f.env, new(paths("a.csv")), false))
	scan := must(Open(f.ctx, f.env, &table.Schema, table.Split(1, 1)[0], Need{Columns: []string{"a", "c"}}))
	if !strings.Contains(scan.SQL, "columns = {'column0': 'BIGINT', 'column2': 'DATE'}") || strings.Contains(scan.SQL, "TRY_CAST") {
		t.Errorf("the query is %s", scan.SQL)
	}
	f.must(scan.Finish(f.ctx, nil))
}

func BenchmarkSieve(b *testing.B) {
	var lines []byte
	for random := rand.New(rand.NewPCG(1, 2)); len(lines) < bufferSize; {
		lines = fmt.Appendf(lines, "%d,2024-05-06,%d,%s,%.2f,\"a note, %s\"\n",
			random.Int(), random.IntN(1e5), "central"[random.IntN(5):], 500*random.Float64(), strings.Repeat("text", random.IntN(20)))
	}
	s := sieve{out: io.Discard, delimiter: ',', lineBreak: 1, width: 6, fields: []keptField{{1, usualDate}, {2, usualInteger}, {4, usualReal}}}
	b.SetBytes(int64(len(lines)))
	for b.Loop() {
		if _, err := s.Write(lines); err != nil || s.spelled(4) != usualReal {
			b.Fatal("the lines were not taken as they are:", err)
		}
	}
}
