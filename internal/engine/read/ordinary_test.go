package read

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/job"
)

// fileCase reads the working directory, and expects rows or the parts of an error.
type fileCase struct {
	name  string
	files files
	spec  job.Read
	want  string
	fails []string
}

func runCases(t *testing.T, cases []fileCase) {
	t.Helper()
	slot := setup(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f := slot.in(t)
			f.write(c.files)
			if c.spec.Paths == nil {
				c.spec.Paths = []string{"."}
			}
			for _, c.spec.SplitSize = range []int64{0, 13 + int64(len(c.files["a.csv"])/4)} {
				if r, err := f.read(c.spec, everything); c.fails != nil {
					f.wantFatal(err, c.fails...)
				} else {
					f.want(r, err, c.want)
				}
			}
		})
	}
}

func csv(content string) files { return files{"a.csv": content} }

func jsonl(content string) files { return files{"a.jsonl": content} }

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const want = "name VARCHAR, amount DOUBLE, day DATE\nMüller|1.5|2026-04-03\nLi, Na|1234.25|2026-04-25"
	const clean = "name,amount,day\nMüller,1.50,2026-04-03\n\"Li, Na\",1234.25,2026-04-25\n"
	var cases []fileCase
	for name, content := range map[string]string{
		"clean":              clean,
		"byte order mark":    "\uFEFF" + clean,
		"no final newline":   clean[:len(clean)-1],
		"title":              "Sales report\n" + clean,
		"titles with commas": "Sales\nExported Jan 2, 2026\n\n" + clean,
		"padded title":       "Sales,,\n,,\n" + clean,
		"comment":            "# name, amount, day\n" + clean,
		"blank rows":         "\n\nname,amount,day\n,,\nMüller,1.50,2026-04-03\n \n,\n\"Li, Na\",1234.25,2026-04-25\n\n",
		"all quoted":         "\"name\",\"amount\",\"day\"\n\"Müller\",\"1.50\",\"2026-04-03\"\n\"\",\"\",\"\"\n\"Li, Na\",\"1234.25\",\"2026-04-25\"\n",
		"mixed line ends":    "name,amount,day\r\nMüller,1.50,2026-04-03\n\"Li, Na\",1234.25,2026-04-25\r\n",
		"returns":            "name,amount,day\rMüller,1.50,2026-04-03\r\"Li, Na\",1234.25,2026-04-25\r",
		"German":             "name;amount;day\nMüller;1,50;03.04.2026\nLi, Na;1.234,25;25.04.2026\n",
		"American":           "name,amount,day\nMüller,1.50,4/3/2026\n\"Li, Na\",\"1,234.25\",4/25/2026\n",
		"British":            "name\tamount\tday\nMüller\t1.50\t03/04/2026\nLi, Na\t1234.25\t25/04/2026\n",
		"month names":        "name|amount|day\nMüller|1.50|3 Apr 2026\nLi, Na|1234.25|April 25, 2026\n",
		"separator line":     "sep=;\nname;amount;day\nMüller;1.50;2026-04-03\nLi, Na;1234.25;2026-04-25\n",
		"spaces":             "name, amount, day\nMüller , 1.50, 2026-04-03\n \"Li, Na\", 1234.25, 2026-04-25\n",
		"trailing commas":    "name,amount,day,\nMüller,1.50,2026-04-03,\n\"Li, Na\",1234.25,2026-04-25,,\n",
		"repeated header":    "name,amount,day\nMüller,1.50,2026-04-03\nname,amount,day\n\"Li, Na\",1234.25,2026-04-25\n",
	} {
		cases = append(cases, fileCase{name: name, files: csv(content), want: want})
	}
	runCases(t, cases)
}

