package job

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func mustParse(tb testing.TB, doc string, params map[string]string) *Job {
	tb.Helper()
	j, err := Parse([]byte(doc), params)
	if err != nil {
		tb.Fatalf("%v\nin %.500s", err, doc)
	}
	return j
}

// withoutPlaces renders a value in full, but for where its parts were written.
func withoutPlaces[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Split(string(text), `"Pos":{`)
	for i := 1; i < len(parts); i++ {
		_, parts[i], _ = strings.Cut(parts[i], "}")
	}
	return strings.Join(parts, "")
}

func sql(text string) SQL { return SQL{Text: text} }

// preamble gives the steps of validSteps their parameters and an input, a.
const preamble = "params: {n: 5, dir: in, blank: '', rate: 0.5, dry: true, pair: 'x,y'}\nsteps:\n- {range: 1, id: a}\n- after: a\n  "

var first = &Step{ID: "a", Op: &Range{N: 1}}

var validSteps = []struct {
	step string
	want Op
}{
	{"read: $dir/${n}x/$$a$1.csv", &Read{Paths: []string{"in/5x/$a$1.csv"}}},
	{"read: [a, 007]\n  format: csv\n  columns: {zip: VARCHAR, p: DECIMAL(9, 2), s: 'STRUCT(a INT, b INT)'}\n  allow_empty: true\n  rejects: $dir/bad\n" +
		"  max_rejects: 0\n  split_size: 1.5 KiB\n  filename: true\n  delimiter: \\t\n  header: false\n  decimal: ','\n  date_format: '%d'\n  encoding: latin-1\n  hosts: [$pair, z]",
		&Read{
			Paths: []string{"a", "007"}, Format: CSV, Columns: []Column{{"zip", "VARCHAR"}, {"p", "DECIMAL(9,2)"}, {"s", "STRUCT(a INT, b INT)"}},
			AllowEmpty: true, Rejects: "in/bad", MaxRejects: new(int64(0)), SplitSize: 1536, Filename: true, Delimiter: "\t", Header: new(false),
			Decimal: ",", DateFormat: "%d", Encoding: "latin-1", Hosts: []string{"x", "y", "z"},
		}},
	{"read: |\n    a b\n  hosts: all", &Read{Paths: []string{"a b"}, AllHosts: true}},
	{"range: $n", &Range{N: 5}},
	{"range: 010", &Range{N: 10}},
	{"rows: [{zip: 01234, p: 1.10, no: no, t: True, s: '1', d: 2026-01-31}, {x: ~, l: [1e3, {a: <$n>}]}]", &Rows{
		Columns: []string{"zip", "p", "no", "t", "s", "d", "x", "l"},
		JSON:    []string{`{"zip":"01234","p":1.10,"no":"no","t":true,"s":"1","d":"2026-01-31"}`, `{"x":null,"l":[1e3,{"a":"<$n>"}]}`},
	}},
	{"source: s\n  args: {n: $n, r: $rate, d: $dry, s: n$n, l: [$dir]}", &Source{Name: "s", Args: []byte(`{"n":5,"r":0.5,"d":true,"s":"n5","l":["in"]}`)}},
	{"select: [n, round(n, 2) AS r, 01]", &Select{sql("n, round(n, 2) AS r, 01")}},
	{"select:\n  - |\n    n -- it's kept\n  - $n", &Select{sql("n -- it's kept\n, $n")}},
	{`filter: s = '--' AND "a--b" = e'\'--' /* -- */ # it's a comment`, &Filter{sql(`s = '--' AND "a--b" = e'\'--' /* -- */`)}},
	{"union: a, A", &Union{[]*Step{first, first}}},
	{"run: echo $n ${HOME} $$", &Run{Shell: "echo $n ${HOME} $$", Output: Text, OKExit: []int{0}}},
	{"run: [./x, -n, $n, $blank, $$HOME, 1.0]\n  input: csv\n  output: jsonl\n  columns: {a: INT}\n  by: n\n  ok_exit: [0, 1]\n  files: $dir/x\n  env: {A: pa$n, B: $n, C: $other, D: 01}",
		&Run{
			Argv: []string{"./x", "-n", "5", "", "$HOME", "1.0"}, Input: CSV, Output: JSONL, Columns: []Column{{"a", "INT"}}, By: sql("n"),
			OKExit: []int{0, 1}, Files: []string{"in/x"}, Env: map[string]string{"A": "pa$n", "B": "5", "C": "$other", "D": "01"},
		}},
	{"run: true\n  each: row\n  on_error: continue", &Run{Shell: "true", Output: Text, OKExit: []int{0}, EachRow: true, Continue: true}},
	{"call: f\n  by: n\n  args: {}", &Call{Name: "f", By: sql("n")}},
	{"coalesce: 2", &Coalesce{2}},
	{"aggregate: count(*)\n  by: [n % 2 AS odd, n]", &Aggregate{sql("count(*)"), sql("n % 2 AS odd, n")}},
	{"distinct: true", &Distinct{}},
	{"join: a\n  by: [n, m]", &Join{Right: first, How: Inner, Using: sql("n, m")}},
	{"join: a\n  by: {n + 1: m}\n  how: anti\n  broadcast: false", &Join{Right: first, How: Anti, On: []KeyPair{{sql("n + 1"), sql("m")}}, Broadcast: new(false)}},
	{"sort: n DESC", &Sort{sql("n DESC")}},
	{"limit: 0", &Limit{0}},
	{"repartition: $n\n  by: n", &Repartition{5, sql("n")}},
	{"sql: SELECT n-A.n FROM a\n  by: n", &Query{sql("SELECT n-A.n FROM a"), sql("n"), []*Step{first}}},
	{"write: $dir", &Write{Path: "in", Mode: ErrorIfExists}},
	{"write: o\n  format: csv\n  partition_by: y, m\n  mode: append", &Write{"o", CSV, []string{"y", "m"}, Append}},
}

