package read

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/job"
)

// Files in these tests are past smallPiece, and so reach DuckDB as they are.

func TestLateSurprises(t *testing.T) {
	const n = 3000
	pad := strings.Repeat("p", 100)
	csvOf := func(usual, late string) files {
		return csv("a,pad\n" + strings.Repeat(usual+","+pad+"\n", n) + late + "," + pad + "\n")
	}
	jsonOf := func(usual, late string) files {
		return jsonl(strings.Repeat(`{"a":`+usual+`,"pad":"`+pad+"\"}\n", n) + `{"a":` + late + "}\n")
	}
	slot := setup(t)
	for _, c := range []struct {
		name           string
		files          files
		sqlType, value string
		surveyed       bool
	}{
		{"no surprise", csvOf("1", " 2"), "BIGINT", "2", false},
		{"null word", csvOf("1", "NULL"), "BIGINT", "NULL", false},
		{"fraction", csvOf("1", "1.5"), "DOUBLE", "1.5", true},
		{"decimal comma", csvOf("1", `"1,5"`), "DOUBLE", "1.5", true},
		{"brackets", csvOf("1.5", "(2.5)"), "DOUBLE", "-2.5", true},
		{"zones", csvOf("2026-01-02T10:00:00.5Z", "2026-01-02T10:00:00+02:00"), timestampTZ, "2026-01-02 08:00:00+00", false},
		{"padded code", csvOf("1", "007"), "VARCHAR", "007", true},
		{"hexadecimal", csvOf("1", "0x10"), "VARCHAR", "0x10", true},
		{"huge", csvOf("1", "9223372036854775808"), "HUGEINT", "9223372036854775808", true},
		{"first value", csvOf("", "3"), "BIGINT", "3", true},
		{"time of day", csvOf("2026-01-02", "2026-01-02 10:00:00"), "TIMESTAMP", "2026-01-02 10:00:00", true},
		{"zone", csvOf("2026-01-02 10:00:00", "2026-01-02 10:00+02"), timestampTZ, "2026-01-02 08:00:00+00", true},
		{"order of dates", csvOf("03/04/2026", "04/25/2026"), "DATE", "2026-04-25", true},
		{"not a boolean", csvOf("true", "1"), "VARCHAR", "1", true},
		{"JSON, no surprise", jsonOf("1", "null"), "BIGINT", "NULL", false},
		{"JSON fraction", jsonOf("1", "1.5"), "DOUBLE", "1.5", true},
		{"JSON string", jsonOf("1", `"007"`), "VARCHAR", "007", true},
		{"JSON first value", jsonOf("null", "3"), "BIGINT", "3", true},
		{"JSON element", jsonOf("[1]", "[1.5]"), "DOUBLE[]", "[1.5]", true},
		{"JSON not a list", jsonOf("[1]", "2"), "VARCHAR", "2", true},
		{"JSON field", jsonOf(`{"x":1}`, `{"y":2}`), `STRUCT("x" BIGINT, "y" BIGINT)`, "{'x': NULL, 'y': 2}", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := slot.in(t)
			f.write(c.files)
			for _, size := range []int64{0, 150_000} {
				r, err := f.read(job.Read{Paths: []string{"."}, SplitSize: size}, Need{Columns: []string{"a"}})
				f.must(err)
				if r.columns != "a "+c.sqlType+", pad VARCHAR" || len(r.rows) != n+1 || r.rows[n] != c.value || r.surveyed != c.surveyed {
					t.Errorf("got %s with %d rows, the last %q; surveyed: %t", r.columns, len(r.rows), r.rows[len(r.rows)-1], r.surveyed)
				}
			}
		})
	}
}

func TestNewKeyIsNoticedOnlyIfItWouldBeMissed(t *testing.T) {
	f := setup(t)
	f.write(jsonl(strings.Repeat("{\"s\":{\"x\":1,\"y\":2}}\n", 10_000) + `{"s":{"x":3,"z":4},"new":5}`))
	r, err := f.read(paths("."), Need{Columns: []string{"s"}, Fields: map[string][]string{"s": {"x"}}})
	f.must(err)
	if r.surveyed || r.rows[10_000] != "{'x': 3}" {
		t.Errorf("got %q; surveyed: %t", r.rows[10_000], r.surveyed)
	}
	r, err = f.read(paths("."), everything)
	f.must(err)
	if r.rows[0] != "{'x': 1, 'y': 2, 'z': NULL}|NULL" || r.rows[10_000] != "{'x': 3, 'y': NULL, 'z': 4}|5" {
		t.Errorf("got %q and %q", r.rows[0], r.rows[10_000])
	}
}

func TestLineNumbersAreTrueInAnySplit(t *testing.T) {
	f := setup(t)
	const n = 30_000 // enough for marks
	pad := strings.Repeat("p", 100)
	f.write(files{
		"a.csv":   "a,b\n" + strings.Repeat("1,"+pad+"\n", n) + "2,\"two\nlines\"\n\n1.5,x\n",
		"a.jsonl": strings.Repeat(`{"a":1,"b":"`+pad+"\"}\n", n) + "\n\n\n\n{\"a\":\n",
		"a.txt":   strings.Repeat(pad+"\n", n) + "\n\n\n\n\xff\n",
	})
	for path, columns := range map[string][]job.Column{"a.csv": declare("a", "int"), "a.jsonl": nil, "a.txt": nil} {
		_, err := f.read(job.Read{Paths: []string{path}, Columns: columns, SplitSize: 1 << 20}, Need{Columns: []string{"a"}})
		f.wantFatal(err, fmt.Sprintf("%s, line %d", path, n+5))
	}
}