func TestCSV(t *testing.T) {
	runCases(t, []fileCase{
		{name: "columns match by name", files: files{"a.csv": "a,b\n1,x\n", "b.csv": "B;A;c\ny;2.5;true\n", "c.csv": "", "d.csv": "a,b\n"},
			want: "a DOUBLE, b VARCHAR, c BOOLEAN\n1.0|x|NULL\n2.5|y|true"},
		{name: "declared by name", files: csv("b,a\n1,2\n"), spec: job.Read{Columns: declare("a", "int", "b", "text")}, want: "b VARCHAR, a INTEGER\n1|2"},
		{name: "header only", files: csv("a,b\n"), want: "a VARCHAR, b VARCHAR"},
		{name: "empty", files: csv(""), spec: job.Read{Columns: declare("a", "int")}, want: "a INTEGER"},
		{name: "no header", files: csv("1,x\n2,y\n"), want: "column0 BIGINT, column1 VARCHAR\n1|x\n2|y"},
		{name: "no header, declared", files: csv("x,y\n"), spec: job.Read{Header: new(false), Columns: declare("a", "text", "b", "text")}, want: "a VARCHAR, b VARCHAR\nx|y"},
		{name: "header with a hash", files: csv("#id,v\nx,y\n3,4\n"), want: "#id VARCHAR, v VARCHAR\nx|y\n3|4"},
		{name: "odd names", files: csv(",a,A,\"x\"\"y\"\n1,2,3,4\n"), want: "column0 BIGINT, a BIGINT, A_1 BIGINT, x\"y BIGINT\n1|2|3|4"},
		{name: "codes stay text", files: csv("zip,id,ip\n01234,18446744073709551616,192.168.100.200\n99999,1,100.100.100.100\n"),
			want: "zip VARCHAR, id HUGEINT, ip VARCHAR\n01234|18446744073709551616|192.168.100.200\n99999|1|100.100.100.100"},
		{name: "words for null", files: csv("n,country\n1,NA\nNA,DE\n"), want: "n BIGINT, country VARCHAR\n1|NA\nNULL|DE"},
		{name: "quotes", files: csv("a,b\n1,5\" disk\n2,\"x\r\n\"\"y\"\"\n\"\n"), want: "a BIGINT, b VARCHAR\n1|5\" disk\n2|x\r\n\"y\"\n"},
		{name: "unquoted TSV", files: files{"a.tsv": "a\tb\n1\t\"Hi\" she said\n"}, want: "a BIGINT, b VARCHAR\n1|\"Hi\" she said"},
		{name: "one column", files: csv("name\nAda Byron\n\nBo\n"), want: "name VARCHAR\nAda Byron\nBo"},
		{name: "times", files: csv("t,z\n2026-01-02,2026-01-02T10:00+02:00\n2026-01-02T10:30:01.5,2026-01-02 10:00:00Z\n"),
			want: "t TIMESTAMP, z TIMESTAMP WITH TIME ZONE\n2026-01-02 00:00:00|2026-01-02 08:00:00+00\n2026-01-02 10:30:01.5|2026-01-02 10:00:00+00"},
		{name: "date_format", files: csv("d\n03/04/26\n"), spec: job.Read{DateFormat: "%m/%d/%y"}, want: "d DATE\n2026-03-04"},
		{name: "decimal", files: csv("a;b\n1.234;1,234\n"), spec: job.Read{Decimal: ","}, want: "a BIGINT, b DOUBLE\n1234|1.234"},
		{name: "another column settles the mark", files: csv("a;b\n1.234;1,5\n"), want: "a BIGINT, b DOUBLE\n1234|1.5"},
		{name: "ledger numbers", files: csv("a;phone\n(1,50);555 123 456\n2,5-;1\n−3;2\n1 234\u00a0567,5;3\n"),
			want: "a DOUBLE, phone VARCHAR\n-1.5|555 123 456\n-2.5|1\n-3.0|2\n1234567.5|3"},
		{name: "units set aside", files: csv("a,w\n,kg\nx,1\ny,2\n"), spec: job.Read{Rejects: "bad.csv"}, want: "a VARCHAR, w BIGINT\nx|1\ny|2"},
		{name: "a word above numbers is no unit", files: csv("a,w\nz,none\nx,1\ny,2\n"), want: "a VARCHAR, w VARCHAR\nz|none\nx|1\ny|2"},
		{name: "quoted for no reason", files: csv("\"a\",\"b\"\n\"x\",\"\"\n\"\",\"y\"\n"), want: "a VARCHAR, b VARCHAR\nx|NULL\nNULL|y"},
		{name: "a late fraction among padded numbers", files: csv("k;a\n" + strings.Repeat("x;1 500\n", sampleRows) + "x;2,5\n"),
			want: "k VARCHAR, a DOUBLE" + strings.Repeat("\nx|1500.0", sampleRows) + "\nx|2.5"},
		{name: "Total as data", files: csv("firm,n\nTotal,1\nShell,2\n"), want: "firm VARCHAR, n BIGINT\nTotal|1\nShell|2"},
		{name: "Total declared as data", files: csv("firm,n\nTotal,1\n"), spec: job.Read{Columns: declare("firm", "text")}, want: "firm VARCHAR, n BIGINT\nTotal|1"},
		{name: "each file has its mark", files: files{"a.csv": "k;v\nx;1,5\n", "b.csv": "k,v\ny,1.234\n"}, want: "k VARCHAR, v DOUBLE\nx|1.5\ny|1.234"},
		{name: "encoding", files: csv("a\nM\xfcller\n"), spec: job.Read{Encoding: "latin1"}, want: "a VARCHAR\nMüller"},
		{name: "UTF-16", files: csv("\xff\xfea\x00\n\x00\xfc\x00\n\x00"), want: "a VARCHAR\nü"},

		{name: "ambiguous dates", files: csv("d\n03/04/2026\n05/04/2026\n"), fails: []string{"a.csv, line 2", "03/04/2026", "date_format"}},
		{name: "ambiguous mark", files: csv("a;b\nx;1.234\n"), fails: []string{"a.csv, line 2", "1.234", "`decimal`"}},
		{name: "a comma elsewhere may be a list", files: files{"a.tsv": "a\tb\n1,2\t1.234\n"}, fails: []string{"1.234", "`decimal`"}},
		{name: "ambiguous header", files: csv("name,2025\nx,7\n"), fails: []string{"a.csv, line 1", "`header`"}},
		{name: "later file lacks a header", files: files{"a.csv": "a,b\n1,2\n", "b.csv": "3,4\n"}, fails: []string{"b.csv, line 1", "header"}},
		{name: "total row", files: csv("a,b,n\nx,y,1\nx,z,2\nTotal,,3\n\n"), fails: []string{"a.csv, line 4", "total", "`rejects`"}},
		{name: "units row", files: csv("\uFEFFa,w,n\n\n,kg,-\nx,1.5,1\ny,2,2\n"), fails: []string{`a.csv, line 3, column "w"`, "units", "`rejects`"}},
		{name: "units row of a large file", files: csv("a,w\n-,kg\n" + strings.Repeat(strings.Repeat("x", 999)+",1\n", 200)), fails: []string{"line 2", "units"}},
		{name: "total row of a large file", files: csv("a,n\n" + strings.Repeat(strings.Repeat("x", 999)+",1\n", 200) + "Total,200\n"), fails: []string{"line 202"}},
		{name: "one column of unquoted commas", files: csv("full name\nSmith, John\nDoe, Jane\n"), fails: []string{"a.csv, line 2", "`delimiter`"}},
		{name: "short row", files: csv("a,b\n\"1\n\",2\n\n3\n4,5\n"), fails: []string{`a.csv, line 5, column "b"`, "expected 2 fields"}},
		{name: "long row", files: csv("a,b\n1,2\n3,4,5\n"), fails: []string{"a.csv, line 3", "found 3"}},
		{name: "short header", files: csv("a,b\n1,2,3\n4,5,6\n"), fails: []string{"a.csv, line 2", "found 3"}},
		{name: "open quote", files: csv("a,b\n1,2\n3,\"4\n5,6\n"), fails: []string{"a.csv, line 3", "never closed"}},
		{name: "not UTF-8", files: csv("a,b\n1,2\n3,\xfc\n"), fails: []string{"a.csv, line 3", "`encoding`"}},
		{name: "declared integer", files: csv("a,b\n1,2\n3,1.5\n"), spec: job.Read{Columns: declare("b", "bigint")}, fails: []string{`a.csv, line 3, column "b"`, `"1.5"`}},
		{name: "declared date", files: csv("a\n2026-01-02 10:00\n"), spec: job.Read{Columns: declare("a", "date")}, fails: []string{"a.csv, line 2", "DATE"}},
		{name: "declared but absent", files: csv("a,b\n1,2\n"), spec: job.Read{Columns: declare("c", "int")}, fails: []string{`"c"`, "a, b"}},
		{name: "no such type", files: csv("a\n1\n"), spec: job.Read{Columns: declare("a", "int); DROP")}, fails: []string{"not a SQL type"}},
	})
}

