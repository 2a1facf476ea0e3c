package job

import (
	"strings"
	"testing"
)

func TestDefaultSetsTheType(t *testing.T) {
	for spelling, want := range map[string]string{
		"12": bigint, "-1": bigint, "1.50": double, "1e3": double, "False": boolean, "2026-01-31": date,
		"2026-01-31T08:00:00Z": timestamp, "2026-01-31 08:00": timestamp,
		"01234": varchar, "no": varchar, "0x1F": varchar, "2026-02-30": varchar, "12:30": varchar, "99999999999999999999": varchar, "1e999": varchar,
		"'12'": varchar, "'2026-01-31'": varchar,
	} {
		got := mustParse(t, "params: {p: "+spelling+"}\nsteps: [range: 1]", nil).Params["p"]
		if got != (Param{want, strings.Trim(spelling, "'")}) {
			t.Errorf("%s gave %+v, want %s", spelling, got, want)
		}
	}
}

func TestOverrides(t *testing.T) {
	for _, test := range []struct{ name, fallback, given, wantType, wantError string }{
		{"p", "1", "07", bigint, ""},
		{"p", "1.5", "2", double, ""},
		{"p", "x", "12", varchar, ""},
		{"p", "2026-01-31 08:00:00", "2026-02-01", timestamp, ""},
		{"p", "null", "2026-02-01", date, ""},
		{"p", "null", "007", varchar, ""},
		{"p", "1", "1.5", "", `the parameter "p" must be a whole number, not "1.5"`},
		{"p", "1.5", "NaN", "", "must be a number"},
		{"p", "true", "2", "", "must be true or false"},
		{"p", "2026-01-31", "01/02/2026", "", "must be a date"},
		{"p", "2026-01-31 08:00:00", "2026-01-31T08:00:00+02:00", "", "must be a time in UTC"},
		{"p", "x", "", "", `the parameter "p" is empty, and ` + "`write`"},
		{"p", "x", "a\x00", "", "not UTF-8 text"},
		{"p", "x", strings.Repeat("a", MaxDocument), "", "larger than the limit"},
		{"token", "1", "s3cret", "", `not "(hidden)"`},
	} {
		doc := "params: {" + test.name + ": " + test.fallback + "}\nsteps: [range: 1, write: out/$" + test.name + "]"
		j, err := Parse([]byte(doc), map[string]string{test.name: test.given})
		if err != nil {
			if test.wantError == "" || !strings.Contains(err.Error(), test.wantError) {
				t.Errorf("%.20q for %s: %v", test.given, test.fallback, err)
			}
		} else if j.Params[test.name] != (Param{test.wantType, test.given}) || j.Last.Op.(*Write).Path != "out/"+test.given {
			t.Errorf("%.20q for %s gave %+v", test.given, test.fallback, j.Params)
		}
	}
}

func TestUnknownOverride(t *testing.T) {
	_, err := Parse([]byte("params: {input: a}\nsteps: [read: $input]"), map[string]string{"inptu": "b"})
	if want := `the job has no parameter "inptu" (did you mean "input"?)`; err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestValuesAreNotSubstitutedAgain(t *testing.T) {
	j := mustParse(t, "params: {a: x, b: y, n: 1}\nsteps: [{source: s, args: {a: $a, n: $n}}]", map[string]string{"a": `"$b$$`, "n": "+07"})
	if got := string(j.Last.Op.(*Source).Args); got != `{"a":"\"$b$$","n":7}` {
		t.Errorf("got %s", got)
	}
}