func TestOperations(t *testing.T) {
	for _, test := range validSteps {
		op := mustParse(t, preamble+test.step, nil).Last.Op
		if got, want := withoutPlaces(t, op), withoutPlaces(t, test.want); got != want || reflect.TypeOf(op) != reflect.TypeOf(test.want) {
			t.Errorf("%s\n got %T %s\nwant %T %s", test.step, op, got, test.want, want)
		}
	}
}

const everyCommonKey = `
name: 007
pool: etl
timeout: 1d
reuse: false
steps:
  - range: 1
    id: a
    partitions: 3
    cache: true
    checkpoint: true
    retries: 0
    timeout: 2 min
    labels: {GPU: true}
    max_per_worker: 2
    speculate: false
`

func TestCommonKeys(t *testing.T) {
	step := &Step{
		ID: "a", Pos: Pos{7, 5}, Op: &Range{1}, Partitions: 3, Cache: true, Checkpoint: true, Retries: new(0),
		Timeout: 2 * time.Minute, Labels: map[string]string{"GPU": "true"}, MaxPerWorker: 2, Speculate: new(false),
	}
	want := &Job{Name: "007", Pool: "etl", Timeout: 24 * time.Hour, Params: map[string]Param{}, Steps: []*Step{step}, Last: step}
	if got := mustParse(t, everyCommonKey, nil); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with step %+v", got, got.Last)
	}
}

func TestStepsFollowWhatTheyNeed(t *testing.T) {
	j := mustParse(t, `
steps:
  - {write: out, from: late}
  - {range: 1, id: my-numbers}
  - {run: ls, from: [], id: late, after: [range-4]}
  - range: 2
  - sql: FROM "my-numbers"
    from: []
  - limit: 1
`, nil)
	var got []string
	for _, step := range j.Steps {
		line := step.ID
		for _, need := range step.Needs() {
			line += " " + need.ID
		}
		got = append(got, line)
	}
	want := []string{"range-4", "late range-4", "write-1 late", "my-numbers", "sql-5 my-numbers", "limit-6 sql-5"}
	if !reflect.DeepEqual(got, want) || j.Last.ID != "limit-6" || !j.Reuse {
		t.Errorf("got %q, last %s", got, j.Last.ID)
	}
}

func TestSpellingsOfOneJob(t *testing.T) {
	const clean = "name: é😀\nparams: {day: 2026-01-31}\nsteps:\n- {read: a/b, retries: 1}\n- {limit: 1000, retries: 1, cache: true}\n"
	const asJSON = `{"$schema":"s","name":"\u00e9\ud83d\ude00","params":{"day":"2026-01-31"},"steps":[{"read":"a\/b","retries":1},{"limit":1000,"retries":1,"cache":true}]}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asJSON)
	if err != nil {
		t.Fatal(err)
	}
	want := withoutPlaces(t, mustParse(t, clean, nil))
	for _, doc := range []string{
		"\ufeff" + clean,
		strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, ": ", ":\t"),
		"---\n" + clean + "---\n# end\n",
		strings.NewReplacer("1000", "1e3", "true", "Yes", "retries: 1", `retries: "1"`).Replace(clean),
		strings.NewReplacer("a/b, retries: 1", "a/b, <<: &both {retries: 1}", "retries: 1, cache: true", "<<: [*both, {retries: 2, cache: true, limit: 1}]").Replace(clean),
		asJSON,
		strings.ReplaceAll(asJSON, ",", ",\r\n\t"),
		utf16,
		strings.NewReplacer("}]}", "},]}", `\ud83d\ude00`, "😀").Replace(asJSON),
	} {
		if got := withoutPlaces(t, mustParse(t, doc, nil)); got != want {
			t.Errorf("%q\n got %s\nwant %s", doc, got, want)
		}
	}
}

func TestName(t *testing.T) {
	for doc, want := range map[string]string{
		"name: a\nsteps: 1": "a", `{"name": "b"}`: "b", "name: [": "", "name: [a]": "", `name: "a\nb"`: "", "": "",
	} {
		if got := Name([]byte(doc)); got != want {
			t.Errorf("Name(%q) = %q, want %q", doc, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, test := range validSteps {
		f.Add([]byte(preamble + test.step))
	}
	for i, file := range badDocuments(f).Files {
		if i%2 == 0 {
			f.Add(file.Data)
		}
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		redacted := Redact(doc)
		j, err := Parse(doc, nil)
		if err != nil {
			if err.Error() == "" {
				t.Fatal("an error without text")
			}
			return
		}
		if again := Redact([]byte(redacted)); again != redacted {
			t.Errorf("%q is redacted further, to %q", redacted, again)
		}
		listed := map[*Step]bool{}
		for _, step := range j.Steps {
			for _, need := range step.Needs() {
				if !listed[need] {
					t.Errorf("%s comes before its need %s", step.ID, need.ID)
				}
			}
			listed[step] = step.Op != nil
		}
		if !listed[j.Last] {
			t.Error("the last step is not listed")
		}
	})
}