func TestJSON(t *testing.T) {
	const rows = "a BIGINT, b VARCHAR\n1|x\n2|NULL"
	runCases(t, []fileCase{
		{name: "lines", files: jsonl("\uFEFF{\"a\":1,\"b\":\"x\"}\r\n\r\n{\"b\":null, \"a\":2}"), want: rows},
		{name: "array", files: files{"a.json": "[\n {\"a\": 1,\n  \"b\": \"x\"},\n {\"a\": 2}\n]\n"}, want: rows},
		{name: "lines called json", files: files{"a.json": "{\"a\":1,\"b\":\"x\"}\n{\"a\":2}\n"}, want: rows},
		{name: "array called jsonl", files: jsonl(`[{"a":1,"b":"x"},{"a":2}]`), want: rows},
		{name: "indented objects", files: jsonl("{\n\"a\":1,\"b\":\"x\"\n}\n{\n\"a\":2\n}\n"), want: rows},
		{name: "nested", files: jsonl(`{"s":{"x":1,"l":[{"d":"2026-01-02"}]},"e":{},"n":[[1.5]]}` + "\n" + `{"s":{"y":true},"n":[]}` + "\n{}"),
			want: `s STRUCT("x" BIGINT, "l" STRUCT("d" DATE)[], "y" BOOLEAN), e JSON, n DOUBLE[][]` +
				"\n{'x': 1, 'l': [{'d': 2026-01-02}], 'y': NULL}|{}|[[1.5]]\n{'x': NULL, 'l': NULL, 'y': true}|NULL|[]\nNULL|NULL|NULL"},
		{name: "mixed values", files: jsonl("{\"a\":1}\n{\"a\":\"007\"}\n{\"a\":{\"k\":1}}"), want: "a VARCHAR\n1\n007\n{\"k\":1}"},
		{name: "keys that differ in case", files: jsonl(`{"t":1,"T":2,"":3,"s":{"k":4,"K":5}}`),
			want: "t BIGINT, T_1 BIGINT, column2 BIGINT, s STRUCT(\"k\" BIGINT, \"K_1\" BIGINT)\n1|2|3|{'k': 4, 'K_1': 5}"},
		{name: "trailing commas", files: files{"a.json": "[{\"a\":1,\"b\":\"x\" , },\r\n{\"a\":2,},\n]"}, want: rows},
		{name: "large integers", files: jsonl(`{"a":9007199254740993,"b":18446744073709551616}`), want: "a BIGINT, b HUGEINT\n9007199254740993|18446744073709551616"},
		{name: "declared", files: jsonl(`{"A":"7","s":{"x":1,"y":2},"m":{"k":1},"j":"x"}`),
			spec: job.Read{Columns: declare("a", "int", "s", "struct(x int)", "m", "map(text, int)", "j", "json", "rare", "date")},
			want: "a INTEGER, s STRUCT(x INTEGER), m MAP(VARCHAR, INTEGER), j JSON, rare DATE\n7|{'x': 1}|{k=1}|\"x\"|NULL"},

		{name: "malformed line", files: jsonl("{\"a\":1}\n\n{\"a\":}\n"), fails: []string{"a.jsonl, line 3", "malformed JSON"}},
		{name: "cut array", files: files{"a.json": "[\n{\"a\":1},\n{\"a\":2}"}, fails: []string{"a.json, line 3", "malformed JSON"}},
		{name: "not quite NaN", files: jsonl(`{"a":1NaN}`), fails: []string{"a.jsonl, line 1", "malformed JSON"}},
		{name: "not an object", files: jsonl("{\"a\":1}\n7\n"), fails: []string{"a.jsonl, line 2", "object"}},
		{name: "repeated key", files: jsonl(`{"a":1,"a":2}`), fails: []string{"a.jsonl, line 1", "twice"}},
		{name: "not UTF-8", files: files{"a.json": "[\n{\"a\":\"\xfc\"}]"}, fails: []string{"a.json, line 2", "`encoding`"}},
		{name: "declared integer", files: jsonl("{\"a\":[1]}\n{\"a\":[1.5]}\n"), spec: job.Read{Columns: declare("a", "bigint[]")},
			fails: []string{`a.jsonl, line 2, column "a"`, "1.5"}},
	})
}

