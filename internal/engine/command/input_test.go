package command

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

func openDB(t *testing.T) *duck.DB {
	t.Helper()
	db, err := duck.Open(t.Context(), 256<<20, t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func TestInput(t *testing.T) {
	db := openDB(t)
	const pair = `SELECT 'a,b' AS s, 9007199254740993::HUGEINT AS n`
	for _, c := range []struct {
		format      job.Format
		query, want string
	}{
		{"", `SELECT unnest(['"a",b\', '', ' #c ', e'd\te\r']) AS line`, "\"a\",b\\\n\n #c \nd\te\r\n"},
		{"", pair, `{"s":"a,b","n":9007199254740993}` + "\n"},
		{job.CSV, pair, "s,n\n\"a,b\",9007199254740993\n"},
		{job.TSV, pair, "s\tn\na,b\t9007199254740993\n"},
	} {
		columns, err := db.Describe(t.Context(), c.query)
		must(t, err)
		encoding, err := Input(&job.Run{Input: c.format}, columns)
		must(t, err)
		path := filepath.Join(t.TempDir(), "in")
		_, err = db.ExecContext(t.Context(), encoding.Copy(c.query, path))
		must(t, err)
		if got, _ := os.ReadFile(path); string(got) != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestRowSelect(t *testing.T) {
	db := openDB(t)
	const query = `SELECT NULL::INT AS a, ['x y'] AS b, DATE '2026-01-02' AS c`
	columns, err := db.Describe(t.Context(), query)
	must(t, err)
	var got [3]string
	must(t, db.QueryRowContext(t.Context(), "SELECT "+RowSelect(columns)+" FROM ("+query+")").Scan(&got[0], &got[1], &got[2]))
	if got != [3]string{"", `["x y"]`, "2026-01-02"} {
		t.Fatalf("got %q", got)
	}
}
