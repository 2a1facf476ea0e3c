package job

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"testing"

	"golang.org/x/tools/txtar"
)

var update = flag.Bool("update", false, "rewrite testdata/problems.txtar and docs/job.schema.json")

const problemsFile = "testdata/problems.txtar"

func badDocuments(tb testing.TB) *txtar.Archive {
	tb.Helper()
	archive, err := txtar.ParseFile(problemsFile)
	if err != nil {
		tb.Fatal(err)
	}
	return archive
}

func TestProblems(t *testing.T) {
	archive := badDocuments(t)
	for i := 0; i < len(archive.Files); i += 2 {
		doc, want := archive.Files[i], &archive.Files[i+1]
		for _, lineEnd := range []string{"\n", "\r\n"} {
			_, err := Parse(bytes.ReplaceAll(doc.Data, []byte("\n"), []byte(lineEnd)), nil)
			if _, ok := errors.AsType[Problems](err); !ok {
				t.Fatalf("%s: got %v, want problems", doc.Name, err)
			}
			got := err.Error() + "\n"
			if *update && lineEnd == "\n" {
				want.Data = []byte(got)
			}
			if got != string(want.Data) {
				t.Errorf("%s, with line end %q:\n got %swant %s", doc.Name, lineEnd, got, want.Data)
			}
		}
	}
	if *update {
		if err := os.WriteFile(problemsFile, txtar.Format(archive), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestProblemsOfAStep(t *testing.T) {
	last := mustParse(t, "steps:\n- range: 1\n- select: m", nil).Last
	err := Problems{
		last.Errorf(last.Op.(*Select).Exprs.Pos, "no column %q", "m").WithHint("it has n"),
		last.Errorf(last.Pos, "first"),
	}.Err()
	const want = `line 3, column 3: step "select-2": first` + "\n" + `line 3, column 11: step "select-2": no column "m" (it has n)`
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
	if err := (Problems{}).Err(); err != nil {
		t.Errorf("no problems gave %v", err)
	}
}

func TestSuggest(t *testing.T) {
	candidates := []string{"id", "from", "filter", "Price", "partitions", "n"}
	for word, want := range map[string]string{
		"form": "from", "fitler": "filter", "price": "Price", "partition": "partitions", "ID": "id", "N": "n",
		"x": "", "by": "", "mode": "", "colour": "", "": "",
	} {
		if want != "" {
			want = `did you mean "` + want + `"?`
		}
		if got := Suggest(word, candidates); got != want {
			t.Errorf("Suggest(%q) = %q, want %q", word, got, want)
		}
	}
}