func TestPaths(t *testing.T) {
	tree := files{"d/b.txt": "b", "d/sub/c.txt": "c", "d/a [1].txt": "a", "d/_SUCCESS": "no", "d/.tmp/x.txt": "no", "d/_x.txt": "x"}
	runCases(t, []fileCase{
		{name: "folder", files: tree, want: "line VARCHAR\na\nb\nc"},
		{name: "glob", files: tree, spec: paths("d/**/*.txt"), want: "line VARCHAR\na\nb\nc"},
		{name: "glob of folders", files: tree, spec: paths("*/s*/"), want: "line VARCHAR\nc"},
		{name: "in the order given, each once", files: tree, spec: paths("d/b.txt", "d/a [1].txt", "./d/{b,none}.txt", "d/_x*"), want: "line VARCHAR\nb\na\nx"},
		{name: "files", files: tree, spec: job.Read{Paths: []string{"d/*.txt"}, Format: job.Files}, want: "path VARCHAR, size BIGINT\nd/a [1].txt|1\nd/b.txt|1"},
		{name: "partitions", spec: job.Read{Filename: true},
			files: files{"d=2026-01-02/a%20k=x%2Fy/n=1/p.csv": "v\n1\n", "d=__HIVE_DEFAULT_PARTITION__/a%20k=/n=2/p.csv": "v\n2\n"},
			want: "v BIGINT, d DATE, a k VARCHAR, n BIGINT, filename VARCHAR\n1|2026-01-02|x/y|1|d=2026-01-02/a%20k=x%2Fy/n=1/p.csv\n" +
				"2|NULL||2|d=__HIVE_DEFAULT_PARTITION__/a%20k=/n=2/p.csv"},
		{name: "allow_empty", spec: job.Read{Paths: []string{"no/*.txt", "none"}, AllowEmpty: true}, want: "line VARCHAR"},

		{name: "no match", files: tree, spec: paths("d", "no/*.csv"), fails: []string{"no/*.csv", "allow_empty", "`hosts`"}},
		{name: "mixed formats", files: files{"a.csv": "a", "b.md": "b"}, fails: []string{"a.csv", "b.md", "`format`"}},
		{name: "URL", spec: paths("gs://bucket/key"), fails: []string{"gs://", "not supported"}},
		{name: "device", spec: paths("/dev/null"), fails: []string{"/dev/null", "device"}},
	})
}