// randomFile gives a file of the format, and the rows that it holds. Each oddity
// is in few files and late in them, so that most pieces stay plain.
func randomFile(rng *rand.Rand, format job.Format) (content string, rows []string) {
	oddities := []string{"a,b", `say "hi"`, `5" disk`, "é\t", " x ", "\x00", "\x01\x00y", "a\rb", "\uFEFF", strings.Repeat("long", 160_000)}
	if format != job.Text {
		oddities = append(oddities, "two\nlines", "crlf\r\n", "\n\n", strings.Repeat("7,looks like a row\n", 12_000)+"7,x")
	}
	odd, ending := oddities[rng.IntN(len(oddities))], []string{"\n", "\r\n"}[rng.IntN(2)]
	var out strings.Builder
	if format == job.CSV {
		out.WriteString("n,v" + ending)
	}
	for n := range 4000 {
		value := strings.Repeat("v", 1+rng.IntN(200))
		if n > 1000 && rng.IntN(1500) == 0 {
			value = odd
		}
		row := fmt.Sprint(n, "|", value)
		switch format {
		case job.Text:
			row = value[:len(value)*min(n%50, 1)]
			out.WriteString(row)
		case job.JSONL:
			fmt.Fprintf(&out, `{"n":%d,"v":%s}`, n, must(jsontext.AppendQuote(nil, value)))
		default:
			if strings.ContainsAny(value, ",\r\n") || strings.Count(value, `"`) > 1 || n%7 == 0 {
				value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
			}
			fmt.Fprintf(&out, "%d,%s", n, value)
		}
		rows = append(rows, row)
		if n < 3999 || rng.IntN(2) == 0 {
			out.WriteString(ending)
		}
	}
	return out.String(), rows
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnswerIsTheSameForEverySplitSize(t *testing.T) {
	f := setup(t)
	for seed := range uint64(24) {
		rng := rand.New(rand.NewPCG(seed, 0))
		format := []job.Format{job.CSV, job.CSV, job.Text, job.JSONL}[seed%4]
		content, want := randomFile(rng, format)
		f.write(files{"data": content})
		for _, size := range []int64{0, smallPiece + rng.Int64N(smallPiece), 30_000 + rng.Int64N(smallPiece)} {
			spec := job.Read{Paths: []string{"data"}, Format: format, SplitSize: size}
			r, err := f.read(spec, Need{Columns: []string{"n", "v", "line"}})
			if err != nil || !slices.Equal(r.rows, want) || size > 0 && r.splits < 2 {
				t.Fatalf("seed %d, %s, split size %d: %d rows in %d splits differ from the file's: %v", seed, format, size, len(r.rows), r.splits, err)
			}
			if format != job.CSV {
				continue
			}
			if r, err = f.read(spec, Need{}); err != nil || len(r.rows) != len(want) {
				t.Fatalf("seed %d, split size %d: counted %d rows: %v", seed, size, len(r.rows), err)
			}
		}
	}
}

func TestTextIsReadAsItIs(t *testing.T) {
	lines := []string{"", `"open`, "a,b\t;|", "  ", "\x00\x01", "lone\rreturn", "#", `\N`, "", "last"}
	want := "line VARCHAR\n" + strings.Join(lines, "\n")
	runCases(t, []fileCase{
		{name: "line feeds", files: files{"a.log": strings.Join(lines, "\n")}, want: want},
		{name: "from Windows", files: files{"a.log": "\uFEFF" + strings.Join(lines, "\r\n") + "\r\n"}, want: want},
		{name: "one empty line", files: files{"a": "\n", "b": ""}, want: "line VARCHAR\n"},
		{name: "not UTF-8", files: files{"a.log": "a\n\nM\xfcller\n"}, fails: []string{"a.log, line 3", "`encoding`"}},
	})
}

func TestPackedFiles(t *testing.T) {
	f := setup(t)
	content, want := randomFile(rand.New(rand.NewPCG(1, 1)), job.CSV)
	var gz bytes.Buffer
	for _, member := range []string{content[:1000], content[1000:]} {
		w := gzip.NewWriter(&gz)
		must(w.Write([]byte(member)))
		f.must(w.Close())
	}
	encoder := must(zstd.NewWriter(nil))
	for path, packed := range map[string]string{"a.csv.gz": gz.String(), "a.CSV.zst": string(encoder.EncodeAll([]byte(content), nil))} {
		f.write(files{path: packed})
		r, err := f.read(job.Read{Paths: []string{path}, SplitSize: 1000}, everything)
		f.want(r, err, "n BIGINT, v VARCHAR\n"+strings.Join(want, "\n"))
		flipped := []byte(packed)
		flipped[len(flipped)-6] ^= 1
		for _, damaged := range []string{packed[:len(packed)/2], packed[:len(packed)-2], packed[:3], string(flipped), content} {
			f.write(files{path: damaged})
			_, err := f.read(paths(path), Need{})
			f.wantFatal(err, path)
		}
	}
}
